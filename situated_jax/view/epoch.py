"""One epoch of training."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from situated_jax.coco.words import PAD, UNKNOWN
from situated_jax.nn import modules, optimization
from situated_jax.nn.modules import Params
from situated_jax.nn.optimization import TrainState
from situated_jax.runs import early_stopping
from situated_jax.view import (
    averaging,
    batch_inference,
    decoding,
    evaluate,
    objectives,
    sparse_rows,
)
from situated_jax.view.batching import Batches, Bucket
from situated_jax.view.data import Examples
from situated_jax.view.model import Shape, View, init_params
from situated_jax.view.projection import project_neurons
from situated_jax.view.sentence_encoder import encode_for_training
from situated_jax.xla import is_cpu_backend

VALIDATION_MEAN = "validation mean"
# Region analysis removes more array copies from loops. The vector width enables AVX-512.
CPU_OPTIONS = {
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_cpu_prefer_vector_width": 512,
}


class Setup(NamedTuple):
    """The static arguments of an epoch."""

    shape: Shape
    objective: str
    precision: str
    buckets: tuple[Bucket, ...]
    validation_metrics: tuple[str, ...]


class Hyperparameters(NamedTuple):
    """The traced settings, whose values share one compiled program."""

    learning_rate: float
    dropout: float
    word_dropout: float
    averaging: float


class Data(NamedTuple):
    train: Batches  # from the shortest to the longest
    bucket_indices: Int[Array, " batches"]
    validation: Examples  # in batches too
    is_category: Bool[Array, " slots"]


class State(NamedTuple):
    train: TrainState
    average: Params  # the moving average of the parameters, which also satisfies eq. 10
    steps: Int[Array, ""]
    best: early_stopping.Best  # the average after the best epoch, which `load` returns


def make_optimiser(learning_rate: float) -> optax.GradientTransformation:
    """Returns Adam, followed by the projection of eq. 10."""
    return optax.chain(optax.adam(learning_rate), project_neurons())


def init_state(shape: Shape, key: PRNGKeyArray) -> State:
    """Returns a seed's initial training state."""
    params = init_params(shape, key)
    train = optimization.init_train_state(
        make_optimiser(0), params
    )  # Adam's state does not depend on the step size
    return State(train, average=params, steps=jnp.int32(0), best=early_stopping.init_best(params))


def _compute_batch_loss(
    setup: Setup, bucket: Bucket, params: Params, batch: Batches, unit_scales: Array
) -> Float[Array, ""]:
    """Returns the batch's mean loss. `params` has only the batch's rows of the embedding."""
    in_bucket = params | {"embedding": params["embedding"][: bucket.words]}
    view = modules.bind(View, setup.shape, in_bucket)
    sentences = encode_for_training(
        view.encoder_weights, batch.tokens, bucket.length, setup.precision
    )
    *_, outputs = view.apply_mlp(sentences * unit_scales)
    return objectives.compute_loss(outputs, batch.labels, setup.objective)


def _sample_dropout(
    hyperparameters: Hyperparameters, batch: Batches, units: int, key: PRNGKeyArray
) -> tuple[Batches, Float[Array, "size units"]]:
    """Returns the batch after word dropout, and the sentence vectors' scaled dropout mask."""
    size, steps = batch.tokens.shape
    for_words, for_units = jnp.split(jax.random.uniform(key, (size, steps + units)), [steps], 1)
    is_dropped = (for_words < hyperparameters.word_dropout) & (batch.tokens != PAD)
    unit_scales = (for_units >= hyperparameters.dropout) / (1 - hyperparameters.dropout)
    return batch._replace(tokens=jnp.where(is_dropped, UNKNOWN, batch.tokens)), unit_scales


class Step(NamedTuple):
    """The inputs that vary between the steps of an epoch."""

    batch_index: Int[Array, "*steps"]
    bucket_index: Int[Array, "*steps"]
    update_weight: Float[Array, "*steps"]  # in the moving average
    key: PRNGKeyArray


def train_step(
    setup: Setup, hyperparameters: Hyperparameters, batches: Batches, state: State, step: Step
) -> tuple[State, Float[Array, ""]]:
    """Takes one lazy Adam step, which updates only the vectors and moments of the batch's words.

    Args:
      setup: The static arguments.
      hyperparameters: The traced settings.
      batches: All training batches.
      state: The training state.
      step: Selects the batch and the dropout key.

    Returns:
      The new state, and the batch's loss.
    """
    batch = jax.tree.map(lambda array: array[step.batch_index], batches)
    batch, unit_scales = _sample_dropout(hyperparameters, batch, setup.shape.lstm_size, step.key)
    (params, opt_state), average = sparse_rows.gather((state.train, state.average), batch.words)
    # On an accelerator a step's latency does not depend on its rows, so buckets would save nothing.
    full_size = Bucket(batch.tokens.shape[1], len(batch.words))
    buckets = setup.buckets if is_cpu_backend() else (full_size,)
    # The gradient is taken within each branch, because that of a `switch` would also fill the other
    # branches' residuals with zeros.
    branches = [
        jax.value_and_grad(functools.partial(_compute_batch_loss, setup, b)) for b in buckets
    ]
    loss, gradients = lax.switch(step.bucket_index, branches, params, batch, unit_scales)
    update, opt_state = make_optimiser(hyperparameters.learning_rate).update(
        gradients, opt_state, params
    )
    train = TrainState(optax.apply_updates(params, update), opt_state)
    average = averaging.add_update(average, update, step.update_weight)
    train, average = sparse_rows.scatter(
        (state.train, state.average), batch.words, (train, average)
    )
    return state._replace(train=train, average=average, steps=state.steps + 1), loss


def plan_steps(data: Data, update_weights: Float[Array, " steps"], key: PRNGKeyArray) -> Step:
    """Returns an epoch's steps, with the batches in a random order.

    Args:
      data: The batches and their buckets.
      update_weights: From `averaging.compute_update_weights`.
      key: Shuffles the batches within each bucket. The order of buckets is fixed, so that seeds
        under `vmap` take the same branch.
    """
    count = len(data.bucket_indices)
    keys = jax.random.split(key, count)
    tie_breaks = jax.random.key_data(keys)[:, 0]
    shuffled = jnp.lexsort((tie_breaks, data.bucket_indices))
    order = np.random.default_rng(0).permutation(count)
    return Step(shuffled[order], data.bucket_indices[order], update_weights, keys)


def train_epoch(
    setup: Setup, data: Data, state: State, key: PRNGKeyArray, epoch: Array, **batched: float
) -> tuple[State, dict[str, Array]]:
    """Trains for one epoch, and validates the moving average.

    Args:
      setup: The static arguments.
      data: The training and validation batches.
      state: The training state.
      key: The epoch's PRNG key.
      epoch: The epoch's number, which is unused.
      **batched: The fields of `Hyperparameters`.

    Returns:
      The new state, and one point of each learning curve.
    """
    hyperparameters = Hyperparameters(**batched)
    update_weights = averaging.compute_update_weights(
        hyperparameters.averaging, state.steps, len(data.bucket_indices)
    )
    state = state._replace(
        average=averaging.start_epoch(state.average, state.train.params, update_weights)
    )
    step = functools.partial(train_step, setup, hyperparameters, data.train)
    state, losses = lax.scan(step, state, plan_steps(data, update_weights, key))
    curves = _validate(setup, data, state.average) | {"training loss": losses.mean()}
    best = early_stopping.update_best(state.best, state.average, curves[VALIDATION_MEAN])
    return state._replace(best=best), curves


def _validate(setup: Setup, data: Data, params: Params) -> dict[str, Array]:
    """Scores each block independently, as the loss does."""

    def predict(tokens: Array) -> Array:
        return batch_inference.infer_batch(
            setup.shape, params, data.is_category, tokens, decoding.decode_separately
        ).labels

    predicted, labels = lax.map(predict, data.validation.tokens), data.validation.labels
    scores = evaluate.compute_accuracies(
        predicted.reshape(-1, 3), labels.reshape(-1, 3), setup.validation_metrics
    )
    curves = {f"validation {name}": score for name, score in scores.items()}
    return curves | {VALIDATION_MEAN: jnp.stack(list(scores.values())).mean()}
