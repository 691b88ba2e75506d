"""python experiments/gaze/flags.py [tuning|test]

How often `gaze predict` flags good items, and items with one planted flaw, and what --pool
proposes for 20 planted distractors. The items of verb_items.csv are model-written, and the flags'
thresholds were chosen on its tuning split.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from situated_jax import gaze

PLANTED_COUNT = 10  # of each of the two types of bad distractor
OBJECT_COLUMNS = ["agent", "target", "distractor1", "distractor2", "distractor3"]


def build_trials(items: pd.DataFrame) -> pd.DataFrame:
    """Returns a restrictive and a neutral trial for each row of `items`."""
    return pd.concat(
        items[OBJECT_COLUMNS].assign(
            item=items.index,
            condition=verb,
            sentence="The " + items["agent"] + " will " + items[verb] + " the " + items["target"],
        )
        for verb in ("restrictive", "neutral")
    )


def count_flags(items: pd.DataFrame) -> pd.DataFrame:
    """Counts the flagged `items` and the positive effects, with each planted flaw."""
    versions = {
        "no flaw": items,
        "a distractor fits the verb": items.assign(distractor3=items["also_fits"]),
        "a distractor begins like the target": items.assign(distractor3=items["same_onset"]),
        "neither verb favours the target": items.assign(restrictive="mention"),
    }
    tables = {name: gaze.predict(build_trials(x)).items for name, x in versions.items()}
    return pd.DataFrame(
        {"items with": name, "flagged": x["flagged"].sum(), "effect > 0": (x["effect"] > 0).sum()}
        for name, x in tables.items()
    ).assign(items=len(items))


def propose_replacements(items: pd.DataFrame, other_items: pd.DataFrame) -> pd.DataFrame:
    """Plants bad distractors in `items`, and replaces them from the objects of `other_items`.

    The pool also holds a trap for each item: the bad distractor that was not planted in it.
    """
    fitting, similar = items[:PLANTED_COUNT], items[PLANTED_COUNT : 2 * PLANTED_COUNT]
    planted = pd.concat(
        [
            fitting.assign(distractor3=fitting["also_fits"], trap=fitting["same_onset"]),
            similar.assign(distractor3=similar["same_onset"], trap=similar["also_fits"]),
        ]
    )
    names = {*planted["trap"], *other_items[["target", "distractor1"]].to_numpy().ravel()}
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "pool.txt")).write_text("\n".join(sorted(names)))
        table = gaze.predict(build_trials(planted), pool=path).items
    return table.assign(planted=planted["distractor3"].to_numpy())


def main(split: str = "test") -> None:
    """Prints both tables for the items of `split`."""
    all_items = pd.read_csv(Path(__file__).with_name("verb_items.csv"))
    items, other_items = (all_items[(all_items["split"] == split) == x] for x in (True, False))
    print(count_flags(items).to_markdown(index=False))
    replacements = propose_replacements(items, other_items)
    print(replacements[["sentence", "planted", "flags", "replacement"]].to_markdown(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
