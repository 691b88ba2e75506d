"""Appendix A: one update after every word, by truncated backpropagation through time.

Deltas propagate through the *stored* activations of the last words and the *current* weights.
`jax.grad` cannot express that once the weights change, so the backward pass is explicit.
The field names of `TrainState` and `Trace` are checkpoint keys.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from situated_jax.comprehension.asrn import derivatives, model
from situated_jax.comprehension.asrn.derivatives import GateSlope, compute_sigmoid_slope
from situated_jax.comprehension.asrn.gates import Gate
from situated_jax.comprehension.asrn.model import (
    Activations,
    Architecture,
    Matrix,
    StepInput,
    Weights,
)


class Trace(NamedTuple):
    """The residuals of the forward pass at time t - s."""

    word: Int[Array, ""]  # l_in(t - s)
    is_first: Bool[Array, ""]
    context: Float[Array, " hidden"]  # a_hid(t - s - 1)
    attended: Float[Array, " scene"]  # s'_in(t - s)
    gate_slope: GateSlope  # for A-SRN, a_X(t - s - 1)' * s_in(t - s)


class TrainState(NamedTuple):
    """The state of online training."""

    weights: Weights
    activity: Activations  # at the latest word
    window: tuple[Trace, ...]  # the last T words, newest first


class Deltas(NamedTuple):
    """The negative gradient at each layer's net input. The lists are in the window's order."""

    output: Float[Array, " scene"]
    hidden: list[Float[Array, " hidden"]]
    feedback: list[Float[Array, " scene"]]
    gate_params: list[Any]


def init_train_state(gate: Gate, weights: Weights, window_size: int = 3) -> TrainState:
    """Builds the state before the first word.

    Args:
      gate: The network's gate.
      weights: The initial weights.
      window_size: The number of words through which deltas propagate.

    Returns:
      A state whose traces are zero. A zero context has no slope, so no delta reaches them.
    """
    zeros = model.init_activations(weights)
    slope = derivatives.init_gate_slope(gate, len(zeros.attended))
    trace = Trace(jnp.int32(0), jnp.bool_(True), zeros.context, zeros.attended, slope)
    return TrainState(weights, zeros, (trace,) * window_size)


def add_outer_products(matrix: Matrix, inputs: Sequence[Array], deltas: Sequence[Array]) -> Matrix:
    """Updates a matrix.

    Args:
      matrix: W.
      inputs: Its input at each word of the window.
      deltas: The delta at its output for each of `inputs`.

    Returns:
      W + ΔW, where ΔW is the sum of the outer products of `inputs` and `deltas`.
    """
    return matrix + jnp.stack(inputs).T @ jnp.stack(deltas)


def _select_branch(is_true: Array, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """Equivalent to `lax.cond`, without control flow: both branches are evaluated."""
    return jax.tree.map(lambda a, b: jnp.where(is_true, a, b), if_true(), if_false())


def train_step(
    architecture: Architecture,
    state: TrainState,
    inputs: StepInput,
    target: Float[ArrayLike, " scene"],
    learning_rate: Float[ArrayLike, ""] = 0.01,
    *,
    add_update: Callable[..., Matrix] = add_outer_products,
    cond: Callable[..., Any] = _select_branch,
) -> tuple[TrainState, Float[Array, " scene"]]:
    """Processes one word and updates the weights.

    Args:
      architecture: The network's structure.
      state: The state after the previous word.
      inputs: The word and the encoded scene.
      target: The encoded event that the sentence describes.
      learning_rate: The step size.
      add_update: A function equivalent to `add_outer_products`.
      cond: A function equivalent to `lax.cond`. The default has no control flow.

    Returns:
      The next state, and the residual: `target` minus the output before the update.
    """
    state = _forward(architecture, state, inputs)
    residual = jnp.asarray(target) - state.activity.output
    deltas = _backpropagate(architecture, state, learning_rate * residual, cond)
    return state._replace(weights=_update_weights(state, deltas, add_update)), residual


def _forward(architecture: Architecture, state: TrainState, inputs: StepInput) -> TrainState:
    current = model.step(architecture, state.weights, state.activity, inputs)
    slope = derivatives.compute_gate_slope(architecture, state.activity.feedback, inputs)
    trace = Trace(inputs.word, inputs.is_first, current.context, current.attended, slope)
    return TrainState(state.weights, current, (trace, *state.window[:-1]))


def _backpropagate(
    architecture: Architecture, state: TrainState, residual: Array, cond: Callable[..., Any]
) -> Deltas:
    """Steps 1 to 3. `residual` is already scaled by the learning rate."""
    weights = state.weights
    # Step 1: the output layer.
    deltas = Deltas(residual * compute_sigmoid_slope(state.activity.output), [], [], [])
    incoming = weights.output @ deltas.output
    hidden = state.activity.hidden
    for trace in state.window:
        # Step 2: the hidden layer.
        hidden_delta = incoming * compute_sigmoid_slope(hidden)
        deltas.hidden.append(hidden_delta)
        incoming = weights.context @ hidden_delta
        hidden = trace.context
        # Step 3: the feedback layer, which the SRN lacks.
        if architecture.gate.layer is not None:
            feedback_delta, via_gate, params_update = _backpropagate_feedback(
                architecture, weights, trace, hidden_delta, cond
            )
            deltas.feedback.append(feedback_delta)
            deltas.gate_params.append(params_update)
            incoming += via_gate
    return deltas


def _backpropagate_feedback(
    architecture: Architecture,
    weights: Weights,
    trace: Trace,
    hidden_delta: Array,
    cond: Callable[..., Any],
) -> tuple[Array, Array, Any]:
    """Returns the deltas at the feedback layer X, the previous hidden layer and `weights.gate`."""
    feedback_weights = weights.output if weights.backward is None else weights.backward

    def compute_gated() -> tuple[Array, Array, Any]:
        delta, params_update = derivatives.backpropagate_gate(
            architecture, weights.gate, trace.gate_slope, weights.scene @ hidden_delta
        )
        return delta, feedback_weights @ delta, params_update

    def make_zeros() -> tuple[Array, Array, Any]:
        return jax.tree.map(jnp.zeros_like, (trace.attended, hidden_delta, weights.gate))

    return cond(trace.is_first, make_zeros, compute_gated)


def _update_weights(state: TrainState, deltas: Deltas, add: Callable[..., Matrix]) -> Weights:
    """Step 4."""
    word, scene, context, output, backward, gate_params = state.weights
    hidden = state.activity.hidden
    contexts = [trace.context for trace in state.window]
    for trace, delta in zip(state.window, deltas.hidden, strict=True):
        # The word input is one-hot, so its outer product is a single row.
        word = lax.dynamic_update_index_in_dim(word, word[trace.word] + delta, trace.word, 0)
    scene = add(scene, [trace.attended for trace in state.window], deltas.hidden)
    context = add(context, contexts, deltas.hidden)
    if deltas.feedback and backward is None:  # X is the output layer.
        output = add(output, [hidden, *contexts], [deltas.output, *deltas.feedback])
    else:
        output = add(output, [hidden], [deltas.output])
    if backward is not None:
        backward = add(backward, contexts, deltas.feedback)
    for update in deltas.gate_params:
        gate_params = jax.tree.map(jnp.add, gate_params, update)
    return Weights(word, scene, context, output, backward, gate_params)
