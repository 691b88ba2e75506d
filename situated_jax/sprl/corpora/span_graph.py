"""Labelled spans with links between them: the data model of Label Studio and doccano."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from situated_jax.errors import InputError
from situated_jax.sprl.corpora import frames
from situated_jax.sprl.corpora.frames import Frame
from situated_jax.sprl.relations import Span

SPAN_LABELS = (*frames.ROLES_BY_HEAD, "phrase")


class Node(NamedTuple):
    """A span with its labels, and the attributes that apply if it is a head."""

    span: Span
    labels: Sequence[str]
    negated: bool | None = None
    type: str | None = None


class Link(NamedTuple):
    """The roles that link two nodes, in either direction."""

    from_id: str
    to_id: str
    roles: Sequence[str]


def build_frames(text: str, nodes: Mapping[str, Node], links: Iterable[Link]) -> list[Frame]:
    """Converts a graph to frames.

    Args:
      text: The text that the spans index.
      nodes: The spans, by id.
      links: The links between them.

    Returns:
      A validated frame for each indicator and trigger.
    """
    frames.validate_labels((label for node in nodes.values() for label in node.labels), SPAN_LABELS)
    head_roles = {
        node_id: label
        for node_id, node in nodes.items()
        for label in node.labels
        if label in frames.ROLES_BY_HEAD
    }
    fillers: dict[str, list[tuple[str, Span]]] = collections.defaultdict(list)
    for *ends, roles in links:
        if not all(end in nodes for end in ends):
            raise InputError("a link refers to a span that does not exist")
        head_id, filler_id = ends if ends[0] in head_roles else reversed(ends)
        if head_id not in head_roles or not roles:
            phrases = " and ".join(repr(text[slice(*nodes[end].span)]) for end in ends)
            missing = "role" if head_id in head_roles else "indicator or trigger"
            raise InputError(f"the link between {phrases} has no {missing}")
        fillers[head_id] += [(role, nodes[filler_id].span) for role in roles]
    heads = ((head_role, nodes[node_id], node_id) for node_id, head_role in head_roles.items())
    return [
        frames.validate_frame(
            text, Frame(role, node.span, fillers[node_id], node.negated, node.type)
        )
        for role, node, node_id in heads
    ]


def index_utf16(text: str) -> dict[int, int]:
    """Maps offsets in UTF-16 code units, which browsers count, to offsets in characters."""
    offsets, code_units = {0: 0}, 0
    for index, character in enumerate(text, start=1):
        code_units += 1 + (ord(character) > 0xFFFF)
        offsets[code_units] = index
    return offsets
