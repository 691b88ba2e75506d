"""Small trial tables and TextGrids, written for these tests."""

import pandas as pd

VERB_ITEMS = [
    ("boy", "eat", "move", "cake", "ball; hammer; kite"),
    ("woman", "drink", "try", "wine", "cheese; chair; lamp"),
    ("man", "drive", "paint", "truck", "table; vase; shed"),
    ("girl", "peel", "draw", "orange", "spoon; kitten; ladder"),
    ("farmer", "milk", "sell", "cow", "tractor; fence; bucket"),
    ("chef", "bake", "carry", "bread", "kettle; stool; towel"),
]
COHORT_ITEMS = [
    "beaker beetle speaker horse",
    "carrot carriage parrot nickel",
    "candle candy handle dog",
    "pickle picture nickel horse",
    "paddle padlock saddle dog",
    "dollar dolphin collar beaker",
]


def make_verb_trials():
    """Returns six items, each with a restrictive and a neutral verb, in two lists."""
    return pd.DataFrame(
        {
            "item": item,
            "list": 1 + (item + index) % 2,
            "condition": ("restrictive", "neutral")[index],
            "sentence": f"The {agent} will {verb} the {target}.",
            "scene": f"{agent}; {target}; {distractors}",
            "agent": agent,
            "target": target,
            "distractor": distractors,
            "onsets": "0 150 500 700 1200 1400",
            "end": 1900,
        }
        for item, (agent, *verbs, target, distractors) in enumerate(VERB_ITEMS, start=1)
        for index, verb in enumerate(verbs)
    )


def make_cohort_trials():
    """Returns single words, each with a cohort competitor, a rhyme and an unrelated object."""
    areas = ["target", "cohort", "rhyme", "unrelated"]
    table = pd.DataFrame(map(str.split, COHORT_ITEMS), columns=areas)
    return table.assign(sentence=table["target"], item=table["target"], end=400)


def format_textgrid(labels, edges):
    """Formats a TextGrid in Praat's long format, with a sentence tier and a word tier.

    Args:
      labels: The word tier's labels, separated by spaces.
      edges: Each label's start, and then the last one's end, in seconds.
    """
    tiers = {
        "sentence": [(edges[0], edges[-1], labels)],
        "words": list(zip(edges, edges[1:], labels.split(), strict=False)),
    }
    extent = f"xmin = 0\nxmax = {edges[-1]}\n"
    text = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{extent}'
    text += f"tiers? <exists>\nsize = {len(tiers)}\nitem []:\n"
    for tier_number, (name, intervals) in enumerate(tiers.items(), start=1):
        intervals = [(0, edges[0], ""), *intervals] if edges[0] else intervals
        text += f'item [{tier_number}]:\nclass = "IntervalTier"\nname = "{name}"\n{extent}'
        text += f"intervals: size = {len(intervals)}\n"
        for number, (start, end, label) in enumerate(intervals, start=1):
            text += f'intervals [{number}]:\nxmin = {start}\nxmax = {end}\ntext = "{label}"\n'
    return text
