"""The listener's frozen word vectors: a pretrained encoder's, reduced by PCA and stored as int8.

The table is part of the model, so inference needs neither the encoder nor a download.
"""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int8

from situated_jax.coco.words import RESERVED, Vocabulary, tokenise
from situated_jax.grounding.referent import generation
from situated_jax.grounding.referent.data import Expression

MAX_WORD_COUNT = 19_000
VECTOR_SIZE = 96
MIN_TRAINED_COUNT = 8  # occurrences that give a word a trained embedding too
GENERAL_WORD_WEIGHT = 0.1  # in the PCA, where a training word has the log of its count


class WordTable(NamedTuple):
    """The vocabulary, from the words with a trained embedding down, and its vectors."""

    vocabulary: Vocabulary
    trained_word_count: int
    quantized_vectors: Int8[np.ndarray, "words vector"]


def build_word_table(
    expressions: Sequence[Expression],
    general_words: Iterable[str],
    embed: Callable[[Sequence[str]], np.ndarray],
) -> WordTable:
    """Builds the vocabulary and its vectors.

    Args:
      expressions: The human training expressions.
      general_words: Words, from the most frequent down, that fill the table to `MAX_WORD_COUNT`.
      embed: The pretrained encoder, which gives a vector for each word.

    Returns:
      The table. The vectors of padding and of the unknown word are zero.
    """
    counts = collections.Counter(word for expression in expressions for word in expression.words)
    counts.update(dict.fromkeys(generation.list_grammar_words(), MIN_TRAINED_COUNT))
    names = {name for expression in expressions for name in expression.scene.names}
    counts.update({word for name in names for word in tokenise(name)})
    training_words = sorted(counts, key=lambda word: (-counts[word], word))
    words = list(dict.fromkeys([*training_words, *general_words]))[:MAX_WORD_COUNT]
    weights = np.log1p([counts[word] for word in words]) + GENERAL_WORD_WEIGHT
    vectors = embed(words).astype(float)
    vectors -= np.average(vectors, axis=0, weights=weights)
    _, axes = np.linalg.eigh(vectors.T * weights @ vectors)
    reduced = vectors @ axes[:, ::-1][:, :VECTOR_SIZE]
    quantized = np.round(127 * reduced / abs(reduced).max(axis=1, keepdims=True).clip(1e-9))
    return WordTable(
        Vocabulary((*RESERVED, *words)),
        len(RESERVED) + sum(counts[word] >= MIN_TRAINED_COUNT for word in words),
        np.pad(quantized.astype(np.int8), [(len(RESERVED), 0), (0, 0)]),
    )


def dequantize_vectors(
    quantized_vectors: Int8[np.ndarray, "words vector"],
) -> Float[np.ndarray, "words vector"]:
    """Returns the rows of `quantized_vectors` scaled to unit length. Zero rows stay zero."""
    vectors = np.asarray(quantized_vectors, np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)
