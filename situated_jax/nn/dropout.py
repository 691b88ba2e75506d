"""Dropout with an explicit key for each site in the network."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray


class Dropout(NamedTuple):
    """The dropout rate and the PRNG key of the masks."""

    rate: float
    key: PRNGKeyArray

    def at(self, site: int) -> Dropout:
        """Returns the same rate with an independent key for the submodule `site`."""
        return Dropout(self.rate, jax.random.fold_in(self.key, site))


def drop(array: Array, dropout: Dropout | None, site: int) -> Array:
    """Applies inverted dropout.

    Random bits are the main cost on a CPU, so a unit gets one byte and the rate is rounded to
    a multiple of 1/256.

    Args:
      array: The activations.
      dropout: The rate and key, or None for no dropout.
      site: An index that is unique to the call site, so that masks are independent.

    Returns:
      `array` with units zeroed at random and the rest scaled up.
    """
    if dropout is None or not dropout.rate:
        return array
    random_words = jax.random.bits(dropout.at(site).key, (math.ceil(array.size / 4),))
    random_bytes = jax.lax.bitcast_convert_type(random_words, jnp.uint8).ravel()[: array.size]
    threshold = round(dropout.rate * 256)
    mask = random_bytes.reshape(array.shape) >= threshold
    return array * mask * (256 / (256 - threshold))
