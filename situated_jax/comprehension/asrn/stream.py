"""Runs `bptt.train_step` over a stream of words, with a loop for the CPU and a general loop."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from situated_jax.comprehension.asrn import bptt, low_rank, padding
from situated_jax.comprehension.asrn.bptt import TrainState
from situated_jax.comprehension.asrn.codes import Codes, encode_scenes, encode_target
from situated_jax.comprehension.asrn.low_rank import BLOCK_SIZE, LowRankMatrix
from situated_jax.comprehension.asrn.model import Architecture, StepInput
from situated_jax.comprehension.data.masking import apply_scene_dropout
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.grammar import NO_WORD
from situated_jax.xla import fuse_into_kernel, select_cpu_implementation


class Stream(NamedTuple):
    """Concatenated sentences. `sentence_indices` indexes `scenes` and `targets` for each word."""

    words: Int[Array, " words"]
    is_first: Bool[Array, " words"]
    sentence_indices: Int[Array, " words"]
    scenes: Float[Array, "sentences scene"]
    targets: Float[Array, "sentences scene"]


class _Carry(NamedTuple):
    state: TrainState
    squared_error: Float[Array, " scene"]  # summed over words


def count_words(scenes: Scenes) -> int:
    """Returns the number of words in `scenes`, which must be concrete arrays."""
    return int((np.asarray(scenes.words) != NO_WORD).sum())


def sample_stream(
    key: PRNGKeyArray,
    codes: Codes,
    scenes: Scenes,
    scene_rate: Float[ArrayLike, ""] | int = 1.0,
    event_rate: Float[ArrayLike, ""] | int = 1.0,
    word_count: int | None = None,
) -> Stream:
    """Samples one epoch: shuffles the sentences, applies scene dropout and encodes the scenes.

    Args:
      key: The epoch's random key.
      codes: The scene encoding.
      scenes: The training scenes.
      scene_rate: The probability that a sentence retains its scene.
      event_rate: The probability that an event of a retained scene is depicted.
      word_count: The number of words in `scenes`. Required only if `scenes` is traced.

    Returns:
      The sentences, concatenated without padding.
    """
    word_count = count_words(scenes) if word_count is None else word_count
    order_key, dropout_key = jax.random.split(key)
    scenes = apply_scene_dropout(dropout_key, scenes, codes.null_id, scene_rate, event_rate)
    words = jnp.asarray(scenes.words)
    order = jax.random.permutation(order_key, len(words))
    ranks, positions = jnp.nonzero(words[order] != NO_WORD, size=word_count)
    sentence_indices = order[ranks]
    return Stream(
        words=words[sentence_indices, positions],
        is_first=positions == 0,
        sentence_indices=sentence_indices,
        scenes=encode_scenes(codes, scenes),
        targets=jax.vmap(encode_target, in_axes=(None, 0))(codes, scenes.major),
    )


@jax.jit
def train_stream(
    architecture: Architecture,
    state: TrainState,
    stream: Stream,
    learning_rate: Float[ArrayLike, ""] = 0.01,
) -> tuple[TrainState, Float[Array, ""]]:
    """Applies `train_step` to each word of `stream`, faster than a plain `lax.scan` does.

    Args:
      architecture: The network's structure.
      state: The initial state.
      stream: The words, scenes and targets.
      learning_rate: The step size.

    Returns:
      The final state, and the mean squared error over all words and output units.
    """
    buffered = low_rank.wrap_matrices(architecture.gate, padding.pad_hidden_layer(state))
    carry = _Carry(buffered, jnp.zeros_like(state.activity.output))
    run_loop = select_cpu_implementation(fuse_into_kernel(_run_cpu_loop), _run_general_loop)
    buffered, squared_error = run_loop(architecture, jnp.float32(learning_rate), stream, carry)
    dense = low_rank.map_matrices(LowRankMatrix.to_dense, buffered)
    state = padding.resize_hidden_layer(dense, len(state.activity.hidden))
    return state, squared_error.mean() / len(stream.words)


def _run_cpu_loop(
    architecture: Architecture, learning_rate: Array, stream: Stream, carry: _Carry
) -> _Carry:
    """Control flow is cheap inside a CPU kernel, so first words skip the gate's backward pass."""
    train_word = functools.partial(_train_word, architecture, learning_rate, stream, cond=lax.cond)
    word_count = len(stream.words)

    @fuse_into_kernel
    def train_block(carry: _Carry, start: Array) -> tuple[_Carry, None]:
        size = jnp.minimum(BLOCK_SIZE, word_count - start)
        return _train_block(fuse_into_kernel(train_word), carry, start, size), None

    return lax.scan(train_block, carry, jnp.arange(0, word_count, BLOCK_SIZE))[0]


def _run_general_loop(
    architecture: Architecture, learning_rate: Array, stream: Stream, carry: _Carry
) -> _Carry:
    """Has no branch and only static trip counts, so an accelerator never waits for the host."""
    train_word = functools.partial(_train_word, architecture, learning_rate, stream)
    block_count, remainder = divmod(len(stream.words), BLOCK_SIZE)

    def train_block(carry: _Carry, start: Array) -> tuple[_Carry, None]:
        return _train_block(train_word, carry, start, BLOCK_SIZE), None

    carry, _ = lax.scan(train_block, carry, BLOCK_SIZE * jnp.arange(block_count))
    if remainder:
        carry = _train_block(train_word, carry, BLOCK_SIZE * block_count, remainder)
    return carry


def _train_block(train_word: Callable[..., _Carry], carry: _Carry, start: Any, size: Any) -> _Carry:
    carry = lax.fori_loop(0, size, lambda index, carry: train_word(carry, start, index), carry)
    return carry._replace(state=low_rank.map_matrices(LowRankMatrix.flush, carry.state))


def _train_word(
    architecture: Architecture,
    learning_rate: Array,
    stream: Stream,
    carry: _Carry,
    block_start: Any,
    block_index: Any,
    **step_options: Any,
) -> _Carry:
    index = block_start + block_index
    sentence_index = stream.sentence_indices[index]
    state, residual = bptt.train_step(
        architecture,
        carry.state,
        StepInput(stream.words[index], stream.is_first[index], stream.scenes[sentence_index]),
        stream.targets[sentence_index],
        learning_rate,
        add_update=functools.partial(LowRankMatrix.add, block_index=block_index),
        **step_options,
    )
    return _Carry(state, carry.squared_error + residual**2)
