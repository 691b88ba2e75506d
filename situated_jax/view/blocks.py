"""The output layer's three blocks: the relation, the first object and the second object."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from situated_jax.view.spatial import RELATIONS

type Outputs = Float[Array, " outputs"]  # of one caption, before the last layer's sigmoid
type Labels = Int[Array, " 3"]  # the class of each block: a relation's index, and two slots


class Blocks(NamedTuple):
    relation: Float[Array, " relations"]
    first: Float[Array, " slots"]
    second: Float[Array, " slots"]


def split_blocks(outputs: Outputs) -> Blocks:
    """Splits one caption's outputs into their three blocks."""
    first, second = jnp.split(outputs[len(RELATIONS) :], 2)
    return Blocks(outputs[: len(RELATIONS)], first, second)
