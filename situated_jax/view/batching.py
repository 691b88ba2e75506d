"""Batching captions by length, and choosing the buckets for which training is compiled."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from situated_jax.coco.words import PAD, UNKNOWN
from situated_jax.view.data import ABSENT, Examples

NO_WORD = np.iinfo(np.int32).max  # pads a batch's word list; out of bounds for any embedding


class Batches(NamedTuple):
    """Batches with a local vocabulary each, in which `PAD` and `UNKNOWN` keep their ids."""

    words: Int[Any, "*batches words"]  # the batch's distinct words, in ascending order
    tokens: Int[Any, "*batches size steps"]  # indices into `words`
    labels: Int[Any, "*batches size 3"]

    @property
    def is_caption(self) -> Bool[Any, "*batches size"]:
        """False for padding rows."""
        return self.labels[..., 0] != ABSENT


class Bucket(NamedTuple):
    """The static sizes of one compiled training step."""

    length: int  # the maximum caption length
    words: int  # the maximum number of distinct words in a batch


def count_words(tokens: Int[np.ndarray, "*captions steps"]) -> Int[np.ndarray, "*captions"]:
    """Returns the number of words in each caption."""
    return (tokens != PAD).sum(axis=-1)


def batch_by_length(examples: Examples, size: int) -> Examples:
    """Returns batches of `size` captions, sorted by length.

    Ties are in a fixed random order, since a file lists an image's captions together. The first
    batch is padded with empty captions whose labels are `ABSENT`.
    """
    tokens, labels = examples
    tie_breaks = np.random.default_rng(0).permutation(len(tokens))
    order = np.lexsort((tie_breaks, count_words(tokens)))
    size = min(size, len(tokens))

    def pad_and_split(array: np.ndarray, pad_value: int) -> np.ndarray:
        padded = np.pad(array[order], [(-len(array) % size, 0), (0, 0)], constant_values=pad_value)
        return padded.reshape(-1, size, array.shape[1])

    return Examples(pad_and_split(tokens, PAD), pad_and_split(labels, ABSENT))


def localize_vocabularies(batches: Examples) -> Batches:
    """Maps each batch of `batch_by_length` to a vocabulary of its distinct words."""
    distinct = [np.union1d(tokens, [PAD, UNKNOWN]) for tokens in batches.tokens]
    words = np.full((len(distinct), max(map(len, distinct))), NO_WORD, np.int32)
    for row, batch_words in zip(words, distinct, strict=True):
        row[: len(batch_words)] = batch_words
    indices = list(map(np.searchsorted, distinct, batches.tokens, strict=True))
    return Batches(words, np.array(indices, np.int32), batches.labels)


def choose_buckets(
    batches: Batches, bucket_cost: float
) -> tuple[tuple[Bucket, ...], Int[np.ndarray, " batches"]]:
    """Returns the buckets in ascending length, and each batch's bucket index.

    A batch costs as many LSTM steps as its bucket's length, and each bucket must be compiled. The
    choice minimises the total steps plus `bucket_cost` per bucket, by dynamic programming.
    """
    longest = count_words(batches.tokens).max(axis=1)
    # For each length, the cheapest way to cover the batches up to it: its cost and its lengths.
    cheapest: dict[int, tuple[float, list[int]]] = {-1: (0, [])}
    for length in np.unique(longest).tolist():
        cheapest[length] = min(
            (
                cost + bucket_cost + length * ((covered < longest) & (longest <= length)).sum(),
                [*shorter, length],
            )
            for covered, (cost, shorter) in cheapest.items()
        )
    _, chosen = cheapest[longest.max()]
    indices = np.searchsorted(chosen, longest).astype(np.int32)
    word_counts = (batches.words != NO_WORD).sum(axis=1)
    buckets = tuple(
        Bucket(length, int(word_counts[indices == index].max()))
        for index, length in enumerate(chosen)
    )
    return buckets, indices
