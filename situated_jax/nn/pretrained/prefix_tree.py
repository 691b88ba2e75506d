"""Token sequences as a trie, so that a causal model computes each distinct prefix once.

Nodes are in depth-first order. The ancestors of a chunk of consecutive nodes therefore lie within
the chunk or on one path from the root, and only that path's keys and values need to be cached.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

NO_PARENT = -1

type Tokens = tuple[int, ...]


class PrefixTree(NamedTuple):
    tokens: Int[np.ndarray, " nodes"]
    parents: Int[np.ndarray, " nodes"]
    depths: Int[np.ndarray, " nodes"]


class Chunk(NamedTuple):
    """Consecutive nodes, padded to `size`. `path` is the capacity of the key-value cache."""

    nodes: range
    tokens: Int[np.ndarray, " size"]
    positions: Int[np.ndarray, " size"]
    is_visible: Bool[np.ndarray, "size visible"]
    next_path: Int[
        np.ndarray, " path"
    ]  # the columns of `is_visible` that make the next chunk's path


def build(sequences: Iterable[Tokens]) -> tuple[PrefixTree, dict[Tokens, int]]:
    """Returns the trie of sequences that share a first token, and each sequence's last node."""
    tokens: list[int] = []
    parents, depths, last_node = [], [], {}
    path: list[int] = []
    for sequence in sorted(set(sequences)):
        shared = 0
        while shared < len(path) and tokens[path[shared]] == sequence[shared]:
            shared += 1
        del path[shared:]
        for token in sequence[shared:]:
            parents.append(path[-1] if path else NO_PARENT)
            depths.append(len(path))
            path.append(len(tokens))
            tokens.append(token)
        last_node[sequence] = path[-1]
    return PrefixTree(np.array(tokens), np.array(parents), np.array(depths)), last_node


def select_subtree(
    tree: PrefixTree, mask: Bool[np.ndarray, " nodes"]
) -> tuple[PrefixTree, Int[np.ndarray, " nodes"]]:
    """Returns the nodes in `mask`, which must include their ancestors, and their new indices."""
    new_indices = mask.cumsum() - 1
    parents = np.where(tree.parents == NO_PARENT, NO_PARENT, new_indices[tree.parents])
    return PrefixTree(tree.tokens[mask], parents[mask], tree.depths[mask]), new_indices


def iter_chunks(tree: PrefixTree, size: int, path_length: int) -> Iterator[Chunk]:
    """Yields the nodes in order, with masks by which a node attends to itself and its ancestors.

    Args:
      tree: The trie.
      size: The number of nodes in a chunk.
      path_length: The capacity of the key-value cache, which must exceed the trie's depth.
    """
    for start in range(0, len(tree.tokens), size):
        nodes = range(start, min(start + size, len(tree.tokens)))
        is_visible = np.eye(size, path_length + size, k=path_length, dtype=bool)
        for row, node in enumerate(nodes):
            if tree.parents[node] >= start:
                is_visible[row] |= is_visible[tree.parents[node] - start]
            else:  # all its ancestors are on the path cached by the previous chunk
                is_visible[row, : tree.depths[node]] = True
        last_path = np.flatnonzero(is_visible[len(nodes) - 1])
        yield Chunk(
            nodes,
            _pad(tree.tokens[nodes], size),
            _pad(tree.depths[nodes], size),
            is_visible,
            _pad(last_path, path_length),
        )


def _pad(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values))).astype(np.int32)
