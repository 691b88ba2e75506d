"""Readers of detections: COCO, JSON, JSON Lines, tables, and YOLO and Pascal VOC directories."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from situated_jax.coco import detection_fields, schema, source
from situated_jax.coco.annotations import pause_garbage_collection
from situated_jax.coco.class_names import COCO_NAMES, ClassList
from situated_jax.coco.detection_fields import Detection, ImageKey, normalize_field, parse_record
from situated_jax.coco.schema import CategoryEntry, ImageEntry
from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.io import documents, numbers, rows, tables
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.sources import Source, format_location, get_source_name, is_dataframe
from situated_jax.io.text import read_lines, read_text

COCO_CLASSES = "coco80"  # a value of --categories
LIMIT_MB = 50  # for one label file or class list

_CLASS_LIST_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_NOT_LABEL_NAMES = ("classes.txt", "train.txt", "val.txt", "valid.txt", "test.txt")
_TABLE_SCHEMA = rows.Schema(
    [(*detection_fields.IMAGE_ID_FIELDS, *detection_fields.FILE_NAME_FIELDS)],
    [detection_fields.CLASS_FIELDS],
    normalize=normalize_field,
    should_respell=False,
)
# Only these keys are decoded, which skips the masks that make up most of a COCO file.
_Annotation = TypedDict(  # type: ignore[misc]
    "_Annotation",
    dict.fromkeys(
        (
            *("image_id", "file_name", "iscrowd", "bbox"),
            *detection_fields.CLASS_FIELDS,
            *detection_fields.SCORE_FIELDS,
        ),
        Any,
    ),
    total=False,
)


class _Listing(TypedDict, total=False):
    images: list[ImageEntry]
    categories: list[CategoryEntry]


class _CocoFile(_Listing, total=False):
    annotations: list[_Annotation]


class DetectionFile(NamedTuple):
    """The content of one file or directory."""

    name: str
    detections: list[Detection]
    images: Sequence[ImageEntry] = ()
    class_list: ClassList | None = None
    numbering: str | None = None  # of the class ids, if the format determines it


def read_detection_files(instances: Source, box_format: str | None) -> list[DetectionFile]:
    """Reads detections in any supported format.

    Args:
      instances: A file, a directory, COCO's zip, or a DataFrame.
      box_format: The format of boxes whose field names do not determine it.

    Returns:
      One item, or one for each instances file of a COCO directory or zip.

    Raises:
      InputError: With a line for each invalid detection.
    """
    name = get_source_name(instances)
    with pause_garbage_collection():
        if is_dataframe(instances):
            records = rows.iter_dataframe_rows(instances, _TABLE_SCHEMA)
            with error_context(name):
                return [DetectionFile(name, _parse_records(records, box_format))]
        path, suffix = as_path(instances), documents.get_suffix(instances)
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        if suffix in (".xml", ".txt") or (path.is_dir() and not _is_coco_directory(path)):
            return [_read_image_files(path, box_format)]
        if suffix in (".jsonl", ".ndjson"):
            return [DetectionFile(name, _read_json_lines(path, box_format))]
        if documents.FILE_TYPES.get(suffix) is documents.FileType.TABLE:
            return [DetectionFile(name, _read_table(path, box_format))]
        return [
            _read_json(name, opened, box_format) for opened in source.open_instances_files(path)
        ]


def read_listing(categories: PathLike) -> DetectionFile:
    """Reads the value of --categories.

    Args:
      categories: "coco80", a COCO file, a YOLO data.yaml, or a text file with one name per line.

    Returns:
      The classes and any images that it lists, without detections.
    """
    if categories == COCO_CLASSES:
        return DetectionFile(COCO_CLASSES, [], [], ClassList(dict(enumerate(COCO_NAMES)), True))
    path = as_path(categories)
    if documents.get_suffix(path) != ".json":
        return DetectionFile(str(path), [], [], _read_class_list(path))
    with source.open_file(path) as content:
        listing = schema.decode(content, _Listing)
        class_list = _parse_categories(listing.get("categories", []))
    return DetectionFile(str(path), [], listing.get("images", []), class_list)


def list_source_files(instances: PathLike) -> list[Path]:
    """Lists the files that `read_detection_files` reads.

    Args:
      instances: A file, a directory or COCO's zip.

    Returns:
      Their paths, sorted.
    """
    path = as_path(instances)
    if path.is_dir() and not _is_coco_directory(path):
        return [*filter(None, [_find_class_list(path)]), *_list_image_files(path)]
    return sorted(source.iter_annotation_files(path))


def _parse_records(
    records: Iterable[tuple[str, Any]], box_format: str | None, parent: Detection | None = None
) -> list[Detection]:
    """Parses records, each of which follows its location."""
    detections: list[Detection] = []
    errors = ErrorCollector()
    for location, record in records:
        try:
            detections += parse_record(record, box_format, parent)
        except InputError as error:
            errors.add(location, error)
    errors.raise_if_any()
    return detections


def _read_json(
    name: str,
    opened: contextlib.AbstractContextManager[bytes],
    box_format: str | None,
    parent: Detection | None = None,
) -> DetectionFile:
    with opened as content:
        document = schema.decode(content, _CocoFile | list[Any])  # type: ignore[arg-type]
        if isinstance(document, list):
            records = ((f"item {index}", record) for index, record in enumerate(document, 1))
            return DetectionFile(name, _parse_records(records, box_format, parent))
        if "annotations" not in document:
            records = _iter_image_records(schema.decode(content, dict[str, Any]))
            return DetectionFile(name, _parse_records(records, box_format, parent))
        annotations = document["annotations"]
        records = ((f"annotations[{index}]", record) for index, record in enumerate(annotations))
        return DetectionFile(
            name,
            _parse_records(records, box_format),
            document.get("images", []),
            class_list := _parse_categories(document.get("categories", [])),
            "listed" if class_list else None,
        )


def _iter_image_records(document: dict[str, Any]) -> Any:
    """Reads one image's record, or an object that maps file names to lists of detections."""
    if not document.keys().isdisjoint(detection_fields.NESTED_FIELDS):
        return [("the top-level object", document)]
    if not all(isinstance(value, list) for value in document.values()) or "images" in document:
        raise InputError("has no 'annotations', and does not map images to lists of detections")
    return [(repr(key), {"image": key, "detections": value}) for key, value in document.items()]


def _parse_categories(entries: list[CategoryEntry]) -> ClassList | None:
    names: dict[int, str] = {}
    for index, entry in enumerate(entries):
        if (previous := names.setdefault(entry["id"], entry["name"].strip())) != entry[
            "name"
        ].strip():
            raise InputError(f"categories[{index}]: id {entry['id']} is also {previous!r}")
    return ClassList(names) if names else None


def _read_json_lines(path: Path, box_format: str | None) -> list[Detection]:
    errors = ErrorCollector()
    with read_lines(path) as lines:
        records = list(rows.iter_json_lines(str(path), lines, errors))
    errors.raise_if_any()
    with error_context(path):
        return _parse_records(records, box_format)


def _read_table(path: Path, box_format: str | None) -> list[Detection]:
    table: dict[int, dict[str, Any]] = tables.read_rows(path, _TABLE_SCHEMA)
    for column in tables.get_header(table):
        is_numeric = normalize_field(column) in detection_fields.NUMERIC_FIELDS
        if is_numeric and any("," in row[column] for row in table.values()):
            filled = {line_number: row for line_number, row in table.items() if row[column]}
            for row, value in zip(
                filled.values(), numbers.read_column(path, filled, column), strict=True
            ):
                row[column] = value
    records = ((format_location(path, line_number), row) for line_number, row in table.items())
    return _parse_records(records, box_format)


def _is_coco_directory(directory: Path) -> bool:
    files = source.iter_annotation_files(directory)
    return any(file.name.lower().startswith("instances_") for file in files)


def _list_image_files(path: Path) -> list[Path]:
    """Lists the per-image files of the first format that occurs: VOC, YOLO or JSON."""
    if not path.is_dir():
        return [path]
    for suffix in (".xml", ".txt", ".json"):
        if files := [
            file
            for file in sorted(path.rglob(f"*{suffix}", case_sensitive=False))
            if file.name not in _NOT_LABEL_NAMES and not file.name.startswith((".", "README"))
        ]:
            return files
    raise InputError(f"{path}: has no instances_SPLIT.json, and no .xml, .txt or .json file")


def _read_image_files(path: Path, box_format: str | None) -> DetectionFile:
    """Reads a directory with one file per image. A file's relative path identifies its image."""
    root = path if path.is_dir() else path.parent
    files = _list_image_files(path)
    detections: list[Detection] = []
    errors = ErrorCollector()
    for file in files:
        image = Detection(ImageKey(file_name=_get_image_name(file, root)))
        with errors.catch():
            match file.suffix.lower():
                case ".xml":
                    detections += _read_voc(file, image)
                case ".txt":
                    detections += _read_yolo(file, image)
                case _:
                    content = _read_json(str(file), source.open_file(file), box_format, image)
                    if content.images:
                        raise InputError(
                            f"{file}: is a COCO file; give its path, not its directory"
                        )
                    detections += content.detections or [image]
    errors.raise_if_any()
    class_list_path = _find_class_list(root)
    class_list = _read_class_list(class_list_path) if class_list_path else None
    is_yolo = files[0].suffix.lower() == ".txt"
    return DetectionFile(str(path), detections, [], class_list, "from_0" if is_yolo else None)


def _get_image_name(file: Path, root: Path) -> str:
    """Maps train/labels/a.txt to train/images/a, if that directory exists, or else to train/a."""
    parts: list[str] = []
    for part in file.relative_to(root).with_suffix("").parts:
        if part.lower() not in ("labels", "annotations"):
            parts.append(part)
        elif root.joinpath(*parts, "images").is_dir():
            parts.append("images")
    return "/".join(parts)


def _read_yolo(file: Path, image: Detection) -> list[Detection]:
    image = image._replace(image_size=(1.0, 1.0))
    lines = read_text(file, LIMIT_MB).splitlines()
    with error_context(file):
        return [image, *_parse_records(_iter_yolo_records(lines), None, image)]


def _iter_yolo_records(lines: Iterable[str]) -> Iterator[tuple[str, Mapping[str, str]]]:
    for line_number, line in enumerate(lines, start=1):
        if not (values := line.split()):
            continue
        is_normalized = all(
            re.fullmatch(r"-?[01](\.\d*)?|-?\.\d+|[\d.]+e-\d+", v) for v in values[1:5]
        )
        if len(values) not in (5, 6) or not is_normalized:
            raise InputError(
                f"line {line_number}: expected 'class x_center y_center width height [confidence]' "
                f"with coordinates from 0 to 1, got {line!r:.60}"
            )
        fields = ("class", "cx", "cy", "w", "h", "confidence")
        yield f"line {line_number}", dict(zip(fields, values, strict=False))


def _read_voc(file: Path, image: Detection) -> list[Detection]:
    from defusedxml import DefusedXmlException, ElementTree

    with error_context(file):
        try:
            root = ElementTree.parse(file).getroot()
        except (ElementTree.ParseError, DefusedXmlException) as error:
            raise InputError(f"invalid XML: {error}") from None
        if root.tag != "annotation":
            raise InputError(f"expected Pascal VOC's root element <annotation>, got <{root.tag}>")
        objects = [
            {child.tag: child.text for child in element}
            | {"bndbox": {child.tag: child.text for child in element.iterfind("bndbox/*")}}
            for element in root.iterfind("object")
        ]
        size = {side: root.findtext(f"size/{side}") for side in ("width", "height")}
        record = {"objects": objects} | (size if "0" not in size.values() else {})
        return list(parse_record(record, None, image))


def _find_class_list(directory: Path) -> Path | None:
    """Searches the directory, and the data set's root if the directory is such as labels/train."""
    directory = directory.resolve()
    for name in _CLASS_LIST_NAMES:
        if (directory / name).is_file():
            return directory / name
    is_subdirectory = re.fullmatch(r"labels|(train|val|valid|test)\d*", directory.name)
    return _find_class_list(directory.parent) if is_subdirectory else None


def _read_class_list(path: Path) -> ClassList:
    text = read_text(path, LIMIT_MB)
    names: Any = [line.strip() for line in text.strip().splitlines()]
    if documents.get_suffix(path) in (".yaml", ".yml"):
        import yaml

        try:  # BaseLoader keeps a class named "no" as text
            document = yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(f"{path}: invalid YAML: {' '.join(str(error).split())}") from None
        names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    is_valid = isinstance(names, dict) and names and all(map(str.isdecimal, names))
    if not (is_valid and all(isinstance(name, str) for name in names.values())):
        raise InputError(f"{path}: expected 'names', as a list or by integer id")
    return ClassList({int(index): name for index, name in names.items()}, is_positional=True)
