"""Applying a compiled function to any number of rows with few compilations."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np


def apply_in_batches[T](function: Callable[[Any], T], rows: Any, sizes: Sequence[int]) -> T:
    """Applies `function` to `rows` in batches, and concatenates the results.

    Args:
      function: Maps a pytree of arrays with a leading batch axis to another such pytree.
      rows: A pytree with at least one row. The last batch is padded with zeros.
      sizes: Candidate batch sizes. The smallest that holds all rows is used, or else the largest.

    Returns:
      The results for all rows, as NumPy arrays.
    """
    row_count = len(jax.tree.leaves(rows)[0])
    batch_size = min((size for size in sizes if size >= row_count), default=max(sizes))

    def get_batch(start: int) -> Any:
        def slice_and_pad(array: Any) -> np.ndarray:
            chunk = np.asarray(array[start : start + batch_size])
            return np.pad(chunk, [(0, batch_size - len(chunk))] + [(0, 0)] * (chunk.ndim - 1))

        return jax.tree.map(slice_and_pad, rows)

    results = [function(get_batch(start)) for start in range(0, row_count, batch_size)]
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[:row_count], *results)
