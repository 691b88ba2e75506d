"""Selection of dimensions that are relevant to the target and not redundant (eqs. 19 to 21)."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from situated_jax.errors import InputError
from situated_jax.sprl.models.paper.information import (
    compute_binary_mutual_information,
    compute_mutual_information,
    discretise,
)

POPULATION = 64
GENERATIONS = 150

type Choices = Bool[np.ndarray, "*population dimensions"]


class Information(NamedTuple):
    """Each candidate's mutual information with the target, the candidates and the originals."""

    target: Float[np.ndarray, " dimensions"]
    candidates: Float[np.ndarray, "dimensions dimensions"]
    originals: Float[np.ndarray, " dimensions"]  # summed over them
    original_count: int


def measure_information(candidates: Any, originals: Any, target: Any) -> Information:
    """Computes the mutual information that the search needs.

    Args:
      candidates: A row for each example, and a column for each candidate dimension.
      originals: A dense array, or a SciPy sparse matrix of zeros and ones.
      target: Each example's class.

    Returns:
      The information.
    """
    binned, classes = discretise(np.asarray(candidates)), np.unique(target, return_inverse=True)[1]
    if not len(binned) == len(classes) == np.shape(originals)[0] or classes.ndim != 1:
        raise InputError("candidates, originals and target need one row for each example")
    if sparse.issparse(originals):
        if not np.isin(originals.tocsr().data, (0, 1)).all():
            raise InputError("a sparse matrix of original features must hold zeros and ones")
        with_originals = compute_binary_mutual_information(binned, originals)
    else:
        with_originals = compute_mutual_information(binned, discretise(np.asarray(originals)))
    relevance = compute_mutual_information(binned, classes[:, None])[:, 0]
    return Information(
        relevance,
        compute_mutual_information(binned, binned),
        with_originals.sum(axis=1),
        with_originals.shape[1],
    )


def compute_merit(
    information: Information, is_selected: Choices
) -> Float[np.ndarray, "*population"]:
    """Returns relevance (eq. 20) minus redundancy (eq. 21)."""
    n, m = is_selected.sum(axis=-1), information.original_count
    within = ((is_selected @ information.candidates) * is_selected).sum(axis=-1)
    redundancy = (within + is_selected @ information.originals) / (n**2 + n * m)
    return is_selected @ information.target / n - redundancy


def search_greedy(information: Information, count: int) -> Choices:
    """Selects `count` dimensions by forward selection."""
    is_selected = np.zeros(len(information.target), bool)
    for _ in range(count):
        options = (is_selected | np.eye(len(is_selected), dtype=bool))[~is_selected]
        is_selected = options[compute_merit(information, options).argmax()]
    return is_selected


def search_genetic(information: Information, count: int, rng: np.random.Generator) -> Choices:
    """Runs an elitist genetic search, seeded with the greedy result so that it is never worse.

    Args:
      information: A result of `measure_information`.
      count: The number of dimensions to select.
      rng: The random generator.

    Returns:
      The best selection.
    """
    size = len(information.target)

    def select_top(priorities: np.ndarray) -> Choices:
        return priorities.argsort(axis=1).argsort(axis=1) >= size - count

    population = select_top(rng.random((POPULATION, size)))
    population[0] = search_greedy(information, count)
    for _ in range(GENERATIONS):
        # Crossover keeps the parents' common dimensions; the Gumbel noise is the mutation.
        parents = population[rng.integers(len(population), size=(2, POPULATION))]
        children = select_top(parents.sum(axis=0) + rng.gumbel(scale=0.2, size=(POPULATION, size)))
        pool = np.concatenate([population, children])
        pool = np.array(
            list({individual.tobytes(): individual for individual in pool}.values())
        )  # deduplicated
        population = pool[np.argsort(-compute_merit(information, pool), kind="stable")[:POPULATION]]
    return population[0]


def select_features(
    candidates: Any, originals: Any, target: Any, count: int, seed: int = 0
) -> Int[np.ndarray, " count"]:
    """Selects the columns of `candidates` that best complement `originals`.

    Args:
      candidates: A row for each example, and a column for each dimension to select from.
      originals: The existing features: a dense array, or a sparse matrix of zeros and ones.
      target: Each example's class.
      count: The number of columns to select.
      seed: The seed of the genetic search.

    Returns:
      The column indices, in ascending order.
    """
    if np.ndim(candidates) != 2 or np.ndim(originals) != 2:
        raise InputError("candidates and originals must be matrices, with a row for each example")
    if not isinstance(count, int | np.integer) or not 1 <= count <= np.shape(candidates)[1]:
        raise InputError(f"cannot select {count} of {np.shape(candidates)[1]} dimensions")
    return np.flatnonzero(
        search_genetic(
            measure_information(candidates, originals, target), count, np.random.default_rng(seed)
        )
    )
