"""Screen regions of overlapping boxes, and Gaussian densities of gaze over them.

A fixation counts for the smallest box that contains it, so an object's region is its box minus
the smaller boxes.
"""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

GRID_SIZE = 128  # cells along each axis of the screen
MIN_MASS = 1e-4
OBJECT_STD = 0.22  # of fixations on an object, as a fraction of its box's width and height
INITIAL_STD = (0.022, 0.033)  # of the first fixation around the screen's center, in its fractions
SEARCH_STD = (0.17, 0.18)  # of later fixations, likewise
CANDIDATE_SCALES = np.geomspace(1, 8, 32)  # of the standard deviation, in rejection sampling
NO_REGION = -1

type Boxes = Float[np.ndarray, "objects 4"]  # x, y, width and height in fractions of the screen

_CELL_CENTERS = (np.arange(GRID_SIZE) + 0.5) / GRID_SIZE


def normalize_boxes(
    boxes: Any, screen: Any, is_present: Bool[np.ndarray, "trials objects"]
) -> list[Boxes]:
    """Returns each trial's `boxes` that are `is_present`, in fractions of the `screen`."""
    return [row[mask] / np.tile(screen, 2) for row, mask in zip(boxes, is_present, strict=True)]


def find_regions(
    boxes: Boxes, points: Float[np.ndarray, "*points 2"]
) -> Int[np.ndarray, "*points"]:
    """Returns the index of the smallest of `boxes` at each of `points`, or `NO_REGION`."""
    offsets = points[..., None, :] - boxes[:, :2]
    is_inside = ((offsets >= 0) & (offsets <= boxes[:, 2:])).all(axis=-1)
    smallest = np.where(is_inside, boxes[:, 2] * boxes[:, 3], np.inf).argmin(axis=-1)
    return np.where(is_inside.any(axis=-1), smallest, NO_REGION)


def sample_coordinates(
    boxes: Boxes,
    objects: Int[np.ndarray, " fixations"],
    is_initial: Bool[np.ndarray, " fixations"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "fixations 2"]:
    """Samples a point in the region of each fixation's object.

    Args:
      boxes: The trial's objects.
      objects: The object of each fixation, or `NO_REGION`.
      is_initial: Whether the fixation began before the scene, and so is near the screen's center.
      rng: The random number generator.

    Returns:
      Points in fractions of the screen. They are NaN where the region is empty, or almost empty.
    """
    is_central = (is_initial | (objects == NO_REGION))[:, None]
    central_stds = np.where(is_initial[:, None], INITIAL_STD, SEARCH_STD)
    means = np.where(is_central, 0.5, boxes[objects, :2] + boxes[objects, 2:] / 2)
    stds = np.where(is_central, central_stds, OBJECT_STD * boxes[objects, 2:])
    noise = rng.normal(size=(len(objects), len(CANDIDATE_SCALES), 2))
    gaussian = means[:, None] + CANDIDATE_SCALES[:, None] * stds[:, None] * noise
    uniform = boxes[objects, None, :2] + boxes[objects, None, 2:] * rng.random(noise.shape)
    candidates = np.concatenate([gaussian, uniform], axis=1)
    is_valid = find_regions(boxes, candidates) == objects[:, None]
    is_valid &= (abs(candidates - 0.5) < 0.5).all(axis=2)
    points = candidates[np.arange(len(objects)), is_valid.argmax(axis=1)]
    return np.where(is_valid.any(axis=1, keepdims=True), points, np.nan)


def _rasterize_regions(boxes: Boxes) -> Int[np.ndarray, "x y"]:
    """Returns the index of the smallest of `boxes` at each grid cell's center, or `NO_REGION`."""
    regions = np.full((GRID_SIZE, GRID_SIZE), NO_REGION)
    starts = np.searchsorted(_CELL_CENTERS, boxes[:, :2])
    ends = np.searchsorted(_CELL_CENTERS, boxes[:, :2] + boxes[:, 2:])
    for index in np.argsort(-boxes[:, 2] * boxes[:, 3], kind="stable"):
        regions[starts[index, 0] : ends[index, 0], starts[index, 1] : ends[index, 1]] = index
    return regions


def compute_region_masses(
    boxes: Boxes, means: Float[np.ndarray, "densities 2"], stds: Float[np.ndarray, "densities 2"]
) -> Float[np.ndarray, "densities objects"]:
    """Integrates axis-aligned Gaussian densities over each object's region.

    Args:
      boxes: The objects.
      means: The center of each density, in fractions of the screen.
      stds: The standard deviations of each density, in the same units.

    Returns:
      The probability of each region, plus `MIN_MASS`.
    """
    distances = (_CELL_CENTERS - means[..., None]) / stds.clip(1 / GRID_SIZE)[..., None]
    marginals = np.exp(-(distances**2) / 2)
    marginals /= marginals.sum(axis=2, keepdims=True).clip(1e-12)
    bins = _rasterize_regions(boxes).ravel() - NO_REGION
    masses = [np.bincount(bins, np.outer(x, y).ravel(), len(boxes) + 1)[1:] for x, y in marginals]
    return np.array(masses) + MIN_MASS
