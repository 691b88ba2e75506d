"""The learning-rate schedule and epoch loop of the models that have a pretrained encoder."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import optax
from jaxtyping import Array, PRNGKeyArray

from situated_jax.nn import optimization
from situated_jax.nn.dropout import Dropout
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params

WARMUP_FRACTION = 0.1
MAX_VERSIONS = 12  # augmented copies of the corpus; later epochs cycle through them


class Hyperparameters(NamedTuple):
    """The settings that a sweep vmaps over. Each may be a tracer."""

    learning_rate: float | Array


def make_schedule(peak_rate: float | Array, step_count: int) -> optax.Schedule:
    """Returns a linear warm-up to `peak_rate`, followed by a linear decay to 0 at `step_count`."""
    warmup_steps = max(1, round(step_count * WARMUP_FRACTION))
    warmup = optax.linear_schedule(peak_rate / warmup_steps, peak_rate, warmup_steps)
    decay = optax.linear_schedule(peak_rate, 0, max(1, step_count - warmup_steps))
    return optax.join_schedules([warmup, decay], [warmup_steps])


def run_shuffled_epoch[BatchT](
    optimizer: optax.GradientTransformation,
    compute_loss: Callable[[Params, BatchT, Dropout], Array],
    state: TrainState,
    versions: BatchT,
    version_index: Array,
    dropout_rate: float,
    key: PRNGKeyArray,
) -> tuple[TrainState, dict[str, Array]]:
    """Applies one update for each batch of one version of the corpus, in a random order.

    Args:
      optimizer: The gradient transformation.
      compute_loss: Maps parameters, a batch and its dropout to a scalar.
      state: The train state before the epoch.
      versions: Batches whose arrays have the leading axes (version, step).
      version_index: The version to train on.
      dropout_rate: The probability of dropping a unit.
      key: Determines the order of the batches and the dropout masks.

    Returns:
      The new train state, and the mean training loss as a learning-curve point.
    """
    order_key, dropout_key = jax.random.split(key)

    def compute_step_loss(params: Params, step: Array) -> Array:
        batch = jax.tree.map(lambda array: array[version_index, step], versions)
        dropout = Dropout(dropout_rate, jax.random.fold_in(dropout_key, step))
        return compute_loss(params, batch, dropout)

    order = jax.random.permutation(order_key, jax.tree.leaves(versions)[0].shape[1])
    state, mean_loss = optimization.train_steps(optimizer, compute_step_loss, state, order)
    return state, {"training loss": mean_loss}
