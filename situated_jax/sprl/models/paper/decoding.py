"""The best structure around one candidate indicator, and its structured hinge.

A structure is empty, or is the indicator with at least one trajector and with one landmark,
which may be implicit and is none of the trajectors. Its score is the sum of its parts' scores.
Indicators share no parts, so their best structures together are the sentence's best.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

MASKED_SCORE = -1e6
MISS_COST = 2.0  # of a false negative; a false positive costs 1


class Parts(NamedTuple):
    """A score for each part, or whether a structure has it."""

    indicator: Any  # []
    trajectors: Any  # [arguments]
    landmarks: Any  # [arguments + 1], the last being the implicit one


def decode(scores: Parts, is_argument: Bool[Array, " arguments"]) -> Parts:
    """Returns the highest-scoring structure, by trying each landmark with its best trajectors."""
    count = len(is_argument)
    allowed = is_argument & ~jnp.eye(count + 1, count, dtype=bool)
    trajector_scores = jnp.where(allowed, scores.trajectors, MASKED_SCORE)
    is_selected = (trajector_scores > 0) | jax.nn.one_hot(
        trajector_scores.argmax(axis=1), count, dtype=bool
    )
    landmarks = jnp.where(jnp.append(is_argument, True), scores.landmarks, MASKED_SCORE)
    totals = scores.indicator + landmarks + trajector_scores.sum(axis=1, where=is_selected)
    best = totals.argmax()
    is_on = totals.max() > 0
    return Parts(is_on, is_on & is_selected[best], is_on & (jnp.arange(count + 1) == best))


def compute_hinge_loss(
    scores: Parts, is_argument: Bool[Array, " arguments"], gold: Parts
) -> Float[Array, ""]:
    """Computes the margin-rescaled structured hinge loss.

    Args:
      scores: Each part's score.
      is_argument: Which argument slots hold a word.
      gold: Which parts the gold structure has.

    Returns:
      The maximum over structures of score plus cost, minus the gold structure's score.
    """
    with_costs = jax.tree.map(
        lambda score, is_gold: score + jnp.where(is_gold, -MISS_COST, 1), scores, gold
    )
    violator = decode(jax.lax.stop_gradient(with_costs), is_argument)
    return optax.tree.sum(
        jax.tree.map(
            lambda score, is_predicted, is_gold: score * is_predicted - score * is_gold,
            with_costs,
            violator,
            gold,
        )
    )
