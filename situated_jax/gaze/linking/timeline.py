"""The grid of sample times that all trials share, and fixation proportions on that grid."""

import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.linking.rule import Evidence, Rule, predict_batch_proportions
from situated_jax.nn.batches import apply_in_batches

SAMPLE_MS = 50
AFTER_MS = 1500  # the duration of a trial after its sentence ends
MAX_SAMPLE_COUNT = 50_000_000
BATCH_SIZE = 64
TIME_MULTIPLE = 32  # sample counts are padded to this, so that similar tables share a compilation


class Timeline(NamedTuple):
    """Sample times in milliseconds, and the mask of those that lie within each trial."""

    times: Int[np.ndarray, " times"]
    is_recorded: Bool[np.ndarray, "trials times"]

    def get_window_mask(
        self, window: tuple[float, float] | None
    ) -> Bool[np.ndarray, "trials times"]:
        """Selects the recorded samples of an analysis window.

        Args:
          window: The half-open interval `[start, end)`, or None for the whole trial.

        Returns:
          The mask of samples.

        Raises:
          InputError: If the window contains no sample.
        """
        start, end = window or (-np.inf, np.inf)
        mask = self.is_recorded & (start <= self.times) & (self.times < end)
        if not mask.any():
            span = f"{self.times[0]} to {self.times[-1]} ms"
            raise InputError(f"--window={start:g},{end:g}: the trials last from {span}")
        return mask


def build_timeline(
    edges: Float[np.ndarray, "trials edges"], sample_ms: int = SAMPLE_MS, after_ms: float = AFTER_MS
) -> Timeline:
    """Builds the grid of the multiples of `sample_ms`.

    Args:
      edges: Each trial's word onsets, followed by its sentence's end.
      sample_ms: The sampling interval.
      after_ms: How long a trial is recorded after its sentence ends.

    Returns:
      A timeline that covers all trials.
    """
    starts, ends = edges[:, :1], edges[:, -1:] + after_ms
    first, last = math.ceil(starts.min() / sample_ms), math.floor(ends.max() / sample_ms)
    if len(edges) * (last - first) > MAX_SAMPLE_COUNT:
        raise InputError(f"more than {MAX_SAMPLE_COUNT:,} samples; use fewer or shorter trials")
    times = np.arange(first, last + 1) * sample_ms
    return Timeline(times, (starts <= times) & (times <= ends))


def predict_proportions(
    rule: Rule, evidence: Evidence, times: np.ndarray
) -> Float[np.ndarray, "trials times objects"]:
    """Predicts the fixation proportions of any number of trials, in batches of one shape.

    Args:
      rule: The parameters.
      evidence: The cues of all trials.
      times: The sample times.

    Returns:
      Each object's expected proportion among the samples that are on some object.
    """
    padded_times = np.pad(times, (0, -len(times) % TIME_MULTIPLE), "edge").astype(np.float32)
    predict_batch = functools.partial(predict_batch_proportions, rule, times=padded_times)
    return apply_in_batches(predict_batch, evidence, [BATCH_SIZE])[:, : len(times)]


def compute_area_proportion(
    proportions: Float[np.ndarray, "trials times objects"], area: Bool[np.ndarray, "trials objects"]
) -> Float[np.ndarray, "trials times"]:
    """Sums `proportions` over the objects of `area`. A trial that lacks the area gets NaN."""
    has_area = area.any(axis=1, keepdims=True)
    return np.where(has_area, np.vecdot(proportions, area[:, None]), np.nan)


def compute_masked_mean(values: np.ndarray, where: np.ndarray | bool, axis: int) -> np.ndarray:
    """Averages selected values, ignoring NaN.

    Args:
      values: The array.
      where: The mask of the values to include.
      axis: The axis to reduce.

    Returns:
      The means, which are NaN where no value is included.
    """
    where = where & ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(where, values, 0).sum(axis) / where.sum(axis)
