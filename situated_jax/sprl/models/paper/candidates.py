"""Candidate indicators and their candidate arguments, encoded as arrays."""

import bisect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from situated_jax.io.embeddings import UNKNOWN_INDEX
from situated_jax.sprl.models.paper import features
from situated_jax.sprl.models.paper.data import Line
from situated_jax.sprl.models.paper.decoding import Parts
from situated_jax.sprl.models.paper.features import FeatureIndex

MAX_ARGUMENTS = 12  # per indicator; the nearest nominals are kept
ARGUMENT_DEPENDENCIES = {"pobj", "nsubj", "nsubjpass", "dobj", "attr", "ROOT", "conj", "appos"}
INDICATOR_TAGS = {"IN", "RP"}


class Candidate(NamedTuple):
    """A possible indicator, with the word indices of its possible arguments."""

    line: Line
    indicator: int
    arguments: list[int]
    pairs: list[list[str]]  # each argument's φ_pair


class Examples(NamedTuple):
    """Encoded candidates. A candidate's first word is its indicator, and the rest are arguments."""

    word_features: Int[Any, "*candidates words width"]
    rows: Int[Any, "*candidates words"]  # in the embedding
    pair_features: Int[Any, "*candidates arguments width"]
    is_argument: Bool[Any, "*candidates arguments"]


def find_candidates(line: Line, indicator_forms: frozenset[str]) -> Iterator[Candidate]:
    """Yields the line's prepositions and particles, and its words in `indicator_forms`."""
    nominals = [
        index
        for index, word in enumerate(line.words)
        if (
            word.part_of_speech in features.NOMINAL_TAGS
            and word.dependency not in ("compound", "expl")
        )
        or (
            word.dependency in ARGUMENT_DEPENDENCIES
            and word.part_of_speech not in ("VERB", "AUX", "ADP")
        )
    ]
    for index, word in enumerate(line.words):
        if word.tag in INDICATOR_TAGS or word.form in indicator_forms:
            low, high = bisect.bisect_left(nominals, index), bisect.bisect_right(nominals, index)
            before = nominals[max(low - MAX_ARGUMENTS, 0) : low][::-1]
            after = nominals[high : high + MAX_ARGUMENTS]
            ranked = sorted([*enumerate(before), *enumerate(after)])[:MAX_ARGUMENTS]
            pairs = [
                features.extract_pair_features(line.words, index, argument, rank)
                for rank, argument in ranked
            ]
            yield Candidate(line, index, [argument for _, argument in ranked], pairs)


def encode(candidates: Sequence[Candidate], index: FeatureIndex, rows: dict[str, int]) -> Examples:
    """Encodes candidates as arrays.

    Args:
      candidates: The candidates.
      index: Maps feature names to ids.
      rows: Maps each word to its row of the embedding.

    Returns:
      The arrays, with a first axis of candidates.
    """
    counts = np.array([len(candidate.arguments) for candidate in candidates], int)
    is_word = np.arange(1 + MAX_ARGUMENTS) <= counts[:, None]
    words = [
        (candidate.line, word_index)
        for candidate in candidates
        for word_index in (candidate.indicator, *candidate.arguments)
    ]
    examples = Examples(
        np.zeros((*is_word.shape, features.WORD_WIDTH), np.int32),
        np.zeros(is_word.shape, np.int32),
        np.zeros((len(candidates), MAX_ARGUMENTS, features.PAIR_WIDTH), np.int32),
        is_word[:, 1:],
    )
    examples.word_features[is_word] = index.encode(
        [line.features[word_index] for line, word_index in words], features.WORD_WIDTH
    )
    examples.rows[is_word] = [
        rows.get(line.words[word_index].form, UNKNOWN_INDEX) for line, word_index in words
    ]
    pairs = [pair for candidate in candidates for pair in candidate.pairs]
    examples.pair_features[examples.is_argument] = index.encode(pairs, features.PAIR_WIDTH)
    return examples


def build_gold_structure(candidate: Candidate) -> Parts | None:
    """Returns the candidate's gold structure, or None if its arguments miss the gold ones.

    A structure has one landmark, so only the triplets that share the first one are kept.
    """
    slots = {word_index: slot for slot, word_index in enumerate(candidate.arguments)}
    landmark_slots: dict[Any, int] = slots | {None: MAX_ARGUMENTS}
    triplets = [heads for heads in candidate.line.heads if heads.indicator == candidate.indicator]
    reachable = [
        (slots[trajector], landmark_slots[landmark])
        for _, trajector, landmark in triplets
        if trajector in slots and landmark in landmark_slots and trajector != landmark
    ]
    if triplets and not reachable:
        return None
    parts = Parts(
        np.bool_(bool(triplets)), np.zeros(MAX_ARGUMENTS, bool), np.zeros(MAX_ARGUMENTS + 1, bool)
    )
    for trajector, landmark in reachable:
        if landmark == reachable[0][1]:
            parts.trajectors[trajector] = parts.landmarks[landmark] = True
    return parts
