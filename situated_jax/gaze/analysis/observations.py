"""Recordings as arrays of fixation proportions, with a row for each recording."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.people.curves import DEFAULT_CONDITION
from situated_jax.gaze.people.matching import LookMatches
from situated_jax.gaze.people.reading import FixationData
from situated_jax.io.join import normalize_key

log = logging.getLogger(__name__)

MAX_CELL_COUNT = 50_000_000  # recordings times bins

type Proportions = Float[np.ndarray, "recordings bins"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Observations:
    """Binned looks, or a model's predictions for the same recordings.

    Attributes:
      labels: Each recording's `participant` and `condition`, and any of `item`, `group`, `trial`,
        `list` and `trial_index`.
      times: The start of each bin that some recording has, in milliseconds.
      bin_ms: The bin width, or the sampling interval of a file that is coarser.
      areas: For each area, whether each recording is known to display it.
      compute_area: Maps an area's name to its proportions, which are NaN in untracked bins and in
        recordings that are known to lack the area.
    """

    labels: pd.DataFrame
    times: Int[np.ndarray, " bins"]
    bin_ms: int
    areas: Mapping[str, Bool[np.ndarray, " recordings"]]
    compute_area: Callable[[str], Proportions]

    def get_window_mask(self, window: tuple[float, float] | None) -> Bool[np.ndarray, " bins"]:
        """Returns the bins that start at or after the window's start, and before its end."""
        start, end = window or (-np.inf, np.inf)
        is_inside = (start <= self.times) & (self.times < end)
        if not is_inside.any():
            span = f"{self.times[0]} to {self.times[-1] + self.bin_ms} ms"
            raise InputError(f"--window={start:g},{end:g}: the recordings last from {span}")
        return is_inside


def build_observations(
    data: FixationData, matches: LookMatches | None, bin_ms: int, *, among_objects: bool
) -> Observations:
    """Converts a long table of looks to arrays.

    Args:
      data: The recordings.
      matches: The looks' areas by the sheet. Without a sheet, each look label is an area.
      bin_ms: The bin width of `data`.
      among_objects: Divide by the proportion on any object, so that other samples are missing.

    Returns:
      The observations. Areas are computed on demand, since a file may name hundreds of objects.
    """
    labels, looks = data.labels.copy(), data.looks
    if "condition" not in labels:
        labels["condition"] = DEFAULT_CONDITION
    bins, times = pd.factorize(looks["time_ms"].to_numpy(), sort=True)
    shape = (len(labels), len(times))
    if shape[0] * shape[1] > MAX_CELL_COUNT:
        raise InputError(
            f"{shape[0]:,} recordings span {shape[1]:,} time bins in all, which exceeds the limit "
            f"of {MAX_CELL_COUNT:,} cells; align them with --people_zero, or use wider bins"
        )
    recordings, shares = looks["recording"].to_numpy(), looks["share"].to_numpy()
    cells = (recordings * shape[1] + bins).astype(np.int32)
    if matches is None:
        codes = looks["look"].cat.codes.to_numpy()
        area_weights = _group_labels(looks["look"].cat.categories, np.bincount(codes, shares))
        is_object = np.asarray(looks["look"].cat.categories != "")
        areas = {
            name: _find_displays(labels, recordings[weights[codes]], data.lists_areas)
            for name, weights in area_weights.items()
        }
    else:
        codes, area_weights = matches.pair_indices.astype(np.int32), matches.area_weights
        is_object = matches.object_weights.any(axis=1)
        trial_indices = labels["trial_index"].to_numpy()
        areas = {name: mask.any(axis=1)[trial_indices] for name, mask in matches.areas.items()}
        areas = {name: is_displayed for name, is_displayed in areas.items() if is_displayed.any()}
    if not areas:
        raise InputError("no sample is on an area")

    def sum_looks(is_included: np.ndarray) -> Proportions:
        rows = is_included[codes]
        sums = np.bincount(cells[rows], shares[rows], shape[0] * shape[1])
        return sums.astype(np.float32).reshape(shape)

    denominators = np.full(shape, np.nan, np.float32)
    denominators.flat[cells] = 1
    if among_objects:
        if len(areas) < 2 and (matches is None or matches.is_coded.sum(axis=1).max() < 2):
            raise InputError("has looks at only one area, so there are no others to compare with")
        on_objects = sum_looks(is_object)
        denominators *= np.where(on_objects > 0, on_objects, np.nan)

    @functools.lru_cache(maxsize=2)
    def compute_area(name: str) -> Proportions:
        proportions = sum_looks(area_weights[name]) / denominators
        if matches is not None or data.lists_areas:
            proportions[~areas[name]] = np.nan
        return proportions

    # A file that was binned more coarsely leaves some of the bins empty.
    step_ms = int(np.gcd.reduce(np.diff(times))) or bin_ms
    return Observations(labels, times, step_ms, areas, compute_area)


def index_labels(labels: pd.DataFrame, names: Sequence[str]) -> Int[np.ndarray, " recordings"]:
    """Numbers the distinct combinations of the columns `names`, independently of row order."""
    columns = []
    for name in names:
        codes, values = pd.factorize(labels[name])
        # The sheet's items are already distinct, perhaps only by case.
        is_raw_item = name == "item" and "trial_index" not in labels
        columns.append((values.map(normalize_key) if is_raw_item else values)[codes])
    return pd.MultiIndex.from_arrays(columns).factorize(sort=True)[0]


def _group_labels(labels: pd.Index, totals: np.ndarray) -> dict[str, np.ndarray]:
    """Maps each area, from most to least fixated, to the labels that spell it in any case."""
    keys = labels.map(normalize_key)
    names: dict[str, str] = {}
    for index in np.argsort(-totals, kind="stable"):
        names.setdefault(keys[index], labels[index])
    return {name: np.asarray(keys == key) for key, name in names.items() if key}


def _find_displays(
    labels: pd.DataFrame, recordings: np.ndarray, lists_areas: bool
) -> Bool[np.ndarray, " recordings"]:
    """Returns which recordings display an area, given the `recordings` that have a row for it."""
    has_row = np.bincount(recordings, minlength=len(labels)) > 0
    if lists_areas:
        return has_row
    return labels["condition"].isin(labels["condition"][has_row].unique()).to_numpy()
