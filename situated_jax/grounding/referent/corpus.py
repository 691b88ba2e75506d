"""Reading labelled referring expressions, and splitting them by image."""

import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.coco import detections, splits
from situated_jax.coco.detection_fields import ImageKey
from situated_jax.coco.detection_formats import list_source_files
from situated_jax.coco.schema import ImageId
from situated_jax.coco.words import tokenise
from situated_jax.errors import ErrorCollector, InputError
from situated_jax.grounding.config import Config
from situated_jax.grounding.referent.data import NO_REFERENT, Expression, Scene
from situated_jax.grounding.referent.inference import validate_query
from situated_jax.io.checksums import combine_checksums, compute_checksum
from situated_jax.io.paths import split_paths
from situated_jax.io.records import Record, Records

log = logging.getLogger(__name__)

DATA_SETTINGS = ("model", "expressions", "instances", "test", "validation", "encoder", "generated")
TEXT_FIELDS = ("sentence", "phrase", "expression", "caption", "text")
MIN_SCORE = 0.3  # of a detection that counts as an object
MIN_IOU = 0.5  # between a labelled `bbox` and the image's box that it stands for
MAX_UNMATCHED_FRACTION = 0.5


class Corpus(NamedTuple):
    """Human expressions in three splits that share no image."""

    train: list[Expression]
    validation: list[Expression]
    test: list[Expression]


class _Row(NamedTuple):
    image_id: ImageId
    expression: Expression


def read_corpus(config: Config) -> Corpus:
    """Reads the files of `config`, and holds out the fraction `config.validation` of the images."""
    scenes = detections.read_scenes(str(config.instances), MIN_SCORE)
    rows = _read_rows(str(config.expressions), scenes)
    test_rows = _read_rows(config.test, scenes) if config.test else []
    test_ids = {row.image_id for row in test_rows}
    training_rows = [row for row in rows if row.image_id not in test_ids]
    if len(training_rows) < len(rows):
        log.warning(
            "Skipped %d expression(s) about --test's images.", len(rows) - len(training_rows)
        )
    if len({row.image_id for row in training_rows}) < 2:
        raise InputError("--expressions: expected at least 2 images that are not in --test")
    captions = [splits.Caption(row.image_id, row.expression.words) for row in training_rows]
    _, held_out = splits.split_by_image(captions, config.validation)
    validation_ids = {caption.image_id for caption in held_out}
    row_splits = (
        [row for row in training_rows if row.image_id not in validation_ids],
        [row for row in training_rows if row.image_id in validation_ids],
        test_rows,
    )
    log.info("Expressions: %d to train, %d to validate, %d to test.", *map(len, row_splits))
    return Corpus(*([row.expression for row in split] for split in row_splits))


def compute_checksums(config: Config) -> dict[str, str]:
    """Returns a checksum for each setting of `config` that names files."""
    sources = split_paths(str(config.instances))
    files: dict[str, Sequence[Any]] = {
        "expressions": _open_records(str(config.expressions)).files,
        "test": _open_records(config.test).files if config.test else [],
        "instances": [path for source in sources for path in list_source_files(source)],
    }
    return {name: combine_checksums(map(compute_checksum, paths)) for name, paths in files.items()}


def _read_rows(paths: str, scenes: Sequence[detections.Scene]) -> list[_Row]:
    records = list(_open_records(paths))
    keys = [
        ImageKey(record.fields["image_id"], record.fields.get("file_name")) for record in records
    ]
    matches = detections.match_scenes(keys, scenes, "expressions", MAX_UNMATCHED_FRACTION)
    normalized: dict[int, Scene] = {}  # one object per image, by the identity of its source
    rows, errors = [], ErrorCollector()
    for record, image in zip(records, matches, strict=True):
        if image is None:
            continue
        scene = normalized.setdefault(id(image), Scene(image.names, image.normalized_boxes))
        with errors.catch(record.location):
            if expression := _parse_record(record, scene, image.size):
                rows.append(_Row(image.image_id or image.file_name, expression))
    errors.raise_if_any()
    skipped_count = len(records) - len(rows)
    cause = f"have no image, no words, or a bbox that matches no box at IoU {MIN_IOU}"
    if not rows or skipped_count > MAX_UNMATCHED_FRACTION * len(records):
        raise InputError(
            f"{paths}: {skipped_count} of {len(records)} expressions {cause}; "
            "bbox must be x, y, width and height, in the units of --instances"
        )
    if skipped_count:
        log.warning("Skipped %d of %d expressions that %s.", skipped_count, len(records), cause)
    return rows


def _open_records(paths: str) -> Records:
    required_fields = "image_id", "bbox"
    return Records(split_paths(paths), default_text_fields=TEXT_FIELDS, required=required_fields)


def _parse_record(record: Record, scene: Scene, size: tuple[float, float]) -> Expression | None:
    words, bbox = tokenise(record.text), _parse_bbox(record.fields["bbox"])
    validate_query(scene, words)
    if not (words and scene.names):
        return None
    referent_index = NO_REFERENT
    if bbox is not None:
        overlaps = _compute_ious(scene.boxes, bbox / (*size, *size))
        if overlaps.max() < MIN_IOU:
            return None
        referent_index = int(overlaps.argmax())
    return Expression(scene, words, referent_index, True, str(record.fields.get("source") or ""))


def _parse_bbox(raw_value: Any) -> Float[np.ndarray, " 4"] | None:
    """Parses a list or its text. An empty value means that the expression is true of no box."""
    if raw_value is None or raw_value == "":
        return None
    cells: Sequence[Any] = raw_value
    if not isinstance(raw_value, list):
        cells = re.split(r"[\s,;]+", str(raw_value).strip("[]() "))
    try:
        bbox = np.array(cells, float).reshape(4)
    except TypeError, ValueError:
        bbox = np.zeros(4)
    if not (np.isfinite(bbox).all() and (bbox[2:] > 0).all()):
        raise InputError(f"bbox: expected x, y, width > 0 and height > 0, got {raw_value!r:.60}")
    return bbox


def _compute_ious(
    boxes: Float[np.ndarray, "boxes 4"], bbox: Float[np.ndarray, " 4"]
) -> Float[np.ndarray, " boxes"]:
    ends = np.minimum(boxes[:, :2] + boxes[:, 2:], bbox[:2] + bbox[2:])
    intersections = (ends - np.maximum(boxes[:, :2], bbox[:2])).clip(0).prod(axis=1)
    return intersections / (boxes[:, 2:].prod(axis=1) + bbox[2:].prod() - intersections)
