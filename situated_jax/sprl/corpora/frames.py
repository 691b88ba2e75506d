"""Frames: the representation of relations and motions that the annotation formats share."""

import collections
import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from situated_jax.errors import InputError, format_suggestion
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.relations import (
    MOTION_ROLES,
    Motion,
    Relation,
    Span,
    parse_type,
    validate_span,
)

INDICATOR, TRIGGER = "indicator", "trigger"  # the head roles of a relation and of a motion
ROLES_BY_HEAD = {INDICATOR: ("trajector", "landmark", "measure"), TRIGGER: MOTION_ROLES}


class Frame(NamedTuple):
    """An indicator or a trigger, with the phrases that fill its roles.

    With several trajectors or landmarks, it represents one relation for each pair.
    """

    head_role: str  # INDICATOR or TRIGGER
    head: Span
    fillers: Sequence[tuple[str, Span]]
    negated: bool | None = None
    type: str | None = None
    confidence: float | None = None

    @property
    def role_spans(self) -> list[tuple[str, Span]]:
        """All (role, span) pairs, starting with the head."""
        return [(self.head_role, self.head), *self.fillers]

    def get_spans(self, role: str) -> list[Span]:
        """Returns the distinct spans of `role`, in text order."""
        return sorted({span for name, span in self.role_spans if name == role})


def list_frames(line: Annotation) -> list[Frame]:
    """Returns a frame for each relation that has an indicator, and then one for each motion."""
    relations = [from_relation(relation) for relation in line.relations if relation.indicator]
    return relations + list(map(from_motion, line.motions))


def from_relation(relation: Relation) -> Frame:
    """Converts a relation that has an indicator."""
    assert relation.indicator is not None
    roles = ROLES_BY_HEAD[INDICATOR]
    fillers = [(role, span) for role in roles if (span := getattr(relation, role))]
    return Frame(
        INDICATOR, relation.indicator, fillers, relation.negated, relation.type, relation.confidence
    )


def from_motion(motion: Motion) -> Frame:
    """Converts a motion."""
    return Frame(TRIGGER, motion.trigger, motion.fillers, motion.negated)


def to_relations(frame: Frame) -> list[Relation]:
    """Returns a relation for each combination of an indicator frame's fillers."""
    implicit: Sequence[Span | None] = [None]
    spans = (frame.get_spans(role) or implicit for role in ROLES_BY_HEAD[INDICATOR])
    return [
        Relation(
            frame.head, trajector, landmark, frame.type, frame.confidence, frame.negated, measure
        )
        for trajector, landmark, measure in itertools.product(*spans)
    ]


def validate_frame(text: str, frame: Frame) -> Frame:
    """Checks the roles and spans of `frame`, and returns it with trimmed spans."""
    head_role, valid_roles = frame.head_role, ROLES_BY_HEAD[frame.head_role]
    head = validate_span(text, head_role, frame.head)
    for role, _ in frame.fillers:
        if role not in valid_roles:
            hint = format_suggestion(role, valid_roles) or f", only {', '.join(valid_roles)}"
            raise InputError(f"the {head_role} {text[slice(*head)]!r} has no role {role!r}{hint}")
    fillers = [(role, validate_span(text, role, span)) for role, span in frame.fillers]
    if len(frame.get_spans("measure")) > 1:
        raise InputError(f"the indicator {text[slice(*head)]!r} has several measures")
    return frame._replace(head=head, fillers=fillers)


def validate_labels(labels: Iterable[str], valid_labels: Collection[str]) -> None:
    """Raises `InputError` with a list of the span labels that are not in `valid_labels`."""
    if unknown := sorted(set(labels) - set(valid_labels)):
        raise InputError(
            f"unknown span label(s) {', '.join(map(repr, unknown)):.200}; "
            f"use {', '.join(valid_labels)}, and give each role as a link between two spans"
        )


def build_annotation(
    text: str,
    frames: Iterable[Frame],
    layers: Layer,
    fields: Mapping[str, Any],
    skipped: collections.Counter[str],
) -> Annotation:
    """Converts frames to an annotation.

    Args:
      text: The text that the frames index.
      frames: Results of `validate_frame`.
      layers: The completely labelled layers.
      fields: The record's other fields.
      skipped: Counts unknown relation types.

    Returns:
      The annotation.
    """
    relations, motions = [], []
    for frame in frames:
        # The layer MEASURES includes negation, so there an unmarked frame is affirmed.
        is_affirmed = frame.negated is None and Layer.MEASURES in layers
        negated = False if is_affirmed else frame.negated
        if frame.head_role == TRIGGER:
            motions.append(Motion.from_fillers(frame.head, frame.fillers, negated))
        else:
            relation_type = parse_type(frame.type, skipped)
            relations += to_relations(frame._replace(negated=negated, type=relation_type))
    return Annotation(text, tuple(relations), tuple(motions), layers, fields=fields)


def format_layers(layers: Layer) -> str:
    """Returns the names of `layers`, such as "relations motions"."""
    return " ".join(str(layer.name).lower() for layer in layers)


def parse_layers(names: str | None) -> Layer:
    """Inverts `format_layers`. None means all layers."""
    if names is None:
        return Layer.ALL
    return Layer(sum(layer.value for layer in Layer if format_layers(layer) in names.split()))


def replace_line_breaks(text: str) -> str:
    """Replaces each tab and line break with a space, which preserves offsets."""
    return re.sub(r"[^\S\xa0]", " ", text)


def replace_carriage_returns(text: str) -> str:
    """Replaces each CR, which spreadsheets and browsers would drop, shifting later offsets."""
    return text.replace("\r\n", " \n").replace("\r", "\n")


def validate_phrase(text: str, span: Span, stated_phrase: str) -> None:
    """Checks that a file's offsets agree with the phrase that it states.

    Args:
      text: The text that the offsets index.
      span: The offsets.
      stated_phrase: The expected content of `span`. White space is ignored.
    """
    covered = text[slice(*span)]
    if covered.split() != stated_phrase.split():
        raise InputError(
            f"offsets {span[0]} to {span[1]} cover {covered[:60]!r}, not {stated_phrase[:60]!r}"
        )
