"""The input of the upper layers: a copy of a window for each of its indicators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from situated_jax.sprl.preprocessing.packing import build_segment_ids, fill_rows
from situated_jax.sprl.preprocessing.windows import Window


class Query(NamedTuple):
    """A request for the arguments of the indicator that covers a range of a window's words."""

    window_index: int
    first_word: int
    last_word: int


class PackedQueries(NamedTuple):
    """Rows of window copies. `sources` and `anchors` are offsets into the packed text."""

    sources: Int[Any, "*rows width"]  # the token that is copied
    anchors: Int[Any, "*rows width"]  # the indicator's first token
    distances: Int[Any, "*rows width"]  # signed, in words; 0 inside the indicator
    segment_ids: Int[Any, "*rows width"]


def build_queries(
    windows: Sequence[Window],
    window_offsets: Sequence[int],
    queries: Sequence[Query],
    offsets: Sequence[int],
    row_count: int,
) -> PackedQueries:
    """Builds the upper layers' input.

    Args:
      windows: The windows of the packed text.
      window_offsets: Their offsets in the packed text.
      queries: The indicators.
      offsets: The offset of each query's copy in the result.
      row_count: The number of rows of the result.

    Returns:
      Arrays of shape (`row_count`, `WIDTH`).
    """
    sources, anchors, distances = [], [], []
    for window_index, first_word, last_word in queries:
        window, offset = windows[window_index], window_offsets[window_index]
        tokens = np.arange(len(window.tokens))
        words = np.searchsorted(window.first_tokens, tokens, side="right") - 1
        words[-1] += 1  # the closing token counts as a word
        sources.append(offset + tokens)
        anchors.append(np.full_like(tokens, offset + window.first_tokens[first_word]))
        distances.append(words - np.clip(words, first_word, last_word))
    return PackedQueries(
        fill_rows(sources, offsets, row_count),
        fill_rows(anchors, offsets, row_count),
        fill_rows(distances, offsets, row_count),
        build_segment_ids(list(map(len, sources)), offsets, row_count),
    )
