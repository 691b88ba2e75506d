"""The corpora of the bundled labellers, with converters for those that the package does not read.

`situated sprl fetch` writes iapr/, confluence/, spaceeval/ and snacs/ under data/sprl. The model
card in docs/sprl-results.md gives the sources of the other files named here.
"""

import collections
import dataclasses
import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from defusedxml import ElementTree

from situated_jax import sprl
from situated_jax.sprl import Annotation, Motion, Relation
from situated_jax.sprl.annotations import Layer
from situated_jax.sprl.corpora import splits, standoff
from situated_jax.sprl.preprocessing import markup
from situated_jax.sprl.preprocessing.sentences import split_sentences
from situated_jax.sprl.relations import Span

ROOT = Path("data/sprl")
STREUSLE_TRAIN = ROOT / "streusle/streusle.ud_train.conllulex.gz"
HURIC = ROOT / "huric/huric_en.jsonl.gz"
FACTUAL = ROOT / "factual/train.csv.gz"
RAD_SPRL = ROOT / "rad_sprl/Rad-SpRL.xml.gz"
TEST_PERIOD = 5  # every fifth Confluence document and HuRIC command is a test item

HURIC_MOTION_FRAMES = {
    "Arriving", "Bringing", "Change_direction", "Cotheme", "Giving", "Motion", "Placing",
    "Releasing", "Taking",
}  # fmt: skip
HURIC_ROLES = {
    "Theme": "mover",
    "Source": "source",
    "Path": "path",
    "Cotheme": "path",
    "Goal": "goal",
    "Beneficiary": "goal",
    "Recipient": "goal",
    "Direction": "signals",
}
# The trajector's element and the location's, in frames that state where something is.
HURIC_STATIC_FRAMES = {
    "Being_located": ("Theme", "Location"),
    "Locating": ("Sought_entity", "Ground"),
}
HURIC_PREPOSITION = re.compile(
    r"(?:(?:in front of|on top of|next to|close to|near to|out of|to|from|into|onto|in|on|at|near"
    r"|by|behind|under|inside|through|along|via|towards?|over|beside|between|across)\b ?)+"
)
FACTUAL_PREPOSITION = re.compile(
    r"\b(?:on top of|in front of|next to|close to|on|in|under|behind|beside|near|at|inside|above"
    r"|by|between|against|over|around|along|alongside|outside|beyond)$"
)
FACTUAL_VERBS = ("cover", "surround", "line", "touch", "overlook", "face", "border")
FACTUAL_LIMIT = 120  # captions per indicator, so that "on" and "in" do not dominate


def list_confluence(is_test: bool) -> list[Path]:
    paths = sorted((ROOT / "confluence/train").glob("*.xml"))
    return [path for index, path in enumerate(paths, 1) if (index % TEST_PERIOD == 0) == is_test]


def list_training_files() -> list[Path]:
    """Returns the training files in formats that `sprl train` reads."""
    directories = [ROOT / name / "train" for name in ("iapr", "spaceeval", "snacs")]
    return directories + list_confluence(is_test=False)


def read_training_lines() -> list[Annotation]:
    """Returns all labelled training text, including the documents held out for validation."""
    lines = sprl.read_annotations([*list_training_files(), STREUSLE_TRAIN])
    return list(map(markup.strip_markup, lines + read_huric(is_test=False) + read_factual()))


def read_test_sets() -> dict[str, list[Annotation]]:
    """Returns each test set, without the lines that also occur in the training text."""
    test_sets = {
        "IAPR": sprl.read_annotations(ROOT / "iapr/gold"),
        "SpaceEval": sprl.read_annotations(ROOT / "spaceeval/gold"),
        "Confluence": sprl.read_annotations(list_confluence(is_test=True)),
        "STREUSLE": sprl.read_annotations(ROOT / "snacs/gold"),
        "HuRIC": read_huric(is_test=True),
    }
    train = read_training_lines()
    return {name: splits.remove_training_lines(lines, train) for name, lines in test_sets.items()}


def read_huric(is_test: bool) -> list[Annotation]:
    """Returns one split of HuRIC's distinct commands. Only their motions are complete."""
    with gzip.open(HURIC, "rt") as file:
        lines = [_convert_command(json.loads(row)) for row in file]
    distinct = {splits.normalize_text(line.text): line for line in lines}.values()
    return [line for index, line in enumerate(distinct, 1) if (index % TEST_PERIOD == 0) == is_test]


def _convert_command(command: dict) -> Annotation:
    tokens = command["tokens"]
    text = " ".join(tokens)

    def get_span(token_numbers: list[int]) -> Span:
        first, last = min(token_numbers), max(token_numbers)
        end = len(" ".join(tokens[:last]))
        return end - len(" ".join(tokens[first - 1 : last])), end

    def split_location(span: Span) -> tuple[Span | None, Span | None]:
        if match := HURIC_PREPOSITION.match(text, *span):
            noun = (match.end(), span[1]) if match.end() < span[1] else None
            return (span[0], span[0] + len(match[0].strip())), noun
        return None, span

    relations, motions = [], []
    for frame in command["frames"]:
        elements = [(item["type"], get_span(item["tokens"])) for item in frame["elements"]]
        if frame["name"] in HURIC_MOTION_FRAMES:
            fillers = []
            for element, span in elements:
                role = HURIC_ROLES.get(element)
                if role in ("mover", "signals"):
                    fillers.append((role, span))
                elif role:
                    fillers += zip(("signals", role), split_location(span), strict=True)
            trigger = get_span(frame["lexical_unit"][:1])
            motions.append(Motion.from_fillers(trigger, [item for item in fillers if item[1]]))
        elif frame["name"] in HURIC_STATIC_FRAMES:
            trajector, location = map(dict(elements).get, HURIC_STATIC_FRAMES[frame["name"]])
            indicator, landmark = split_location(location) if location else (None, None)
            if indicator:
                relations.append(Relation(indicator, trajector, landmark))
    return Annotation(text, tuple(relations), tuple(motions), Layer.MOTIONS, document="huric")


def read_factual() -> list[Annotation]:
    """Returns FACTUAL's captions with their verbatim spatial triples, as positives only."""
    counts = collections.Counter[str]()
    lines = []
    for caption, graph in pd.read_csv(FACTUAL)[["caption", "scene_graph"]].to_numpy():
        relations = tuple(_align_triples(caption, graph))
        indicators = {caption[slice(*relation.indicator)] for relation in relations}
        if any(counts[indicator] < FACTUAL_LIMIT for indicator in indicators):
            counts.update(indicators)
            lines.append(Annotation(caption, relations, (), Layer.NONE, document="factual"))
    return lines


def _align_triples(caption: str, graph: str) -> Iterator[Relation]:
    for subject, predicate, noun in re.findall(r"\( ([\w ]+) , ([\w ]+) , ([\w ]+) \)", graph):
        if predicate in FACTUAL_VERBS:
            indicator = rf"{predicate.removesuffix('e')}(?:e?s|e|ing)?"
        elif preposition := FACTUAL_PREPOSITION.search(predicate):
            # The lookahead rejects "on" where the caption has "on top of" or "in the middle of".
            indicator = rf"{preposition[0]}(?! (?:the )?\w+ of\b)"
        else:
            continue
        if match := re.search(rf"\b({subject})\b.*?\b({indicator})\b.*?\b({noun})\b", caption):
            yield Relation(match.span(2), match.span(1), match.span(3))


def read_rad_sprl() -> list[Annotation]:
    """Returns the distinct sentences of Rad-SpRL's reports, in order."""
    with gzip.open(RAD_SPRL) as file:
        documents = ElementTree.parse(file).getroot()
    lines = (line for document in documents for line in _convert_report(document))
    return list({splits.normalize_text(line.text): line for line in lines}.values())


def _convert_report(document: ElementTree) -> Iterator[Annotation]:
    text = document.findtext("Text")
    tokens = [(int(tag.get("cs")), int(tag.get("cl"))) for tag in document.iter("Token")]

    def get_span(tag: ElementTree) -> Span:
        """Returns the first fragment's span. A discontinuous span lists several."""
        first, length = (int(tag.get(name).split(",")[0]) for name in ("ts", "tl"))
        return tokens[first][0], sum(tokens[first + length - 1])

    relations = [
        Relation(get_span(tag), get_span(trajector), get_span(landmark))
        for tag in document.iter("RadSpRLRelation")
        for trajector in tag.iter("Trajector")
        for landmark in tag.iter("Landmark")
    ]
    # Reports are hard-wrapped, so line breaks are moved to the sentence boundaries.
    characters = list(text.replace("\n", " "))
    for offset, _ in split_sentences(text):
        if offset and characters[offset - 1].isspace():
            characters[offset - 1] = "\n"
    report = Annotation("".join(characters), tuple(relations))
    for line in standoff.split_lines(report, collections.Counter()):
        yield dataclasses.replace(line, document=document.get("id"))
