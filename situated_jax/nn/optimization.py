"""Gradient descent with any Optax optimiser: the train state, one step, and a run of steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray


class TrainState(NamedTuple):
    """A model's parameters, with the optimiser's state for them."""

    params: Any
    opt_state: optax.OptState


def init_train_state(optimiser: optax.GradientTransformation, params: Any) -> TrainState:
    """Returns the train state before the first step."""
    return TrainState(params, optimiser.init(params))


def train_step(
    optimiser: optax.GradientTransformation,
    loss: Callable[..., Array],
    state: TrainState,
    *batch: Any,
) -> tuple[TrainState, Float[Array, ""]]:
    """Takes one optimiser step on `loss(params, *batch)`.

    Args:
      optimiser: Any Optax optimiser.
      loss: A scalar function of the parameters and `batch`.
      state: The current train state.
      *batch: Further arguments of `loss`.

    Returns:
      The new state, and the loss before the update.
    """
    value, gradients = jax.value_and_grad(loss)(state.params, *batch)
    updates, opt_state = optimiser.update(gradients, state.opt_state, state.params)
    return TrainState(optax.apply_updates(state.params, updates), opt_state), value


def train_steps(
    optimiser: optax.GradientTransformation,
    loss: Callable[..., Array],
    state: TrainState,
    *batches: Any,
) -> tuple[TrainState, Float[Array, ""]]:
    """Scans `train_step` over the leading axis of `batches`.

    Args:
      optimiser: Any Optax optimiser.
      loss: A scalar function of the parameters and one batch.
      state: The initial train state.
      *batches: Pytrees with a leading axis of steps.

    Returns:
      The last state, and the mean loss.
    """

    def step(state: TrainState, batch: tuple[Any, ...]) -> tuple[TrainState, Array]:
        return train_step(optimiser, loss, state, *batch)

    state, losses = lax.scan(step, state, batches)
    return state, losses.mean()


def sample_batch_indices(
    key: PRNGKeyArray, count: int, steps: int, size: int
) -> Int[Array, "steps size"]:
    """Returns a random permutation of example indices, tiled to fill the batches.

    Args:
      key: The PRNG key.
      count: The number of examples.
      steps: The number of batches.
      size: The batch size.
    """
    return jnp.resize(jax.random.permutation(key, count), (steps, size))
