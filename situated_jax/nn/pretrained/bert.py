"""BERT layers over packed rows, in which one row holds several sentences."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from situated_jax.nn.dropout import Dropout, drop
from situated_jax.nn.params import Params

type Linear = Callable[[Params, Array], Array]
type Attend = Callable[[Array, Array], Array]


class Architecture(NamedTuple):
    """An encoder's sizes. `tokens` and `positions` count the rows of its two embeddings."""

    tokens: int
    positions: int
    size: int
    inner_size: int
    heads: int
    layers: int
    epsilon: float

    @property
    def layer_names(self) -> list[str]:
        """The layers' keys in the parameters, from the lowest layer up."""
        return [f"layer{index}" for index in range(self.layers)]


def apply_dense(
    params: Params, inputs: Float[Array, "*items inputs"]
) -> Float[Array, "*items outputs"]:
    """Applies the affine map with the parameters "kernel" and "bias"."""
    return inputs @ params["kernel"] + params["bias"]


def apply_softmax_attention(
    scores: Float[Array, "rows heads width width"],
    values: Float[Array, "rows heads width head_size"],
) -> Float[Array, "rows heads width head_size"]:
    """Returns the mean of `values`, weighted by the softmax of `scores`."""
    return jax.nn.softmax(scores) @ values


def _apply_layer_norm(params: Params, states: Array, epsilon: float) -> Array:
    mean = states.mean(axis=-1, keepdims=True)
    variance = jnp.maximum((states**2).mean(axis=-1, keepdims=True) - mean**2, 0)
    return (states - mean) * (jax.lax.rsqrt(variance + epsilon) * params["scale"]) + params["bias"]


def embed(
    architecture: Architecture,
    params: Params,
    tokens: Int[Array, "rows width"],
    positions: Int[Array, "rows width"],
) -> Float[Array, "rows width size"]:
    """Returns the normalised sum of the token and position embeddings.

    Args:
      architecture: The encoder's sizes.
      params: The encoder's "embeddings" parameters.
      tokens: Token ids.
      positions: Each token's position within its sentence.
    """
    vectors = jnp.take(params["tokens"]["embedding"], tokens, axis=0)
    vectors += jnp.take(params["positions"]["embedding"], positions, axis=0)
    return _apply_layer_norm(params["norm"], vectors, architecture.epsilon)


def apply_layer(
    architecture: Architecture,
    params: Params,
    states: Float[Array, "rows width size"],
    sentences: Int[Array, "rows width"],
    dropout: Dropout | None = None,
    *,
    linear: Linear = apply_dense,
    attend: Attend = apply_softmax_attention,
) -> Float[Array, "rows width size"]:
    """Applies self-attention and a feed-forward block, each with a residual and a layer norm.

    Args:
      architecture: The encoder's sizes.
      params: The layer's parameters.
      states: The previous layer's output.
      sentences: Segment ids. A token attends only to tokens with the same id.
      dropout: Applied to the output of both blocks.
      linear: Replaces `apply_dense`.
      attend: Replaces `apply_softmax_attention`.

    Returns:
      The layer's output.
    """
    flat, epsilon = states.reshape(-1, architecture.size), architecture.epsilon
    query, key, value = (
        linear(params[name], flat).reshape(*sentences.shape, architecture.heads, -1).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    is_masked = sentences[:, None, :, None] != sentences[:, None, None, :]
    scores = (query * query.shape[-1] ** -0.5) @ key.swapaxes(2, 3) - 1e9 * is_masked
    attended = linear(params["attended"], attend(scores, value).swapaxes(1, 2).reshape(flat.shape))
    flat = _apply_layer_norm(params["attended_norm"], flat + drop(attended, dropout, 0), epsilon)
    inner = linear(params["widen"], flat)
    inner = inner * (0.5 + 0.5 * jax.lax.erf(inner * 0.5**0.5))  # exact GELU; erfc is far slower
    output = linear(params["narrow"], inner)
    flat = _apply_layer_norm(params["norm"], flat + drop(output, dropout, 1), epsilon)
    return flat.reshape(states.shape)
