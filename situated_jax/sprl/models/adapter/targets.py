"""Per-word and per-pair training targets, in one span convention.

A role is supervised at one word of its span: a phrase's head noun, or the last word of an indicator
or signal. The span's extent is a separate task. Corpora of head words and corpora of full phrases
therefore give compatible targets. Whatever a corpus does not label is `UNKNOWN`, and has no loss.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.models.adapter.model import (
    INDICATOR,
    JOINS_INDICATOR,
    JOINS_PHRASE,
    MOTION,
    NEGATED,
    PAIR_ROLES,
    SIGNAL,
    WORD_TASK_COUNT,
)
from situated_jax.sprl.preprocessing import word_lists
from situated_jax.sprl.preprocessing.windows import Window
from situated_jax.sprl.relations import MOTION_ROLES, TYPES, Motion, Relation, Span

UNKNOWN, NEGATIVE, POSITIVE = -1, 0, 1
_DIRECTION = re.compile(word_lists.DIRECTION)
_LOCATIVE_VERBS = ("located", "situated", "lies")
_ROLE_LAYERS = {
    "trajector": Layer.RELATIONS,
    "landmark": Layer.RELATIONS,
    "measure": Layer.MEASURES,
}


class Targets(NamedTuple):
    """The targets for a window's words, with the axes of `model.Outputs`."""

    words: Int[np.ndarray, "words tasks"]
    types: Int[np.ndarray, " words"]
    pairs: Int[np.ndarray, "triggers fillers roles"]


def build_targets(line: Annotation, window: Window) -> Targets:
    """Returns the targets for `window`, which is one of the windows of `line`."""
    builder = _TargetBuilder(line, window)
    builder.mark_negatives()
    for sense in line.senses:
        builder.mark_sense(sense.span, sense.is_spatial)
    for relation in line.relations:
        builder.mark_relation(relation)
    for motion in line.motions:
        builder.mark_motion(motion)
    for phrase in line.phrases:
        builder.mark_full_phrase(phrase)
    return builder.finalize()


class _TargetBuilder:
    """Mutable targets of one window. All indices are of its words."""

    def __init__(self, line: Annotation, window: Window) -> None:
        self._line, self._window = line, window
        self._forms = [line.text[start:end].lower() for start, end in window.spans]
        word_count = len(self._forms)
        self._words = np.full((word_count, WORD_TASK_COUNT), UNKNOWN, np.int8)
        self._types = np.full(word_count, UNKNOWN, np.int8)
        self._pairs = np.full((word_count, word_count, len(PAIR_ROLES)), UNKNOWN, np.int8)
        text = line.text[window.spans.min(initial=len(line.text)) : window.spans.max(initial=0)]
        self._has_negation = bool(word_lists.NEGATION.search(text))

    def finalize(self) -> Targets:
        """Masks the triggers that an overlapping window is responsible for."""
        is_peripheral = ~self._window.is_central
        self._words[is_peripheral], self._types[is_peripheral] = UNKNOWN, UNKNOWN
        self._pairs[is_peripheral] = UNKNOWN
        return Targets(self._words, self._types, self._pairs)

    def mark_negatives(self) -> None:
        if Layer.RELATIONS in self._line.complete:
            self._words[:, [INDICATOR, JOINS_INDICATOR]] = NEGATIVE
        if Layer.MOTIONS in self._line.complete:
            self._words[:, [MOTION, SIGNAL]] = NEGATIVE
        for span in self._line.undecided:
            tasks = [INDICATOR, MOTION, SIGNAL, JOINS_INDICATOR]
            self._words[np.ix_(self._find_words(span), tasks)] = UNKNOWN

    def mark_sense(self, span: Span, is_spatial: bool) -> None:
        if not is_spatial:
            self._words[np.ix_(self._find_words(span), [INDICATOR, SIGNAL])] = NEGATIVE

    def mark_relation(self, relation: Relation) -> None:
        indices = self._normalize_indicator(relation.indicator) if relation.indicator else []
        if not indices:
            return
        trigger = indices[-1]
        self._mark_trigger(trigger, INDICATOR, relation.negated)
        self._mark_multiword(indices, INDICATOR)
        if relation.type:
            self._types[trigger] = TYPES.index(relation.type)
        for role, layer in _ROLE_LAYERS.items():
            span, is_complete = getattr(relation, role), layer in self._line.complete
            fillers = [self._find_words(span)] if span else []
            if span and role == "landmark" and self._forms[trigger] == "between":
                fillers = self._split_conjuncts(fillers[0])
            self._mark_role(trigger, role, fillers, is_complete)
            if span is None and is_complete and role != "measure":
                # An implicit trajector or landmark is an arc from the indicator to itself.
                self._pairs[trigger, trigger, PAIR_ROLES.index(role)] = POSITIVE

    def mark_motion(self, motion: Motion) -> None:
        indices = self._find_words(motion.trigger)
        while len(indices) > 1 and self._forms[indices[-1]] in {"home", *word_lists.PARTICLES}:
            indices.pop()
        if not indices:
            return
        self._mark_trigger(indices[-1], MOTION, motion.negated)
        for role in MOTION_ROLES:
            fillers = [self._find_words(span) for span in getattr(motion, role)]
            self._mark_role(indices[-1], role, fillers, Layer.MOTIONS in self._line.complete)

    def mark_full_phrase(self, span: Span) -> None:
        if indices := self._find_words(span):
            self._words[indices, JOINS_PHRASE] = POSITIVE
            self._words[indices[0], JOINS_PHRASE] = NEGATIVE
            self._words[indices[-1] + 1 : indices[-1] + 2, JOINS_PHRASE] = NEGATIVE

    def _find_words(self, span: Span) -> list[int]:
        return self._window.find_words(span).tolist()

    def _normalize_indicator(self, span: Span) -> list[int]:
        """Returns its words: "south of" for a corpus's "of", and "in" for "located in"."""
        indices = self._find_words(span)
        forms = [self._forms[index] for index in indices]
        if not forms or forms[-1] in word_lists.CONJUNCTIONS:  # as in "Vidin, Bulgaria"
            return []
        if len(forms) > 1 and forms[0] in _LOCATIVE_VERBS:
            return indices[1:]
        if forms in (["of"], ["from"], ["to"]):
            while indices[0] and _DIRECTION.fullmatch(self._forms[indices[0] - 1]):
                indices.insert(0, indices[0] - 1)
        return indices

    def _split_conjuncts(self, indices: list[int]) -> list[list[int]]:
        runs = itertools.groupby(indices, lambda index: self._forms[index] == "and")
        return [list(run) for is_conjunction, run in runs if not is_conjunction]

    def _mark_trigger(self, index: int, task: int, negated: bool | None) -> None:
        """Marks a trigger. Without a negation label, a window with no negative word is affirmed."""
        self._words[index, task] = POSITIVE
        if negated is not None or not self._has_negation:
            self._words[index, NEGATED] = bool(negated)

    def _mark_multiword(self, indices: list[int], task: int) -> None:
        self._words[indices, task] = NEGATIVE
        self._words[indices[-1], task] = POSITIVE
        self._words[indices, JOINS_INDICATOR] = POSITIVE
        self._words[indices[0], JOINS_INDICATOR] = NEGATIVE

    def _mark_role(
        self, trigger: int, role: str, fillers: Sequence[list[int]], is_complete: bool
    ) -> None:
        arcs = self._pairs[trigger, :, PAIR_ROLES.index(role)]
        if (arcs == UNKNOWN).all() and (is_complete or (fillers and role != "signals")):
            arcs[:] = NEGATIVE
        for indices in filter(None, fillers):
            if role == "signals":
                self._mark_multiword(indices, SIGNAL)
                arcs[indices[-1]] = POSITIVE
                continue
            indices = self._strip_postmodifiers(indices)
            arcs[indices[-1]] = POSITIVE
            if any(self._forms[index] in word_lists.CONJUNCTIONS for index in indices):
                # A coordination may hold several heads, so its other words are masked.
                arcs[[index for index in indices if arcs[index] == NEGATIVE]] = UNKNOWN
            else:
                self._mark_extent(indices)

    def _strip_postmodifiers(self, indices: list[int]) -> list[int]:
        """Returns a phrase's words up to its head: "the town" for "the town of Vidin"."""
        starts = (index for index in indices[1:] if self._is_postmodifier_start(index))
        indices = list(range(indices[0], next(starts, indices[-1] + 1)))
        while len(indices) > 1 and not self._forms[indices[-1]].isalnum():
            indices.pop()
        return indices

    def _is_postmodifier_start(self, index: int) -> bool:
        is_hyphenated = self._forms[index - 1] == "-"
        return self._forms[index] in word_lists.POSTMODIFIER_STARTS and not is_hyphenated

    def _mark_extent(self, indices: list[int]) -> None:
        """Marks a phrase's end. Corpora omit modifiers, so only a determiner marks its start."""
        self._words[indices[1:], JOINS_PHRASE] = POSITIVE
        self._words[indices[-1] + 1 : indices[-1] + 2, JOINS_PHRASE] = NEGATIVE
        if self._forms[indices[0]] in word_lists.DETERMINERS:
            self._words[indices[0], JOINS_PHRASE] = NEGATIVE
