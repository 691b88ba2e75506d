"""The layers of Llama, Qwen2 and Qwen3, as pure functions.

Matrices keep the checkpoint's layout, `[outputs, inputs]`, so that loading needs no transposes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float


class Layer(NamedTuple):
    attention_norm: Float[Array, " size"]
    query: Float[Array, "heads_by_head_size size"]
    key: Float[Array, "key_heads_by_head_size size"]
    value: Float[Array, "key_heads_by_head_size size"]
    attention_output: Float[Array, "size heads_by_head_size"]
    mlp_norm: Float[Array, " size"]
    gate: Float[Array, "inner size"]
    up: Float[Array, "inner size"]
    down: Float[Array, "size inner"]
    query_bias: Float[Array, " heads_by_head_size"] | None = None  # the three biases are Qwen2's
    key_bias: Float[Array, " key_heads_by_head_size"] | None = None
    value_bias: Float[Array, " key_heads_by_head_size"] | None = None
    query_norm: Float[Array, " head_size"] | None = None  # the two norms are Qwen3's
    key_norm: Float[Array, " head_size"] | None = None


class KeysAndValues(NamedTuple):
    keys: Float[Array, "key_heads tokens head_size"]
    values: Float[Array, "key_heads tokens head_size"]


def _project(
    inputs: Float[Array, "tokens inputs"], matrix: Float[Array, "outputs inputs"]
) -> Array:
    # Full precision, so that a GPU or TPU gives the probabilities that a CPU does.
    return jnp.einsum(
        "ti,oi->to", inputs, matrix.astype(inputs.dtype), precision=lax.Precision.HIGHEST
    )


def apply_rms_norm(states: Float[Array, "*tokens size"], scale: Array, epsilon: float) -> Array:
    """Applies root mean square normalisation (Zhang & Sennrich 2019).

    Args:
      states: Normalised along the last axis.
      scale: The learned gain.
      epsilon: Added to the mean square.
    """
    return states * lax.rsqrt((states**2).mean(axis=-1, keepdims=True) + epsilon) * scale


def rotate(
    heads: Float[Array, "heads tokens head_size"], angles: Float[Array, "tokens half_head_size"]
) -> Array:
    """Applies rotary position embedding (Su et al. 2021), pairing the two halves of a head."""
    first, second = jnp.split(heads, 2, axis=-1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def apply_layer(
    layer: Layer,
    states: Float[Array, "tokens size"],
    angles: Float[Array, "tokens half_head_size"],
    past: KeysAndValues,
    is_visible: Bool[Array, "tokens visible"],
    epsilon: float,
) -> tuple[Float[Array, "tokens size"], KeysAndValues]:
    """Applies grouped-query attention and a SwiGLU network.

    Args:
      layer: The layer's parameters.
      states: The previous layer's output for the new tokens.
      angles: Each new token's position times the rotary frequencies.
      past: The cached keys and values.
      is_visible: The attention mask, over the cached tokens and then the new ones.
      epsilon: The normalisation constant.

    Returns:
      The new tokens' states, and the keys and values of the cached and new tokens.
    """
    key_heads, _, head_size = past.keys.shape
    normalised = apply_rms_norm(states, layer.attention_norm, epsilon)

    def project_heads(matrix: Array, bias: Array | None, norm: Array | None = None) -> Array:
        projected = _project(normalised, matrix) + (0 if bias is None else bias)
        heads = projected.reshape(len(states), -1, head_size).swapaxes(0, 1)
        return heads if norm is None else apply_rms_norm(heads, norm, epsilon)

    queries = rotate(project_heads(layer.query, layer.query_bias, layer.query_norm), angles)
    new_keys = rotate(project_heads(layer.key, layer.key_bias, layer.key_norm), angles)
    queries = queries.reshape(key_heads, -1, len(states), head_size)
    keys = jnp.concatenate([past.keys, new_keys], axis=1)
    values = jnp.concatenate([past.values, project_heads(layer.value, layer.value_bias)], axis=1)
    with jax.default_matmul_precision("highest"):
        scores = jnp.einsum("kgtd,ksd->kgts", queries * head_size**-0.5, keys)
        attention = jax.nn.softmax(jnp.where(is_visible, scores, -jnp.inf))
        attended = jnp.einsum("kgts,ksd->tkgd", attention, values)
    states += _project(attended.reshape(len(states), -1), layer.attention_output)

    normalised = apply_rms_norm(states, layer.mlp_norm, epsilon)
    inner = jax.nn.silu(_project(normalised, layer.gate)) * _project(normalised, layer.up)
    return states + _project(inner, layer.down), KeysAndValues(keys, values)


def compute_log_normaliser(
    states: Float[Array, "tokens size"], output: Float[Array, "vocabulary size"]
) -> Float[Array, " tokens"]:
    """Returns the log-sum-exp of the next token's logits."""
    return jax.nn.logsumexp(_project(states, output), axis=-1)
