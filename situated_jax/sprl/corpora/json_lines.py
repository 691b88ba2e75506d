"""JSON Lines: the default output of `sprl label`, and a corpus format."""

import collections
import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import msgspec
from msgspec import UNSET, UnsetType

from situated_jax.errors import InputError, error_context
from situated_jax.io.records import rename_conflicting_fields
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import doccano
from situated_jax.sprl.postprocessing import name_predicate
from situated_jax.sprl.relations import (
    MOTION_ROLES,
    ROLES,
    Motion,
    Relation,
    Span,
    parse_type,
    validate_span,
)

IMPLICIT = (-1, -1)
FIELDS = ("text", "relations", "motions")
FORMATS_HINT = (
    "the corpus formats are the outputs of `sprl label`, doccano's relation JSONL, .conllulex, "
    "and the XML of SemEval-2013, mSpRL-2017 and SpaceEval"
)


class _Relation(msgspec.Struct):
    indicator: Span | None
    trajector: Span | None
    landmark: Span | None
    type: object = None
    confidence: object = None
    negated: bool | None = None
    measure: Span | UnsetType | None = UNSET


class _Motion(msgspec.Struct):
    trigger: Span
    mover: tuple[Span, ...] = ()
    source: tuple[Span, ...] = ()
    path: tuple[Span, ...] = ()
    goal: tuple[Span, ...] = ()
    signals: tuple[Span, ...] = ()
    negated: bool | None = None


class _Line(msgspec.Struct):
    text: str
    relations: list[_Relation]
    motions: list[_Motion] | None = None


def as_json(line: Annotation) -> dict[str, Any]:
    """Returns the line's other fields, followed by its text and its labelled layers."""
    fields = rename_conflicting_fields(line.fields, FIELDS)
    relations = [_format_relation(line.text, relation) for relation in line.relations]
    fields |= {"text": line.text, "relations": relations}
    if Layer.MOTIONS in line.complete:
        fields["motions"] = list(map(_format_motion, line.motions))
    return fields


def _format_relation(text: str, relation: Relation) -> dict[str, Any]:
    fields: dict[str, Any] = {role: _format_span(getattr(relation, role)) for role in ROLES}
    fields["predicate"] = name_predicate(text, relation)
    if relation.confidence is not None:
        fields |= {"type": relation.type, "confidence": round(relation.confidence, 3)}
    elif relation.type:
        fields["type"] = relation.type
    if relation.negated is not None or relation.measure:
        fields |= {"negated": relation.negated, "measure": _format_span(relation.measure)}
    return fields


def _format_motion(motion: Motion) -> dict[str, Any]:
    roles = {role: list(map(list, getattr(motion, role))) for role in MOTION_ROLES}
    return {"trigger": list(motion.trigger), **roles, "negated": motion.negated}


def _format_span(span: Span | None) -> list[int] | None:
    return list(span) if span else None


def write(lines: Iterable[Annotation], file: TextIO) -> None:
    """Writes each annotation as one line of ASCII JSON."""
    file.writelines(json.dumps(as_json(line), default=str) + "\n" for line in lines)


def parse(content: str, skipped: collections.Counter[str]) -> Iterator[Annotation]:
    """Yields each line that has text. Dropped labels are counted in `skipped`."""
    for line_number, line in enumerate(content.split("\n"), start=1):
        if not line.strip():
            continue
        with error_context(f"line {line_number}"):
            try:
                annotation = _parse_line(line, skipped)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"not a labelled line of JSON ({error}); {FORMATS_HINT}") from None
        if annotation.text:
            yield annotation


def _parse_line(line: str, skipped: collections.Counter[str]) -> Annotation:
    fields = msgspec.json.decode(line)
    if doccano.is_doccano(fields):
        return doccano.parse_record(fields, skipped)
    record = msgspec.convert(fields, _Line, strict=False)
    other_fields = {name: value for name, value in fields.items() if name not in FIELDS}
    return _build_annotation(record, other_fields, skipped)


def _build_annotation(
    record: _Line, fields: dict[str, Any], skipped: collections.Counter[str]
) -> Annotation:
    complete = Layer.RELATIONS
    if record.motions is not None:
        complete |= Layer.MOTIONS
    if record.relations and all(label.measure is not UNSET for label in record.relations):
        complete |= Layer.MEASURES
    relations = tuple(_build_relation(record.text, label, skipped) for label in record.relations)
    motions = tuple(_build_motion(record.text, label) for label in record.motions or ())
    return Annotation(record.text, relations, motions, complete, fields=fields).strip()


def _build_relation(text: str, record: _Relation, skipped: collections.Counter[str]) -> Relation:
    def parse_span(role: str) -> Span | None:
        offsets = getattr(record, role)
        return None if offsets in (None, UNSET, IMPLICIT) else validate_span(text, role, offsets)

    return Relation(
        parse_span("indicator"),
        parse_span("trajector"),
        parse_span("landmark"),
        type=parse_type(record.type, skipped),
        confidence=record.confidence if isinstance(record.confidence, int | float) else None,
        negated=record.negated,
        measure=parse_span("measure"),
    )


def _build_motion(text: str, record: _Motion) -> Motion:
    fillers = [
        (role, validate_span(text, role, span))
        for role in MOTION_ROLES
        for span in getattr(record, role)
    ]
    return Motion.from_fillers(
        validate_span(text, "trigger", record.trigger), fillers, record.negated
    )
