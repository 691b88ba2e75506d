"""Goodness of fit of predicted proportions: cross-entropy of looks, and R² of the mean curves."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from situated_jax.gaze.curves import MIN_COVERAGE
from situated_jax.gaze.fitting.recordings import Recordings
from situated_jax.gaze.linking.timeline import compute_area_proportion
from situated_jax.gaze.stimuli.trial_table import Stimuli

BIN_MS = 100
SPLIT_COUNT = 20

type Counts = Float[np.ndarray, "trials times objects"]
type Predictions = Float[np.ndarray, "trials #times objects"]


def compute_bits(counts: Counts, predicted: Predictions) -> float:
    """Returns the mean surprisal of a look. A uniform guess among four objects costs 2 bits."""
    return float(-(counts * np.log2(predicted + 1e-9)).sum() / counts.sum())


def compute_r_squared(
    stimuli: Stimuli, times: np.ndarray, counts: Counts, predicted: Predictions
) -> float:
    """Computes the explained variance over condition × area × 100 ms, with no rescaling.

    Args:
      stimuli: The trials.
      times: The sample times.
      counts: The observed looks.
      predicted: The predicted proportions among looks at objects.

    Returns:
      R², which is negative for a prediction that is worse than the grand mean.
    """
    observed = _compute_cell_means(stimuli, times, counts)
    expected = _compute_cell_means(stimuli, times, predicted * counts.sum(axis=-1, keepdims=True))
    residual, total = (np.nansum((observed - x) ** 2) for x in (expected, np.nanmean(observed)))
    return float(1 - residual / total)


def estimate_ceiling(
    stimuli: Stimuli, times: np.ndarray, recordings: Recordings, seed: int
) -> float:
    """Estimates the R² that the true curves would reach.

    Args:
      stimuli: The trials.
      times: The sample times.
      recordings: The observed looks.
      seed: Seeds the random halves of the participants.

    Returns:
      The mean split-half correlation, with the Spearman-Brown correction.
    """
    rng, participant_count = np.random.default_rng(seed), recordings.participants.max() + 1
    if participant_count < 2:
        return np.nan
    total, correlations = recordings.count_looks(), []
    is_scored = ~np.isnan(_compute_cell_means(stimuli, times, total))
    for _ in range(SPLIT_COUNT):
        is_in_half = rng.permutation(participant_count) < participant_count // 2
        half = recordings.count_looks(is_in_half[recordings.participants])
        first, second = (
            pd.Series(_compute_cell_means(stimuli, times, counts, 0)[is_scored])
            for counts in (half, total - half)
        )
        correlations.append(first.corr(second))
    mean = np.mean(correlations)
    return float(2 * mean / (1 + mean))


def _compute_cell_means(
    stimuli: Stimuli, times: np.ndarray, counts: Counts, min_coverage: float = MIN_COVERAGE
) -> Float[np.ndarray, " cells"]:
    """Returns each area's proportion by condition and bin, or NaN where samples are sparse."""
    conditions, names = pd.factorize(stimuli.design["condition"])
    is_in_condition = conditions == np.arange(len(names))[:, None]
    is_in_bin = (times // BIN_MS)[:, None] == np.unique(times // BIN_MS)

    def pool(values: Float[np.ndarray, "trials times"]) -> Float[np.ndarray, "conditions bins"]:
        return is_in_condition @ np.nan_to_num(values).astype(float) @ is_in_bin

    means, on_objects = [], counts.sum(axis=-1)
    for area in stimuli.areas.values():
        on_area = pool(compute_area_proportion(counts, area))
        total = pool(on_objects * area.any(axis=1, keepdims=True))
        is_covered = (total > 1e-3) & (total >= min_coverage * total.max(axis=1, keepdims=True))
        is_coded = on_area.any()  # a file may have no label for an area
        means.append(on_area / np.where(is_covered & is_coded, total, np.nan))
    return np.ravel(means)
