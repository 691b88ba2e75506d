"""Embeddings and typical sizes of nouns, including nouns that did not occur in training."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Int

from situated_jax.errors import InputError
from situated_jax.layout.model import NOUN_SIZE
from situated_jax.nn.params import Params

SIZE_RIDGE = 2.0  # the penalty on a noun's own size term, in units of pairs
SIZE_VECTOR_RIDGE = 50.0  # the penalty on the weights from a noun's embedding to its size


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The relations and nouns of training, and the text encoder that embeds other nouns."""

    relations: tuple[str, ...]
    nouns: tuple[str, ...]
    encoder: str
    checksum: str


def fit_projection(vectors: Float[np.ndarray, "nouns size"]) -> Params:
    """Fits a PCA whose outputs have a mean square of 1.

    Args:
      vectors: The text encoder's vector for each training noun.

    Returns:
      The "mean", the "axes", and the projected vectors as "known".
    """
    mean = vectors.mean(axis=0)
    axes = np.linalg.svd(vectors - mean, full_matrices=False).Vh[:NOUN_SIZE].T
    axes = np.pad(axes, [(0, 0), (0, NOUN_SIZE - axes.shape[1])])
    axes /= ((vectors - mean) @ axes).std() or 1
    return {"mean": mean, "axes": axes, "known": (vectors - mean) @ axes}


def fit_sizes(
    embeddings: Float[np.ndarray, "nouns size"],
    pairs: Int[np.ndarray, "pairs 2"],
    log_ratios: Float[np.ndarray, " pairs"],
) -> Params:
    """Fits each noun's log area by ridge regression on the area ratios of boxes in one image.

    A noun's log area is a linear function of its embedding, plus a term of its own.

    Args:
      embeddings: The projected vector of each noun.
      pairs: The noun indices of pairs of boxes.
      log_ratios: The first box's log area minus the second's.

    Returns:
      The training nouns' "log_areas", and the "area_weights" that predict those of other nouns.
    """
    noun_count = len(embeddings)
    laplacian, totals = np.zeros((noun_count, noun_count)), np.zeros(noun_count)
    for sign, (first, second) in ((1, pairs.T), (-1, pairs.T[::-1])):
        np.add.at(laplacian, (first, first), 1)
        np.add.at(laplacian, (first, second), -1)
        np.add.at(totals, first, sign * log_ratios)
    basis = np.hstack([np.eye(noun_count), embeddings])
    penalties = np.repeat([SIZE_RIDGE, SIZE_VECTOR_RIDGE], [noun_count, embeddings.shape[1]])
    solution = np.linalg.solve(basis.T @ laplacian @ basis + np.diag(penalties), basis.T @ totals)
    sizes = {"log_areas": basis @ solution, "area_weights": solution[noun_count:]}
    return {name: array.astype(np.float32) for name, array in sizes.items()}


class WordEmbeddings:
    """A table of noun embeddings that grows on demand. Only a new noun loads the text encoder.

    Args:
      vocabulary: The training nouns and the encoder's name.
      projection: The output of `fit_projection`, and of `fit_sizes` if the model has sizes.

    Attributes:
      vectors: The embedding of each noun so far.
    """

    def __init__(self, vocabulary: Vocabulary, projection: Params) -> None:
        self.vectors: np.ndarray = projection["known"]
        self._vocabulary = vocabulary
        self._projection = projection
        self._indices = {noun: index for index, noun in enumerate(vocabulary.nouns)}

    def index_nouns(self, nouns: Iterable[str]) -> list[int]:
        """Looks up nouns, and embeds the new ones in one batch.

        Args:
          nouns: Any nouns or category names.

        Returns:
          The row of each in `vectors`.
        """
        nouns = list(nouns)
        if new_nouns := [noun for noun in dict.fromkeys(nouns) if noun not in self._indices]:
            centred = self._encode(new_nouns) - self._projection["mean"]
            self._indices |= {noun: len(self.vectors) + i for i, noun in enumerate(new_nouns)}
            self.vectors = np.vstack(
                [self.vectors, centred @ self._projection["axes"]], dtype=np.float32
            )
        return [self._indices[noun] for noun in nouns]

    def get_log_area(self, index: int) -> float | None:
        """Estimates a noun's typical size.

        Args:
          index: A row of `vectors`.

        Returns:
          Its log area up to a constant, or None for a model of 0.4.0, which has no sizes.
        """
        if "log_areas" not in self._projection:
            return None
        if index < len(self._vocabulary.nouns):
            return float(self._projection["log_areas"][index])
        return float(self.vectors[index] @ self._projection["area_weights"])

    def _encode(self, phrases: Sequence[str]) -> Float[np.ndarray, "phrases size"]:
        from situated_jax.nn.pretrained import text_vectors  # most commands never need it

        encoder = text_vectors.load_text_encoder(self._vocabulary.encoder)
        if encoder.checksum != self._vocabulary.checksum:
            raise InputError(f"{self._vocabulary.encoder}: changed after the model was trained")
        return encoder(phrases)
