"""Features of boxes. A box is [x, y, width, height] as fractions of its image, with y downwards."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

MIN_SIDE = 0.005
PAIR_FEATURE_COUNT = 50
BOX_FEATURE_COUNT = 8

DEFAULT_BOX = np.array([0.35, 0.35, 0.3, 0.3], np.float32)

type Box = Float[Any, "4"]


def mirror_boxes[T: (Array, np.ndarray)](boxes: T) -> T:
    """Flips boxes horizontally.

    Args:
      boxes: An array whose last axis has size 4.

    Returns:
      The boxes in the mirror image.
    """
    right_edges = boxes[..., :1] + boxes[..., 2:3]
    return boxes.__array_namespace__().concat([1 - right_edges, boxes[..., 1:]], axis=-1)


def compute_coordinates(box: Box) -> Float[Array, "4"]:
    """Converts a box to the coordinates of the density model.

    Args:
      box: One box.

    Returns:
      The centre's x and y, and the logarithms of the width and height.
    """
    return jnp.concatenate([_get_centre(box), jnp.log(_get_sides(box))])


def compute_box_features(box: Box) -> Float[Array, " features"]:
    """Describes one box.

    Args:
      box: One box.

    Returns:
      Its edges, size and aspect ratio, each of about unit scale.
    """
    edges = jnp.concatenate([box[:2], box[:2] + box[2:]])
    log_sides = jnp.log(_get_sides(box))
    shape = jnp.array([log_sides[0] - log_sides[1], 3 * _get_sides(box).prod() - 0.5])
    return jnp.concatenate([4 * edges - 2, log_sides + 1.2, shape])


def compute_pair_features(trajector: Box, landmark: Box) -> Float[Array, " features"]:
    """Describes the position of one box relative to another.

    Args:
      trajector: The located box.
      landmark: The reference box.

    Returns:
      `PAIR_FEATURE_COUNT` features of about unit scale. Each length occurs for x and for y.
    """
    trajector_sides, landmark_sides = _get_sides(trajector), _get_sides(landmark)
    min_sides = jnp.minimum(trajector_sides, landmark_sides)
    mean_sides = (trajector_sides + landmark_sides) / 2
    offset = _get_centre(trajector) - _get_centre(landmark)
    start_offset = trajector[:2] - landmark[:2]
    end_offset = start_offset + trajector_sides - landmark_sides
    separation = abs(offset) - mean_sides  # negative where the boxes overlap
    overlap = (-separation).clip(0, min_sides)
    intersection = overlap.prod()
    distance = jnp.hypot(*offset) + 1e-3
    clearance = jnp.hypot(*separation.clip(0))
    axis_features = (
        4 * offset,
        4 * abs(offset) - 0.5,
        offset / distance,
        jnp.tanh(20 * offset),
        jnp.tanh(offset / mean_sides),
        jnp.tanh(8 * start_offset),
        jnp.tanh(8 * end_offset),
        jnp.tanh(30 * start_offset),
        jnp.tanh(30 * end_offset),
        jnp.tanh(8 * separation),
        2 * overlap / trajector_sides - 1,
        2 * overlap / landmark_sides - 1,
        jnp.log(trajector_sides / landmark_sides),
    )
    scalar_features = [
        2 * intersection / trajector_sides.prod() - 1,
        2 * intersection / landmark_sides.prod() - 1,
        4 * intersection / (trajector_sides.prod() + landmark_sides.prod() - intersection),
        4 * distance - 1,
        jnp.tanh(clearance / jnp.hypot(*min_sides)) * 2,
        jnp.tanh(30 * separation.max()),
        jnp.tanh(8 * clearance) * 2,
        jnp.log(distance / jnp.hypot(*mean_sides) + 0.05) + 1,
    ]
    box_features = (compute_box_features(trajector), compute_box_features(landmark))
    return jnp.concatenate([*axis_features, jnp.array(scalar_features), *box_features])


def compute_iou(
    first: Float[np.ndarray, "boxes 4"], second: Float[np.ndarray, "boxes 4"]
) -> Float[np.ndarray, " boxes"]:
    """Computes the intersection over union of boxes.

    Args:
      first: Boxes with a positive area.
      second: As many boxes.

    Returns:
      The ratio for each pair.
    """
    top_left = np.maximum(first[:, :2], second[:, :2])
    bottom_right = np.minimum(first[:, :2] + first[:, 2:], second[:, :2] + second[:, 2:])
    intersection = (bottom_right - top_left).clip(0).prod(axis=1)
    return intersection / (first[:, 2:].prod(axis=1) + second[:, 2:].prod(axis=1) - intersection)


def _get_centre(box: Box) -> Float[Array, "2"]:
    return box[:2] + box[2:] / 2


def _get_sides(box: Box) -> Float[Array, "2"]:
    return box[2:].clip(MIN_SIDE)
