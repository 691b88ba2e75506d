"""The gated recurrent unit (GRU), with the reset gate applied after the recurrent product."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float


class Projection(NamedTuple):
    """The contribution of an input, or of the previous state, to each pre-activation of a GRU."""

    reset_gate: Float[Array, "*batch hidden"]
    update_gate: Float[Array, "*batch hidden"]
    candidate: Float[Array, "*batch hidden"]


class GRU(nnx.Module):
    """A GRU cell. Inputs are projected separately, so that a sequence needs one matrix product.

    Args:
      inputs: The input size.
      hidden: The state size.
      rngs: The source of the initial weights.
    """

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        # These two attribute names are checkpoint keys.
        self.inward = nnx.Linear(inputs, 3 * hidden, rngs=rngs)
        self.recurrent = nnx.Linear(hidden, 3 * hidden, use_bias=False, rngs=rngs)

    def project(self, inputs: Float[Array, "*batch inputs"]) -> Projection:
        """Projects `inputs`, for one step or for a whole sequence."""
        # Split outside the loop, because XLA does not vectorize a step that splits its input.
        return Projection(*jnp.split(self.inward(inputs), 3, axis=-1))

    def step(
        self, state: Float[Array, "*batch hidden"], from_input: Projection
    ) -> Float[Array, "*batch hidden"]:
        """Computes the next state.

        Args:
          state: The previous state.
          from_input: The output of `project` for this step.

        Returns:
          The next state.
        """
        from_state = Projection(*jnp.split(self.recurrent(state), 3, axis=-1))
        reset_gate = jax.nn.sigmoid(from_input.reset_gate + from_state.reset_gate)
        update_gate = jax.nn.sigmoid(from_input.update_gate + from_state.update_gate)
        candidate = jnp.tanh(from_input.candidate + reset_gate * from_state.candidate)
        return update_gate * state + (1 - update_gate) * candidate
