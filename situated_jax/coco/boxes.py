"""Validating that a file's boxes are in COCO's format: [x, y, width, height], in pixels.

Other formats also have four numbers and cannot be identified with certainty, so a file that seems
to use one is rejected with the likely cause.
"""

import logging
from typing import NoReturn

import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError

log = logging.getLogger(__name__)

FORMAT = "a box must be [x, y, width, height] in pixels, from the image's top left corner"
TOLERANCE = 0.02  # how far a box may exceed its image, as a fraction of the image's side
MAX_OUTLIER_FRACTION = 0.02  # above this, an anomaly indicates another format and not noise
MIN_PERCENT_BOX_COUNT = 20  # fewer boxes may lie within 100 pixels of the origin by chance

type Pairs = Float[np.ndarray, "boxes 2"]  # a number for x and one for y
type Mask = Bool[np.ndarray, " boxes"]


def check_boxes(
    boxes: Float[np.ndarray, "boxes 4"], image_sizes: Pairs, indices: Int[np.ndarray, " boxes"]
) -> None:
    """Rejects boxes that would be misread, and logs the count of those that exceed their image.

    Args:
      boxes: The file's boxes.
      image_sizes: The width and height of each box's image.
      indices: Each box's index among the file's annotations, for error messages.

    Raises:
      InputError: With the cause, the number of affected boxes, and the first of them.
    """

    def reject(is_anomalous: Mask, symptom: str, hint: str = FORMAT) -> NoReturn:
        first = is_anomalous.argmax()
        box = ", ".join(f"{value:g}" for value in boxes[first])
        width, height = image_sizes[first]
        raise InputError(
            f"annotations[{indices[first]}]: [{box}] in an image of {width:g} × {height:g} is the "
            f"first of {is_anomalous.sum():,} box(es) that {symptom}; {hint}"
        )

    def is_within_image(top_left: Pairs, bottom_right: Pairs) -> Mask:
        tolerance = TOLERANCE * image_sizes
        is_inside = (top_left >= -tolerance) & (bottom_right <= image_sizes + tolerance)
        return (is_inside & (top_left <= bottom_right)).all(axis=1)

    def is_frequent(mask: Mask) -> bool:
        return bool(mask.sum() > MAX_OUTLIER_FRACTION * len(mask))

    points, sizes = boxes[:, :2], boxes[:, 2:]
    if (is_not_finite := ~np.isfinite(boxes).all(axis=1)).any():
        reject(is_not_finite, "are not four finite numbers")
    if (is_negative := (sizes < 0).any(axis=1)).any():
        reject(is_negative, "have a negative width or height")
    is_in_first_pixel = (boxes <= 1 + TOLERANCE).all(axis=1) & (sizes > 0).all(axis=1)
    if is_frequent(is_normalized := is_in_first_pixel & (image_sizes > 2).all(axis=1)):
        reject(is_normalized, "seem to be fractions of the image, from 0 to 1")
    is_in_first_hundred = (boxes <= 100).all(axis=1) & (image_sizes >= 200).all(axis=1)
    is_elsewhere = (boxes > 100).any(axis=1)
    if is_in_first_hundred.sum() >= MIN_PERCENT_BOX_COUNT and not is_elsewhere.any():
        reject(is_in_first_hundred, "seem to be in percent of the image, as no number is over 100")

    exceeds_image = ~is_within_image(points, points + sizes)
    if not is_frequent(exceeds_image):
        return
    if not is_frequent(~is_within_image(points, sizes)):
        reject(exceeds_image, "fit their image only as corners, [x1, y1, x2, y2]")
    if not is_frequent(~is_within_image(points - sizes / 2, points + sizes / 2)):
        reject(exceeds_image, "fit their image only if x and y are their centre")
    centres = points + sizes / 2
    if is_frequent(is_outside := ~is_within_image(centres, centres)):
        hint = f"are the images' sizes right, and are some boxes given as corners? ({FORMAT})"
        reject(is_outside, "lie mostly outside their image", hint)
    log.warning(
        "%d of %d boxes exceed their image, and are used unchanged; %s.",
        exceeds_image.sum(),
        len(boxes),
        FORMAT,
    )
