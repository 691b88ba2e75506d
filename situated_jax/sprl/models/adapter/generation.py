"""Synthetic sentences for what the corpora lack, such as negation, imperatives and idioms.

They are sampled from grammar.toml during training, and never used for testing or calibration.
"""

import collections
import functools
import re
import tomllib
from importlib import resources

import numpy as np

from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.relations import MOTION_ROLES, TYPES, Motion, Relation, Span, trim_span

_SLOT = re.compile(r"\{([^{}]*)\}")
_NO_SPACE_BEFORE = re.compile(r"[,.;:?!]|['’]s\b|n['’]t\b")
_PHRASE_ROLES = ("trajector", "landmark", "measure", "mover", "source", "path", "goal", "phrase")

type Frame = dict[str, list[Span]]  # the spans of one relation or motion, by label


@functools.cache
def load_grammar() -> dict[str, list[str]]:
    """Returns the alternatives of each rule."""
    rules = tomllib.loads(resources.files(__package__).joinpath("grammar.toml").read_text("utf-8"))
    return {
        name: [alternative.strip() for alternative in re.split(r"\||\n", text.strip())]
        for name, text in rules.items()
    }


def generate(
    count: int, rng: np.random.Generator, template: str = "{sentence}"
) -> list[Annotation]:
    """Samples sentences from the grammar.

    Args:
      count: The number of sentences.
      rng: The random generator.
      template: The start symbol, or any other text with slots.

    Returns:
      The fully labelled sentences.
    """
    return [_SentenceSampler(rng).sample(template) for _ in range(count)]


class _SentenceSampler:
    """Expands the grammar from left to right, and records the span of each label."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._text = ""
        self._frames: list[Frame] = []

    def sample(self, template: str) -> Annotation:
        self._expand(template, self._add_frame(), self._add_frame())
        relations = [relation for frame in self._frames for relation in _build_relations(frame)]
        motions = [_build_motion(frame) for frame in self._frames if frame["motion"]]
        return Annotation(
            self._text,
            tuple(relations),
            tuple(motions),
            Layer.ALL,
            phrases=self._get_spans(*_PHRASE_ROLES),
            undecided=self._get_spans("undecided"),
        )

    def _get_spans(self, *labels: str) -> tuple[Span, ...]:
        return tuple(span for frame in self._frames for label in labels for span in frame[label])

    def _add_frame(self) -> Frame:
        self._frames.append(collections.defaultdict(list))
        return self._frames[-1]

    def _expand(self, template: str, first: Frame, second: Frame) -> None:
        for index, segment in enumerate(_SLOT.split(template)):
            if index % 2:
                self._fill_slot(segment, first, second)
            else:
                self._append_text(segment.strip())

    def _fill_slot(self, slot: str, first: Frame, second: Frame) -> None:
        labels, _, content = slot.rpartition("=")
        if content.startswith("'"):
            template = content[1:-1]
        else:
            alternatives = load_grammar()[content]
            template = alternatives[self._rng.integers(len(alternatives))]
        start = len(self._text)
        if labels == "new":
            self._expand(template, self._add_frame(), self._add_frame())
        elif labels == "second":
            self._expand(template, second, first)
        elif labels == "third":
            third = self._add_frame()
            third["landmark"] += second["landmark"]
            self._expand(template, first, third)
        else:
            self._expand(template, first, second)
            span = trim_span(self._text, start, len(self._text))
            for label in labels.split():
                frame = second if label.endswith("2") else first
                frame[label.removesuffix("2")].append(span)

    def _append_text(self, words: str) -> None:
        if words and self._text and not _NO_SPACE_BEFORE.match(words):
            self._text += " "
        self._text += words


def _build_relations(frame: Frame) -> list[Relation]:
    measure = frame["measure"][0] if frame["measure"] else None
    implicit: list[Span | None] = [None]
    negated = bool(frame["not"])
    return [
        Relation(indicator, trajector, landmark, relation_type, negated=negated, measure=measure)
        for relation_type in TYPES
        for indicator in frame[relation_type]
        for trajector in frame["trajector"] or implicit
        for landmark in frame["landmark"] or implicit
    ]


def _build_motion(frame: Frame) -> Motion:
    fillers = [(role, span) for role in MOTION_ROLES for span in frame[role]]
    return Motion.from_fillers(frame["motion"][0], fillers, negated=bool(frame["not"]))
