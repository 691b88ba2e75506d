"""The output that all comprehension models have in common."""

from typing import Any, NamedTuple

from jaxtyping import Float, Int


class Predictions(NamedTuple):
    """After each word: the decoded event, and each visible object's proportion of gaze."""

    events: Int[Any, "*trials words 3"]
    gaze: Float[Any, "*trials words objects"]


def normalize_involvement(involvement: Any, is_present: Any) -> Any:
    """Returns gaze proportions: `involvement` normalised over the present objects (last axis)."""
    weights = (involvement + 1e-12) * is_present
    return weights / weights.sum(axis=-1, keepdims=True).clip(1e-12)
