"""Drafts templates that preserve agreement, such as that of an article with its noun's gender.

A noun's *marker* is the one or two function words before it. If two nouns never share a marker
in a role, the markers agree with the nouns. Each then becomes a feature that templates require.
"""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from situated_jax.comprehension.world.definition import Names
from situated_jax.comprehension.world.sentences import PLACEHOLDERS, Event

MAX_MARKER_COUNT = 8  # More indicate adjectives or adverbs, not a closed class.
NOUN_INDICES = {"agent": 0, "patient": 2}  # in an event


class Sentence(NamedTuple):
    """A trial's template, and the event that fills it."""

    template: Names
    event: Event


class Marking(NamedTuple):
    """How the nouns of one role are marked, in sentences with one order of roles."""

    role: str
    length: int  # the maximum number of words in a marker
    counts: collections.Counter[Names]  # of each marker

    def format_feature(self, marker: Names) -> str:
        """Returns the feature for `marker`, such as "patient-after-den"."""
        return f"{self.role}-after-{'-'.join(marker)}" if marker else f"bare-{self.role}"

    def extract_marker(self, template: Names) -> Names:
        """Returns the function words before this role's placeholder in `template`."""
        before = template[: template.index(f"{{{self.role}}}")][-self.length :]
        function_words = itertools.takewhile(lambda w: w not in PLACEHOLDERS, reversed(before))
        return tuple(function_words)[::-1]

    def replace_marker(self, template: Names, marker: Names) -> Names:
        """Returns `template` with `marker`, restricted to the nouns that take that marker."""
        position = template.index(f"{{{self.role}}}")
        start = position - len(self.extract_marker(template))
        placeholder = f"{{{self.role}:{self.format_feature(marker)}}}"
        return (*template[:start], *marker, placeholder, *template[position + 1 :])


class Agreement(NamedTuple):
    """The drafted templates with their weights, and the features that they require of each noun."""

    templates: dict[str, float]
    attested: dict[str, set[str]]
    assumed: dict[str, set[str]]  # all markers, for a noun that has none in the trials


def find_agreement(sentences: Sequence[Sentence], fillers: Mapping[str, set[str]]) -> Agreement:
    """Drafts templates that cover every event of `fillers`, the nouns allowed in each role."""
    by_order = collections.defaultdict(list)
    for sentence in sentences:
        order = tuple(word for word in sentence.template if word in PLACEHOLDERS)
        by_order[order].append(sentence)
    templates: dict[str, float] = collections.defaultdict(float)
    attested: dict[str, set[str]] = collections.defaultdict(set)
    all_markings = []
    for group in by_order.values():
        markings = [marking for role in NOUN_INDICES if (marking := _find_marking(role, group))]
        all_markings += markings
        for template, event in group:
            for marking in markings:
                noun = event[NOUN_INDICES[marking.role]]
                attested[noun].add(marking.format_feature(marking.extract_marker(template)))
            for variant, weight in _iter_variants(template, markings):
                templates[" ".join(variant)] += weight
    assumed: dict[str, set[str]] = collections.defaultdict(set)
    for marking in all_markings:
        features = set(map(marking.format_feature, marking.counts))
        for noun in fillers[marking.role]:
            if features.isdisjoint(attested[noun]):
                assumed[noun] |= features
    return Agreement(templates, attested, assumed)


def _find_marking(role: str, sentences: Sequence[Sentence]) -> Marking | None:
    """Returns the longest markers whose first word agrees with the nouns of `role`, if any."""
    if f"{{{role}}}" not in sentences[0].template:
        return None
    for length in (2, 1):
        marking = Marking(role, length, collections.Counter())
        earliest_words = collections.defaultdict(set)  # by noun: the word at that offset
        for template, event in sentences:
            marker = marking.extract_marker(template)
            marking.counts[marker] += 1
            earliest_words[event[NOUN_INDICES[role]]].add(
                marker[0] if len(marker) == length else ""
            )
        pairs = itertools.combinations(earliest_words.values(), 2)
        if len(marking.counts) <= MAX_MARKER_COUNT and any(a.isdisjoint(b) for a, b in pairs):
            return marking
    return None


def _iter_variants(template: Names, markings: Sequence[Marking]) -> Iterator[tuple[Names, float]]:
    """Yields `template` with each combination of markers, and an equal fraction of its weight."""
    combinations = list(itertools.product(*(marking.counts for marking in markings)))
    for markers in combinations:
        variant = template
        for marking, marker in zip(markings, markers, strict=True):
            variant = marking.replace_marker(variant, marker)
        yield variant, 1 / len(combinations)
