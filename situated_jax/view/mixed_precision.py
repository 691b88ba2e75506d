"""Matrix products with operands in a chosen dtype and float32 accumulation."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def multiply(
    precision: str, left: Float[Array, "rows inner"], right: Float[Array, "inner columns"]
) -> Float[Array, "rows columns"]:
    """Returns `left @ right`, accumulated in float32.

    Args:
      precision: The dtype to which both operands are cast: "float32" or "bfloat16".
      left: The left operand.
      right: The right operand.
    """
    return jnp.dot(
        left.astype(precision), right.astype(precision), preferred_element_type=jnp.float32
    )


def transpose(precision: str, matrix: Float[Array, "rows columns"]) -> Array:
    """Returns the transpose in the dtype `precision`.

    On a CPU, XLA folds a transpose into the product and then computes it in float32. The barrier
    prevents that by materialising a bfloat16 transpose.
    """
    if precision == "float32":
        return matrix.T
    flat = lax.optimization_barrier(matrix.astype(precision).T.ravel())
    return flat.reshape(matrix.shape[::-1])


@functools.partial(jax.custom_vjp, nondiff_argnames=("precision",))
def apply_linear(
    precision: str, inputs: Float[Array, "rows inputs"], kernel: Float[Array, "inputs outputs"]
) -> Float[Array, "rows outputs"]:
    """Returns `multiply(precision, inputs, kernel)`, with gradients of the same precision.

    Args:
      precision: The operands' dtype, in the forward and the backward pass.
      inputs: The layer's inputs.
      kernel: The layer's weights.
    """
    return multiply(precision, inputs, kernel)


def _apply_linear_forward(
    precision: str, inputs: Array, kernel: Array
) -> tuple[Array, tuple[Array, Array]]:
    return multiply(precision, inputs, kernel), (inputs, kernel)


def _apply_linear_backward(
    precision: str, operands: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    inputs, kernel = (transpose(precision, operand) for operand in operands)
    return multiply(precision, gradient, kernel), multiply(precision, inputs, gradient)


apply_linear.defvjp(_apply_linear_forward, _apply_linear_backward)
