"""Data augmentation by substituting a corpus's other trajectors and locations."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from situated_jax.sprl.relations import Relation, Sentence, Span, is_overlapping


class Location(NamedTuple):
    """An indicator with the landmark that follows it, if any: "on a mat", "on the left"."""

    indicator: str
    landmark: str
    type: str | None


class Augmenter:
    """Substitutes locations and trajectors that are sampled from `corpus`."""

    def __init__(self, corpus: Sequence[Sentence]) -> None:
        self._trajectors = [
            sentence.text[slice(*span)] for sentence in corpus for span in _get_trajectors(sentence)
        ]
        self._locations = [
            location for sentence in corpus for location in _find_locations(sentence).values()
        ]
        # Rare indicators are oversampled.
        counts = collections.Counter(location.indicator for location in self._locations)
        weights = np.array([counts[location.indicator] ** -0.5 for location in self._locations])
        self._cumulative_probabilities = np.cumsum(weights) / weights.sum()

    def __call__(self, sentence: Sentence, rate: float, rng: np.random.Generator) -> Sentence:
        """Replaces each location and each trajector of `sentence` with probability `rate`."""
        for span in sorted(_find_locations(sentence), reverse=True):
            if rng.random() < rate:
                index = np.searchsorted(self._cumulative_probabilities[:-1], rng.random())
                sentence = _replace_location(sentence, span, self._locations[index])
        for span in reversed(_get_trajectors(sentence)):
            if rng.random() < rate and set(_find_overlapping_roles(sentence, span)) <= {span}:
                noun = self._trajectors[rng.integers(len(self._trajectors))]
                sentence = _replace_text(sentence, span, noun)
        return sentence


def _get_trajectors(sentence: Sentence) -> list[Span]:
    return sorted({relation.trajector for relation in sentence.relations if relation.trajector})


def _find_overlapping_roles(sentence: Sentence, span: Span) -> list[Span]:
    roles = (role for relation in sentence.relations for role in relation.spans if role)
    return [role for role in roles if is_overlapping(role, span)]


def _find_locations(sentence: Sentence) -> dict[Span, Location]:
    """Returns the locations that no role of another relation overlaps, by span."""
    text = sentence.text
    indicators = {relation.indicator for relation in sentence.relations if relation.indicator}
    locations = {}
    for indicator in sorted(indicators):
        relations = [relation for relation in sentence.relations if relation.indicator == indicator]
        landmark, *other_landmarks = {relation.landmark for relation in relations}
        if other_landmarks or (landmark and text[indicator[1] : landmark[0]] != " "):
            continue
        span = indicator[0], (landmark or indicator)[1]
        if len(_find_overlapping_roles(sentence, span)) == len(relations) * (2 if landmark else 1):
            noun = text[slice(*landmark)] if landmark else ""
            locations[span] = Location(text[slice(*indicator)].lower(), noun, relations[0].type)
    return locations


def _replace_text(sentence: Sentence, span: Span, replacement: str) -> Sentence:
    shift = len(replacement) - (span[1] - span[0])

    def shift_span(other: Span) -> Span:
        start, end = (offset + shift if offset >= span[1] else offset for offset in other)
        return start, end

    return Sentence(
        sentence.text[: span[0]] + replacement + sentence.text[span[1] :],
        tuple(relation.map_spans(shift_span) for relation in sentence.relations),
    )


def _replace_location(sentence: Sentence, span: Span, location: Location) -> Sentence:
    phrase = f"{location.indicator} {location.landmark}".strip()
    start = span[0]
    indicator = start, start + len(location.indicator)
    landmark = (indicator[1] + 1, start + len(phrase)) if location.landmark else None
    text, relations = _replace_text(sentence, span, phrase)
    return Sentence(
        text,
        tuple(
            Relation(indicator, relation.trajector, landmark, location.type)
            if relation.indicator and relation.indicator[0] == start
            else relation
            for relation in relations
        ),
    )
