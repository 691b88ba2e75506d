"""The spatial target of an image: alone, below or beside (section 3)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from situated_jax.coco.annotations import Box, Image, read_instances
from situated_jax.io.paths import PathLike

RELATIONS = ("alone", "below", "beside")


class Target(NamedTuple):
    """For `below`, the first object is the lower. Otherwise it is the more central."""

    relation: str
    first: str
    second: str | None


def compute_target(image: Image, categories: dict[int, str]) -> Target | None:
    """Returns the relation of the most central box to the most central one of another category.

    `categories` maps category ids to names. An image without boxes has no target.
    """

    def rank(box: Box) -> tuple[float, float, int]:
        x, y = box.centre
        squared_distance = (x - image.width / 2) ** 2 + (y - image.height / 2) ** 2
        return squared_distance, -box.area, box.category

    if not image.boxes:
        return None
    first, *others = sorted(image.boxes, key=rank)
    first_name = categories[first.category]
    second = next((box for box in others if categories[box.category] != first_name), None)
    if second is None:
        return Target("alone", first_name, None)
    second_name = categories[second.category]
    x1, y1 = first.centre
    x2, y2 = second.centre
    if abs(y1 - y2) <= abs(x1 - x2):
        return Target("beside", first_name, second_name)
    if y1 > y2:  # y grows downwards
        return Target("below", first_name, second_name)
    return Target("below", second_name, first_name)


def targets(coco: PathLike | None = None, split: str = "val2017") -> Iterator[dict[str, Any]]:
    """Yields `{"image_id", "relation", "first", "second"}` for each image of a split.

    The last three are None for an image without boxes. `coco` is a directory, a zip, or None for
    the official download.
    """
    images, categories = read_instances(coco, split)
    for image_id, image in images.items():
        target = compute_target(image, categories)
        fields = target._asdict() if target else dict.fromkeys(Target._fields)
        yield {"image_id": image_id} | fields
