"""The fields in which detectors and annotation tools write a detection."""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from situated_jax.errors import InputError

BOX_FORMATS = ("xywh", "xyxy", "cxcywh")
DEFAULT_BOX_FIELD = "bbox"  # COCO's, so xywh unless --box_format says otherwise

# Field names are compared in lower case, without separators.
FILE_NAME_FIELDS = ("file_name", "image_path", "image_name", "image", "path", "file")
IMAGE_ID_FIELDS = ("image_id", "frame_index", "frame")
# Any of these may hold a name or an integer id.
CLASS_FIELDS = (
    *("category_name", "class_name", "label_name", "category", "label", "class", "name"),
    *("category_id", "class_id", "label_id", "cls"),
)
SCORE_FIELDS = ("score", "confidence", "conf", "probability", "prob", "detection_score")
NESTED_FIELDS = ("detections", "predictions", "objects", "boxes")
# The format of each field that holds a whole box, or None if its name does not determine one.
BOX_FIELDS = {"xyxy": "xyxy", "bbox_2d": "xyxy", "bndbox": None, "box": None, "bbox": None}
_COORDINATE_FIELDS: dict[tuple[str, ...], str | None] = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("xcenter", "ycenter", "width", "height"): "cxcywh",
    ("cx", "cy", "w", "h"): "cxcywh",
    ("left", "top", "width", "height"): "xywh",
    ("xmin", "ymin", "width", "height"): "xywh",
    ("x", "y", "width", "height"): None,
    ("x", "y", "w", "h"): None,
}
NUMERIC_FIELDS = frozenset(
    {name for names in _COORDINATE_FIELDS for name in names}
    | {"imagewidth", "imageheight", "detectionscore", *SCORE_FIELDS}
)

type Box = tuple[float, float, float, float]  # x, y, width, height


class ImageKey(NamedTuple):
    """What identifies an image in a file. At least one field is set."""

    image_id: Any = None
    file_name: str | None = None


class Detection(NamedTuple):
    """One box, or with `box` None, an image that has no box."""

    image: ImageKey
    image_size: tuple[float, float] | None = None
    box: Box | None = None
    name: str | None = None
    class_id: int | None = None
    score: float | None = None
    is_format_assumed: bool = False  # neither the file nor --box_format gives the box's format


@functools.lru_cache(maxsize=1024)
def normalize_field(name: str) -> str:
    """Normalizes a field name for comparison.

    Args:
      name: For example "X_Min".

    Returns:
      For example "xmin".
    """
    return re.sub(r"[\s_.-]", "", str(name).lower())


def parse_record(
    record: Mapping[str, Any], box_format: str | None, parent: Detection | None = None
) -> Iterator[Detection]:
    """Parses one detection, or an image's record with a list of detections.

    Args:
      record: A JSON object or a table's row.
      box_format: One of `BOX_FORMATS`, for boxes whose field names do not determine the format.
      parent: The image of the enclosing record or file.

    Yields:
      The detections, except crowds. An image without a box yields one whose `box` is None.

    Raises:
      InputError: A field is missing or invalid.
    """
    if not isinstance(record, Mapping):
        raise InputError(f"expected an object with a box, got {record!r:.40}")
    fields = {normalize_field(key): value for key, value in record.items() if _is_set(value)}
    layout = _find_field_layout(tuple(fields))
    file_name = str(fields[layout.file_name]) if layout.file_name else None
    image = ImageKey(fields.get(layout.image_id), file_name)
    if image == ImageKey():
        if parent is None:
            raise InputError("has no field 'image_id' or 'file_name'")
        image = parent.image
    raw_box = _get_raw_box(fields, layout)
    size = _parse_image_size(fields, layout, raw_box) or (parent.image_size if parent else None)
    if raw_box is None or _is_crowd(fields):
        if raw_box is None and layout.classes and not layout.nested:
            raise InputError("has no box, such as 'bbox' or 'xmin', 'ymin', 'xmax' and 'ymax'")
        yield (empty := Detection(image, size))
        children = fields.get(layout.nested, ())
        if not hasattr(children, "__iter__"):
            raise InputError(f"{layout.nested!r} must be a list, got {children!r:.40}")
        for child in children:
            yield from parse_record(child, box_format, empty)
        return
    values, stated_format = raw_box
    if not (stated_format or box_format) and layout.box not in (None, DEFAULT_BOX_FIELD):
        raise InputError(f"the format of {layout.box!r} is unknown; give --box_format")
    score = _parse_number(fields[layout.score], layout.score) if layout.score else None
    if score is not None and not 0 <= score <= 1:
        raise InputError(f"{layout.score} must be from 0 to 1, got {score:g}")
    yield Detection(
        image,
        size,
        _convert_box(values, stated_format or box_format or "xywh"),
        *_parse_class(fields, layout),
        score,
        is_format_assumed=not (stated_format or box_format),
    )


class _FieldLayout(NamedTuple):
    """The fields that hold each property, for one set of field names."""

    image_id: Any
    file_name: str | None
    classes: tuple[str, ...]
    score: str | None
    nested: Any
    box: str | None
    coordinates: tuple[str, ...] | None


@functools.lru_cache(maxsize=256)
def _find_field_layout(names: tuple[str, ...]) -> _FieldLayout:
    def find_fields(candidates: Any) -> tuple[str, ...]:
        return tuple(name for name in map(normalize_field, candidates) if name in names)

    def find_field(candidates: Any) -> str | None:
        return next(iter(find_fields(candidates)), None)

    return _FieldLayout(
        find_field(IMAGE_ID_FIELDS),
        find_field(FILE_NAME_FIELDS),
        find_fields(CLASS_FIELDS),
        find_field(SCORE_FIELDS),
        find_field(NESTED_FIELDS),
        find_field(BOX_FIELDS),
        next((group for group in _COORDINATE_FIELDS if set(group) <= set(names)), None),
    )


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, str) and not value.strip())


def _is_crowd(fields: Mapping[str, Any]) -> bool:
    return str(fields.get("iscrowd")).lower() in ("1", "1.0", "true")


def _get_raw_box(
    fields: Mapping[str, Any], layout: _FieldLayout
) -> tuple[list[float], str | None] | None:
    """Returns the four numbers of the box, and their format if the field names determine it."""
    if layout.box is None:
        if layout.coordinates is None:
            return None
        values = [_parse_number(fields[name], name) for name in layout.coordinates]
        return values, _COORDINATE_FIELDS[layout.coordinates]
    value = fields[layout.box]
    if isinstance(value, str):  # a table's cell: "[1, 2, 3, 4]" or "{'xmin': 1, ...}"
        pairs = re.findall(r"(\w+)['\"]\s*:\s*([^,}]+)", value)
        value = dict(pairs) or re.split(r"[\s,;]+", value.strip("[]() "))
    if isinstance(value, Mapping):
        nested = {normalize_field(key): item for key, item in value.items()}
        raw_box = _get_raw_box(nested, _find_field_layout(tuple(nested))._replace(box=None))
    elif hasattr(value, "__len__") and len(value) == 4:
        stated_format = {normalize_field(name): form for name, form in BOX_FIELDS.items()}[
            layout.box
        ]
        raw_box = [_parse_number(item, layout.box) for item in value], stated_format
    else:
        raw_box = None
    if raw_box is None:
        raise InputError(f"{layout.box!r} must be four numbers, got {fields[layout.box]!r:.60}")
    return raw_box


def _parse_image_size(
    fields: Mapping[str, Any], layout: _FieldLayout, raw_box: Any
) -> tuple[float, float] | None:
    names = ("imagewidth", "imageheight")
    if "imagewidth" not in fields and "width" not in (layout.coordinates or ()):
        names = ("width", "height")
    if not all(name in fields for name in names):
        return None
    width, height = (_parse_number(fields[name], name) for name in names)
    if names[0] == "width" and raw_box:  # beside a box, these may be the box's own sides
        (x, y, third, fourth), stated_format = raw_box
        sides = (third - x, fourth - y) if stated_format == "xyxy" else (third, fourth)
        if math.isclose(sides[0], width, rel_tol=0.01) and math.isclose(
            sides[1], height, rel_tol=0.01
        ):
            return None
    if min(width, height) <= 0:
        raise InputError(f"the image's size must be positive, got {width:g} × {height:g}")
    return width, height


def _parse_class(fields: Mapping[str, Any], layout: _FieldLayout) -> tuple[str | None, int | None]:
    name = class_id = None
    for field in layout.classes:
        value = fields[field]
        if type(value) is int:
            class_id = value if class_id is None else class_id
        elif match := re.fullmatch(r"\s*(\d{1,9})(?:\.0+)?\s*", str(value)):
            class_id = int(match[1]) if class_id is None else class_id
        else:
            name = name or str(value).strip()
    if name is None and class_id is None:
        raise InputError("has no field 'category', 'label' or 'category_id'")
    return name, class_id


def _parse_number(value: Any, field: str) -> float:
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{field}: expected a finite number, got {value!r:.40}")
    return number


def _convert_box(values: list[float], box_format: str) -> Box:
    x, y, width, height = values
    if box_format == "xyxy":
        width, height = width - x, height - y
    elif box_format == "cxcywh":
        x, y = x - width / 2, y - height / 2
    if width < 0 or height < 0:
        raise InputError(f"the box {values} has a negative width or height as {box_format}")
    return x, y, width, height
