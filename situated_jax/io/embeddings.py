"""A corpus's word embedding, from a file of word vectors or random as a control."""

import logging
import re
import zlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.errors import InputError
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.paths import NO_FILE
from situated_jax.io.vector_files import read_vectors

log = logging.getLogger(__name__)

MAX_RANK = 50_000  # vector files list words in descending order of frequency
RANDOM_SIZE = 200
UNKNOWN_INDEX = 0
_RANDOM = re.compile(r"random(?::(?P<size>[1-9]\d{0,2}))?")


class Embedding(NamedTuple):
    rows: dict[str, int]  # from 1: the row of `UNKNOWN_INDEX` is zeros
    matrix: Float[np.ndarray, "words+1 size"]


def compute_source_checksum(source: str) -> str:
    """Returns the SHA-256 of the file `source`, or `source` itself if it names no file."""
    if source == NO_FILE or _RANDOM.fullmatch(source):
        return source
    return compute_checksum(source)


def load_embedding(source: str, corpus_words: Collection[str]) -> Embedding:
    """Loads lower-case word vectors, centred and scaled to a mean norm of 1.

    Args:
      source: A file of word vectors, "random", "random:SIZE", or "none".
      corpus_words: Lower-case words that are included even if their rank exceeds `MAX_RANK`.

    Returns:
      The embedding.
    """
    if source == NO_FILE:
        return Embedding({}, np.zeros((1, 1), np.float32))
    if control := _RANDOM.fullmatch(source):
        size = int(control["size"] or RANDOM_SIZE)
        vectors = {word: _sample_vector(word, size) for word in sorted(corpus_words)}
    else:
        vectors = _read_corpus_vectors(source, corpus_words)
    matrix = np.array(list(vectors.values()), np.float32)
    matrix -= matrix.mean(axis=0)
    matrix /= np.linalg.norm(matrix, axis=1).mean() or 1
    rows = {word: row for row, word in enumerate(vectors, start=1)}
    return Embedding(rows, np.pad(matrix, ((1, 0), (0, 0))))


def _sample_vector(word: str, size: int) -> np.ndarray:
    """Samples a vector seeded by `word`, so that it is the same in every corpus."""
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=size)


def _read_corpus_vectors(path: str, corpus_words: Collection[str]) -> dict[str, np.ndarray]:
    def should_keep(rank: int, word: str) -> bool:
        return rank <= MAX_RANK or word.lower() in corpus_words

    vectors = {}
    for word, vector in read_vectors(path, should_keep):
        if word.lower() not in vectors or word.islower():  # "cat" is preferred to "Cat"
            vectors[word.lower()] = vector
    covered_count = sum(word in vectors for word in corpus_words)
    if not covered_count:
        raise InputError(f"{path}: has a vector for no word of the corpus")
    log.info(
        "%s: has %d of the corpus's %d distinct words.", path, covered_count, len(corpus_words)
    )
    return vectors
