"""Early stopping on a validation score, and retention of the best parameters."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from situated_jax.runs.learner import Curves

MIN_GAIN = 0.002


class Best(NamedTuple):
    """The parameters with the highest score so far, and that score."""

    params: Any
    score: Float[Array, ""]


def init_best(params: Any) -> Best:
    """Returns `params` with a score of negative infinity, which any score improves on."""
    return Best(params, jnp.float32(-jnp.inf))


def update_best(best: Best, params: Any, score: Float[Array, ""]) -> Best:
    """Selects the parameters with the higher score.

    Args:
      best: The best so far.
      params: The current parameters.
      score: Their score.

    Returns:
      `params` and `score` if the score is strictly higher, or else `best`.
    """
    is_improved = score > best.score
    return jax.tree.map(
        lambda new, old: jnp.where(is_improved, new, old), Best(params, score), best
    )


def has_plateaued(metric: str, window: int, curves: Curves) -> bool:
    """Tests whether a learning curve has stopped improving.

    Args:
      metric: The curve's name. Higher is better.
      window: The number of recent epochs to consider.
      curves: The metrics of each epoch.

    Returns:
      Whether the last `window` epochs exceed the previous maximum by less than `MIN_GAIN`.
    """
    values = [point.get(metric, -np.inf) for point in curves]
    return len(values) > window and max(values) < max(values[:-window]) + MIN_GAIN
