"""The geometric truth conditions of generated expressions. They are used for training only."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Entity(NamedTuple):
    """A named box, by its center and size in fractions of the image. `y` grows downwards."""

    name: str
    x: float
    y: float
    width: float
    height: float

    @property
    def bottom(self) -> float:
        return self.y + self.height / 2

    @property
    def log_area(self) -> float:
        return math.log(self.width * self.height)


# The box with the highest key comes first. Keys are scaled so that one margin suits them all.
POSITION_KEYS: dict[str, Callable[[Entity], float]] = {
    "left": lambda entity: 0.5 - entity.x,
    "right": lambda entity: entity.x - 0.5,
    "top": lambda entity: 0.5 - entity.y,
    "bottom": lambda entity: entity.y - 0.5,
    "top left": lambda entity: (1 - entity.x - entity.y) / 2,
    "top right": lambda entity: (entity.x - entity.y) / 2,
    "bottom left": lambda entity: (entity.y - entity.x) / 2,
    "bottom right": lambda entity: (entity.x + entity.y - 1) / 2,
    "center": lambda entity: 0.25 - math.hypot(entity.x - 0.5, entity.y - 0.5),
}
ORDERING_KEYS = POSITION_KEYS | {
    "front": lambda entity: entity.bottom / 2 + entity.log_area / 20,
    "back": lambda entity: -entity.bottom / 2 - entity.log_area / 20,
    "large": lambda entity: entity.log_area / 6,
    "small": lambda entity: -entity.log_area / 6,
    "tall": lambda entity: math.log(entity.height) / 4,
    "short": lambda entity: -math.log(entity.height) / 4,
    "wide": lambda entity: math.log(entity.width) / 4,
    "narrow": lambda entity: -math.log(entity.width) / 4,
}


def compute_distance(first: Entity, second: Entity) -> float:
    """Returns the distance between the centers of `first` and `second`."""
    return math.hypot(first.x - second.x, first.y - second.y)


def _compute_gaps(first: Entity, second: Entity) -> tuple[float, float]:
    """Returns the gap along x and along y, which is negative where the boxes overlap."""
    return (
        abs(first.x - second.x) - (first.width + second.width) / 2,
        abs(first.y - second.y) - (first.height + second.height) / 2,
    )


def _compute_gap(first: Entity, second: Entity) -> float:
    return max(_compute_gaps(first, second))


def _compute_containment(inner: Entity, outer: Entity) -> float:
    """Returns the fraction of `inner` that lies in `outer`."""
    x_gap, y_gap = _compute_gaps(inner, outer)
    width, height = min(-x_gap, inner.width, outer.width), min(-y_gap, inner.height, outer.height)
    return max(width, 0) * max(height, 0) / (inner.width * inner.height)


def _get_truth_value(is_true: bool, is_false: bool) -> bool | None:
    return None if is_true == is_false else is_true


def _compare(difference: float, margin: float) -> bool | None:
    return _get_truth_value(difference > margin, difference < -margin)


def _is_on(entity: Entity, landmark: Entity) -> bool | None:
    depth = entity.bottom - landmark.bottom + landmark.height
    is_supported = abs(entity.x - landmark.x) < landmark.width / 2 and entity.y < landmark.y
    return _get_truth_value(
        is_supported and -0.02 < depth < 0.8 * landmark.height,
        _compute_gap(entity, landmark) > 0.04 or entity.y > landmark.bottom,
    )


def _is_under(entity: Entity, landmark: Entity) -> bool | None:
    is_aligned = abs(entity.x - landmark.x) < max(entity.width, landmark.width) / 2
    return _get_truth_value(
        is_aligned and entity.y > landmark.y + landmark.height / 4,
        _compute_gaps(entity, landmark)[0] > 0.02 or entity.y < landmark.y - 0.02,
    )


def _is_in(entity: Entity, landmark: Entity) -> bool | None:
    containment = _compute_containment(entity, landmark)
    return _get_truth_value(containment > 0.9, containment < 0.4)


def _is_in_front(entity: Entity, landmark: Entity) -> bool | None:
    lead = entity.bottom - landmark.bottom
    return _get_truth_value(lead > 0.05 and _compute_gap(entity, landmark) < 0.1, lead < -0.05)


# Whether a box has the relation to a landmark, or None if that is borderline.
RELATIONS: dict[str, Callable[[Entity, Entity], bool | None]] = {
    "left of": lambda a, b: _compare(b.x - a.x, 0.01),
    "right of": lambda a, b: _compare(a.x - b.x, 0.01),
    "above": lambda a, b: _compare(b.y - a.y, 0.01),
    "below": lambda a, b: _compare(a.y - b.y, 0.01),
    "on": _is_on,
    "under": _is_under,
    "in": _is_in,
    "around": lambda a, b: _is_in(b, a),
    "next to": lambda a, b: _get_truth_value(
        _compute_gap(a, b) < 0.06 and _compute_containment(a, b) < 0.5, _compute_gap(a, b) > 0.16
    ),
    "far from": lambda a, b: _compare(_compute_gap(a, b) - 0.16, 0.08),
    "touching": lambda a, b: _compare(0.01 - _compute_gap(a, b), 0.02),
    "in front of": _is_in_front,
    "behind": lambda a, b: _is_in_front(b, a),
    "larger than": lambda a, b: _compare(a.log_area - b.log_area, 0.2),
    "smaller than": lambda a, b: _compare(b.log_area - a.log_area, 0.2),
    "taller than": lambda a, b: _compare(math.log(a.height / b.height), 0.12),
    "shorter than": lambda a, b: _compare(math.log(b.height / a.height), 0.12),
}


def is_between(entity: Entity, first: Entity, second: Entity) -> bool | None:
    """Returns whether `entity` lies between `first` and `second`, or None if that is borderline."""
    length = compute_distance(first, second)
    distances = compute_distance(entity, first), compute_distance(entity, second)
    return _get_truth_value(
        sum(distances) < 1.2 * length and max(distances) < 0.9 * length,
        sum(distances) > 1.6 * length or max(distances) > 1.05 * length,
    )
