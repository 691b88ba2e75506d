"""Pads the hidden layer with inactive units, because rows of whole vectors are read faster.

Every word drives an inactive unit to exactly 0, so it has no output, delta or weight update.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from situated_jax.comprehension.asrn.bptt import TrainState

_SIMD_EXTENSIONS = np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found", ())
VECTOR_WIDTH = 16 if "X86_V4" in _SIMD_EXTENSIONS else 8  # float32 lanes with AVX-512, or AVX2
INACTIVE_WEIGHT = -1e4


def pad_hidden_layer(state: TrainState) -> TrainState:
    """Returns an equivalent state whose hidden size is a multiple of `VECTOR_WIDTH`."""
    hidden_size = len(state.activity.hidden)
    return resize_hidden_layer(state, hidden_size + -hidden_size % VECTOR_WIDTH)


def resize_hidden_layer(state: TrainState, hidden_size: int) -> TrainState:
    """Appends inactive units to `state`, or drops its last units, to reach `hidden_size`."""

    def resize(array: Array, *hidden_axes: int, fill_value: float = 0) -> Array:
        # `lax.pad` takes (low, high, interior) for each axis, and truncates if `high` is negative.
        pad_config = [
            (0, hidden_size - size if axis in hidden_axes else 0, 0)
            for axis, size in enumerate(array.shape)
        ]
        return lax.pad(array, jnp.asarray(fill_value, array.dtype), pad_config)

    weights, current, window = state
    return TrainState(
        weights._replace(
            word=resize(weights.word, 1, fill_value=INACTIVE_WEIGHT),
            scene=resize(weights.scene, 1),
            context=resize(weights.context, 0, 1),
            output=resize(weights.output, 0),
            backward=None if weights.backward is None else resize(weights.backward, 0),
        ),
        current._replace(context=resize(current.context, 0), hidden=resize(current.hidden, 0)),
        tuple(trace._replace(context=resize(trace.context, 0)) for trace in window),
    )
