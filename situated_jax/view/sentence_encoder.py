"""The embedding and LSTM of eqs. 1 to 7, for captions that are padded in front.

Padding is zero vectors, so on a CPU the state after a batch's common padding is computed only once.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from situated_jax.coco.words import PAD
from situated_jax.view import lstm
from situated_jax.view.mixed_precision import apply_linear
from situated_jax.xla import is_cpu_backend


class Weights(NamedTuple):
    embedding: Float[Array, "words size"]  # the row of `PAD` is masked to zero
    input_kernel: Float[Array, "size gates"]
    recurrent_kernel: Float[Array, "units gates"]
    bias: Float[Array, " gates"]


def embed_words(weights: Weights, tokens: Int[Array, "*tokens"]) -> Float[Array, "*tokens size"]:
    """Returns the word vectors of eq. 1, with zeros for padding."""
    return weights.embedding[tokens] * (tokens != PAD)[..., None]


def encode(weights: Weights, tokens: Int[Array, "batch steps"]) -> tuple[lstm.State, lstm.State]:
    """Returns the LSTM's final state, and its states with the shape `[batch, steps, units]`."""

    def step_all_rows(state: lstm.State, words: Array) -> lstm.State:
        from_input = embed_words(weights, words) @ weights.input_kernel + weights.bias
        return lstm.advance(state.cell, from_input + state.hidden @ weights.recurrent_kernel)

    def step_first_row(state: lstm.State, words: Array) -> lstm.State:
        net_input = weights.bias + state.hidden[:1] @ weights.recurrent_kernel
        return lstm.repeat_state(lstm.advance(state.cell[:1], net_input), len(words))

    def step(state: lstm.State, inputs: tuple[Array, Array]) -> tuple[lstm.State, lstm.State]:
        words, is_common_padding = inputs
        if is_cpu_backend():
            state = lax.cond(is_common_padding, step_first_row, step_all_rows, state, words)
        else:
            state = step_all_rows(state, words)
        return state, state

    is_common_padding = (tokens != PAD).any(axis=0).cumsum() == 0
    initial = lstm.repeat_state(_init_state(weights), len(tokens))
    final, states = lax.scan(step, initial, (tokens.T, is_common_padding))
    return final, lstm.State(*(array.swapaxes(0, 1) for array in states))


def encode_for_training(
    weights: Weights, tokens: Int[Array, "batch steps"], length: int, precision: str
) -> Float[Array, "batch units"]:
    """Returns the final hidden state of `encode`, with a faster reverse-mode gradient.

    Args:
      weights: Every row of the embedding is projected onto the gates once, so it should hold only
        the batch's words.
      tokens: Row indices into that embedding.
      length: A static upper bound on the captions' lengths.
      precision: The dtype of the matrix products' operands.
    """
    pad_count = tokens.shape[1] - length
    state = _init_state(weights)
    if pad_count:  # float32 is faster than bfloat16 for a single row
        indices = jnp.zeros((pad_count, 1), jnp.int32)
        state = lstm.run("float32", weights.recurrent_kernel, weights.bias[None], indices, state)
    is_word = jnp.arange(len(weights.embedding)) != PAD
    inputs = apply_linear(precision, weights.embedding * is_word[:, None], weights.input_kernel)
    inputs += weights.bias
    indices = tokens[:, pad_count:].T
    return lstm.run(precision, weights.recurrent_kernel, inputs, indices, state).hidden


def _init_state(weights: Weights) -> lstm.State:
    zeros = jnp.zeros((1, len(weights.recurrent_kernel)))
    return lstm.State(zeros, zeros)
