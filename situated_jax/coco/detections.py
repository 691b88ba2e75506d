"""Scenes from annotation files or a detector's output, and their lookup by id or file name."""

import collections
import logging
import math
import numbers
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.coco import detection_formats
from situated_jax.coco.annotations import parse_image_id
from situated_jax.coco.boxes import check_boxes
from situated_jax.coco.class_names import COCO_NAMES, NUMBERINGS, resolve_class_ids
from situated_jax.coco.detection_fields import BOX_FORMATS, Detection, ImageKey
from situated_jax.coco.detection_formats import COCO_CLASSES, DetectionFile
from situated_jax.coco.schema import ImageId
from situated_jax.errors import InputError, error_context
from situated_jax.io.join import join_rows, normalize_key
from situated_jax.io.paths import PathLike, split_paths
from situated_jax.io.sources import Source, is_dataframe

log = logging.getLogger(__name__)

type Instances = Source | Sequence[PathLike]

_MAX_NORMALIZED_EXTENT = 1.05


class Scene(NamedTuple):
    """An image's boxes, in file order, without crowds and low-scoring detections."""

    image_id: ImageId | None
    file_name: str
    size: tuple[float, float]  # width and height, or the boxes' extent if `has_size` is False
    has_size: bool
    names: tuple[str, ...]  # the category of each box
    boxes: Float[np.ndarray, "boxes 4"]  # x, y, width and height, in the file's units
    categories: frozenset[str] = frozenset()  # those for which the absence of a box is evidence

    @property
    def normalized_boxes(self) -> Float[np.ndarray, "boxes 4"]:
        """The boxes as fractions of the image."""
        return self.boxes / (*self.size, *self.size)


def read_scenes(
    instances: Instances,
    min_score: float,
    categories: PathLike | None = None,
    box_format: str | None = None,
    class_ids: str | None = None,
) -> list[Scene]:
    """Reads the images of annotation files or of a detector's output.

    Args:
      instances: A file, directory or DataFrame, a list of paths, or comma-separated paths.
      min_score: Detections with a lower score are dropped.
      categories: The classes, for files that only have ids: a COCO file (which may also list the
        images), a data.yaml, a text file with one name per line, or "coco80".
      box_format: "xywh", "xyxy" or "cxcywh", for boxes whose field names do not determine it.
      class_ids: "listed", "from_0" or "from_1": whether ids are the listed ones or positions.

    Returns:
      The images of all files.

    Raises:
      InputError: A file is invalid, or its boxes, ids or images are ambiguous.
    """
    if not (isinstance(min_score, numbers.Real) and 0 <= min_score <= 1):
        raise InputError(f"--min_score must be from 0 to 1, got {min_score!r}")
    for flag, value, choices in (
        ("box_format", box_format, BOX_FORMATS),
        ("class_ids", class_ids, NUMBERINGS),
    ):
        if value not in (None, *choices):
            raise InputError(f"--{flag}={value}: choose from {', '.join(choices)}")
    listing = detection_formats.read_listing(categories) if categories else DetectionFile("", [])
    scenes = []
    for source in list_sources(instances):
        for file in detection_formats.read_detection_files(source, box_format):
            with error_context(file.name):
                scenes += _build_scenes(file, listing, min_score, class_ids)
    # An image that two files have with the same boxes is not ambiguous.
    return list({(*scene[:5], scene.boxes.tobytes()): scene for scene in scenes}.values())


def list_sources(instances: Instances) -> list[Any]:
    """Splits the value of --instances.

    Args:
      instances: As for `read_scenes`.

    Returns:
      The paths, or the one DataFrame.
    """
    if isinstance(instances, str):
        return split_paths(instances)
    is_list = isinstance(instances, Sequence) and not is_dataframe(instances)
    return list(instances) if is_list else [instances]  # type: ignore[arg-type]


def match_scenes(
    keys: Sequence[ImageKey],
    scenes: Sequence[Scene],
    row_name: str = "statements",
    max_unmatched_fraction: float = 0.5,
) -> list[Scene | None]:
    """Joins rows to their images.

    Args:
      keys: Each row's `image_id` and `file_name`. Either field may hold an id or a file name.
      scenes: The output of `read_scenes`.
      row_name: The rows' plural noun, for messages.
      max_unmatched_fraction: A larger fraction of unmatched rows is an error.

    Returns:
      Each row's scene, or None.

    Raises:
      InputError: A row's keys conflict or match several images, or too few rows match.
    """
    if not scenes:
        raise InputError("--instances has no images")
    images = [ImageKey(scene.image_id, scene.file_name or None) for scene in scenes]
    indices = _join_images(keys, images, row_name, max_unmatched_fraction)
    return [None if index is None else scenes[index] for index in indices]


def _join_images(
    keys: Sequence[ImageKey],
    images: Sequence[ImageKey],
    row_name: str,
    max_unmatched_fraction: float,
) -> list[int | None]:
    image_ids = {normalize_key(image.image_id) for image in images} - {""}

    def assign_fields(key: ImageKey) -> tuple[Any, Any]:
        if key.image_id is not None and key.file_name is not None:
            # Detectors such as ultralytics derive `image_id` from the file name.
            stem = PureWindowsPath(str(key.file_name)).stem
            return (
                (None, key.file_name) if normalize_key(key.image_id) == normalize_key(stem) else key
            )
        value = key.file_name if key.image_id is None else key.image_id
        is_id = normalize_key(value) in image_ids
        is_integer_id = isinstance(key.image_id, int) and has_integer_ids
        return (value, None) if is_id or is_integer_id else (None, value)

    has_integer_ids = any(isinstance(image.image_id, int) for image in images)
    fields = {key: assign_fields(key) for key in dict.fromkeys(keys)}
    left = {
        "image_id": [fields[key][0] for key in keys],
        "file_name": [fields[key][1] for key in keys],
    }
    # Without a file name, an image goes by its id, which COCO's file names spell.
    right = {
        "image_id": [image.image_id for image in images],
        "file_name": [image.file_name or image.image_id for image in images],
    }
    return join_rows(
        left,
        right,
        [column for column, values in left.items() if any(v is not None for v in values)]
        or list(left),
        path_keys=["file_name"],
        left_name=row_name,
        right_name="images",
        max_unmatched_fraction=max_unmatched_fraction,
        allow_extra_rows=True,
    )


def _build_scenes(
    file: DetectionFile, listing: DetectionFile, min_score: float, class_ids: str | None
) -> list[Scene]:
    detections, categories = _name_detections(file, listing, class_ids)
    groups: dict[ImageKey, list[Detection]] = collections.defaultdict(list)
    for detection in detections:
        groups[detection.image].append(detection)
    scenes = [
        _build_scene(key, size, members, min_score, categories)
        for key, size, members in _merge_listed_images(groups, file, listing)
    ]
    boxed = [detection for detection in detections if detection.box]
    if dropped_count := len(boxed) - sum(len(scene.names) for scene in scenes):
        log.info("%s: dropped %d detection(s) under --min_score.", file.name, dropped_count)
    if any(detection.is_format_assumed for detection in boxed):
        _validate_xywh(scenes, boxed)
    if unsized_count := sum(not scene.has_size for scene in scenes):
        log.info(
            "%s: %d image(s) have no size, so their boxes' extent is used.",
            file.name,
            unsized_count,
        )
    return scenes


def _name_detections(
    file: DetectionFile, listing: DetectionFile, class_ids: str | None
) -> tuple[list[Detection], frozenset[str]]:
    """Gives each detection a name, and returns all the categories that could have occurred."""
    is_own_list = file.class_list and (file.numbering == "listed" or not listing.class_list)
    class_list = file.class_list if is_own_list else listing.class_list
    detections = file.detections
    if unnamed_ids := {d.class_id for d in detections if d.class_id is not None and not d.name}:
        if class_list is None:
            raise InputError(
                f"class id {min(unnamed_ids)} has no name; give --categories=FILE (data.yaml, a "
                f"COCO file, or one name per line), or --categories={COCO_CLASSES}"
            )
        names = resolve_class_ids(unnamed_ids, class_list, class_ids or file.numbering)
        detections = [
            d if d.name or d.class_id is None else d._replace(name=names[d.class_id])
            for d in detections
        ]
    categories = {detection.name for detection in detections if detection.name}
    if class_list:
        categories.update(class_list.names.values())
    elif {name.lower() for name in categories} <= {*COCO_NAMES, "n/a"}:
        categories.update(set(COCO_NAMES) - {name.lower() for name in categories})
    return detections, frozenset(categories)


def _merge_listed_images(
    groups: dict[ImageKey, list[Detection]], file: DetectionFile, listing: DetectionFile
) -> Iterable[tuple[ImageKey, tuple[float, float] | None, list[Detection]]]:
    """Returns each image's key, listed size and detections. Listed images may have none."""
    entries = file.images or listing.images
    keys = [_normalize_image_key(key) for key in groups]
    images = [_normalize_image_key(ImageKey(e["id"], e.get("file_name") or None)) for e in entries]
    positions = {image.image_id: index for index, image in enumerate(images)}
    indices = [None if key.file_name else positions.get(key.image_id) for key in keys]
    if len(positions) < len(images):
        raise InputError("two listed images have the same id")
    if images and None in indices:
        indices = _join_images(keys, images, "detections' images", 0 if file.images else 1)
    if not file.images and None in indices:  # the listing is of other images
        merged: dict[ImageKey, list[Detection]] = collections.defaultdict(list)
        for key, members in zip(keys, groups.values(), strict=True):
            merged[key] += members
        return ((key, None, members) for key, members in merged.items())
    by_index: dict[int | None, list[Detection]] = collections.defaultdict(list)
    for index, members in zip(indices, groups.values(), strict=True):
        by_index[index] += members
    if None in by_index:
        raise InputError(f"image {keys[indices.index(None)].image_id!r} is not among its images")
    return (
        (image, (entry["width"], entry["height"]), by_index[index])
        for index, (image, entry) in enumerate(zip(images, entries, strict=True))
    )


def _normalize_image_key(key: ImageKey) -> ImageKey:
    image_id = None if key.image_id is None else parse_image_id(key.image_id)
    return ImageKey(image_id, None if key.file_name is None else str(key.file_name))


def _build_scene(
    key: ImageKey,
    listed_size: tuple[float, float] | None,
    detections: Sequence[Detection],
    min_score: float,
    categories: frozenset[str],
) -> Scene:
    sizes = {detection.image_size for detection in detections} - {None} or {listed_size}
    size = sizes.pop()
    if sizes or (size and not all(0 < side < math.inf for side in size)):
        raise InputError(
            f"image {key.file_name or key.image_id!r} has an invalid size, or two sizes"
        )
    retained = [d for d in detections if d.box and (d.score is None or d.score >= min_score)]
    boxes = np.array([detection.box for detection in retained], float).reshape(-1, 4)
    right, bottom = (boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=1e-6).tolist()
    extent = right, bottom
    if size is None:
        size = (1.0, 1.0) if max(extent) <= _MAX_NORMALIZED_EXTENT else None
    elif len(boxes) and min(size) > 2 and not retained[0].is_format_assumed:
        size = (1.0, 1.0) if boxes.max() <= _MAX_NORMALIZED_EXTENT else size
    names = tuple(str(detection.name) for detection in retained)
    return Scene(
        key.image_id,
        key.file_name or "",
        size or extent,
        size is not None,
        names,
        boxes,
        categories,
    )


def _validate_xywh(scenes: Sequence[Scene], detections: Sequence[Detection]) -> None:
    """Rejects boxes of unstated format that are probably not COCO's x, y, width and height."""
    hint = "give --box_format=xywh, xyxy or cxcywh"
    if sized := [scene for scene in scenes if scene.has_size and scene.names]:
        boxes = np.concatenate([scene.boxes for scene in sized])
        sizes = np.repeat([scene.size for scene in sized], [len(s.names) for s in sized], axis=0)
        try:
            check_boxes(boxes, sizes.astype(float), np.arange(len(boxes)))
        except InputError as error:
            raise InputError(f"{str(error).partition(': ')[2]}. If so, {hint}") from None
    elif all(d.box and d.box[0] < d.box[2] and d.box[1] < d.box[3] for d in detections):
        is_coco_result = all(detection.class_id is not None for detection in detections)
        if len(detections) > 1 and not is_coco_result:
            raise InputError(
                f"all boxes could be corners as well as x, y, width and height; {hint}"
            )
