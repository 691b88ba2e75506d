"""Platt scaling, from a relation's raw score to the probability that it is correct."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import optimize, special

IDENTITY = (1.0, 0.0)
MIN_CLASS_COUNT = 20  # of correct predictions, and of incorrect ones

type Calibration = Float[np.ndarray, "2"]  # the slope and the intercept, on log-odds


def fit(scores: Sequence[float], is_correct: Sequence[bool], default: Calibration) -> Calibration:
    """Fits a logistic regression of correctness on the scores' log-odds.

    Args:
      scores: The raw scores of held-out predictions.
      is_correct: Whether each prediction is correct.
      default: The result if either class has fewer than `MIN_CLASS_COUNT` predictions.

    Returns:
      The slope and the intercept.
    """
    signs = np.where(is_correct, 1, -1)
    log_odds = special.logit(np.clip(scores, 1e-6, 1 - 1e-6))
    if min((signs > 0).sum(), (signs < 0).sum()) < MIN_CLASS_COUNT:
        return default

    def compute_loss(calibration: Calibration) -> float:
        return -special.log_expit(signs * (calibration[0] * log_odds + calibration[1])).sum()

    # A positive slope preserves the ranking of relations.
    return optimize.minimize(compute_loss, IDENTITY, bounds=[(0.05, 20), (None, None)]).x
