"""Gathering and scattering embedding rows in any pytree with the parameters' structure."""

from typing import Any

import jax
from jaxtyping import Array, Int


def _is_embedding(path: Any) -> bool:
    return path[-1] == jax.tree_util.DictKey("embedding")


def gather[Tree](tree: Tree, words: Int[Array, " words"]) -> Tree:
    """Returns `tree` with only the rows `words` of each embedding, clipping the indices."""

    def map_leaf(path: Any, array: Array) -> Array:
        return array.at[words].get(mode="clip") if _is_embedding(path) else array

    return jax.tree.map_with_path(map_leaf, tree)


def scatter[Tree](tree: Tree, words: Int[Array, " words"], updated: Tree) -> Tree:
    """Writes the rows from `gather` back into each embedding, and replaces the other leaves.

    Args:
      tree: The full pytree.
      words: The row indices. Out-of-bounds indices are dropped.
      updated: An updated result of `gather`.
    """

    def map_leaf(path: Any, array: Array, subset: Array) -> Array:
        return array.at[words].set(subset, mode="drop") if _is_embedding(path) else subset

    return jax.tree.map_with_path(map_leaf, tree, updated)
