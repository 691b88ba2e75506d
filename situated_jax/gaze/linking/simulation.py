"""Sampling fixation sequences whose mean is the linking rule's prediction."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.gaze.linking.parameters import Linking
from situated_jax.gaze.linking.rule import FIXATION_SHAPE

NO_OBJECT = -1

type Attention = Float[np.ndarray, "trials steps objects"]


class Fixations(NamedTuple):
    """The fixation that is in progress at each sample."""

    objects: Int[np.ndarray, "trials times"]  # as the tracker records it, or `NO_OBJECT`
    starts: Float[np.ndarray, "trials times"]
    is_initial: Bool[np.ndarray, "trials times"]  # whether it began before any evidence


def apply_salience(
    attention: Attention, log_odds: Float[np.ndarray, "trials objects"]
) -> Attention:
    """Adds `log_odds` to each object's logit at every step of `attention`."""
    weighted = attention * np.exp(log_odds)[:, None]
    return weighted / weighted.sum(axis=-1, keepdims=True)


def apply_gain(
    attention: Attention, uniform: Float[np.ndarray, "trials objects"], gain: float
) -> Attention:
    """Scales a participant's deviation from uniform attention.

    Args:
      attention: The distribution at each step.
      uniform: The uniform distribution over each trial's objects.
      gain: The scale factor.

    Returns:
      The scaled distributions, clipped at 0 and renormalized.
    """
    scaled = np.maximum(uniform[:, None] + gain * (attention - uniform[:, None]), 0)
    return scaled / scaled.sum(axis=-1, keepdims=True)


def simulate_fixations(
    linking: Linking,
    attention: Attention,
    uniform: Float[np.ndarray, "trials objects"],
    onsets: Float[np.ndarray, "trials steps"],
    times: Int[np.ndarray, " times"],
    rng: np.random.Generator,
) -> Fixations:
    """Samples one fixation sequence for each trial.

    Args:
      linking: The parameters.
      attention: Where a fixation that is planned at each step of the evidence lands.
      uniform: The uniform distribution over each trial's objects.
      onsets: The onset of each step.
      times: The sample times, in ascending order.
      rng: The random number generator.

    Returns:
      The fixation that is in progress at each time.
    """
    rule, trial_count = linking.rule, len(attention)
    cumulative = ((1 - rule.noise) * attention + rule.noise * uniform[:, None]).cumsum(axis=-1)
    delayed_onsets = onsets[:, 1:] + rule.saccade_ms + rule.lag_ms

    def sample_durations(size: int, shape: int = FIXATION_SHAPE) -> np.ndarray:
        return rng.gamma(shape, rule.fixation_ms / FIXATION_SHAPE, size)

    def sample_objects(trials: np.ndarray) -> np.ndarray:
        steps = (delayed_onsets[trials] <= starts[trials, None]).sum(axis=1)
        cdf = cumulative[trials, steps]
        objects = (cdf > rng.random((len(trials), 1)) * cdf[:, -1:]).argmax(axis=1)
        return np.where(rng.random(len(trials)) < linking.tracker.off_objects, NO_OBJECT, objects)

    # Recording starts within a fixation, whose duration is length-biased. Length-biasing a gamma
    # distribution adds 1 to its shape.
    first_durations = sample_durations(trial_count, FIXATION_SHAPE + 1)
    starts = times[0] - rng.random(trial_count) * first_durations
    ends = starts + first_durations
    current = sample_objects(np.arange(trial_count))
    fixated = np.empty((trial_count, len(times)), np.int16)
    fixation_starts = np.empty(fixated.shape, np.float32)
    for sample_index, time in enumerate(times):
        refixated = expired = np.flatnonzero(ends <= time)
        while len(expired):
            starts[expired] = ends[expired]
            ends[expired] += sample_durations(len(expired))
            expired = expired[ends[expired] <= time]
        current[refixated] = sample_objects(refixated)
        fixated[:, sample_index], fixation_starts[:, sample_index] = current, starts
    return Fixations(fixated, fixation_starts, fixation_starts < delayed_onsets[:, :1])
