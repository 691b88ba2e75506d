"""Fine-tuning a linear output for F1 (section 5.2)."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from situated_jax.nn import optimization


class Output(NamedTuple):
    """A linear classifier, which predicts positive where `inputs @ weights + bias > 0`."""

    weights: Float[Array, " inputs"]
    bias: Float[Array, ""]


def compute_smooth_f1(
    output: Output, inputs: Float[Array, "examples inputs"], positive: Bool[Array, " examples"]
) -> tuple[Array, Array]:
    """Computes F1 (eq. 26) with tanh in place of the sign function.

    Args:
      output: The classifier.
      inputs: A row for each example.
      positive: Whether each example is positive.

    Returns:
      The smoothed F1 and the smoothed count of true positives.
    """
    predictions = (1 + jnp.tanh(inputs @ output.weights + output.bias)) / 2
    true_positives, true_negatives = (
        predictions.sum(where=positive),
        (1 - predictions).sum(where=~positive),
    )
    return 2 * true_positives / (len(positive) + true_positives - true_negatives), true_positives


def compute_objective(output: Output, inputs: Array, positive: Array, penalty: float) -> Array:
    """Computes eq. 33. Its slack is negative if positives are rarer, so it is a penalty.

    Args:
      output: The classifier.
      inputs: A row for each example.
      positive: Whether each example is positive.
      penalty: The weight of the constraint.

    Returns:
      The scalar to maximize.
    """
    f1, true_positives = compute_smooth_f1(output, inputs, positive)
    larger_class = jnp.maximum(positive.sum(), (~positive).sum())
    return f1**2 + penalty * jnp.minimum(true_positives - larger_class / 2, 0) / len(positive)


@functools.partial(jax.jit, static_argnames="steps")
def maximise_f1(
    weights: Any, bias: Any, inputs: Any, positive: Any, penalty: float = 1.0, steps: int = 200
) -> Output:
    """Maximises eq. 33 with Adam, starting from a trained linear output.

    Args:
      weights: The output's weights, one for each column of `inputs`.
      bias: Its bias.
      inputs: A row for each example.
      positive: Whether each example is positive: a boolean, or a number above zero.
      penalty: The weight of the equation's constraint.
      steps: The number of full-batch updates.

    Returns:
      The tuned weights and bias.
    """

    def compute_loss(output: Output, _: Array) -> Array:
        return -compute_objective(output, inputs, positive > 0, penalty)

    optimizer = optax.adam(0.02)
    output = Output(jnp.asarray(weights, float), jnp.asarray(bias, float))
    state, _ = optimization.train_steps(
        optimizer, compute_loss, optimization.init_train_state(optimizer, output), jnp.arange(steps)
    )
    return state.params
