"""The training objectives. Each maps one caption's outputs and labels to a scalar loss."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from situated_jax.view.blocks import Labels, Outputs, split_blocks
from situated_jax.view.data import ABSENT

MARGIN = 2.0


def _encode_target(outputs: Outputs, labels: Labels) -> Outputs:
    """Returns the sparse vector of section 3. An absent second object's block is zero."""
    blocks = zip(labels, split_blocks(outputs), strict=True)
    return jnp.concatenate([jax.nn.one_hot(label, len(block)) for label, block in blocks])


def compute_eq9_loss(outputs: Outputs, labels: Labels) -> Float[Array, ""]:
    """Computes eq. 9 as printed: a hinge on each sigmoid output."""
    return optax.hinge_loss(jax.nn.sigmoid(outputs), 2 * _encode_target(outputs, labels) - 1).mean()


def compute_mse_loss(outputs: Outputs, labels: Labels) -> Float[Array, ""]:
    """Computes the mean squared error of the sigmoid outputs."""
    return optax.squared_error(jax.nn.sigmoid(outputs), _encode_target(outputs, labels)).mean()


def compute_hinge_loss(outputs: Outputs, labels: Labels) -> Float[Array, ""]:
    """Sums, over the blocks, the Euclidean norm of the incorrect classes' margin violations.

    Optax's multiclass hinge counts only the largest violation. If no class has a probability above
    one half, as is typical here, equal outputs minimise that loss, and it learns no ranking.
    """

    def compute_block_loss(block: Array, label: Array) -> Array:
        is_correct = jnp.arange(len(block)) == label
        violations = jax.nn.relu(MARGIN + block - block.sum(where=is_correct))
        return optax.safe_norm(jnp.where(is_correct, 0, violations), 0)

    # As the rows of one array, the blocks compile to a third of the code.
    blocks = split_blocks(outputs)
    width = max(map(len, blocks))
    rows = [jnp.pad(block, (0, width - len(block)), constant_values=-jnp.inf) for block in blocks]
    return jax.vmap(compute_block_loss)(jnp.stack(rows), labels).sum(where=labels != ABSENT)


OBJECTIVES: dict[str, Callable[[Outputs, Labels], Array]] = {
    "hinge": compute_hinge_loss,
    "eq9": compute_eq9_loss,
    "mse": compute_mse_loss,
}


def compute_loss(
    outputs: Float[Array, "batch outputs"], labels: Int[Array, "batch 3"], objective: str = "hinge"
) -> Float[Array, ""]:
    """Returns the mean loss of a batch.

    Args:
      outputs: The network's outputs, before the sigmoid.
      labels: Each caption's relation, first slot and second slot. A row whose relation is `ABSENT`
        is padding, and has a loss of zero.
      objective: "hinge", "eq9" or "mse".
    """
    losses = jax.vmap(OBJECTIVES[objective])(outputs, labels)
    return losses.sum(where=labels[:, 0] != ABSENT) / len(losses)
