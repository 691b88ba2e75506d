"""The reader of doccano's JSONL (relation) export, with the labels of `span_graph`."""

import collections
from typing import Any

import msgspec

from situated_jax.errors import InputError
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import frames, span_graph
from situated_jax.sprl.corpora.span_graph import Link, Node
from situated_jax.sprl.relations import Span

FIELDS = ("text", "entities", "relations", "Comments")


class _Entity(msgspec.Struct):
    id: int | str
    label: str
    start_offset: int
    end_offset: int


class _Link(msgspec.Struct):
    from_id: int | str
    to_id: int | str
    type: str


class _Record(msgspec.Struct):
    text: str
    entities: list[_Entity]
    relations: list[_Link]


def is_doccano(fields: object) -> bool:
    """Returns whether a decoded JSON line has doccano's `entities`, and no relation of ours."""
    match fields:
        case {"relations": [{"indicator": _}, *_]} | {"motions": _}:
            return False
        case {"entities": [{"start_offset": _}, *_]} | {"entities": [], "relations": []}:
            return True
    return False


def parse_record(fields: dict[str, Any], skipped: collections.Counter[str]) -> Annotation:
    """Converts one decoded line. Only relations count as complete, unless it has a motion."""
    record = msgspec.convert(fields, _Record)
    nodes = {
        str(entity.id): Node(_get_span(record.text, entity), [entity.label])
        for entity in record.entities
    }
    links = [Link(str(link.from_id), str(link.to_id), [link.type]) for link in record.relations]
    text_frames = span_graph.build_frames(record.text, nodes, links)
    has_motion = any(frame.head_role == frames.TRIGGER for frame in text_frames)
    layers = Layer.RELATIONS | (Layer.MOTIONS if has_motion else Layer.NONE)
    other_fields = {name: value for name, value in fields.items() if name not in FIELDS}
    return frames.build_annotation(record.text, text_frames, layers, other_fields, skipped).strip()


def _get_span(text: str, entity: _Entity) -> Span:
    """Returns an entity's span. Its unit is unknown after a character of two UTF-16 units."""
    if any(ord(character) > 0xFFFF for character in text[: entity.end_offset]):
        raise InputError(
            "doccano's offsets are ambiguous after an emoji; remove it from the text, "
            "or annotate in Label Studio"
        )
    return entity.start_offset, entity.end_offset
