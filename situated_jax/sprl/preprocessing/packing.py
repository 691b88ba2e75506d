"""Sequence packing: several windows per row, for one input shape and little padding.

An offset indexes the rows as if they were concatenated.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from situated_jax.sprl.preprocessing.windows import WIDTH, Window

PADDING_SEGMENT = -1


class PackedText(NamedTuple):
    """Rows of windows: the encoder's input."""

    tokens: Int[Any, "*rows width"]
    positions: Int[Any, "*rows width"]
    segment_ids: Int[Any, "*rows width"]  # equal for the tokens of one window
    embedding_rows: Int[Any, "*rows width"]  # indices into the vectors of --embedding


class Packing(NamedTuple):
    """The offset of each packed sequence, and the number of rows used."""

    offsets: list[int]
    row_count: int


def pack(lengths: Sequence[int]) -> Packing:
    """Packs sequences of `lengths` into rows of `WIDTH` tokens, by best fit decreasing."""
    offsets, row_count = [0] * len(lengths), 0
    free_offsets: list[list[int]] = [[] for _ in range(WIDTH + 1)]  # indexed by free length
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        length = lengths[index]
        free_length = next((size for size in range(length, WIDTH) if free_offsets[size]), WIDTH)
        if free_length < WIDTH:
            offsets[index] = free_offsets[free_length].pop()
        else:
            offsets[index] = row_count * WIDTH
            row_count += 1
        free_offsets[free_length - length].append(offsets[index] + length)
    return Packing(offsets, row_count)


def pack_windows(windows: Sequence[Window]) -> Packing:
    """Applies `pack` to the token counts of `windows`."""
    return pack([len(window.tokens) for window in windows])


def fill_rows(
    sequences: Sequence[np.ndarray], offsets: Sequence[int], row_count: int, padding: int = 0
) -> Int[np.ndarray, "rows width"]:
    """Writes sequences into rows.

    Args:
      sequences: Integer vectors.
      offsets: The offset of each sequence.
      row_count: The number of rows.
      padding: The value of all other elements.

    Returns:
      The rows, as int32.
    """
    flat = np.full(row_count * WIDTH, padding, np.int32)
    for sequence, offset in zip(sequences, offsets, strict=True):
        flat[offset : offset + len(sequence)] = sequence
    return flat.reshape(row_count, WIDTH)


def build_segment_ids(
    lengths: Sequence[int], offsets: Sequence[int], row_count: int
) -> Int[np.ndarray, "rows width"]:
    """Marks each token with the index of its sequence.

    Args:
      lengths: The length of each sequence.
      offsets: The offset of each sequence.
      row_count: The number of rows.

    Returns:
      The indices, with `PADDING_SEGMENT` between sequences.
    """
    segment_ids = [np.full(length, index) for index, length in enumerate(lengths)]
    return fill_rows(segment_ids, offsets, row_count, PADDING_SEGMENT)


def build_text(windows: Sequence[Window], offsets: Sequence[int], row_count: int) -> PackedText:
    """Builds the encoder's input.

    Args:
      windows: The windows to encode.
      offsets: The offset of each window.
      row_count: The number of rows.

    Returns:
      Arrays of shape (`row_count`, `WIDTH`).
    """
    lengths = [len(window.tokens) for window in windows]
    return PackedText(
        fill_rows([window.tokens for window in windows], offsets, row_count),
        fill_rows([np.arange(length) for length in lengths], offsets, row_count),
        build_segment_ids(lengths, offsets, row_count),
        fill_rows([window.embedding_rows for window in windows], offsets, row_count),
    )


def stack_versions[Batches](versions: Sequence[Batches]) -> Batches:
    """Stacks pytrees of batches along a new first axis, cycling short ones to equal length."""

    def stack(*arrays: np.ndarray) -> np.ndarray:
        steps = np.arange(max(map(len, arrays)))
        return np.stack([array[steps % len(array)] for array in arrays])

    return jax.tree.map(stack, *versions)
