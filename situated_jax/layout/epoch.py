"""One training epoch of both networks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from situated_jax.layout import geometry
from situated_jax.layout.geometry import PAIR_FEATURE_COUNT
from situated_jax.layout.model import (
    CLASSIFIER_KEY,
    DENSITY_KEY,
    NOUN_SIZE,
    Architecture,
    BoxDensityNetwork,
    RelationClassifier,
    TripletVectors,
)
from situated_jax.nn import modules, optimization
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params

STEPS_PER_EPOCH = 200
BATCH_SIZE = 128
WEIGHT_DECAY = 0.4
DENSITY_NOUN_NOISE_STD = 0.3
CONDITIONING_PROBABILITY = 2 / 3  # that the density network receives the other box


class TrainingData(NamedTuple):
    """The examples as arrays."""

    relations: Int[Any, " examples"]
    nouns: Int[Any, "examples 2"]
    boxes: Float[Any, "examples 2 4"]
    labels: Bool[Any, " examples"]
    classifier_weights: Float[Any, " examples"]  # unnormalized sampling probabilities
    density_weights: Float[Any, " examples"]
    noise_scales: Float[Any, "examples 2"]  # the feature noise's std, and a factor for `noun_noise`
    noun_vectors: Float[Any, "nouns size"]


class _Batch(NamedTuple):
    classifier_rows: Int[Array, " batch"]
    density_rows: Int[Array, " batch"]
    noise: Float[Array, "batch inputs"]  # with unit variance
    uniforms: Float[Array, "batch 2"]  # select the box to predict, and whether to condition


def make_optimizer(learning_rate: float, step_count: int) -> optax.GradientTransformation:
    """Builds AdamW with a linear decay to zero.

    Args:
      learning_rate: The initial learning rate.
      step_count: The length of the decay.

    Returns:
      The optimizer.
    """
    schedule = optax.linear_schedule(learning_rate, 0, step_count)
    return optax.adamw(schedule, weight_decay=WEIGHT_DECAY)


def train_epoch(
    architecture: Architecture,
    epoch_count: int,
    data: TrainingData,
    state: TrainState,
    key: PRNGKeyArray,
    epoch: Array,
    *,
    learning_rate: float,
    noun_noise: float,
) -> tuple[TrainState, dict[str, Array]]:
    """Takes `STEPS_PER_EPOCH` steps on sampled examples.

    Args:
      architecture: The networks' sizes.
      epoch_count: The length of the whole run, for the schedule.
      data: The examples.
      state: The parameters and optimizer state.
      key: This epoch's PRNG key.
      epoch: Unused, as the optimizer counts steps.
      learning_rate: The initial learning rate.
      noun_noise: The standard deviation of the noise on the classifier's noun vectors.

    Returns:
      The new state and the mean loss.
    """
    # One call provides all random numbers, since each call to the generator is slow to compile.
    shape = (STEPS_PER_EPOCH, BATCH_SIZE, 4 + PAIR_FEATURE_COUNT + 2 * NOUN_SIZE)
    uniforms = jax.random.uniform(key, shape)
    batches = _Batch(
        _sample_rows(data.classifier_weights, uniforms[..., 0]),
        _sample_rows(data.density_weights, uniforms[..., 1]),
        (uniforms[..., 4:] - 0.5) * 12**0.5,  # a uniform variable's variance is 1/12
        uniforms[..., 2:4],
    )

    def loss_fn(params: Params, batch: _Batch) -> Array:
        return _compute_loss(architecture, data, noun_noise, params, batch)

    optimizer = make_optimizer(learning_rate, epoch_count * STEPS_PER_EPOCH)
    state, mean_loss = optimization.train_steps(optimizer, loss_fn, state, batches)
    return state, {"training loss": mean_loss}


def _compute_loss(
    architecture: Architecture, data: TrainingData, noun_noise: float, params: Params, batch: _Batch
) -> Array:
    """Returns the classifier's cross-entropy plus the density network's negative log likelihood."""
    classifier = modules.bind(RelationClassifier, architecture, params[CLASSIFIER_KEY])
    density_network = modules.bind(BoxDensityNetwork, architecture, params[DENSITY_KEY])

    def embed_row(row: Array, noise: Array) -> TripletVectors:
        nouns = data.noun_vectors[data.nouns[row]] + noise.reshape(2, NOUN_SIZE)
        return TripletVectors(jax.nn.one_hot(data.relations[row], architecture.relations), *nouns)

    def compute_row_loss(row: Array, density_row: Array, noise: Array, uniforms: Array) -> Array:
        feature_noise, vector_noise = jnp.split(noise, [PAIR_FEATURE_COUNT])
        feature_std, noun_scale = data.noise_scales[row]
        features = geometry.compute_pair_features(*data.boxes[row]) + feature_std * feature_noise
        logit = classifier(embed_row(row, noun_noise * noun_scale * vector_noise), features)
        cross_entropy = optax.sigmoid_binary_cross_entropy(logit, data.labels[row])

        is_trajector, is_conditioned = uniforms[0] < 0.5, uniforms[1] < CONDITIONING_PROBABILITY
        boxes = data.boxes[density_row]
        box, other_box = jnp.where(is_trajector, boxes, boxes[::-1])
        vectors = embed_row(density_row, DENSITY_NOUN_NOISE_STD * vector_noise)
        mixture = density_network(vectors, is_trajector, other_box, is_conditioned)
        return cross_entropy - mixture.compute_log_density(box)

    return jax.vmap(compute_row_loss)(*batch).mean()


def _sample_rows(weights: Float[Array, " examples"], uniforms: Array) -> Array:
    """Samples row indices in proportion to `weights`, by inverting their cumulative sum."""
    bounds = jnp.cumsum(weights)
    return jnp.searchsorted(bounds, uniforms * bounds[-1], side="right").clip(max=len(weights) - 1)
