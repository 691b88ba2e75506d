"""The trained networks, applied to NumPy arrays of any length."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from situated_jax.layout import model
from situated_jax.layout.embeddings import Vocabulary, WordEmbeddings
from situated_jax.layout.logic import UnanswerableError
from situated_jax.layout.model import Architecture, Mixture, TripletVectors
from situated_jax.nn.batches import apply_in_batches
from situated_jax.nn.params import Params
from situated_jax.sprl.predicates import get_predicate

BATCH_SIZE = 128
LARGE_BATCH_SIZE = 1024  # for the classifier; each size is compiled once


class Assets(NamedTuple):
    """What a trained model needs besides its arrays. The field names are stored."""

    shape: Architecture
    vocabulary: Vocabulary


class Triplet(NamedTuple):
    """A predicate and its two nouns, by name."""

    predicate: str
    trajector: str
    landmark: str


class PairModel:
    """A trained classifier and density network.

    Args:
      assets: The architecture and vocabulary.
      weights: The parameters of both networks, and the projection of the "nouns".
    """

    def __init__(self, assets: Assets, weights: Params) -> None:
        self.assets = assets
        self.weights = jax.tree.map(lambda array: np.asarray(array, np.float32), weights)
        self.embeddings = WordEmbeddings(assets.vocabulary, self.weights["nouns"])
        self.predicates = {name: index for index, name in enumerate(assets.vocabulary.relations)}
        network_keys = (model.CLASSIFIER_KEY, model.DENSITY_KEY)
        self._params = jax.device_put({key: self.weights[key] for key in network_keys})
        self._one_hot = np.eye(len(self.predicates), dtype=np.float32)
        mirrors = [
            self.predicates.get(get_predicate(name).mirror or name, index)
            for name, index in self.predicates.items()
        ]
        self._mirrored_one_hot = self._one_hot[mirrors]

    def get_predicate_index(self, predicate: str) -> int:
        """Looks up a predicate.

        Args:
          predicate: A canonical name.

        Returns:
          Its index in the vocabulary.

        Raises:
          UnanswerableError: The model was not trained on it.
        """
        if predicate not in self.predicates:
            raise UnanswerableError(f"the model was not trained on {predicate!r}")
        return self.predicates[predicate]

    def index_triplets(self, triplets: Sequence[Triplet]) -> Int[np.ndarray, "triplets 3"]:
        """Converts triplets to indices.

        Args:
          triplets: Their predicates must be in the vocabulary.

        Returns:
          The predicate's index and the two noun indices of each.
        """
        nouns = self.embeddings.index_nouns(noun for triplet in triplets for noun in triplet[1:])
        predicates = [self.get_predicate_index(triplet.predicate) for triplet in triplets]
        return np.column_stack([predicates, np.reshape(nouns, (-1, 2))]).astype(np.int32)

    def classify_pairs(
        self, indices: Int[np.ndarray, "#pairs 3"], boxes: Float[np.ndarray, "pairs 2 4"]
    ) -> Float[np.ndarray, " pairs"]:
        """Applies the classifier.

        Args:
          indices: As from `index_triplets`: one row for each pair, or one for all.
          boxes: The trajector's and the landmark's boxes.

        Returns:
          The probability of each pair's relation.
        """

        def classify_batch(batch: tuple[np.ndarray, np.ndarray]) -> jax.Array:
            rows, boxes = batch
            mirrors = self._mirrored_one_hot[rows[:, 0]]
            return model.classify_pairs(
                self.assets.shape, self._params, self._embed(rows), mirrors, boxes
            )

        indices = np.broadcast_to(indices, (len(boxes), 3))
        return apply_in_batches(
            classify_batch,
            (indices, boxes.astype(np.float32, copy=False)),
            [BATCH_SIZE, LARGE_BATCH_SIZE],
        )

    def predict_mixtures(
        self, triplet: Triplet, is_trajector: bool, other_boxes: Float[np.ndarray, "batch 4"] | None
    ) -> Mixture:
        """Applies the density network.

        Args:
          triplet: The relation and its nouns.
          is_trajector: Whether to predict the trajector's box, rather than the landmark's.
          other_boxes: `BATCH_SIZE` positions of the other box, or None if it has no position yet.

        Returns:
          `BATCH_SIZE` mixtures.
        """
        boxes = np.zeros((BATCH_SIZE, 4)) if other_boxes is None else other_boxes
        mixtures = model.predict_mixtures(
            self.assets.shape,
            self._params,
            self._embed(self.index_triplets([triplet])[0]),
            np.bool(is_trajector),
            boxes.astype(np.float32),
            np.bool(other_boxes is not None),
        )
        return jax.device_get(mixtures)

    def compute_log_densities(
        self, indices: Int[np.ndarray, "pairs 3"], boxes: Float[np.ndarray, "pairs 2 4"]
    ) -> Float[np.ndarray, " pairs"]:
        """Scores pairs of boxes under the density network.

        Args:
          indices: As from `index_triplets`.
          boxes: The trajector's and the landmark's boxes.

        Returns:
          The joint log density of each pair, given its triplet.
        """

        def score_batch(batch: tuple[np.ndarray, np.ndarray]) -> jax.Array:
            vectors = self._embed(batch[0])
            return model.compute_log_densities(self.assets.shape, self._params, vectors, batch[1])

        return apply_in_batches(score_batch, (indices, boxes.astype(np.float32)), [BATCH_SIZE])

    def _embed(self, indices: np.ndarray) -> TripletVectors:
        nouns = self.embeddings.vectors
        return TripletVectors(
            self._one_hot[indices[..., 0]], nouns[indices[..., 1]], nouns[indices[..., 2]]
        )
