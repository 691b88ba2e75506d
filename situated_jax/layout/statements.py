"""Files of statements: each record has a sentence, an image and optionally a label."""

from collections.abc import Mapping, Sequence
from typing import Any

from situated_jax.coco.annotations import parse_image_id
from situated_jax.coco.detection_fields import ImageKey, normalize_field
from situated_jax.errors import ErrorCollector, InputError
from situated_jax.io.records import Record, Records, Sources

SENTENCE_FIELDS = ("sentence", "caption", "text", "phrase", "prompt", "statement")
FILE_NAME_FIELDS = ("file_name", "image", "image_path", "image_name")
OUTPUT_FIELDS = ("unchecked",)

_LABELS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "no"), False
)


def read_records(sources: Sources) -> list[Record]:
    """Reads statements.

    Args:
      sources: Tables, JSON Lines or a DataFrame.

    Returns:
      At least one record.
    """
    records = list(
        Records(sources, default_text_fields=SENTENCE_FIELDS, output_fields=OUTPUT_FIELDS)
    )
    if not records:
        raise InputError("--statements has no rows")
    return records


def read_sentences(sources: Sources) -> Records:
    """Reads sentences that need no image.

    Args:
      sources: Plain text with one sentence per line, tables, JSON Lines or a DataFrame.

    Returns:
      The records, which are read lazily.
    """
    return Records(
        sources, unit="line", default_text_fields=SENTENCE_FIELDS, output_fields=OUTPUT_FIELDS
    )


def get_image_keys(records: Sequence[Record]) -> list[ImageKey]:
    """Extracts the fields that identify each record's image.

    Args:
      records: The output of `read_records`.

    Returns:
      One key per record. Empty cells are None.

    Raises:
      InputError: With a line for each record that has no such field.
    """
    keys, errors = [], ErrorCollector()
    for record in records:
        try:
            keys.append(_parse_image_key(record.fields))
        except InputError as error:
            errors.add(record.location, error)
    errors.raise_if_any()
    return keys


def get_labels(records: Sequence[Record]) -> list[bool]:
    """Extracts each record's `label`.

    Args:
      records: The output of `read_records`.

    Returns:
      One truth value per record.

    Raises:
      InputError: With a line for each record whose label is missing or invalid.
    """
    labels, errors = [], ErrorCollector()
    for record in records:
        raw_label = _normalize_fields(record.fields).get("label")
        if (label := _LABELS.get(str(raw_label).strip().lower())) is None:
            errors.add(record.location, f"label must be 1, 0, true or false, got {raw_label!r:.40}")
        labels.append(bool(label))
    errors.raise_if_any()
    return labels


def _normalize_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {normalize_field(name): value for name, value in fields.items()}


def _parse_image_key(raw_fields: Mapping[str, Any]) -> ImageKey:
    fields = _normalize_fields(raw_fields)
    name_fields = [name for name in map(normalize_field, FILE_NAME_FIELDS) if name in fields]
    if "imageid" not in fields and not name_fields:
        raise InputError("has no field 'image_id', 'image' or 'file_name'")
    image_id = fields.get("imageid")
    file_name = next((fields[name] for name in name_fields if fields[name] not in (None, "")), None)
    return ImageKey(
        None if image_id in (None, "") else parse_image_id(image_id),
        None if file_name is None else str(parse_image_id(file_name)),
    )
