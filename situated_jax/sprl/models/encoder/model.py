"""The encoder network. Lower layers encode a sentence once, and upper ones once per indicator."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from situated_jax.nn import modules
from situated_jax.nn.dropout import Dropout, drop
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import bert
from situated_jax.nn.pretrained.bert import Architecture
from situated_jax.sprl.preprocessing.packing import PackedText
from situated_jax.sprl.relations import TYPES

OUTSIDE, BEGINS, CONTINUES = range(TAG_COUNT := 3)
LEFTWARDS = -1  # an argument is tagged from its last word, which is usually its noun
HEAD_SIZE = 256
MAX_DISTANCE = 24  # in words; greater distances are clipped


class Shape(NamedTuple):
    """The sizes of the network's arrays. `words` and `word_size` are those of --embedding."""

    architecture: Architecture
    upper_layers: int
    words: int
    word_size: int

    @property
    def split(self) -> int:
        """The number of layers that run once per sentence."""
        return max(self.architecture.layers - self.upper_layers, 0)


class ArgumentLogits(NamedTuple):
    """Logits. An indicator's type is read at its first token."""

    arguments: Float[Any, "*rows width 2 tags"]  # trajectors, then landmarks
    types: Float[Any, "*rows width types"]


class Heads(nnx.Module):
    """The parameters that are not pretrained. Attribute names are checkpoint keys."""

    def __init__(self, shape: Shape, rngs: nnx.Rngs) -> None:
        size, zeros = shape.architecture.size, nnx.initializers.zeros
        linear = functools.partial(nnx.Linear, rngs=rngs)
        self.words = linear(shape.word_size, size, use_bias=False, kernel_init=zeros)
        self.indicator_hidden = linear(size, HEAD_SIZE)
        self.indicator = linear(HEAD_SIZE, TAG_COUNT, kernel_init=zeros)
        self.mark = nnx.Param(0.5 * rngs.params.normal((size,)))
        self.distance = linear(4, size, use_bias=False, kernel_init=nnx.initializers.normal(0.1))
        self.anchor_down = linear(size, HEAD_SIZE // 4)
        self.anchor_up = linear(HEAD_SIZE // 4, size, kernel_init=zeros)
        self.argument_hidden = linear(size, HEAD_SIZE)
        self.argument = linear(HEAD_SIZE, 2 * TAG_COUNT + len(TYPES), kernel_init=zeros)


class Tagger:
    """The pretrained layers, with the "heads" and the word "vectors" of --embedding."""

    def __init__(self, shape: Shape, params: Params) -> None:
        self.architecture, self.params = shape.architecture, params
        self.split, self.depth = shape.split, shape.architecture.layers
        self.heads = modules.bind(Heads, shape, params["heads"])

    def encode(
        self, text: PackedText, dropout: Dropout | None = None
    ) -> tuple[Float[Array, "rows width size"], Float[Array, "rows width tags"]]:
        """Returns the lower layers' states, and the logits of the indicator tags."""
        states = bert.embed(
            self.architecture, self.params["embeddings"], text.tokens, text.positions
        )
        states = drop(states, dropout, self.depth)
        states = self._apply_layers(range(self.split), states, text.segment_ids, dropout)
        states += self.heads.words(jnp.take(self.params["vectors"], text.embedding_rows, axis=0))
        hidden = jax.nn.gelu(self.heads.indicator_hidden(states))
        return states, self.heads.indicator(drop(hidden, dropout, self.depth + 1)) + _make_prior()

    def tag_arguments(
        self,
        states: Float[Array, "rows width size"],
        anchors: Float[Array, "rows width size"],
        distances: Int[Array, "rows width"],
        segment_ids: Int[Array, "rows width"],
        dropout: Dropout | None = None,
    ) -> ArgumentLogits:
        """Predicts the arguments and type of each query's indicator.

        Args:
          states: The lower layers' states, copied for each query.
          anchors: For each token, the state of its indicator's first token.
          distances: Each token's signed distance from the indicator, in words.
          segment_ids: Each token's query.
          dropout: Applied during training.

        Returns:
          The logits.
        """
        heads = self.heads
        proximity = 1 - jnp.log1p(abs(distances)) / jnp.log1p(MAX_DISTANCE)
        sides = jnp.stack([distances < 0, distances > 0], axis=-1)
        position = jnp.concatenate([sides, sides * proximity.clip(0)[..., None]], axis=-1)
        states += (distances == 0)[..., None] * heads.mark[...] + heads.distance(position)
        states += heads.anchor_up(heads.anchor_down(anchors))
        states = self._apply_layers(range(self.split, self.depth), states, segment_ids, dropout)
        hidden = jax.nn.gelu(heads.argument_hidden(states))
        logits = heads.argument(drop(hidden, dropout, self.depth + 2))
        arguments = logits[..., : 2 * TAG_COUNT].reshape(*distances.shape, 2, TAG_COUNT)
        return ArgumentLogits(arguments + _make_prior(), logits[..., 2 * TAG_COUNT :])

    def _apply_layers(
        self, layers: range, states: Array, segment_ids: Array, dropout: Dropout | None
    ) -> Array:
        for index in layers:
            layer, layer_dropout = self.params[f"layer{index}"], dropout and dropout.at(index)
            states = bert.apply_layer(self.architecture, layer, states, segment_ids, layer_dropout)
        return states


def _make_prior() -> Array:
    """Returns a logit offset towards OUTSIDE, the majority tag, to speed up early training."""
    return 2.5 * (jnp.arange(TAG_COUNT) == OUTSIDE)
