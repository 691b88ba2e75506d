"""Padding and stratified batching, shared by the caption and referent listeners."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int


def pad_rows(rows: Sequence[Sequence[Any]], shape: tuple[int, ...], fill: np.number) -> np.ndarray:
    """Stacks rows of unequal length.

    Args:
      rows: The rows, none longer than `shape[0]`.
      shape: The shape of a padded row.
      fill: The padding value, which also sets the dtype.

    Returns:
      An array of shape `(len(rows), *shape)`.
    """
    table = np.full((len(rows), *shape), fill)
    lengths = np.array([len(row) for row in rows])
    if lengths.any():
        table[np.arange(shape[0]) < lengths[:, None]] = [cell for row in rows for cell in row]
    return table


def iter_strata(
    word_counts: Int[np.ndarray, " examples"],
    object_counts: Int[np.ndarray, " examples"],
    limits: Sequence[tuple[float, float]],
) -> Iterator[tuple[Bool[np.ndarray, " examples"], int, int]]:
    """Groups examples by size, so that each group needs little padding.

    Args:
      word_counts: The length of each example.
      object_counts: The number of boxes or slots of each example.
      limits: The maximum word and object counts of each stratum. An example joins the first that
        it fits, and all must fit the last.

    Yields:
      The mask of each non-empty stratum, and its largest word and object counts.
    """
    fits = [(word_counts <= words) & (object_counts <= objects) for words, objects in limits]
    stratum_indices = np.argmax(fits, axis=0)
    for index in np.unique(stratum_indices):
        mask = stratum_indices == index
        yield mask, int(word_counts[mask].max()), int(object_counts[mask].max())
