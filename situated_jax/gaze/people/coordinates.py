"""Assigns gaze coordinates to objects. Where regions overlap, the smallest one wins."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib.path
import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.people.samples import NO_OBJECT
from situated_jax.gaze.stimuli.trial_table import Stimuli

log = logging.getLogger(__name__)

NO_REGION = -1
MAX_NORMALIZED_COORDINATE = 2  # coordinates that stay below this are fractions of the screen
MAX_OFF_SCREEN_PROPORTION = 0.5
MIN_HIT_PROPORTION = 0.05

type Points = Float[np.ndarray, "points 2"]


class Region(NamedTuple):
    """A "rectangle" or "ellipse" by two corners of its bounding box, or a "freehand" polygon."""

    shape: str
    vertices: Float[np.ndarray, "vertices 2"]

    def contains(self, points: Points) -> Bool[np.ndarray, " points"]:
        """Returns whether each point is inside the region. NaN is outside."""
        low, high = self.vertices.min(axis=0), self.vertices.max(axis=0)
        if self.shape == "rectangle":
            return ((low <= points) & (points <= high)).all(axis=1)
        if self.shape == "ellipse":
            return np.hypot(*((2 * points - low - high) / (high - low).clip(1e-9)).T) <= 1
        return matplotlib.path.Path(self.vertices).contains_points(points)


def find_regions(points: Points, regions: Sequence[Region]) -> Int[np.ndarray, " points"]:
    """Returns the region with the smallest bounding box around each point, or `NO_REGION`."""
    indices = np.full(len(points), NO_REGION)
    sizes = [np.ptp(region.vertices, axis=0).prod() for region in regions]
    for index in np.argsort(sizes, kind="stable")[::-1]:
        indices[regions[index].contains(points)] = index
    return indices


def assign_objects(
    rows: pl.DataFrame, trial_indices: Int[np.ndarray, " rows"], stimuli: Stimuli
) -> pl.DataFrame:
    """Replaces `x` and `y` with `look`, and marks samples that are off the screen as untracked.

    Args:
      rows: Samples with coordinates from the top left corner, in pixels or screen fractions.
      trial_indices: Each row's trial in `stimuli`.
      stimuli: Trials with boxes.

    Returns:
      The rows, in which `look` is the label of an object of the trial, or `NO_OBJECT`.
    """
    assert stimuli.boxes is not None
    assert stimuli.screen is not None
    points, screen = rows.select("x", "y").to_numpy(), np.array(stimuli.screen, np.float32)
    is_tracked = rows["is_tracked"].to_numpy()
    extent = rows.filter("is_tracked").select(pl.col("x").abs().quantile(0.9)).item()
    if extent is not None and extent <= MAX_NORMALIZED_COORDINATE:
        log.info("Gaze coordinates are read as fractions of --screen.")
        points = points * screen
    is_on_screen = is_tracked & ((points >= 0) & (points <= screen)).all(axis=1)

    names = [NO_OBJECT]
    codes = np.zeros(len(rows), np.int32)
    order = np.argsort(trial_indices, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(trial_indices[order])) + 1):
        labels = stimuli.object_labels[trial_index := trial_indices[members[0]]]
        boxes = stimuli.boxes[trial_index, : len(labels)].reshape(-1, 2, 2).cumsum(axis=1)
        hits = find_regions(points[members], [Region("rectangle", corners) for corners in boxes])
        codes[members] = np.where(hits == NO_REGION, 0, hits + len(names))
        names += labels
    _validate_geometry(int(is_tracked.sum()), int(is_on_screen.sum()), int((codes > 0).sum()))
    looks = pl.Series(names).cast(pl.Categorical).gather(codes)
    return rows.drop("x", "y").with_columns(look=looks, is_tracked=pl.Series(is_on_screen))


def _validate_geometry(tracked_count: int, on_screen_count: int, hit_count: int) -> None:
    hint = "coordinates and `boxes` must both be measured from the top left corner of --screen"
    if tracked_count - on_screen_count > MAX_OFF_SCREEN_PROPORTION * tracked_count:
        proportion = 1 - on_screen_count / tracked_count
        raise InputError(f"{proportion:.0%} of the gaze coordinates are off the screen; {hint}")
    if hit_count < MIN_HIT_PROPORTION * on_screen_count:
        proportion = hit_count / on_screen_count
        raise InputError(f"only {proportion:.0%} of the gaze coordinates are in a box; {hint}")
