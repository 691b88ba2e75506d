"""Layers for listeners: a GRU over a sentence, and attention over a scene's slots."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from situated_jax.nn.recurrent import GRU, Projection

MASKED_SCORE = -1e9  # finite, so that an empty scene gives no NaN


class Recurrence(GRU):
    """A GRU that is scanned over a sentence from left to right."""

    def __call__(
        self, inputs: Float[Array, "words inputs"], start: Float[Array, " hidden"] | None = None
    ) -> Float[Array, "words hidden"]:
        """Returns the state after each word. The initial state is `start`, by default zeros."""

        def process_word(state: Array, projection: Projection) -> tuple[Array, Array]:
            state = self.step(state, projection)
            return state, state

        start = jnp.zeros(self.recurrent.in_features) if start is None else start
        _, states = lax.scan(process_word, start, self.project(inputs))
        return states


def attend(
    queries: Float[Array, "*queries size"],
    slots: Float[Array, "slots size"],
    is_present: Bool[ArrayLike, "..."],
    bias: Float[ArrayLike, "..."] = 0.0,
) -> Float[Array, "*queries slots"]:
    """Computes scaled dot-product attention.

    Args:
      queries: Typically one for each word.
      slots: The keys.
      is_present: False for padding slots. It is broadcast to the result's shape.
      bias: Added to the scores. It is broadcast likewise.

    Returns:
      The log weight of each slot for each query.
    """
    scores = queries @ slots.T * slots.shape[-1] ** -0.5 + bias
    return compute_masked_log_softmax(scores, is_present)


def compute_masked_log_softmax(
    scores: Float[Array, "*batch slots"], is_present: Bool[ArrayLike, "..."]
) -> Array:
    """Returns the log-softmax of `scores` over the slots for which `is_present` is true."""
    return jax.nn.log_softmax(jnp.where(is_present, scores, MASKED_SCORE))
