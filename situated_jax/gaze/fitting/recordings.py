"""Recordings as dense arrays over a sheet's sample times and objects."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.analysis.observations import index_labels
from situated_jax.gaze.linking.timeline import SAMPLE_MS, Timeline
from situated_jax.gaze.people.matching import LookMatches
from situated_jax.gaze.people.reading import FixationData

log = logging.getLogger(__name__)


class Recordings(NamedTuple):
    """A row for each run of one trial by one participant."""

    participants: Int[np.ndarray, " recordings"]
    trials: Int[np.ndarray, " recordings"]
    looks: Float[np.ndarray, "recordings times objects"]  # each object's proportion of a bin
    is_tracked: Bool[np.ndarray, "recordings times"]
    is_coded: Bool[np.ndarray, "trials objects"]  # whether the file can label a look at it

    def count_looks(
        self, mask: np.ndarray | None = None
    ) -> Float[np.ndarray, "trials times objects"]:
        """Sums the looks over all recordings of each trial, or over those in `mask`."""
        rows = slice(None) if mask is None else mask
        counts = np.zeros((len(self.is_coded), *self.looks.shape[1:]), np.float32)
        np.add.at(counts, self.trials[rows], self.looks[rows])
        return counts

    def normalize_looks(self) -> Float[np.ndarray, "recordings times objects"]:
        """Returns proportions among looks at objects, which are NaN in a bin without any."""
        with np.errstate(invalid="ignore"):
            return self.looks / self.looks.sum(axis=-1, keepdims=True)


def crop_looks(data: FixationData, timeline: Timeline) -> pd.DataFrame:
    """Returns the rows of `data.looks` that lie within their trial's span on `timeline`."""
    looks, times = data.looks, timeline.times
    trials = data.labels["trial_index"].to_numpy()[looks["recording"]]
    samples = (looks["time_ms"].to_numpy() - times[0]) // SAMPLE_MS
    is_used = (samples >= 0) & (samples < len(times))
    is_used[is_used] = timeline.is_recorded[trials[is_used], samples[is_used]]
    if not is_used.any():
        raise InputError(
            f"no look is from {times[0]} to {times[-1]} ms, when the trials run; "
            "see --people_zero and --zero"
        )
    if not is_used.all():
        percentage = 100 * (1 - is_used.mean())
        log.info("%.1f%% of the looks precede a sentence or follow long after it.", percentage)
    return looks[is_used]


def build_recordings(data: FixationData, matches: LookMatches, timeline: Timeline) -> Recordings:
    """Converts a long table of looks to arrays.

    Args:
      data: Recordings whose looks are cropped to `timeline`.
      matches: The objects of those looks.
      timeline: The sample times.

    Returns:
      The arrays.
    """
    if matches.is_coded.sum(axis=1).max() < 2:
        raise InputError("has looks at only one area, and a fit needs two or more to compare")
    samples = (data.looks["time_ms"].to_numpy() - timeline.times[0]) // SAMPLE_MS
    cells, shares = (data.looks["recording"].to_numpy(), samples), data.looks["share"].to_numpy()
    looks = np.zeros((len(data.labels), len(timeline.times), matches.is_coded.shape[1]), np.float32)
    for position, weights in enumerate(matches.object_weights.T):
        np.add.at(looks[..., position], cells, shares * weights[matches.pair_indices])
    is_tracked = np.zeros(looks.shape[:2], bool)
    is_tracked[cells] = True
    participants = index_labels(data.labels, ["participant"])
    trials = data.labels["trial_index"].to_numpy()
    return Recordings(participants, trials, looks, is_tracked, matches.is_coded)
