"""The derivatives of the sigmoid and of an arbitrary gate, for step 3 of Appendix A."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from situated_jax.comprehension.asrn.gates import Gate
from situated_jax.comprehension.asrn.model import Architecture, StepInput, apply_gate
from situated_jax.errors import InputError

VALIDATION_SAMPLE_COUNT = 8


class GateInput(NamedTuple):
    """The point at which a general gate is differentiated in the backward pass."""

    feedback: Float[Array, " scene"]
    scene: Float[Array, " scene"]


# The dependence of the gated scene on the feedback layer's net input: the diagonal of the Jacobian
# for an elementwise gate without parameters, and otherwise the gate's input.
type GateSlope = Array | GateInput


def compute_sigmoid_slope(activations: Array) -> Array:
    """Returns the derivative of sigmoid units with respect to their net input."""
    return activations * (1 - activations)


def _has_diagonal_slope(gate: Gate) -> bool:
    return gate.elementwise and gate.init_params is None


def compute_gate_slope(architecture: Architecture, feedback: Array, inputs: StepInput) -> GateSlope:
    """Computes the residuals that `backpropagate_gate` needs at later words.

    Args:
      architecture: The gate and its γ.
      feedback: The driving layer at the previous word.
      inputs: The input at this word.

    Returns:
      The `GateSlope`.
    """
    if not _has_diagonal_slope(architecture.gate):
        return GateInput(feedback, inputs.scene)
    _, diagonal = jax.jvp(
        lambda feedback: apply_gate(architecture, None, feedback, inputs),
        [feedback],
        [compute_sigmoid_slope(feedback)],
    )
    return diagonal


def init_gate_slope(gate: Gate, scene_size: int) -> GateSlope:
    """Returns a zero placeholder for the time steps before the first word."""
    zeros = jnp.zeros(scene_size)
    return zeros if _has_diagonal_slope(gate) else GateInput(zeros, zeros)


def backpropagate_gate(
    architecture: Architecture, gate_params: Any, slope: GateSlope, delta: Float[Array, " scene"]
) -> tuple[Float[Array, " scene"], Any]:
    """Computes the gate's vector-Jacobian product.

    Args:
      architecture: The gate and its γ.
      gate_params: The current `Weights.gate`.
      slope: The result of `compute_gate_slope` at that word.
      delta: The delta at the gated scene.

    Returns:
      The delta at the feedback layer's net input, and the update of `gate_params`.
    """
    if not isinstance(slope, GateInput):
        return delta * slope, None

    def compute_gated_scene(feedback: Array, params: Any) -> Array:
        return slope.scene * architecture.gate.apply(feedback, architecture.gamma, params)

    _, pull_back = jax.vjp(compute_gated_scene, slope.feedback, gate_params)
    feedback_delta, params_update = pull_back(delta)
    return feedback_delta * compute_sigmoid_slope(slope.feedback), params_update


def validate_gate(gate: Gate, scene_size: int) -> None:
    """Evaluates a custom `gate` on random activations.

    Raises:
      InputError: The gate fails, returns a wrong shape or non-finite factors, or is declared
        elementwise although some units affect others.
    """
    rng = np.random.default_rng(0)
    try:
        params = gate.init_params and gate.init_params(jax.random.key(0), scene_size)
        if gate.init_params and not (isinstance(params, dict) and params):
            raise TypeError(f"init_params must return a dict of arrays, not {params!r:.50}")
        apply = jax.jit(lambda activations: gate.apply(activations, jnp.float32(0.5), params))
        activations, resampled = rng.random((2, VALIDATION_SAMPLE_COUNT, scene_size), np.float32)
        is_fixed = rng.random(activations.shape) < 0.5
        before = np.stack([apply(row) for row in activations])
        after = np.stack([apply(row) for row in np.where(is_fixed, activations, resampled)])
    except (TypeError, ValueError) as error:
        message = str(error).partition("\n")[0]
        raise InputError(f"gate {gate.label!r}: {message}") from error
    if before.shape[1:] not in ((), (1,), (scene_size,)):
        raise InputError(
            f"gate {gate.label!r}: expected factors of shape ({scene_size},), "
            f"got {before.shape[1:]}"
        )
    if not np.isfinite(before).all():
        raise InputError(f"gate {gate.label!r}: returns NaN or infinity for activations in [0, 1]")
    is_unchanged = np.isclose(before, after).reshape(VALIDATION_SAMPLE_COUNT, -1)
    if gate.elementwise and not (is_unchanged | ~is_fixed).all():
        raise InputError(f"gate {gate.label!r}: is not elementwise; remove `elementwise=True`")
