"""The probability of each atom of a logical form, for all combinations of candidate boxes."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from situated_jax.layout.logic import BETWEEN, DISTINCT, Formula, Relation, iter_relations
from situated_jax.layout.pairs import PairModel
from situated_jax.layout.truth import validate_size

REGION_TEMPERATURE = 0.08  # the distance over which "on the left" rises from .5 to .73
MIDDLE_RADIUS = 0.2
MAX_PAIRS = 2000**2  # for one atom
REGIONS = ("left", "right", "top", "bottom", "middle")
# "Between" is to have one landmark on each side, along either axis.
OPPOSITE_PREDICATES = (("left of", "right of"), ("above", "below"))


class Candidates(NamedTuple):
    """The boxes that a variable ranges over."""

    indices: Int[np.ndarray, " boxes"]  # in the scene
    noun_indices: Int[np.ndarray, " boxes"]  # in the model's embeddings
    boxes: Float[np.ndarray, "boxes 4"]  # as fractions of the image


class AtomTables:
    """Collects the pairs of boxes of many formulas, and classifies them together.

    Call `add_formula` for each formula, then `classify_pairs`, and then `get_table`.

    Attributes:
      pair_count: The number of pairs that were added.
    """

    def __init__(self, model: PairModel) -> None:
        self.pair_count = 0
        self._model = model
        self._queries: dict[tuple[str, int, int], tuple[int, Candidates, Candidates]] = {}
        self._tables: dict[tuple[str, int, int], np.ndarray] = {}

    def add_formula(self, formula: Formula, candidates: Mapping[int, Candidates]) -> None:
        """Registers the atoms of a formula.

        Args:
          formula: Any formula.
          candidates: The boxes of each variable. Atoms share a table if they share these objects.

        Raises:
          UnanswerableError: The model lacks a predicate, or there are too many boxes.
        """
        for relation, _ in iter_relations(formula):
            validate_size(len(candidates[variable].boxes) for variable in relation.variables)
            trajectors = candidates[relation.trajector]
            for predicate in _list_learned_predicates(relation):
                predicate_index = self._model.get_predicate_index(predicate)
                for landmarks in map(candidates.__getitem__, relation.landmarks):
                    validate_size([len(trajectors.boxes), len(landmarks.boxes)], MAX_PAIRS)
                    if (key := (predicate, id(trajectors), id(landmarks))) not in self._queries:
                        self._queries[key] = predicate_index, trajectors, landmarks
                        self.pair_count += len(trajectors.boxes) * len(landmarks.boxes)

    def classify_pairs(self) -> None:
        """Runs the classifier on all registered pairs."""
        indices = np.empty((self.pair_count, 3), np.int32)
        boxes = np.empty((self.pair_count, 2, 4), np.float32)
        probabilities = np.empty(self.pair_count, np.float32)
        is_distinct = np.empty(self.pair_count, bool)
        start = 0
        for key, (predicate_index, trajectors, landmarks) in self._queries.items():
            shape = len(trajectors.boxes), len(landmarks.boxes)
            rows = slice(start, start := start + shape[0] * shape[1])
            index_grid, box_grid = (
                indices[rows].reshape(*shape, 3),
                boxes[rows].reshape(*shape, 2, 4),
            )
            index_grid[..., 0] = predicate_index
            index_grid[..., 1] = trajectors.noun_indices[:, None]
            index_grid[..., 2] = landmarks.noun_indices
            box_grid[..., 0, :] = trajectors.boxes[:, None]
            box_grid[..., 1, :] = landmarks.boxes
            is_distinct[rows] = (trajectors.indices[:, None] != landmarks.indices).ravel()
            self._tables[key] = probabilities[rows].reshape(shape)  # a view, which is filled below
        if self.pair_count:
            probabilities[:] = self._model.classify_pairs(indices, boxes) * is_distinct

    def get_table(self, relation: Relation, candidates: Mapping[int, Candidates]) -> np.ndarray:
        """Returns an atom's probabilities. No box is in a relation to itself.

        Args:
          relation: An atom of a registered formula.
          candidates: As for `add_formula`.

        Returns:
          An array with one axis for each of the atom's variables.
        """
        trajectors, *landmarks = (candidates[variable] for variable in relation.variables)
        if not landmarks:
            return compute_position_probabilities(relation.predicate, trajectors.boxes)
        if relation.predicate == DISTINCT:
            return (trajectors.indices[:, None] != landmarks[0].indices).astype(np.float32)
        if relation.predicate != BETWEEN:
            return self._tables[relation.predicate, id(trajectors), id(landmarks[0])]

        def get_side(predicate: str, landmark_index: int) -> np.ndarray:
            table = self._tables[predicate, id(trajectors), id(landmarks[landmark_index])]
            return np.expand_dims(table, 2 - landmark_index)

        return compute_between_probabilities(get_side)


def compute_between_probabilities(get_side: Callable[[str, int], np.ndarray]) -> np.ndarray:
    """Computes "between" from the four directions.

    Args:
      get_side: Maps a predicate and a landmark (0 or 1) to probabilities that broadcast.

    Returns:
      The probability that the landmarks are on opposite sides of the trajector.
    """
    result = None
    for predicates in OPPOSITE_PREDICATES:
        for first, second in (predicates, predicates[::-1]):
            both = np.minimum(get_side(first, 0), get_side(second, 1))
            result = both if result is None else np.maximum(result, both, out=result)
    return result


def compute_position_probabilities(
    position: str, boxes: Float[np.ndarray, "boxes 4"]
) -> Float[np.ndarray, " boxes"]:
    """Evaluates a unary predicate by the boxes' centres or areas.

    Args:
      position: One of `REGIONS`, or a superlative such as "leftmost", which compares `boxes`.
      boxes: As fractions of the image.

    Returns:
      The probability for each box.
    """
    x, y = (boxes[:, :2] + boxes[:, 2:] / 2 - 0.5).T
    areas = boxes[:, 2] * boxes[:, 3]
    margins = {"left": -x, "right": x, "top": -y, "bottom": y, "largest": areas, "smallest": -areas}
    margin = margins.get(position.removesuffix("most"), MIDDLE_RADIUS - np.hypot(x, y))
    if position not in REGIONS:
        return (margin == margin.max(initial=-np.inf)).astype(np.float32)
    return ((1 + np.tanh(margin / REGION_TEMPERATURE / 2)) / 2).astype(np.float32)


def _list_learned_predicates(relation: Relation) -> Iterable[str]:
    if relation.predicate == BETWEEN:
        return [predicate for pair in OPPOSITE_PREDICATES for predicate in pair]
    return [relation.predicate] if relation.landmarks and relation.predicate != DISTINCT else []
