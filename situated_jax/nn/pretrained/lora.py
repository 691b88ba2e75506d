"""Low-rank adaptation (LoRA; Hu et al. 2021): a frozen matrix plus a low-rank product."""

from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from situated_jax.nn.params import Params

SCALE = 2.0  # the paper's alpha / rank


def apply_linear(
    params: Params, inputs: Float[Array, "items inputs"]
) -> Float[Array, "items outputs"]:
    """Applies an adapted matrix, whose `params` come from `attach`."""
    frozen = _multiply_frozen(inputs, params["kernel"], params["transposed_kernel"])
    return frozen + params["bias"] + (SCALE * (inputs @ params["down"])) @ params["up"]


def _multiply(inputs: Array, kernel: Array) -> Array:
    return jnp.dot(inputs.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)


@jax.custom_vjp
def _multiply_frozen(inputs: Array, kernel: Array, transposed_kernel: Array) -> Array:
    """The backward pass uses `transposed_kernel`, as XLA's fast bfloat16 dot cannot transpose."""
    return _multiply(inputs, kernel)


_multiply_frozen.defvjp(
    lambda inputs, kernel, transposed_kernel: (_multiply(inputs, kernel), transposed_kernel),
    lambda transposed_kernel, gradient: (_multiply(gradient, transposed_kernel), None, None),
)


def freeze(layer: Params, dtype: type = ml_dtypes.bfloat16) -> Params:
    """Casts a layer's matrices to `dtype` and adds their transposes, for `apply_linear`."""

    def freeze_matrix(params: dict[str, np.ndarray]) -> dict[str, Any]:
        kernel: np.ndarray = params["kernel"].astype(dtype)
        return params | {"kernel": kernel, "transposed_kernel": kernel.T.copy()}

    return {
        name: freeze_matrix(params) if "kernel" in params else params
        for name, params in layer.items()
    }


def init(layer: Params, rank: int, key: PRNGKeyArray) -> Params:
    """Initialises an adapter, whose product is zero, for each matrix of a layer.

    Args:
      layer: The layer's parameters.
      rank: The adapters' rank.
      key: The PRNG key.

    Returns:
      The matrices "down" and "up" for each submodule that has a kernel.
    """
    shapes = {name: params["kernel"].shape for name, params in layer.items() if "kernel" in params}
    keys = jax.random.split(key, len(shapes))
    return {
        name: {
            "down": jax.random.uniform(key, (inputs, rank), minval=-1) / inputs**0.5,
            "up": jnp.zeros((rank, outputs)),
        }
        for key, (name, (inputs, outputs)) in zip(keys, sorted(shapes.items()), strict=True)
    }


def attach(layer: Params, adapters: Params) -> Params:
    """Returns the parameters of a frozen layer together with its adapters."""
    return {name: params | adapters.get(name, {}) for name, params in layer.items()}


def merge(layer: Params, adapters: Params) -> Params:
    """Adds the adapters' products to the layer's matrices."""

    def merge_matrix(params: Params, adapter: Params) -> Params:
        down, up = (np.asarray(adapter[name], np.float32) for name in ("down", "up"))
        kernel = (SCALE * down) @ up
        kernel += params["kernel"]
        return params | {"kernel": kernel}

    return layer | {name: merge_matrix(layer[name], adapter) for name, adapter in adapters.items()}
