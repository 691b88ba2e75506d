"""Parsing the fields that we use from COCO files. Masks, the bulk of a file, are skipped."""

import re
from typing import Any, NotRequired, TypedDict

import msgspec

from situated_jax.errors import InputError
from situated_jax.io.text import decode_text

type ImageId = int | str


class ImageEntry(TypedDict):
    id: ImageId
    width: float
    height: float
    file_name: NotRequired[Any]


class BoxEntry(TypedDict):
    image_id: ImageId
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: NotRequired[int | bool | None]


class CategoryEntry(TypedDict):
    id: int
    name: str


class InstancesFile(TypedDict):
    images: list[ImageEntry]
    annotations: list[BoxEntry]
    categories: list[CategoryEntry]


class CaptionEntry(TypedDict):
    image_id: ImageId
    caption: str


class CaptionsFile(TypedDict):
    annotations: list[CaptionEntry]


# The likely cause, by a pattern in msgspec's message.
_HINTS = {
    "^Expected `object`, got `array`$": "a list, such as detection results, not an annotation file",
    r"field `(bbox|category_id|caption)` - at `\$.annotations\[0\]`": (
        "are the captions and instances files swapped?"
    ),
    r"\.bbox": "a box must be four finite numbers",
    "truncated": "was the copy or download interrupted?",
}


def decode[T](content: bytes, schema: type[T]) -> T:
    """Parses the fields of `schema` from a file's bytes. Numbers may be written as strings."""
    text = decode_text(content, "encoding")
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(_add_context(str(error), text)) from None


def _add_context(message: str, text: str) -> str:
    """Extends msgspec's message with the text near the error, or with its likely cause."""
    if match := re.search(r"\(byte (\d+)\)", message):
        offset = int(match[1])
        context = text[: offset + 15].encode()[max(offset - 30, 0) : offset + 15]
        finite = "; numbers must be finite" if re.search(b"NaN|Infinity", context) else ""
        return f"{message}, near {repr(context).removeprefix('b')}{finite}"
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, message)]
    return "; ".join([message, *hints])
