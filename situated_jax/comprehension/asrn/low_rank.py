"""Weight matrices with buffered low-rank updates, which reduce memory traffic.

Rewriting a matrix after every word costs as much as all the products with it. The updates of a
block of words are therefore buffered and applied in one pass. An input occurs in several updates,
whose deltas are summed, so the buffer needs one outer product per word. Products with the matrix
include the buffer, and so remain exact.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from situated_jax.comprehension.asrn.bptt import TrainState
from situated_jax.comprehension.asrn.gates import Gate

BLOCK_SIZE = 4  # words per flush


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LowRankMatrix:
    """Represents the matrix `base + inputs.T @ deltas`. Buffer rows are ordered oldest first."""

    base: Any  # [inputs, outputs]
    inputs: Any  # [words, inputs]
    deltas: Any  # [words, outputs]

    @classmethod
    def from_dense(cls, base: Array, previous_inputs: Sequence[Array]) -> Self:
        """Wraps a matrix with an empty buffer.

        Args:
          base: The matrix.
          previous_inputs: Its inputs that remain in the window at the next word, newest first.
        """
        inputs = jnp.vstack([*reversed(previous_inputs), jnp.zeros((BLOCK_SIZE, base.shape[0]))])
        return cls(base, inputs, jnp.zeros((len(inputs), base.shape[1])))

    def __matmul__(self, vector: Array) -> Array:
        return self.base @ vector + (self.deltas @ vector) @ self.inputs

    def __rmatmul__(self, vector: Array) -> Array:
        return vector @ self.base + (self.inputs @ vector) @ self.deltas

    def add(self, inputs: Sequence[Array], deltas: Sequence[Array], block_index: Any) -> Self:
        """Buffers `bptt.add_outer_products` for the word at `block_index` in the block.

        `inputs` and `deltas` are ordered newest first. Only the newest input is not yet buffered.
        """
        newest_row = block_index + len(deltas) - 1
        sums = lax.dynamic_slice_in_dim(self.deltas, block_index, len(deltas))
        sums += jnp.stack(deltas[::-1])
        return dataclasses.replace(
            self,
            inputs=lax.dynamic_update_index_in_dim(self.inputs, inputs[0], newest_row, 0),
            deltas=lax.dynamic_update_slice_in_dim(self.deltas, sums, block_index, 0),
        )

    def flush(self) -> Self:
        """Adds the oldest `BLOCK_SIZE` outer products to `base`.

        The other rows stay buffered, because their inputs are still in the window.
        """
        # XLA fuses these sums into one in-place pass, which it does not do for a matrix product.
        base = self.base
        for row, column in zip(self.inputs[:BLOCK_SIZE], self.deltas[:BLOCK_SIZE], strict=True):
            base += row[:, None] * column
        pad_width = ((0, BLOCK_SIZE), (0, 0))
        inputs, deltas = (jnp.pad(x[BLOCK_SIZE:], pad_width) for x in (self.inputs, self.deltas))
        return dataclasses.replace(self, base=base, inputs=inputs, deltas=deltas)

    def to_dense(self) -> Array:
        """Returns the represented matrix."""
        return self.base + self.inputs.T @ self.deltas


def wrap_matrices(gate: Gate, state: TrainState) -> TrainState:
    """Converts each matrix to a `LowRankMatrix`, except `word`, whose row updates are cheap."""
    weights = state.weights
    retained = state.window[:-1]  # The oldest trace leaves the window at the next word.
    contexts = [trace.context for trace in retained]
    output_inputs = [state.activity.hidden, *contexts] if gate.layer == "output" else []
    weights = weights._replace(
        scene=LowRankMatrix.from_dense(weights.scene, [trace.attended for trace in retained]),
        context=LowRankMatrix.from_dense(weights.context, contexts),
        output=LowRankMatrix.from_dense(weights.output, output_inputs),
    )
    if weights.backward is not None:
        weights = weights._replace(backward=LowRankMatrix.from_dense(weights.backward, contexts))
    return state._replace(weights=weights)


def map_matrices(function: Callable[[LowRankMatrix], Any], state: TrainState) -> TrainState:
    """Applies `function`, such as `LowRankMatrix.flush`, to each `LowRankMatrix` in `state`."""
    results = {
        name: function(matrix)
        for name, matrix in state.weights._asdict().items()
        if isinstance(matrix, LowRankMatrix)
    }
    return state._replace(weights=state.weights._replace(**results))
