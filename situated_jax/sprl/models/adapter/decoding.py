"""Decoding of one window's probabilities into relations and motions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from situated_jax.sprl.models.adapter.model import (
    INDICATOR,
    JOINS_INDICATOR,
    JOINS_PHRASE,
    MOTION,
    NEGATED,
    PAIR_ROLES,
    SIGNAL,
    Outputs,
)
from situated_jax.sprl.preprocessing import word_lists
from situated_jax.sprl.preprocessing.windows import Window
from situated_jax.sprl.relations import TYPES, Motion, Relation, Span

CANDIDATE_THRESHOLD = 0.05
DECISION_THRESHOLD = 0.5
MOTION_THRESHOLD = 0.35  # for a trigger, and for each of its roles
MAX_INDICATOR_WORDS = 9
COORDINATORS = word_lists.CONJUNCTIONS | {"nor"}
APOSTROPHES = ("'", "’", "´")


class Phrase(NamedTuple):
    """A range of word indices, which is empty for an implicit role."""

    words: range
    probability: float


class Decoder:
    """Decodes `outputs`, which hold probabilities for each word of `window`."""

    def __init__(self, text: str, window: Window, outputs: Outputs) -> None:
        self._window, self._outputs = window, outputs
        self._spans: list[list[int]] = window.spans.tolist()
        self._forms = [text[start:end].lower() for start, end in self._spans]
        self._joins_phrase = (outputs.words[:, JOINS_PHRASE] > DECISION_THRESHOLD).tolist()

    def decode_relations(self) -> Iterator[Relation]:
        """Yields each candidate, with the product of its three probabilities as `confidence`."""
        indicators = self._find_multiwords(self._outputs.words[:, INDICATOR], CANDIDATE_THRESHOLD)
        for indicator in indicators:
            trigger = indicator.words[-1]
            if not self._window.is_central[trigger]:
                continue
            measures = self._find_fillers(trigger, "measure", indicator.words, DECISION_THRESHOLD)
            arguments = self._find_trajectors(indicator), self._find_landmarks(indicator)
            for trajector, landmark in itertools.product(*arguments):
                if trajector.words == landmark.words:
                    continue
                yield Relation(
                    self._get_span(indicator.words),
                    self._get_span(trajector.words) if trajector.words else None,
                    self._get_span(landmark.words) if landmark.words else None,
                    type=TYPES[self._outputs.types[trigger].argmax()],
                    confidence=math.prod(
                        phrase.probability for phrase in (indicator, trajector, landmark)
                    ),
                    negated=self._is_negated(trigger),
                    measure=self._get_span(measures[-1].words) if measures else None,
                )

    def decode_motions(self) -> Iterator[Motion]:
        """Yields the motions whose trigger exceeds `MOTION_THRESHOLD`."""
        is_trigger = (self._outputs.words[:, MOTION] > MOTION_THRESHOLD) & self._window.is_central
        for trigger in np.flatnonzero(is_trigger).tolist():
            # The geometric mean of P(word is a signal) and P(word is this trigger's signal).
            joint = self._get_arcs(trigger, "signals") * self._outputs.words[:, SIGNAL]
            signals = self._find_multiwords(np.sqrt(joint), MOTION_THRESHOLD)
            excluded = [trigger, *(word for signal in signals for word in signal.words)]
            fillers = [("signals", signal) for signal in signals]
            fillers += [
                ("mover", mover) for mover in self._find_fillers(trigger, "mover", excluded)
            ]
            locations = [
                (role, phrase)
                for role in ("source", "path", "goal")
                for phrase in self._find_fillers(trigger, role, excluded)
            ]
            # Each location keeps only its most probable role.
            locations.sort(key=lambda location: location[1].probability)
            fillers += {phrase.words: (role, phrase) for role, phrase in locations}.values()
            yield Motion.from_fillers(
                self._get_span(range(trigger, trigger + 1)),
                [(role, self._get_span(phrase.words)) for role, phrase in fillers],
                self._is_negated(trigger),
            )

    def _get_arcs(self, trigger: int, role: str) -> np.ndarray:
        return self._outputs.pairs[trigger, :, PAIR_ROLES.index(role)]

    def _is_negated(self, trigger: int) -> bool:
        return bool(self._outputs.words[trigger, NEGATED] > DECISION_THRESHOLD)

    def _get_span(self, words: range) -> Span:
        return self._spans[words[0]][0], self._spans[words[-1]][1]

    def _find_trajectors(self, indicator: Phrase) -> list[Phrase]:
        """Returns the explicit candidates, unless an implicit trajector is more probable.

        An arc to any indicator counts as implicit, as in "stop by the desk and wait near it".
        """
        trigger = indicator.words[-1]
        is_indicator = self._outputs.words[:, INDICATOR] > DECISION_THRESHOLD
        indicator_words = [*indicator.words, *np.flatnonzero(is_indicator).tolist()]
        explicit = self._find_fillers(trigger, "trajector", indicator.words, CANDIDATE_THRESHOLD)
        explicit = [phrase for phrase in explicit if not {*phrase.words} <= {*indicator_words}]
        implicit = float(self._get_arcs(trigger, "trajector")[indicator_words].max())
        if implicit > max([CANDIDATE_THRESHOLD, *(phrase.probability for phrase in explicit)]):
            return [Phrase(range(0), implicit)]
        return explicit

    def _find_landmarks(self, indicator: Phrase) -> list[Phrase]:
        """Returns the probable landmarks, or else the best one, which may be implicit."""
        trigger = indicator.words[-1]
        explicit = self._find_fillers(trigger, "landmark", indicator.words, CANDIDATE_THRESHOLD)
        implicit = Phrase(range(0), float(self._get_arcs(trigger, "landmark")[trigger]))
        probable = [phrase for phrase in explicit if phrase.probability > DECISION_THRESHOLD]
        return probable or [max([implicit, *explicit], key=lambda phrase: phrase.probability)]

    def _find_multiwords(self, end_probabilities: np.ndarray, threshold: float) -> list[Phrase]:
        """Returns indicators or signals, each extended leftwards from its last word."""
        phrases = []
        for last in np.flatnonzero(end_probabilities > threshold).tolist():
            first, earliest = last, max(0, last + 1 - MAX_INDICATOR_WORDS)
            while first > earliest and self._is_indicator_continuation(first):
                first -= 1
            phrases.append(Phrase(range(first, last + 1), float(end_probabilities[last])))
        return _suppress_overlaps(phrases)

    def _is_indicator_continuation(self, word: int) -> bool:
        if self._is_hyphenated(word):
            return True
        follows_motion = self._outputs.words[word - 1, MOTION] > DECISION_THRESHOLD
        joins = self._outputs.words[word, JOINS_INDICATOR] > DECISION_THRESHOLD
        return bool(joins and self._forms[word - 1].isalpha() and not follows_motion)

    def _find_fillers(
        self, trigger: int, role: str, excluded: Sequence[int], threshold: float = MOTION_THRESHOLD
    ) -> list[Phrase]:
        """Returns the phrases that fill `role` and contain none of the `excluded` words.

        A phrase's probability is the noisy-or of its words', so that no phrase is split.
        """
        arcs = self._get_arcs(trigger, role)
        if arcs.sum() <= threshold:
            return []
        complements = (1 - arcs).tolist()
        chunks = self._split_chunks(excluded)
        phrases = []
        for index, words in enumerate(chunks):
            probability = 1 - math.prod(complements[words.start : words.stop])
            if probability > threshold and any(self._forms[word].isalnum() for word in words):
                phrases.append(Phrase(self._extend_with_of_phrases(chunks[index:]), probability))
        return self._select_coordinated(_suppress_overlaps(phrases))

    def _select_coordinated(self, phrases: list[Phrase]) -> list[Phrase]:
        """Returns the most probable phrase, and the others that are coordinated with it."""
        if len(phrases) < 2:
            return phrases
        best = max(phrases, key=lambda phrase: phrase.probability)

        def is_coordinated(other: Phrase) -> bool:
            first, second = sorted((best.words, other.words), key=lambda words: words.start)
            return not COORDINATORS.isdisjoint(self._forms[first.stop : second.start])

        return [phrase for phrase in phrases if phrase is best or is_coordinated(phrase)]

    def _split_chunks(self, excluded: Sequence[int]) -> list[range]:
        """Splits the words that are not `excluded` into noun phrases and single words."""
        chunks: list[range] = []
        for word in range(len(self._forms)):
            if word in excluded:
                continue
            if chunks and chunks[-1].stop == word and self._is_phrase_continuation(word):
                chunks[-1] = range(chunks[-1].start, word + 1)
            else:
                chunks.append(range(word, word + 1))
        return chunks

    def _is_phrase_continuation(self, word: int) -> bool:
        if self._is_hyphenated(word):
            return True
        if self._forms[word - 1] in APOSTROPHES and self._is_adjacent(word):
            return self._is_adjacent(word - 1)  # the s of "boy's"
        if self._forms[word] in APOSTROPHES and self._forms[word + 1 : word + 2] == ["s"]:
            return any(self._joins_phrase[word + 2 : word + 3])  # "the boy's hat", not "it's here"
        return self._joins_phrase[word]

    def _extend_with_of_phrases(self, chunks: list[range]) -> range:
        """Returns the first chunk with each following `of` phrase: "a basket of eggs"."""
        words = chunks[0]
        for preposition, noun in zip(chunks[1::2], chunks[2::2], strict=False):
            is_next = words.stop == preposition.start and preposition.stop == noun.start
            is_of = self._forms[preposition.start : preposition.stop] == ["of"]
            if not (is_next and is_of and self._forms[noun.start].isalnum()):
                break
            words = range(words.start, noun.stop)
        return words

    def _is_adjacent(self, word: int) -> bool:
        """Returns whether no white space separates `word` from the previous word."""
        return 0 < word < len(self._spans) and self._spans[word - 1][1] == self._spans[word][0]

    def _is_hyphenated(self, word: int) -> bool:
        """Returns whether `word` is the hyphen of "tee-shirt", or the word after it."""
        return any(
            self._forms[hyphen] == "-"
            and self._is_adjacent(hyphen)
            and self._is_adjacent(hyphen + 1)
            for hyphen in (word - 1, word)
        )


def calibrate(calibration: Sequence[float], score: float) -> float:
    """Maps a relation's raw `score` to a probability, with the result of `calibration.fit`."""
    slope, intercept = calibration
    score = min(max(score, 1e-6), 1 - 1e-6)
    log_odds = slope * math.log(score / (1 - score)) + intercept
    return (1 + math.tanh(log_odds / 2)) / 2  # the logistic function, without overflow


def _suppress_overlaps(phrases: list[Phrase]) -> list[Phrase]:
    """Applies non-maximum suppression to phrases that share a word, and sorts them by position."""
    retained: list[Phrase] = []
    for phrase in sorted(phrases, key=lambda phrase: -phrase.probability):
        if all(set(phrase.words).isdisjoint(other.words) for other in retained):
            retained.append(phrase)
    return sorted(retained, key=lambda phrase: phrase.words.start)
