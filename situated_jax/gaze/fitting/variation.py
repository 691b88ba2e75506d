"""Variance components around the fitted rule, by the method of moments.

Each variance is a mean product of residuals from different recordings that share a participant,
an item or a trial. Their sampling noise is independent, so it drops out of the product.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float

from situated_jax.gaze.fitting.recordings import Recordings
from situated_jax.gaze.linking.parameters import AUTOCORRELATION_LAGS_MS, Variation
from situated_jax.gaze.linking.rule import compute_uniform_proportions
from situated_jax.gaze.linking.timeline import SAMPLE_MS
from situated_jax.gaze.stimuli.trial_table import Stimuli

SEGMENT_MS = 800  # about one analysis window, in which an item's briefer deviations average out
MAX_STD = 10
MIN_PAIR_PROPORTION = 0.1  # of the most frequent lag's sample pairs, for a lag to be measured

type Proportions = Float[np.ndarray, "trials times objects"]


def estimate_off_objects(recordings: Recordings) -> float:
    """Returns the proportion of tracked samples that are on no object."""
    on_objects = recordings.looks.sum(dtype=float) / recordings.is_tracked.sum()
    return float(np.clip(1 - on_objects, 0, 0.99))


def estimate_variation(
    stimuli: Stimuli, recordings: Recordings, predicted: Proportions, noise: float
) -> Variation:
    """Estimates the variation between participants, between items and within trials.

    Args:
      stimuli: The trials.
      recordings: The observed looks.
      predicted: The fitted rule's proportions.
      noise: The fitted rule's tracker noise.

    Returns:
      The variance components of a linking file.
    """
    uniform = compute_uniform_proportions(recordings.is_coded)[:, None].astype(np.float32)
    on_objects = recordings.looks.sum(axis=-1, keepdims=True)
    residuals = recordings.looks - on_objects * predicted[recordings.trials]

    departures = (predicted - uniform)[recordings.trials]
    projections = (residuals * departures).sum(axis=(1, 2))
    norms = (on_objects * departures**2).sum(axis=(1, 2))
    participant_variance = _divide_clipped(
        *(_sum_pair_products(values, recordings.participants) for values in (projections, norms))
    )

    # The change in a proportion per unit of noise on the log odds of every object.
    attention = ((predicted - noise * uniform) / (1 - noise)).clip(0, 1)
    other_squares = (attention**2).sum(axis=-1, keepdims=True) - attention**2
    slopes = (1 - noise) * attention * np.sqrt((1 - attention) ** 2 + other_squares.clip(0))
    segments = [
        _sum_segments(values) for values in (residuals, on_objects * slopes[recordings.trials])
    ]
    object_ids = stimuli.object_ids[recordings.trials]
    trial_object_ids = object_ids + (object_ids.max() + 1) * recordings.trials[:, None]
    within_trial, within_item = (
        np.array([_sum_pair_products(values, groups.ravel()) for values in segments])
        for groups in (trial_object_ids, object_ids)
    )
    total_variance, across_trials = _divide_clipped(*within_trial), within_item - within_trial
    # With one trial for each item, the two components are confounded and all goes to the second.
    is_identified = across_trials[1] > 1e-3 * within_trial[1]
    item_variance = min(_divide_clipped(*across_trials), total_variance) if is_identified else 0
    variances = participant_variance, item_variance, total_variance - item_variance
    participant, item, item_by_condition = (round(min(v**0.5, MAX_STD), 4) for v in variances)
    autocorrelation = _estimate_autocorrelation(recordings, predicted)
    return Variation(participant, item, item_by_condition, autocorrelation)


def _sum_segments(values: Float[np.ndarray, "recordings times objects"]) -> np.ndarray:
    """Returns a row for each recording and object, of sums over segments of time."""
    sums = np.add.reduceat(values, np.arange(0, values.shape[1], SEGMENT_MS // SAMPLE_MS), axis=1)
    return sums.swapaxes(1, 2).reshape(-1, sums.shape[1])


def _sum_pair_products(values: np.ndarray, groups: np.ndarray) -> float:
    """Sums the products of all ordered pairs of different rows that share a group."""
    sums = pd.DataFrame(values).groupby(groups).sum().to_numpy(float)
    return float((sums**2).sum() - (values**2).sum(dtype=float))


def _divide_clipped(numerator: float, denominator: float) -> float:
    return float(max(numerator / denominator, 0)) if denominator > 0 else 0.0


def _estimate_autocorrelation(recordings: Recordings, predicted: Proportions) -> tuple[float, ...]:
    """Interpolates the lags that the file cannot show, because its bins are wider or too few."""
    is_tracked = recordings.is_tracked
    expected = (1 - estimate_off_objects(recordings)) * predicted[recordings.trials]
    residuals = (recordings.looks - expected) * is_tracked[..., None]
    squares = np.vecdot(residuals, residuals).astype(float)
    max_step = min(AUTOCORRELATION_LAGS_MS[-1] // SAMPLE_MS, is_tracked.shape[1] - 1)
    steps = np.arange(1, max_step + 1)
    pair_counts = np.array([(is_tracked[:, :-n] & is_tracked[:, n:]).sum() for n in steps])
    correlations = {0: 1.0}
    for step in steps[pair_counts > MIN_PAIR_PROPORTION * pair_counts.max(initial=0)]:
        product = np.vecdot(residuals[:, :-step], residuals[:, step:]).sum(dtype=float)
        earlier = (squares[:, :-step] * is_tracked[:, step:]).sum()
        later = (squares[:, step:] * is_tracked[:, :-step]).sum()
        correlations[step * SAMPLE_MS] = _divide_clipped(product, np.sqrt(earlier * later))
    # Beyond the longest measured lag, the correlation decays linearly to 0 at twice that lag.
    correlations[max(2 * max(correlations), SAMPLE_MS)] = 0.0
    values = np.interp(AUTOCORRELATION_LAGS_MS, list(correlations), list(correlations.values()))
    return tuple(round(min(float(value), 0.99), 4) for value in values)
