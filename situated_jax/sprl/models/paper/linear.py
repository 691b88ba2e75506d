"""The linear layer over features and word vectors, and its training, for both paper models."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from situated_jax.nn import optimization
from situated_jax.nn.optimization import TrainState
from situated_jax.sprl.models.paper.features import NO_FEATURE

STEPS_PER_EPOCH = 32  # independent of the corpus size, so that small corpora get as many updates


class Linear(NamedTuple):
    """The weights of the binary features, with row 0 for `NO_FEATURE`, and of word vectors."""

    features: Float[Array, "feature_rows outputs"]
    embedding: Float[Array, "size outputs"]


class Hyperparameters(NamedTuple):
    """The settings that a sweep vmaps over. Each may be a tracer."""

    learning_rate: float | Array
    penalty: float | Array


def init_linear(features: int, size: int, outputs: int) -> Linear:
    """Returns zero weights.

    Args:
      features: The number of binary features.
      size: The size of a word vector.
      outputs: The number of outputs.

    Returns:
      The layer.
    """
    return Linear(jnp.zeros((features + 1, outputs)), jnp.zeros((size, outputs)))


def sum_features(
    table: Float[Array, "feature_rows outputs"],
    features: Int[Array, "*items width"],
    dropout: float = 0.0,
    key: PRNGKeyArray | None = None,
) -> Float[Array, "*items outputs"]:
    """Sums the rows of `table` for each item's features.

    Args:
      table: The feature weights.
      features: Feature ids, padded with `NO_FEATURE`.
      dropout: The probability of dropping a feature from all items.
      key: The dropout key. Without it, nothing is dropped.

    Returns:
      The sums.
    """
    weights = (jnp.arange(len(table)) != NO_FEATURE).astype(table.dtype)
    if key is not None and dropout:
        weights *= jax.random.bernoulli(key, 1 - dropout, weights.shape) / (1 - dropout)
    return (table * weights[:, None])[features].sum(axis=-2)


def make_optimizer(hyperparameters: Hyperparameters, epochs: int) -> optax.GradientTransformation:
    """Returns Adam with an L2 penalty, and a learning rate that decays linearly to zero."""
    rate = optax.linear_schedule(hyperparameters.learning_rate, 0, epochs * STEPS_PER_EPOCH)
    return optax.chain(optax.add_decayed_weights(hyperparameters.penalty), optax.adam(rate))


def init_train_state(params: Any) -> TrainState:
    """Returns the initial train state, which does not depend on the hyperparameters."""
    return optimization.init_train_state(
        make_optimizer(Hyperparameters(0.0, 0.0), epochs=1), params
    )


def run_epoch(
    optimizer: optax.GradientTransformation,
    compute_losses: Callable[[Any, Any, PRNGKeyArray], Array],
    examples: Any,
    state: TrainState,
    key: PRNGKeyArray,
) -> tuple[TrainState, Array]:
    """Applies `STEPS_PER_EPOCH` updates on shuffled batches.

    Args:
      optimizer: The gradient transformation.
      compute_losses: Maps parameters, a batch and a dropout key to each example's loss.
      examples: A pytree with a first axis of examples.
      state: The train state before the epoch.
      key: The epoch's random key.

    Returns:
      The new train state and the mean loss.
    """
    count = len(jax.tree.leaves(examples)[0])
    order_key, dropout_key = jax.random.split(key)
    batch_size = math.ceil(count / STEPS_PER_EPOCH)
    batches = optimization.sample_batch_indices(order_key, count, STEPS_PER_EPOCH, batch_size)

    def compute_loss(params: Any, rows: Array, key: PRNGKeyArray) -> Array:
        return compute_losses(params, jax.tree.map(lambda array: array[rows], examples), key).mean()

    keys = jax.random.split(dropout_key, STEPS_PER_EPOCH)
    return optimization.train_steps(optimizer, compute_loss, state, batches, keys)
