"""An exponential moving average of the parameters that supports sparse updates.

The standard rule, `average += rate * (params - average)`, changes every entry at every step. It is
linear and its rates are known in advance, so an epoch instead tracks the average that would result
at its end with no further updates, and adds each update with its final weight.
"""

import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int

from situated_jax.nn.modules import Params


def compute_update_weights(
    decay: float, steps_before: Int[Array, ""], steps: int
) -> Float[Array, " steps"]:
    """Returns the weight of each step's update in the average at the end of the epoch.

    Args:
      decay: The asymptotic decay rate.
      steps_before: The number of steps in previous epochs.
      steps: The number of steps in this epoch.
    """
    step_counts = steps_before + 1 + jnp.arange(steps)
    # The average covers about the last tenth of the steps at most, so that a short run's
    # average is not dominated by its untrained start.
    rates = jnp.maximum(1 - decay, 10 / (step_counts + 9))
    return 1 - lax.cumprod(1 - rates, reverse=True)


def start_epoch(average: Params, params: Params, update_weights: Float[Array, " steps"]) -> Params:
    """Returns the average after an epoch with no updates.

    Args:
      average: The average at the start of the epoch.
      params: The parameters at the start of the epoch.
      update_weights: From `compute_update_weights`.
    """
    return optax.incremental_update(params, average, update_weights[0])


def add_update(average: Params, update: Params, update_weight: Float[Array, ""]) -> Params:
    """Adds one update to the end-of-epoch average.

    Args:
      average: From `start_epoch` or `add_update`.
      update: The optimiser's update.
      update_weight: This step's element of `compute_update_weights`.
    """
    return optax.tree.add_scale(average, update_weight, update)
