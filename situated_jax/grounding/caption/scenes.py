"""An image as slots: one per category, with its size, position and box count."""

import math
from typing import NamedTuple

from situated_jax.coco.annotations import Box, Image

MAX_SLOT_COUNT = 64


class Geometry(NamedTuple):
    """A slot's features. The first five describe its category's largest box."""

    x: float  # the offset of the box's center from the image's, as a fraction of the image's width
    y: float  # likewise, growing downwards
    width: float  # as a fraction of the image's
    height: float
    log_area: float
    log_total_area: float  # of all the category's boxes
    log_area_ratio: float  # to the image's largest box
    log_count: float
    is_largest: bool


GEOMETRY_SIZE = len(Geometry._fields)
X, Y, WIDTH, HEIGHT = map(Geometry._fields.index, ("x", "y", "width", "height"))


class Scene(NamedTuple):
    """An entry per slot, in descending order of the categories' largest boxes."""

    categories: list[str]
    geometry: list[Geometry]
    boxes: list[list[Box]]  # in descending order of area


def build_scene(image: Image, category_names: dict[int, str]) -> Scene:
    """Groups an image's boxes into slots.

    Args:
      image: The image.
      category_names: The name of each category id.

    Returns:
      The slots of at most `MAX_SLOT_COUNT` categories.
    """

    def get_sort_key(box: Box) -> tuple[float, str, float, float, float]:
        return -box.area, category_names[box.category], box.x, box.y, box.width

    by_category: dict[str, list[Box]] = {}
    for box in sorted(image.boxes, key=get_sort_key):
        by_category.setdefault(category_names[box.category], []).append(box)
    categories = list(by_category)[:MAX_SLOT_COUNT]
    boxes = [by_category[category] for category in categories]
    geometry = [_compute_geometry(image, group, largest_box=boxes[0][0]) for group in boxes]
    return Scene(categories, geometry, boxes)


def _compute_geometry(image: Image, boxes: list[Box], largest_box: Box) -> Geometry:
    """Scales each feature to about [-1, 1], and clips it for boxes outside the image."""

    def clip(fraction: float) -> float:
        return max(-2, min(2, fraction))

    def scale_area(area: float) -> float:
        return math.log(min(area / image.width / image.height + 1e-5, 100)) / 4 + 1

    box = boxes[0]
    center_x, center_y = box.centre
    return Geometry(
        x=clip(center_x / image.width - 0.5),
        y=clip(center_y / image.height - 0.5),
        width=clip(box.width / image.width),
        height=clip(box.height / image.height),
        log_area=scale_area(box.area),
        log_total_area=scale_area(sum(member.area for member in boxes)),
        log_area_ratio=scale_area(box.area) - scale_area(largest_box.area),
        log_count=math.log(len(boxes)) / 2,
        is_largest=box is largest_box,
    )
