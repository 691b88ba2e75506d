"""Shared parsing of the XML corpora, whose stand-off tags index one text by offsets."""

import bisect
import collections
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from situated_jax.errors import InputError
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.corpora.frames import validate_phrase
from situated_jax.sprl.preprocessing import word_lists
from situated_jax.sprl.relations import Motion, Relation, Span, trim_span

_INSIDE_WORD = re.compile(r"(?<=\w)\w")
_QUANTITY = re.compile(r"\d|met(?:er|re)|mile|f[eo]{2}t\b|yard|km\b|block|step", re.IGNORECASE)
_DIRECTIONS = rf"(?:\s+(?:to the\s+)?{word_lists.DIRECTION}\b)*"
_UP_TO_INDICATOR = re.compile(rf"{_DIRECTIONS}\s+", re.IGNORECASE)
_UP_TO_LANDMARK = re.compile(rf"{_DIRECTIONS}(?:\s+(?:of|from|to)\b)?", re.IGNORECASE)


def format_tag(element: Element) -> str:
    """Formats a tag for an error message."""
    if "id" in element.attrib:
        return f"<{element.tag} id={element.get('id')!r}>"
    return f"<{element.tag}>"


def read_text(unit: Element, tags: Sequence[Element], has_crlf: bool) -> str:
    """Reads a unit's text, with the line endings that its tags' offsets assume.

    XML parsers normalize CRLF to one character, but some tools on Windows count two.

    Args:
      unit: The element that contains one TEXT.
      tags: The tags whose offsets index that text.
      has_crlf: Whether the file has CRLF line endings.

    Returns:
      The text.
    """
    texts = list(unit.iter("TEXT"))
    if len(texts) != 1 or len(texts[0]):
        raise InputError("must hold one <TEXT>, with no tags inside it")
    with_lf = texts[0].text or ""
    with_crlf = with_lf.replace("\n", "\r\n")
    if with_lf == with_crlf:
        return with_lf
    lf_phrases, crlf_phrases = _extract_phrases(with_lf, tags), _extract_phrases(with_crlf, tags)
    if lf_phrases is None and crlf_phrases is not None:
        return with_crlf
    is_unambiguous = lf_phrases is not None and crlf_phrases in (None, lf_phrases)
    if has_crlf and not is_unambiguous and not any("text" in tag.attrib for tag in tags):
        raise InputError(
            "its lines end in CRLF, and it is unclear whether the offsets count that as one "
            "character or two; give each tag a text attribute, or count and save with LF"
        )
    return with_lf


def _extract_phrases(text: str, tags: Sequence[Element]) -> list[str] | None:
    """Returns each tag's phrase, or None if a tag misses its stated text or splits a word."""
    phrases = []
    for tag in tags:
        try:
            span = parse_span(tag, text)
        except InputError:
            return None
        if (
            span
            and "text" not in tag.attrib
            and any(_INSIDE_WORD.match(text, edge) for edge in span)
        ):
            return None
        phrases.append(" ".join(text[slice(*span)].split()) if span else "")
    return phrases


def parse_span(tag: Element, text: str) -> Span | None:
    """Returns a tag's trimmed span, or None if both of its offsets are -1."""
    try:
        start, end = int(tag.attrib["start"]), int(tag.attrib["end"])
    except KeyError, ValueError:
        raise InputError("needs integers as its start and end") from None
    if start == end == -1:
        return None
    covered = text[start:end] if 0 <= start < end <= len(text) else ""
    if not covered.strip():
        raise InputError(f"offsets {start} to {end} cover no text")
    validate_phrase(text, (start, end), tag.get("text", covered))
    return trim_span(text, start, end)


def attach_measure(text: str, relation: Relation, distances: Sequence[Span]) -> Relation:
    """Sets a relation's measure to the tagged quantity that precedes its indicator, if any.

    Args:
      text: The document's text.
      relation: The relation.
      distances: The spans that the corpus tags as distances.

    Returns:
      The relation, with or without a measure.
    """
    if relation.indicator is None:
        return relation
    for start, end in distances:
        precedes_indicator = _UP_TO_INDICATOR.fullmatch(text, end, relation.indicator[0])
        if precedes_indicator and _QUANTITY.search(text, start, end):
            return relation._replace(measure=(start, end))
    return relation


def extend_to_landmark(text: str, span: Span) -> Span:
    """Extends a distance or direction over the words before its landmark: "2 km south of"."""
    following = _UP_TO_LANDMARK.match(text, span[1])
    return span[0], following.end() if following else span[1]


def split_lines(document: Annotation, skipped: collections.Counter[str]) -> Iterator[Annotation]:
    """Yields the non-empty lines of `document`, each with the labels that lie inside it."""
    lines = [match.span() for match in re.finditer(r"\S(?:.*\S)?", document.text)]
    starts = [start for start, _ in lines]

    def find_line(*spans: Span | None) -> int | None:
        """Returns the index of the line that contains all `spans`, or None."""
        edges = [edge for span in spans if span for edge in (span[0], span[1] - 1)]
        line_indices = {bisect.bisect(starts, edge) - 1 for edge in edges} or {0}
        return line_indices.pop() if len(line_indices) == 1 else None

    def to_line_offsets(span: Span) -> Span:
        start = starts[bisect.bisect(starts, span[0]) - 1]
        return span[0] - start, span[1] - start

    relations = collections.defaultdict(list)
    for relation in document.relations:
        line_index = find_line(*relation.spans, relation.measure)
        relations[line_index].append(relation.map_spans(to_line_offsets))
    motions = collections.defaultdict(list)
    for motion in document.motions:
        same_line = [
            filler for filler in motion.fillers if find_line(motion.trigger, filler[1]) is not None
        ]
        skipped["role(s) on another line than their motion"] += len(motion.fillers) - len(same_line)
        fillers = [(role, to_line_offsets(span)) for role, span in same_line]
        line_motion = Motion.from_fillers(to_line_offsets(motion.trigger), fillers, motion.negated)
        motions[find_line(motion.trigger)].append(line_motion)
    undecided = collections.defaultdict(list)
    for span in document.undecided:
        undecided[find_line(span)].append(to_line_offsets(span))
    skipped["relation(s) across lines"] += len(relations[None])
    for line_index, line in enumerate(lines):
        yield Annotation(
            document.text[slice(*line)],
            tuple(relations[line_index]),
            tuple(motions[line_index]),
            document.complete,
            undecided=tuple(undecided[line_index]),
            scheme=document.scheme,
        )
