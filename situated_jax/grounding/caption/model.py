"""The caption networks: after every word, the log probability that each slot is named next."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int

from situated_jax.coco.words import PAD, UNKNOWN
from situated_jax.grounding.caption.data import Inputs
from situated_jax.grounding.caption.scenes import GEOMETRY_SIZE, HEIGHT, WIDTH, X, Y
from situated_jax.grounding.mentions import NO_SLOT
from situated_jax.nn import modules
from situated_jax.nn.attention import MASKED_SCORE, Recurrence, attend, compute_masked_log_softmax
from situated_jax.nn.batches import apply_in_batches
from situated_jax.nn.params import Params
from situated_jax.xla import LIGHTLY_OPTIMISED, with_tuned_jit

SLOT_SIZE = 64
RELATION_SIZE = 10  # the number of features of `_compute_relations`
INITIAL_NAMED_BIAS = -6  # of a learned bias on the slots that were already named
BATCH_SIZE = 512
TYPICAL_WORD_COUNT = 16  # an upper bound for most captions
TYPICAL_SLOT_COUNT = 8  # and for most images


class Architecture(NamedTuple):
    """The static description of a network. The field names are keys of assets.json."""

    model: str
    words: int
    word_size: int
    categories: int
    hidden: int


class AttentionNetwork(nnx.Module):
    """A GRU over the words, whose state attends over the slots.

    The attribute names are checkpoint keys.
    """

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, rngs=rngs)
        embed = functools.partial(nnx.Embed, embedding_init=nnx.initializers.normal(0.3), rngs=rngs)
        model, word_count, word_size, category_count, hidden_size = architecture
        self.uses_words = model != "scene_only"
        self.words = embed(word_count, word_size)
        self.categories = embed(category_count, SLOT_SIZE)
        self.geometry = linear(GEOMETRY_SIZE, SLOT_SIZE)
        self.neighbours = linear(SLOT_SIZE, SLOT_SIZE)  # the query of the slots' self-attention
        self.widen = linear(2 * SLOT_SIZE, 2 * SLOT_SIZE)  # the two feed-forward layers after it
        self.narrow = linear(2 * SLOT_SIZE, SLOT_SIZE)
        self.start = linear(SLOT_SIZE, hidden_size)  # the GRU's initial state, from the scene
        self.recurrence = Recurrence(word_size + SLOT_SIZE, hidden_size, rngs)
        self.query = linear(hidden_size + word_size, SLOT_SIZE + RELATION_SIZE)
        self.named = nnx.Param(jnp.float32(INITIAL_NAMED_BIAS))

    def __call__(self, inputs: Inputs) -> Float[Array, "words slots"]:
        """Returns the log probabilities for the `inputs` of one caption."""
        is_present = inputs.category_ids != PAD
        slots = self._encode_slots(inputs, is_present)
        mean_slot = slots.sum(axis=0, where=is_present[:, None]) / is_present.sum().clip(1)

        words = self.words(jnp.where(self.uses_words, inputs.token_ids, UNKNOWN))
        is_named = jax.nn.one_hot(inputs.named_slots, len(slots))
        words_and_referents = jnp.concatenate([words, is_named @ slots], axis=1)
        states = self.recurrence(words_and_referents, jnp.tanh(self.start(mean_slot)))

        # The query gives the expected category, and its position relative to the last named slot.
        query = self.query(jnp.concatenate([states, words], axis=1))
        category_query, position_query = jnp.split(query, [SLOT_SIZE], axis=1)
        anchors = jax.nn.one_hot(find_last_named(inputs.named_slots), len(slots))
        relations = jnp.einsum("wa,asr->wsr", anchors, _compute_relations(inputs.geometry))
        bias = (relations * position_query[:, None]).sum(axis=2)
        bias += self.named[...] * lax.cummax(is_named)
        return attend(category_query, slots, is_present, bias)

    def _encode_slots(self, inputs: Inputs, is_present: Array) -> Float[Array, "slots size"]:
        """Embeds each slot's category and geometry, and applies one layer of self-attention."""
        slots = self.categories(inputs.category_ids) + self.geometry(inputs.geometry)
        context = jnp.exp(attend(self.neighbours(slots), slots, is_present)) @ slots
        hidden = jax.nn.relu(self.widen(jnp.concatenate([slots, context], axis=1)))
        return slots + self.narrow(hidden)


def find_last_named(named_slots: Int[Array, " words"]) -> Int[Array, " words"]:
    """Fills each `NO_SLOT` of `named_slots` with the most recently named slot, if there is one."""
    indices = lax.cummax(jnp.where(named_slots == NO_SLOT, 0, jnp.arange(len(named_slots))))
    return named_slots[indices]


def _compute_relations(
    geometry: Float[Array, "slots geometry"],
) -> Float[Array, "slots slots size"]:
    """Computes how each slot (second axis) lies relative to each anchor, at about unit scale."""
    centers = geometry[:, X : Y + 1]
    sizes = geometry[:, WIDTH : HEIGHT + 1] + 1e-3
    offsets = centers[None] - centers[:, None]
    slot_sizes, anchor_sizes = sizes[None], sizes[:, None]
    min_sizes = jnp.minimum(slot_sizes, anchor_sizes)
    overlaps = ((slot_sizes + anchor_sizes) / 2 - abs(offsets)).clip(0, min_sizes)
    intersection = overlaps.prod(axis=2, keepdims=True)
    y_offset, anchor_height = offsets[..., 1:], anchor_sizes[..., 1:]
    features = (
        4 * abs(offsets),  # in x and in y
        4 * y_offset,
        jnp.tanh(4 * y_offset / anchor_height),
        overlaps / min_sizes,  # in x and in y
        intersection / slot_sizes.prod(axis=2, keepdims=True),
        intersection / anchor_sizes.prod(axis=2, keepdims=True),
        jnp.log(slot_sizes / anchor_sizes) / 2,  # of the widths and of the heights
    )
    return jnp.concatenate(features, axis=2)


class SigmaPiNetwork(nnx.Module):
    """A-SRN's gate: the scene is one vector, multiplied elementwise by the previous output.

    That vector has a block of units per category. The blocks of absent categories are zero, so
    only the image's slots are computed. The attribute names are checkpoint keys.
    """

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        _, word_count, word_size, category_count, hidden_size = architecture
        initializer = nnx.initializers.normal(0.3)
        self.words = nnx.Embed(word_count, word_size, embedding_init=initializer, rngs=rngs)
        block_size = GEOMETRY_SIZE + 1  # with a presence unit
        self.scene = nnx.Param(0.1 * rngs.params.normal((category_count, block_size, SLOT_SIZE)))
        self.recurrence = Recurrence(word_size + SLOT_SIZE, hidden_size, rngs)
        self.output = nnx.Embed(category_count, hidden_size + 1, rngs=rngs)  # with a bias
        self.named = nnx.Param(jnp.float32(INITIAL_NAMED_BIAS))

    def __call__(self, inputs: Inputs) -> Float[Array, "words slots"]:
        """Returns the log probabilities for the `inputs` of one caption."""
        is_present = inputs.category_ids != PAD
        slot_count = len(is_present)
        blocks = jnp.pad(inputs.geometry, ((0, 0), (0, 1)), constant_values=1) * is_present[:, None]
        projected_blocks = (blocks[..., None] * self.scene[inputs.category_ids]).sum(axis=1)
        output_weights = self.output(inputs.category_ids)
        gru = self.recurrence

        def step(carry: tuple[Array, Array], step_inputs: tuple[Array, Array]) -> tuple[Any, Array]:
            state, gate = carry
            word, named_bias = step_inputs
            state = gru.step(state, gru.project(jnp.concatenate([word, gate @ projected_blocks])))
            scores = output_weights @ jnp.append(state, 1) + named_bias
            return (state, jax.nn.sigmoid(scores)), scores

        named_biases = self.named[...] * lax.cummax(jax.nn.one_hot(inputs.named_slots, slot_count))
        initial_carry = jnp.zeros(output_weights.shape[1] - 1), jnp.ones(slot_count)
        _, scores = lax.scan(step, initial_carry, (self.words(inputs.token_ids), named_biases))
        return compute_masked_log_softmax(scores, is_present)


def get_network_class(architecture: Architecture) -> type[AttentionNetwork] | type[SigmaPiNetwork]:
    """Returns the module class of `architecture`."""
    return SigmaPiNetwork if architecture.model == "sigma_pi" else AttentionNetwork


@with_tuned_jit(LIGHTLY_OPTIMISED, static_argnames="architecture")
def predict_batch(
    architecture: Architecture, params: Params, inputs: Inputs
) -> Float[Array, "captions words slots"]:
    """Runs the network on a batch of captions.

    Args:
      architecture: The network's description.
      params: Its parameters.
      inputs: The batch.

    Returns:
      After each word, the log probability that each slot is named next.
    """

    def predict_caption(caption: Inputs) -> Array:
        return modules.bind(get_network_class(architecture), architecture, params)(caption)

    return jax.vmap(predict_caption)(inputs)


def predict_in_batches(
    architecture: Architecture, params: Params, inputs: Inputs
) -> Float[np.ndarray, "captions words slots"]:
    """Runs `predict_batch` on any number of captions.

    If there are enough to repay a second compilation, captions of typical size are run separately,
    without the padding that the largest needs.

    Args:
      architecture: The network's description.
      params: Its parameters.
      inputs: The captions.

    Returns:
      After each word, the log probability that each slot is named next.
    """
    caption_count, word_count = inputs.token_ids.shape
    slot_count = inputs.category_ids.shape[1]
    excess = inputs.token_ids[:, TYPICAL_WORD_COUNT:], inputs.category_ids[:, TYPICAL_SLOT_COUNT:]
    is_typical = (np.hstack(excess) == PAD).all(axis=1) & (caption_count > 4 * BATCH_SIZE)
    predict = functools.partial(predict_batch, architecture, params)
    log_probs = np.full((caption_count, word_count, slot_count), MASKED_SCORE, np.float32)
    for mask, words, slots in (
        (is_typical, TYPICAL_WORD_COUNT, TYPICAL_SLOT_COUNT),
        (~is_typical, word_count, slot_count),
    ):
        if mask.any():
            group = inputs.select(mask, words, slots)
            log_probs[mask, :words, :slots] = apply_in_batches(predict, group, (1, BATCH_SIZE))
    return log_probs
