"""Post-processing that applies to every model: compound directions and predicate names."""

import dataclasses
import functools
import re

from situated_jax.sprl import predicates
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.relations import Motion, Relation, Span, is_overlapping, trim_span

_COMPASS = r"(?:north|south|east|west)+"
_LATERAL = r"(?:left|right)"
_COMPOUND_DIRECTION = re.compile(
    rf"""\b(?:
    {_COMPASS} (?:[\s-]{{1,3}} (?:by\s)? {_COMPASS})+ (?:\s+of)?  # north east of
    | (?:north|south) \s+and\s+ (?:east|west) \s+of
    | (?:top|bottom|upper|lower) [\s-]{{1,3}} {_LATERAL} (?:\s+of)?
    | (?:above|below|behind|in\s+front) \s+and\s+ (?:to\s+the\s+)? {_LATERAL} \s+of
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)


def complete_directions(line: Annotation) -> Annotation:
    """Extends each indicator and signal that covers only part of a compound direction.

    "East of" in "north east of" names another direction, so it is never returned alone.
    """
    if not (line.relations or line.motions):
        return line
    directions = [match.span() for match in _COMPOUND_DIRECTION.finditer(line.text)]
    if not directions:
        return line

    def extend_span(span: Span) -> Span:
        if line.text[slice(*span)].lower() == "of":  # as in "in the north east of Spain"
            return span
        spans = [span, *(other for other in directions if is_overlapping(span, other))]
        return min(start for start, _ in spans), max(end for _, end in spans)

    relations: dict[tuple[Span | None, Span | None, Span | None], Relation] = {}
    for relation in line.relations:
        indicator = relation.indicator and extend_span(relation.indicator)
        if indicator and indicator != relation.indicator:
            clip = functools.partial(_clip_span, line.text, indicator)
            clipped = relation.map_spans(clip)._replace(indicator=indicator)
            if clipped.spans.count(None) > relation.spans.count(None):
                continue  # a role was one of the direction's words
            relation = clipped
        # Two parts of one direction give one relation, with the higher confidence.
        previous = relations.get(relation.spans, relation)
        relations[relation.spans] = max(previous, relation, key=lambda item: item.confidence or 0)
    # "Above" in "above and to the left of it" has no landmark of its own.
    for indicator, trajector, landmark in list(relations):
        if landmark and any(is_overlapping(indicator or (0, 0), span) for span in directions):
            relations.pop((indicator, trajector, None), None)
    motions = [
        Motion.from_fillers(
            motion.trigger,
            [
                (role, extend_span(span) if role == "signals" else span)
                for role, span in motion.fillers
            ],
            motion.negated,
        )
        for motion in line.motions
    ]
    return dataclasses.replace(line, relations=tuple(relations.values()), motions=tuple(motions))


def _clip_span(text: str, excluded: Span, span: Span) -> Span | None:
    """Returns the part of `span` outside `excluded`, or None if there is none."""
    if not is_overlapping(span, excluded):
        return span
    start, end = (span[0], excluded[0]) if span[0] < excluded[0] else (excluded[1], span[1])
    return trim_span(text, start, end) if text[start:end].strip() else None


def name_predicate(text: str, relation: Relation) -> str | None:
    """Returns the lexicon's name for how the trajector relates to the landmark, or None.

    A verb's subject may be the landmark: "the box contains a cat" gives "in".
    """
    indicator, trajector, landmark = relation.spans
    if indicator is None:
        return None
    phrase = " ".join(text[slice(*indicator)].lower().split())
    name = _find_predicate(phrase)
    if name is None:
        return None
    predicate = predicates.get_predicate(name)
    is_landmark_subject = landmark and trajector and landmark < indicator < trajector
    if is_landmark_subject and (phrase in predicate.verbs or name == "contains"):
        return predicate.converse
    return name


_find_predicate = functools.lru_cache(4096)(predicates.find_predicate)
