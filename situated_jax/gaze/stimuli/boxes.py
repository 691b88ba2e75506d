"""The `boxes` column, which locates each object of a scene on the screen."""

import re

import numpy as np
from jaxtyping import Float

from situated_jax.errors import InputError
from situated_jax.io import numbers

SCREEN_TOLERANCE = 0.02  # the fraction of the screen by which a box may extend beyond it


def parse_boxes(
    cell: str, object_count: int, screen: tuple[int, int]
) -> Float[np.ndarray, "objects 4"]:
    """Parses a cell such as "10 20 200 150; 600 30 210 160", or a nested list in JSON.

    Args:
      cell: Each object's x, y, width and height, from the top left corner of the screen.
      object_count: The number of objects in the scene.
      screen: The screen's width and height.

    Returns:
      The boxes.
    """
    texts = [text.strip("[](), ") for text in re.split(r"[;|]|[\])]\s*,", cell)]
    boxes = np.array([_parse_box(text) for text in texts if text]).reshape(-1, 4)
    if len(boxes) != object_count:
        raise InputError(f"has {len(boxes)} boxes for the {object_count} objects of the scene")
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) / np.tile(screen, 2)
    is_outside = (corners < -SCREEN_TOLERANCE) | (corners > 1 + SCREEN_TOLERANCE)
    if is_outside.any():
        box = " ".join(f"{value:g}" for value in boxes[is_outside.any(axis=1).argmax()])
        raise InputError(
            f"{box!r} is outside --screen={screen[0]},{screen[1]}; expected x, y, width and "
            "height, from the top left corner"
        )
    if boxes.max() <= 1 < min(screen):
        raise InputError("these are fractions of the screen; give pixels, or --screen=1,1")
    return boxes


def _parse_box(text: str) -> list[float]:
    fields = [field.rstrip(",") for field in text.split()]
    if len(fields) != 4:
        fields = [field.strip() for field in text.split(",")]
    if len(fields) != 4 or not all(map(numbers.is_number, fields)):
        raise InputError(f"expected x, y, width and height, not {text[:50]!r}")
    try:
        box = [float(field.replace(",", ".").replace("−", "-")) for field in fields]
    except ValueError:
        raise InputError(f"write {text[:50]!r} without thousands separators") from None
    if min(box[2:]) < 0:
        raise InputError(f"{text[:50]!r} has a negative width or height")
    return box
