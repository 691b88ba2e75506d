"""The adapter model's loss and training epoch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from situated_jax.nn.dropout import Dropout
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained.bert import Architecture
from situated_jax.sprl.models.adapter import model
from situated_jax.sprl.models.adapter.data import BATCH_ROWS, Batch
from situated_jax.sprl.models.adapter.model import Outputs
from situated_jax.sprl.models.adapter.targets import POSITIVE, UNKNOWN
from situated_jax.sprl.models.fine_tuning import Hyperparameters, make_schedule, run_shuffled_epoch

# One weight per word task. JOINS_PHRASE is labelled at most words, so its weight is lowest.
WORD_TASK_WEIGHTS = (1.0, 1.0, 0.5, 1.0, 0.3, 0.5)
TYPE_WEIGHT = 0.3
MASKED_LOGIT = -1e4
TRIGGERS_PER_BATCH = 3 * BATCH_ROWS  # approximate; normalizes the loss to one trigger


class Data(NamedTuple):
    """The arrays that all runs share: the frozen encoder, and batches by (version, step)."""

    frozen: Params
    versions: Batch


def make_optimizer(
    hyperparameters: Hyperparameters, step_count: int
) -> optax.GradientTransformation:
    """Returns AdamW with gradient clipping, scheduled over `step_count` updates."""
    schedule = make_schedule(hyperparameters.learning_rate, step_count)
    return optax.chain(
        optax.clip_by_global_norm(1.0), optax.adamw(schedule, b2=0.98, weight_decay=0.01)
    )


def compute_loss(logits: Outputs, batch: Batch) -> Float[Array, ""]:
    """Returns the cross-entropy of all targets that are not `UNKNOWN`, plus the ranking loss."""
    words = optax.sigmoid_binary_cross_entropy(logits.words, batch.words == POSITIVE)
    types = optax.softmax_cross_entropy_with_integer_labels(logits.types, batch.types.clip(0))
    is_labelled = jnp.unpackbits(batch.pair_is_labelled, axis=-1).astype(bool)
    is_positive = jnp.unpackbits(batch.pair_is_positive, axis=-1).astype(bool)
    pairs = optax.sigmoid_binary_cross_entropy(logits.pairs, is_positive)
    total = (
        (words * jnp.array(WORD_TASK_WEIGHTS)).sum(where=batch.words != UNKNOWN)
        + TYPE_WEIGHT * types.sum(where=batch.types != UNKNOWN)
        + pairs.sum(where=is_labelled)
        + _compute_ranking_loss(logits.pairs, is_labelled, is_positive)
    )
    return total / TRIGGERS_PER_BATCH


def _compute_ranking_loss(
    logits: Array, is_labelled: Array, is_positive: Array
) -> Float[Array, ""]:
    """Returns the softmax cross-entropy over candidate fillers, for each role that has one."""

    def reduce_logits(mask: Array) -> Array:
        return jax.nn.logsumexp(jnp.where(mask, logits, MASKED_LOGIT), axis=-2)

    losses = reduce_logits(is_labelled) - reduce_logits(is_positive)
    return losses.sum(where=is_positive.any(axis=-2))


def train_epoch(
    architecture: Architecture,
    epoch_count: int,
    dropout_rate: float,
    data: Data,
    state: TrainState,
    key: PRNGKeyArray,
    epoch: Array,
    **hyperparameters: Array,
) -> tuple[TrainState, dict[str, Array]]:
    """Trains on one version of the corpus.

    Args:
      architecture: The encoder's sizes.
      epoch_count: The run's total number of epochs, which sets the schedule.
      dropout_rate: The probability of dropping a unit.
      data: The frozen encoder and the batches.
      state: The train state before the epoch.
      key: The epoch's random key.
      epoch: The epoch's number, which selects the version.
      **hyperparameters: The fields of `Hyperparameters`.

    Returns:
      The new train state, and the mean training loss as a learning-curve point.
    """
    version_count, step_count = data.versions.types.shape[:2]
    optimizer = make_optimizer(Hyperparameters(**hyperparameters), epoch_count * step_count)

    def compute_batch_loss(params: Params, batch: Batch, dropout: Dropout) -> Array:
        logits = model.apply(architecture, data.frozen, params, batch.text, dropout, batch.schemes)
        return compute_loss(logits, batch)

    version_index = epoch % version_count
    return run_shuffled_epoch(
        optimizer, compute_batch_loss, state, data.versions, version_index, dropout_rate, key
    )
