"""Running the network over many captions, batched by length."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from situated_jax.nn.batches import apply_in_batches
from situated_jax.nn.modules import Params
from situated_jax.view import batching, decoding
from situated_jax.view.blocks import Labels, Outputs
from situated_jax.view.model import Shape, forward

BATCH_SIZE = 128

type Decoder = Callable[[Outputs, Array], Labels]


class Inferred(NamedTuple):
    vectors: Float[Any, "captions units"]  # sentence vectors: the LSTM's last outputs
    labels: Int[Any, "captions 3"]


def infer(
    shape: Shape,
    params: Params,
    is_category: Bool[Any, " slots"],
    tokens: Int[np.ndarray, "captions words"],
    decode: Decoder = decoding.decode_jointly,
) -> Inferred:
    """Returns each caption's sentence vector and predicted labels, in the order of `tokens`.

    Args:
      shape: The network's sizes.
      params: The network's parameters.
      is_category: The mask of the slots that represent a category.
      tokens: Token ids, padded in front.
      decode: Maps one caption's outputs to labels.
    """
    order = np.argsort(batching.count_words(tokens), kind="stable")
    infer_one_batch = functools.partial(infer_batch, shape, params, is_category, decode=decode)
    by_length = apply_in_batches(infer_one_batch, tokens[order], [BATCH_SIZE])
    return Inferred(*(array[np.argsort(order)] for array in by_length))


@functools.partial(jax.jit, static_argnames=("shape", "decode"))
def infer_batch(
    shape: Shape,
    params: Params,
    is_category: Bool[Array, " slots"],
    tokens: Int[Array, "captions words"],
    decode: Decoder,
) -> Inferred:
    """Runs `infer` on one batch, in a time proportional to its longest caption.

    Args:
      shape: The network's sizes.
      params: The network's parameters.
      is_category: The mask of the slots that represent a category.
      tokens: Token ids, padded in front.
      decode: Maps one caption's outputs to labels.
    """
    activations = forward(shape, params, tokens)
    labels = jax.vmap(decode, in_axes=(0, None))(activations.outputs, is_category)
    return Inferred(activations.sentences, labels)
