"""Reading and validating one split's boxes and captions."""

import contextlib
import gc
import io
import itertools
import math
import numbers
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from situated_jax.coco import schema
from situated_jax.coco.boxes import check_boxes
from situated_jax.coco.schema import ImageId
from situated_jax.coco.source import open_split_file
from situated_jax.errors import InputError
from situated_jax.io.paths import PathLike

_INTEGER = re.compile(r"\s*(\d{1,99})(?:[.,]0+)?\s*")

type Sizes = dict[ImageId, tuple[float, float]]  # each image's width and height


class Box(NamedTuple):
    """An object's bounding box, in pixels."""

    category: int
    x: float  # of the left edge
    y: float  # of the top edge, growing downwards
    width: float
    height: float

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def area(self) -> float:
        return self.width * self.height


class Image(NamedTuple):
    width: float
    height: float
    boxes: list[Box]  # without crowds
    file_name: str = ""


class Instances(NamedTuple):
    images: dict[ImageId, Image]  # in the file's order
    categories: dict[int, str]  # each id's name


def read_captions(coco: PathLike | None, split: str) -> list[tuple[ImageId, str]]:
    """Returns (image id, caption) pairs from a directory, a zip or (None) the official download."""
    with open_split_file(coco, "captions", split) as content, pause_garbage_collection():
        entries = schema.decode(content, schema.CaptionsFile)["annotations"]
        return [(parse_image_id(entry["image_id"]), entry["caption"]) for entry in entries]


def read_instances(coco: PathLike | None, split: str) -> Instances:
    """Returns each image's boxes from a directory, a zip or (None) the official download."""
    with open_split_file(coco, "instances", split) as content, pause_garbage_collection():
        return validate_instances(schema.decode(content, schema.InstancesFile))


def parse_image_id(raw_id: object) -> ImageId:
    """Normalises an image id: `"7"`, `7.0` and `"7.0"` become `7`, and names are unchanged."""
    if type(raw_id) is int:  # first, as a large file has a million of these
        return raw_id
    if isinstance(raw_id, bool) or not isinstance(raw_id, str | numbers.Real):
        raise InputError(f"expected a number or a name as an image id, got {raw_id!r:.50}")
    match = _INTEGER.fullmatch(str(raw_id))
    return int(match[1]) if match else str(raw_id)


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disables the collector, which parsing millions of objects would trigger to no effect."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def validate_instances(dataset: schema.InstancesFile) -> Instances:
    """Validates the ids and boxes of a parsed file, and groups the boxes by image."""
    categories = _index_categories(dataset["categories"])
    sizes = _index_sizes(dataset["images"])
    by_image = _group_by_image(_validate_objects(dataset["annotations"], sizes, categories))
    images = {}
    for entry in dataset["images"]:
        key = parse_image_id(entry["id"])
        boxes = [
            Box(annotation["category_id"], *annotation["bbox"])
            for annotation in by_image.get(key, [])
        ]
        images[key] = Image(*sizes[key], boxes, str(entry.get("file_name", "")))
    return Instances(images, categories)


def _index_categories(entries: list[schema.CategoryEntry]) -> dict[int, str]:
    names: dict[int, str] = {}
    for index, entry in enumerate(entries):
        name = entry["name"].strip()
        previous = names.setdefault(entry["id"], name)
        if previous != name:
            raise InputError(f"categories[{index}]: id {entry['id']} is also {previous!r}")
    return names


def _index_sizes(entries: list[schema.ImageEntry]) -> Sizes:
    sizes: Sizes = {}
    for index, entry in enumerate(entries):
        key = parse_image_id(entry["id"])
        width, height = entry["width"], entry["height"]
        if not (0 < width < math.inf and 0 < height < math.inf):
            raise InputError(
                f"images[{index}]: image {key!r} has the size {width:g} × {height:g}; "
                "its true width and height are needed to find its centre"
            )
        if sizes.setdefault(key, (width, height)) != (width, height):
            raise InputError(f"images[{index}]: id {key!r} is also that of another image")
    return sizes


def _validate_objects(
    entries: list[schema.BoxEntry], sizes: Sizes, categories: dict[int, str]
) -> dict[int, schema.BoxEntry]:
    """Returns the non-crowd annotations, by their index in the file."""
    objects = {}
    for index, entry in enumerate(entries):
        entry["image_id"] = key = parse_image_id(entry["image_id"])
        if key not in sizes:
            raise InputError(f"annotations[{index}]: image {key!r} is not among the file's images")
        if (category := entry["category_id"]) not in categories:
            raise InputError(
                f"annotations[{index}]: category {category} is not among the file's categories"
            )
        if not entry.get("iscrowd"):
            objects[index] = entry
    boxes = itertools.chain.from_iterable(entry["bbox"] for entry in objects.values())
    sides = itertools.chain.from_iterable(sizes[entry["image_id"]] for entry in objects.values())
    check_boxes(
        np.fromiter(boxes, float).reshape(-1, 4),
        np.fromiter(sides, float).reshape(-1, 2),
        np.fromiter(objects, int),
    )
    return objects


def _group_by_image(objects: dict[int, Any]) -> dict[ImageId, list[schema.BoxEntry]]:
    from pycocotools.coco import COCO  # here, so that trained models work without it

    for number, entry in objects.items():
        entry["id"] = number  # the file's ids may be missing or repeated
    index = COCO()
    index.dataset = {"annotations": objects.values()}
    with contextlib.redirect_stdout(io.StringIO()):
        index.createIndex()
    return index.imgToAnns
