"""The encoder model's loss and training epoch."""

from typing import NamedTuple

import jax
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from situated_jax.nn.dropout import Dropout
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params
from situated_jax.sprl.config import Config
from situated_jax.sprl.models.encoder.data import IGNORED_LABEL, TEXT_ROWS, Batch
from situated_jax.sprl.models.encoder.model import Shape, Tagger
from situated_jax.sprl.models.fine_tuning import Hyperparameters, make_schedule, run_shuffled_epoch

HEAD_LEARNING_RATE = 1e-3
TOKENS_PER_BATCH = 50 * TEXT_ROWS  # approximate; a constant gives all tokens equal weight


class Data(NamedTuple):
    """The arrays that all runs share: the frozen layers, and batches by (version, step)."""

    frozen: Params
    versions: Batch


def make_optimizer(
    hyperparameters: Hyperparameters, step_count: int
) -> optax.GradientTransformation:
    """Returns Adam, scheduled over `step_count` updates, with a separate rate for the heads."""
    for_heads = optax.adam(make_schedule(HEAD_LEARNING_RATE, step_count), b2=0.98)
    for_layers = optax.adam(make_schedule(hyperparameters.learning_rate, step_count), b2=0.98)
    # The labels True and False are checkpoint keys.
    return optax.partition(
        {True: for_heads, False: for_layers},
        lambda params: {name: name == "heads" for name in params},
    )


def _sum_cross_entropy(
    logits: Float[Array, "*tokens classes"], labels: Int[Array, "*tokens"]
) -> Array:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels.clip(0))
    return losses.sum(where=labels != IGNORED_LABEL)


def compute_loss(
    shape: Shape, params: Params, batch: Batch, dropout: Dropout | None = None
) -> Array:
    """Computes the cross-entropy of the indicator tags, the argument tags and the types.

    Args:
      shape: The network's sizes.
      params: The frozen and the trained parameters.
      batch: Inputs and targets.
      dropout: Applied during training.

    Returns:
      The scalar loss.
    """
    tagger = Tagger(shape, params)
    states, indicator_logits = tagger.encode(batch.text, dropout)
    states = states.reshape(-1, states.shape[-1])
    sources, anchors, distances, segment_ids = batch.queries
    logits = tagger.tag_arguments(states[sources], states[anchors], distances, segment_ids, dropout)
    total = _sum_cross_entropy(indicator_logits, batch.indicators)
    total += _sum_cross_entropy(logits.arguments, batch.arguments)
    return (total + 0.5 * _sum_cross_entropy(logits.types, batch.types)) / TOKENS_PER_BATCH


def train_epoch(
    config: Config,
    shape: Shape,
    data: Data,
    state: TrainState,
    key: PRNGKeyArray,
    epoch: Array,
    **hyperparameters: Array,
) -> tuple[TrainState, dict[str, Array]]:
    """Trains on one version of the corpus. The last epoch uses the unaugmented version.

    Args:
      config: The resolved settings.
      shape: The network's sizes.
      data: The frozen layers and the batches.
      state: The train state before the epoch.
      key: The epoch's random key.
      epoch: The epoch's number, from 1.
      **hyperparameters: The fields of `Hyperparameters`.

    Returns:
      The new train state, and the mean training loss as a learning-curve point.
    """
    version_count, step_count = jax.tree.leaves(data.versions)[0].shape[:2]
    version_index = (config.epochs - epoch) % version_count
    optimizer = make_optimizer(Hyperparameters(**hyperparameters), config.epochs * step_count)

    def compute_batch_loss(tuned: Params, batch: Batch, dropout: Dropout) -> Array:
        return compute_loss(shape, data.frozen | tuned, batch, dropout)

    return run_shuffled_epoch(
        optimizer, compute_batch_loss, state, data.versions, version_index, config.dropout, key
    )
