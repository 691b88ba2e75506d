"""The constraint of eq. 10 as an Optax transformation."""

from typing import Any

import jax
import optax
from jaxtyping import Array


def project_neurons() -> optax.GradientTransformation:
    """Returns a transformation that keeps each column of each `kernel` within the unit ball.

    A column holds one neuron's weights, as in Flax's layers. Chain it after the optimiser. It
    accepts nested dicts and the state of an NNX module.
    """

    def constrain(path: Any, update: Array, param: Array) -> Array:
        if "kernel" not in jax.tree_util.keystr(path, simple=True, separator="/").split("/"):
            return update
        project_columns = jax.vmap(optax.projections.projection_l2_ball, in_axes=1, out_axes=1)
        return project_columns(param + update) - param

    return optax.stateless(
        lambda updates, params: jax.tree.map_with_path(constrain, updates, params)
    )
