"""Decoding one caption's outputs into a relation and two objects."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from situated_jax.view.blocks import Blocks, Labels, Outputs, split_blocks
from situated_jax.view.data import ABSENT
from situated_jax.view.spatial import RELATIONS

ALONE = RELATIONS.index("alone")


def _mask_blocks(outputs: Outputs, is_category: Bool[Array, " slots"]) -> Blocks:
    """Returns the blocks, with minus infinity at the slots that represent no category."""
    relation, first, second = split_blocks(outputs)
    return Blocks(
        relation, jnp.where(is_category, first, -jnp.inf), jnp.where(is_category, second, -jnp.inf)
    )


def decode_separately(outputs: Outputs, is_category: Bool[Array, " slots"]) -> Labels:
    """Returns the argmax of each block. Both objects may have the same category."""
    return jnp.stack([block.argmax() for block in _mask_blocks(outputs, is_category)])


def decode_jointly(outputs: Outputs, is_category: Bool[Array, " slots"]) -> Labels:
    """Returns the best-scoring valid target, in which the two categories differ.

    A target scores the sum of its classes' outputs, each minus its block's maximum. `alone`
    has no second object, and so no third term. The result therefore differs from that of
    `decode_separately` only where that names one category twice.

    Args:
      outputs: One caption's outputs.
      is_category: The mask of the slots that represent a category.

    Returns:
      The relation and the two objects' slots. For `alone`, the second is the best category other
      than the first, or `ABSENT` if there is no other.
    """
    relation, first, second = (block - block.max() for block in _mask_blocks(outputs, is_category))
    best_first, best_second = first.argmax(), second.argmax()
    # The best pair keeps at least one block's winner, so only two pairs need comparing.
    other_seconds = second.at[best_first].set(-jnp.inf)
    other_firsts = first.at[best_second].set(-jnp.inf)
    keeping_first = jnp.stack([best_first, other_seconds.argmax()])
    keeping_second = jnp.stack([other_firsts.argmax(), best_second])
    pair_score = jnp.maximum(other_seconds.max(), other_firsts.max())

    is_alone = jnp.arange(len(RELATIONS)) == ALONE
    best_relation = (relation + jnp.where(is_alone, 0, pair_score)).argmax()
    keeps_first = (best_relation == ALONE) | (other_seconds.max() >= other_firsts.max())
    first_slot, second_slot = jnp.where(keeps_first, keeping_first, keeping_second)
    second_slot = jnp.where(is_category.sum() > 1, second_slot, ABSENT)
    return jnp.stack([best_relation, first_slot, second_slot])
