"""The evaluator of logical forms, given the probability of each atom.

Conjunction and "all" are the minimum, disjunction and "exists" the maximum, and negation is
1 - p. So a formula is above 0.5 exactly if it is true when each atom is thresholded at 0.5.
Each variable has its own array axis, over its candidate boxes.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from situated_jax.layout.logic import (
    And,
    Count,
    Exists,
    ForAll,
    Formula,
    Not,
    Or,
    Relation,
    UnanswerableError,
    get_conjuncts,
)

MAX_COMBINATIONS = 310**3  # the size of one array: three variables with about 300 boxes each


def evaluate_formula(
    formula: Formula,
    candidate_counts: Mapping[int, int],
    get_table: Callable[[Relation], np.ndarray],
) -> float:
    """Computes the truth value of a closed formula.

    Args:
      formula: The formula.
      candidate_counts: The number of boxes that each variable ranges over.
      get_table: Returns an atom's probabilities, with one axis for each of its variables in order.

    Returns:
      A value from 0 to 1.

    Raises:
      UnanswerableError: An intermediate array would exceed `MAX_COMBINATIONS`.
    """
    return float(_Evaluator(candidate_counts, get_table).evaluate(formula).item())


def validate_size(shape: Iterable[int], limit: int = MAX_COMBINATIONS) -> None:
    """Rejects an array before it is allocated.

    Args:
      shape: The array's shape.
      limit: The maximum number of elements.

    Raises:
      UnanswerableError: The array would be larger.
    """
    if (size := math.prod(shape)) > limit:
        raise UnanswerableError(f"it needs {size:,} combinations of boxes; the limit is {limit:,}")


class _Evaluator:
    def __init__(
        self, candidate_counts: Mapping[int, int], get_table: Callable[[Relation], np.ndarray]
    ) -> None:
        self._counts = candidate_counts
        self._axes = {variable: axis for axis, variable in enumerate(candidate_counts)}
        self._get_table = get_table

    def evaluate(self, formula: Formula) -> np.ndarray:
        """Returns the formula's value for each assignment. Axes of unused variables have size 1."""
        match formula:
            case Relation():
                table = self._get_table(formula)
                order = np.argsort([self._axes[variable] for variable in formula.variables])
                return table.transpose(order).reshape(self._get_shape(formula.variables))
            case Not(operand):
                return 1 - self.evaluate(operand)
            case And(operands):
                return _combine(np.minimum, map(self.evaluate, operands), self._make_ones(()))
            case Or(operands):
                return _combine(np.maximum, map(self.evaluate, operands), 1 - self._make_ones(()))
            case Exists(variables, body):
                return self._eliminate(variables, list(map(self.evaluate, get_conjuncts(body))))
            case Count(variable, minimum, maximum, body):
                axis = self._axes[variable]
                values = _combine(np.minimum, [self.evaluate(body)], self._make_ones([variable]))
                values.sort(axis=axis)
                has_minimum = _get_kth_largest(values, minimum, axis)
                if maximum is None:
                    return has_minimum
                return np.minimum(has_minimum, 1 - _get_kth_largest(values, maximum + 1, axis))
            case ForAll(variable, restriction, body):
                condition = self.evaluate(restriction)
                counterexample = self._eliminate([variable], [condition, 1 - self.evaluate(body)])
                return np.minimum(self._eliminate([variable], [condition]), 1 - counterexample)

    def _get_shape(self, variables: Sequence[int]) -> list[int]:
        return [count if variable in variables else 1 for variable, count in self._counts.items()]

    def _make_ones(self, variables: Sequence[int]) -> np.ndarray:
        return np.ones(self._get_shape(variables), np.float32)

    def _eliminate(self, variables: Sequence[int], factors: list[np.ndarray]) -> np.ndarray:
        """Maximizes the factors' minimum over `variables` by variable elimination.

        The cheapest variable goes first, so that a chain costs the sum of its pairs.
        """

        def compute_cost(variable: int) -> int:
            shapes = (f.shape for f in factors if f.shape[self._axes[variable]] != 1)
            return math.prod(np.broadcast_shapes(*shapes))

        remaining = list(variables)
        while remaining:
            variable = min(remaining, key=compute_cost) if len(remaining) > 2 else remaining[0]
            remaining.remove(variable)
            axis = self._axes[variable]
            involved = [factor for factor in factors if factor.shape[axis] != 1]
            joint = _combine(np.minimum, involved, self._make_ones([variable]))
            factors = [factor for factor in factors if factor.shape[axis] == 1]
            factors.append(joint.max(axis=axis, keepdims=True, initial=0))
        return _combine(np.minimum, factors, self._make_ones(()))


def _combine(function: np.ufunc, arrays: Iterable[np.ndarray], initial: np.ndarray) -> np.ndarray:
    def combine_pair(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if left.size * right.size > MAX_COMBINATIONS:
            validate_size(np.broadcast_shapes(left.shape, right.shape))
        return function(left, right)

    return functools.reduce(combine_pair, arrays, initial)


def _get_kth_largest(sorted_values: np.ndarray, k: int, axis: int) -> np.ndarray:
    """Returns the truth value of "at least k", from values in ascending order along `axis`."""
    if 0 < k <= sorted_values.shape[axis]:
        return sorted_values.take([-k], axis=axis)
    return np.full((1,) * sorted_values.ndim, k <= 0, np.float32)
