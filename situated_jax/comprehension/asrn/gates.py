"""The gates of eq. 1, which are the only difference between the paper's networks.

`--help` imports this module, so it must not import JAX at the top level.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

DEFAULT_SCENE_SIZE = 112  # in the built-in world


class Gate(NamedTuple):
    """Maps a layer's activations at the previous word to a factor for each scene unit.

    Attributes:
      label: The model's name in figures.
      layer: The layer that drives the gate, or None for no gating.
      gate_activation: `(activations, gamma) -> factors`, or `(activations, gamma, params) ->
        factors` if `init_params` is set. It is differentiated automatically.
      elementwise: Whether each factor depends only on its own unit, which allows a cheaper
        backward pass. The gradient is exact either way.
      init_params: `(key, scene_size) -> dict of float arrays`: trainable parameters of the gate.
    """

    label: str
    layer: Literal["output", "backward"] | None
    gate_activation: Callable[..., Any] = lambda activations, gamma: activations
    elementwise: bool = False
    init_params: Callable[[Any, int], dict[str, Any]] | None = None

    def apply(self, activations: Any, gamma: Any, params: dict[str, Any] | None) -> Any:
        """Returns the factor for each scene unit."""
        if self.init_params is None:
            return self.gate_activation(activations, gamma)
        return self.gate_activation(activations, gamma, params)


def _interpolate_with_gamma(activations: Any, gamma: Any) -> Any:
    return gamma + (1 - gamma) * activations


GATES = {
    "srn": Gate("SRN", None, elementwise=True),
    "asrn": Gate("A-SRN", "output", elementwise=True),
    "asrn_plus": Gate("A-SRN⁺", "output", _interpolate_with_gamma, elementwise=True),
    "asrn_bck": Gate("A-SRN_bck", "backward", elementwise=True),
}
MODELS = tuple(GATES)


@functools.cache
def is_gamma_used(gate: Gate) -> bool:
    """Returns False if tracing `gate` shows that it ignores γ."""
    import jax

    def apply_gate(gamma: Any) -> Any:
        params = gate.init_params and gate.init_params(jax.random.key(0), DEFAULT_SCENE_SIZE)
        return gate.apply(jax.numpy.ones(DEFAULT_SCENE_SIZE), gamma, params)

    try:
        jaxpr = jax.make_jaxpr(apply_gate)(0.5).jaxpr
    except TypeError, ValueError:  # `validate_gate` reports these, for the world's actual size.
        return True
    operands = [*jaxpr.outvars, *(operand for eqn in jaxpr.eqns for operand in eqn.invars)]
    return any(operand is jaxpr.invars[0] for operand in operands)
