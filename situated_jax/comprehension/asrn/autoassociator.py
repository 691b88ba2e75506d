"""Event codes from an autoassociator (section 2.1.2)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from situated_jax.nn import optimization

STEP_COUNT = 3000
BATCH_SIZE = 64
LEARNING_RATE = 0.03
MIN_HIDDEN_SIZE = 16
# Keeps codes near the sigmoid's linear range, where they generalise to held-out events.
SATURATION_PENALTY = 1e-3


class Autoassociator(NamedTuple):
    """An autoencoder of an event's features. Its hidden layer is the event's code."""

    encoder: Float[Array, "features units"]
    encoder_bias: Float[Array, " units"]
    decoder: Float[Array, "units features"]
    decoder_bias: Float[Array, " features"]


def encode(
    params: Autoassociator, features: Float[Array, "*batch features"]
) -> Float[Array, "*batch units"]:
    """Returns the code of an event's `features`."""
    return jax.nn.sigmoid(_compute_net_input(params, features))


def decode(
    params: Autoassociator, code: Float[Array, "*batch units"]
) -> Float[Array, "*batch features"]:
    """Returns the features reconstructed from `code`, each in [0, 1]."""
    return jax.nn.sigmoid(_compute_logits(params, code))


def _compute_net_input(params: Autoassociator, features: Array) -> Array:
    return features @ params.encoder + params.encoder_bias


def _compute_logits(params: Autoassociator, code: Array) -> Array:
    return code @ params.decoder + params.decoder_bias


def init_params(rng: np.random.Generator, feature_count: int) -> Autoassociator:
    """Samples the initial weights, for half as many hidden units as `feature_count`."""
    hidden_size = max(feature_count // 2, MIN_HIDDEN_SIZE)
    shape = 2, feature_count, hidden_size
    encoder, decoder = rng.normal(scale=feature_count**-0.5, size=shape).astype(np.float32)
    encoder_bias, decoder_bias = (np.zeros(n, np.float32) for n in (hidden_size, feature_count))
    return Autoassociator(*jax.device_put((encoder, encoder_bias, decoder.T, decoder_bias)))


def train(
    params: Autoassociator, batches: Array, get_features: Callable[[Array], Array]
) -> Autoassociator:
    """Takes one Adam step for each batch.

    Args:
      params: The initial weights.
      batches: Events, with leading axes for steps and examples.
      get_features: Maps a batch of events to feature vectors.

    Returns:
      The trained weights.
    """
    optimiser = optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, len(batches)))

    def compute_loss(params: Autoassociator, batch: Array) -> Array:
        features = get_features(batch)
        net_input = _compute_net_input(params, features)
        logits = _compute_logits(params, jax.nn.sigmoid(net_input))
        cross_entropy = optax.sigmoid_binary_cross_entropy(logits, features)
        return cross_entropy.mean() + SATURATION_PENALTY * (net_input**2).mean()

    state = optimization.init_train_state(optimiser, params)
    state, _ = optimization.train_steps(optimiser, compute_loss, state, batches)
    return state.params
