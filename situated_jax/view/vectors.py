"""Word vectors: looking them up, finding their neighbours, and saving them."""

import dataclasses
import numbers
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from situated_jax.coco.words import tokenise
from situated_jax.errors import InputError, format_suggestion
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.paths import PathLike
from situated_jax.io.vector_files import write_vectors


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class WordVectors:
    """A vector for each word, as in `vectors["cat"]`. Look-ups ignore letter case.

    Attributes:
      words: The word of each row.
      matrix: The vectors.
      sources: The files that they were learned from, which `save` never replaces.
    """

    words: Sequence[str]
    matrix: Float[np.ndarray, "words size"]
    sources: Sequence[PathLike] = ()

    def __getitem__(self, word: str) -> Float[np.ndarray, " size"]:
        return self.matrix[self._find_row(word)]

    def __contains__(self, word: str) -> bool:
        return _normalize_word(word) in self.words

    def _find_row(self, word: str) -> int:
        token = _normalize_word(word)
        if token not in self.words:
            raise InputError(f"{word!r} has no vector{format_suggestion(token, self.words)}")
        return self.words.index(token)

    def neighbours(self, word: str, count: int = 10) -> list[tuple[str, float]]:
        """Returns the `count` nearest other words to `word`, each with its cosine similarity."""
        if not isinstance(count, numbers.Integral) or count < 0:
            raise InputError(f"count: expected a non-negative integer, got {count!r:.50}")
        row = self._find_row(word)
        unit_vectors = self.matrix / np.linalg.norm(self.matrix, axis=1, keepdims=True)
        cosines = unit_vectors @ unit_vectors[row]
        nearest = [index for index in np.argsort(-cosines)[: count + 1] if index != row][:count]
        return [(self.words[index], float(cosines[index])) for index in nearest]

    def save(self, path: PathLike) -> None:
        """Writes word2vec's format: binary for a name in .bin, or else text; gzipped for .gz.

        Raises:
          InputError: `path` is in `sources`, or the protected output writer rejects it.
        """
        write_vectors(validate_output_path(path, self.sources), self.words, self.matrix)


def _normalize_word(word: str) -> str:
    return " ".join(tokenise(word))
