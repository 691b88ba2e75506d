"""Pairwise mutual information between columns, from histograms, in nats."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int, Shaped
from scipy import sparse

BINS = 8
BLOCK_SIZE = 2048  # binary columns at a time, which bounds the memory


def discretise(
    values: Shaped[np.ndarray, "rows columns"], bins: int = BINS
) -> Int[np.ndarray, "rows columns"]:
    """Assigns quantile bins. A column with at most `bins` distinct values gets a bin per value."""
    binned = np.empty(values.shape, np.int32)
    for column_index, column in enumerate(values.T):
        distinct = np.unique(column)
        edges = (
            distinct[1:]
            if len(distinct) <= bins
            else np.quantile(column, np.arange(1, bins) / bins)
        )
        binned[:, column_index] = np.searchsorted(edges, column, side="right")
    return binned


def _encode_one_hot(
    binned: Int[np.ndarray, "rows columns"],
) -> Float[np.ndarray, "rows columns bins"]:
    return (binned[..., None] == np.arange(binned.max() + 1)).astype(np.float32)


def _tabulate_xlogx(rows: int) -> np.ndarray:
    """Returns p log p for each count from 0 to `rows`. A lookup is faster than a logarithm."""
    probabilities = np.arange(rows + 1) / rows
    return probabilities * np.log(probabilities, where=probabilities > 0, out=np.zeros(rows + 1))


def _compute_entropy(
    table: np.ndarray, counts: np.ndarray, axis: int | tuple[int, ...]
) -> np.ndarray:
    return -table[counts.astype(np.intp)].sum(axis=axis)


def compute_mutual_information(
    first: Int[np.ndarray, "rows m"], second: Int[np.ndarray, "rows n"]
) -> Float[np.ndarray, "m n"]:
    """Returns it for each column of `first` with each of `second`, which hold bin indices."""
    a, b, table = _encode_one_hot(first), _encode_one_hot(second), _tabulate_xlogx(len(first))
    joint = _compute_entropy(table, np.tensordot(a, b, axes=(0, 0)), (1, 3))
    return (
        _compute_entropy(table, a.sum(axis=0), 1)[:, None]
        + _compute_entropy(table, b.sum(axis=0), 1)
        - joint
    )


def compute_binary_mutual_information(
    binned: Int[np.ndarray, "rows m"], binary: Any
) -> Float[np.ndarray, "m n"]:
    """Returns it for each column of `binned` with each of the sparse 0/1 matrix `binary`."""
    a, table = _encode_one_hot(binned), _tabulate_xlogx(len(binned))
    totals, columns = a.sum(axis=0), sparse.csr_array(binary.T, dtype=np.float32)
    blocks = []
    for start in range(0, columns.shape[0], BLOCK_SIZE):
        block = columns[start : start + BLOCK_SIZE]
        present = (block @ a.reshape(len(a), -1)).reshape(-1, *totals.shape)
        ones = block.sum(axis=1)
        binary_entropy = _compute_entropy(table, np.stack([ones, len(a) - ones]), 0)
        joint = _compute_entropy(table, present, 2) + _compute_entropy(table, totals - present, 2)
        blocks.append(_compute_entropy(table, totals, 1) + binary_entropy[:, None] - joint)
    return np.concatenate(blocks).T
