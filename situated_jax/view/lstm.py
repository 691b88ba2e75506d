"""The LSTM of eqs. 2 to 7. Gates are in Flax's order: input, forget, candidate, output."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from situated_jax.view.mixed_precision import multiply, transpose
from situated_jax.xla import is_cpu_backend


class State(NamedTuple):
    cell: Float[Array, "*batch units"]
    hidden: Float[Array, "*batch units"]


def repeat_state(state: State, batch: int) -> State:
    """Tiles the state of one sequence to `batch` rows."""
    return jax.tree.map(lambda row: jnp.repeat(row, batch, axis=0), state)


def advance(cell: Float[Array, "batch units"], net_input: Float[Array, "batch gates"]) -> State:
    """Returns the next state, from the previous cell and the net input of the four gates."""
    # All four gates take one pass, since sigmoid(x) = tanh(x / 2) / 2 + 1 / 2.
    scale = np.repeat(np.float32([0.5, 0.5, 1, 0.5]), cell.shape[-1])
    gates = scale * jnp.tanh(scale * net_input) + (1 - scale)
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
    cell = input_gate * candidate + forget_gate * cell
    return State(cell, output_gate * jnp.tanh(cell))


@functools.partial(jax.custom_vjp, nondiff_argnames=("precision",))
def run(
    precision: str,
    recurrent_kernel: Float[Array, "units gates"],
    inputs: Float[Array, "inputs gates"],
    indices: Int[Array, "steps batch"],
    initial: State,
) -> State:
    """Returns the state after the last step.

    JAX differentiates the cell. The custom VJP saves matrix products around it:

    - The recurrent kernel's gradient is one large product, and not a sum over steps.
    - On a CPU, one row is multiplied until the sequences' inputs first differ.

    Args:
      precision: The dtype of the matrix products' operands.
      recurrent_kernel: The weights from the hidden state to the gates.
      inputs: Each distinct input, projected onto the gates, with the bias added.
      indices: The row of `inputs` that each sequence reads at each step.
      initial: The common initial state, as a single row.
    """
    last, _ = _run_forward(precision, recurrent_kernel, inputs, indices, initial)
    return last


class _Residuals(NamedTuple):
    """The values of each step that the backward pass needs."""

    indices: Int[Array, "*steps batch"]
    is_shared: Bool[Array, "*steps"]  # whether all sequences have the same state before it
    before: State
    net_input: Float[Array, "*steps batch gates"]


def _multiply_rows(
    rows: Array, is_shared: Array, one_row: Callable[[], Array], all_rows: Callable[[], Array]
) -> Array:
    """Returns a product per row, computing one and tiling it if `is_shared`."""
    if len(rows) == 1:
        return one_row()[None]
    if not is_cpu_backend():  # a `cond` would synchronise an accelerator with the host
        return all_rows()
    return lax.cond(is_shared, lambda: jnp.tile(one_row(), (len(rows), 1)), all_rows)


def _run_forward(
    precision: str, recurrent_kernel: Array, inputs: Array, indices: Array, initial: State
) -> tuple[State, tuple[Array, Array, _Residuals]]:
    steps, batch = indices.shape
    first_difference = (indices != indices[:, :1]).any(axis=1).argmax()
    rounded_kernel = recurrent_kernel.astype(precision)

    def step(state: State, at_step: tuple[Array, Array]) -> tuple[State, tuple[State, Array]]:
        rows, is_shared = at_step
        net_input = inputs[rows] + _multiply_rows(
            rows,
            is_shared,
            one_row=lambda: state.hidden[0] @ recurrent_kernel,
            all_rows=lambda: multiply(precision, state.hidden, rounded_kernel),
        )
        return advance(state.cell, net_input), (state, net_input)

    is_shared = jnp.arange(steps) <= first_difference
    last, by_step = lax.scan(
        step, repeat_state(initial, batch), (indices, is_shared), unroll=not is_cpu_backend()
    )
    return last, (recurrent_kernel, inputs, _Residuals(indices, is_shared, *by_step))


def _run_backward(
    precision: str, residuals: tuple[Array, Array, _Residuals], last_gradient: State
) -> tuple[Array, Array, None, State]:
    recurrent_kernel, inputs, saved = residuals
    rounded_transpose = transpose(precision, recurrent_kernel)

    def get_kernel_transpose() -> Array:
        """XLA folds a float32 transpose into its product, but only if both are inside the loop."""
        return recurrent_kernel.T if precision == "float32" else rounded_transpose

    def step(
        gradients: tuple[State, Array], at_step: _Residuals
    ) -> tuple[tuple[State, Array], Array]:
        state_gradient, input_gradient = gradients
        _, pull_back = jax.vjp(advance, at_step.before.cell, at_step.net_input)
        cell_gradient, net_gradient = pull_back(state_gradient)
        # Only the sum of the gradients of a shared state matters, so each row gets the mean.
        hidden_gradient = _multiply_rows(
            net_gradient,
            at_step.is_shared,
            one_row=lambda: recurrent_kernel @ net_gradient.mean(axis=0),
            all_rows=lambda: multiply(precision, net_gradient, get_kernel_transpose()),
        )
        input_gradient = input_gradient.at[at_step.indices].add(net_gradient)
        gradients = State(cell_gradient, hidden_gradient), input_gradient
        return gradients, net_gradient.astype(precision)

    (first_gradient, input_gradient), net_gradients = lax.scan(
        step,
        (last_gradient, jnp.zeros_like(inputs)),
        saved,
        reverse=True,
        unroll=not is_cpu_backend(),
    )
    all_hidden = transpose(precision, lax.collapse(saved.before.hidden, 0, 2))
    kernel_gradient = multiply(precision, all_hidden, lax.collapse(net_gradients, 0, 2))
    initial_gradient = jax.tree.map(lambda rows: rows.sum(axis=0, keepdims=True), first_gradient)
    return kernel_gradient, input_gradient, None, initial_gradient


run.defvjp(_run_forward, _run_backward)
