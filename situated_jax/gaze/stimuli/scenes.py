"""The objects on each trial's screen, and the areas of interest that select some of them."""

import functools
import logging
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from situated_jax.errors import InputError, format_suggestion
from situated_jax.gaze.stimuli import columns
from situated_jax.gaze.stimuli.columns import Row, get_values, normalize_column
from situated_jax.gaze.stimuli.words import (
    IMAGE_SUFFIX,
    get_image_stem,
    is_same_word,
    parse_object_name,
)
from situated_jax.io import tables
from situated_jax.io.sources import Source, get_source_name

log = logging.getLogger(__name__)

MAX_OBJECTS = 50
MAX_BOXES = 200
_BLANKS = frozenset({"na", "n/a", "-", "none", "blank", "empty"})
_POSITION_VALUE = re.compile(
    r"(top|bottom|upper|lower)?(left|right)|top|bottom|up|down|cent(er|re)|middle|[tbul]?[lr]"
)
_NON_OBJECT_IMAGE_COLUMN = re.compile(
    r"screen|display|background|^bg|slide|array|scene|mask|fix|cross|feedback|instruction|preview"
)
_ALWAYS_AREAS = ("target", "competitor", "distractor")
_NEVER_AREAS = ("scene", "sentence", "condition", "item", "trial", "list")


class Scene(NamedTuple):
    """A trial's objects: as the table spells them, and by their spoken names."""

    labels: tuple[str, ...]
    names: tuple[str, ...]

    def find_object(self, label: str) -> int | None:
        """Returns the position of the object with this label or name, if there is exactly one."""
        position = find_object(label, self.labels)
        if position is None and self.names != self.labels:
            return find_object(label, self.names)
        return position

    def find_members(self, cell: str) -> list[int]:
        """Returns the positions of the objects that `cell` lists, or raises `InputError`."""
        members = []
        for label in split_objects(cell):
            positions = [self.find_object(label)]
            if None in positions:  # several objects may be separated by spaces
                positions = [self.find_object(word) for word in label.split()]
            if None in positions:
                name = parse_object_name(label)
                if sum(parse_object_name(other) == name for other in self.names) > 1:
                    raise InputError(
                        f"{label[:50]!r} is in the scene more than once; "
                        f"number the objects, as in '{name} 1; {name} 2'"
                    )
                hint = format_suggestion(label, self.labels)
                raise InputError(f"{label[:50]!r} is not in the scene{hint}")
            members += [position for position in positions if position is not None]
        return members


@functools.lru_cache(2**16)
def split_objects(cell: str) -> tuple[str, ...]:
    """Splits a cell at semicolons, commas and bars. Placeholders such as "NA" are dropped."""
    is_list_literal = cell.startswith("[") and cell.endswith("]")
    labels = (
        label.strip("[]'\" " if is_list_literal else None) for label in re.split(r"[;,|]", cell)
    )
    return tuple(
        label
        for label in labels
        if (name := str(parse_object_name(label)))
        and (name if IMAGE_SUFFIX.search(label) else label.lower()) not in _BLANKS
    )


def find_object(label: str, objects: Sequence[str]) -> int | None:
    """Finds the one object that matches `label`: exactly, by name, or by name in either number."""
    if label in objects:
        return objects.index(label) if objects.count(label) == 1 else None
    name = parse_object_name(label)
    names = list(map(parse_object_name, objects))
    positions = (
        [position for position, other in enumerate(objects) if _is_same_file(label, other)]
        or [position for position, other in enumerate(names) if other == name]
        or [
            position
            for position, other in enumerate(names)
            if name.words
            and other.words[:-1] == name.words[:-1]
            and is_same_word(other.head, name.head)
            and (not name.attributes or name.attributes == other.attributes)
        ]
    )
    if len(positions) != 1:
        return None
    # File names lose their digits when parsed, but pic01.png is not pic02.png.
    match = objects[positions[0]]
    are_files = IMAGE_SUFFIX.search(label) and IMAGE_SUFFIX.search(match)
    numbers = [re.findall(r"[1-9]\d*", get_image_stem(path)) for path in (label, match)]
    return None if are_files and all(numbers) and numbers[0] != numbers[1] else positions[0]


def resolve_position_references(rows: tables.Rows) -> tables.Rows:
    """Replaces a target such as "left" or "2" with the cell of the column `left` or `image2`."""
    positions = [name for name in tables.get_header(rows) if columns.is_position_column(name)]
    targets = columns.find_columns(rows, r"target") or columns.find_columns(
        rows, r"target(pos|position|loc|location|side|ia|aoi|quadrant|index)"
    )
    has_target = any(
        columns.is_role_column(name) and columns.find_target_column([name]) and name not in targets
        for name in tables.get_header(rows)
    )
    if not targets or has_target or len(positions) < 2:
        return rows
    target, references = targets[0], {"": ""}
    for cell in set(get_values(rows, target)):
        key = normalize_column(cell)
        pattern = (
            rf"\D+{key}\D*" if key.isdecimal() else rf"(image|img|pic\w*?)?{key}(im\w*|pic\w*)?"
        )
        matches = [name for name in positions if re.fullmatch(pattern, normalize_column(name))]
        if len(matches) != 1:
            return rows
        references[cell] = matches[0]
    log.info("%s gives the target's position, among %s.", target, ", ".join(positions))
    name = target if normalize_column(target) == "target" else "target"
    return {
        line_number: row | {name: row.get(references[row[target]], "")}
        for line_number, row in rows.items()
    }


def find_scene_columns(source: Source, rows: tables.Rows, areas: str | None) -> list[str]:
    """Finds the columns that list a trial's objects.

    Args:
      source: The table, for messages.
      rows: Its rows.
      areas: The value of --areas.

    Returns:
      The column `scene`, or else those that appear to hold objects and those in `areas`.
    """
    scene = tables.find_column(rows, "scene")
    if scene and not _has_display_images(rows, scene):
        return [scene]
    detected = [name for name in tables.get_header(rows) if _has_objects(rows, name)]
    names = list(dict.fromkeys([*detected, *_parse_areas(source, rows, areas)]))
    counts = [len({x for n in names for x in split_objects(row[n])}) for row in rows.values()]
    if max(counts) < 2:
        detail = f"only {', '.join(names)} appears" if names else "no column appears"
        raise InputError(
            f"{get_source_name(source)}: {detail} to hold objects; name all such columns, as in "
            "--columns=target=Pic1,distractor1=Pic2 or --columns=scene=Pic1+Pic2. "
            f"The columns are {', '.join(tables.get_header(rows)):.300}"
        )
    for name in tables.get_header(rows):
        if name not in names and _has_unlisted_objects(rows, name, names):
            raise InputError(
                f"{get_source_name(source)}: the column {name} may hold objects; give "
                f"--columns=scene={'+'.join([*names, name])} or --columns=ignore={name}"
            )
    log.info("The objects are those of the columns %s.", ", ".join(names))
    return names


def read_scene(
    row: Row, scene_columns: Sequence[str], names: Mapping[str, str], has_boxes: bool
) -> Scene:
    """Reads a trial's objects.

    Args:
      row: The trial's cells.
      scene_columns: The result of `find_scene_columns`.
      names: The spoken name of each label.
      has_boxes: Whether each object has a box. Otherwise, repeated objects are merged, as are a
        name and an image with that name.

    Returns:
      The objects, in the order of the columns.
    """
    labels = [label for column in scene_columns for label in split_objects(row[column])]
    if not has_boxes:
        images = [label for label in labels if IMAGE_SUFFIX.search(label)]
        image_scene = Scene(tuple(images), tuple(names[label] for label in images))
        image_names = set(map(parse_object_name, image_scene.names))
        unique_labels: dict[str, str] = {}
        for label in labels:
            is_alias = parse_object_name(names[label]) in image_names or any(
                _is_same_file(label, image) for image in images
            )
            if label in images or not is_alias:
                unique_labels.setdefault(label.lower(), label)
        labels = list(unique_labels.values())
    if not labels:
        raise InputError(f"{', '.join(scene_columns)}: has no objects")
    if len(labels) > (limit := MAX_BOXES if has_boxes else MAX_OBJECTS):
        raise InputError(f"{len(labels)} objects are more than the limit of {limit}")
    return Scene(tuple(labels), tuple(names[label] for label in labels))


def find_area_columns(
    source: Source, rows: tables.Rows, scenes: Mapping[int, Scene], areas: str | None
) -> list[str]:
    """Finds the columns that are areas of interest.

    Args:
      source: The table, for messages.
      rows: Its rows.
      scenes: The objects of each valid row.
      areas: The value of --areas.

    Returns:
      The columns in `areas`, or by default those whose cells name objects of the scene.
    """
    if areas:
        return _parse_areas(source, rows, areas)
    names = [name for name in tables.get_header(rows) if _is_area(rows, scenes, name)]
    # If objects have roles, their screen positions are not of interest.
    return [name for name in names if not columns.is_position_column(name)] or names


def _is_same_file(first: str, second: str) -> bool:
    return get_image_stem(first).lower() == get_image_stem(second).lower()


def _parse_areas(source: Source, rows: tables.Rows, areas: str | None) -> list[str]:
    return [tables.require_column(source, rows, name) for name in areas.split(",")] if areas else []


def _has_display_images(rows: tables.Rows, column: str) -> bool:
    """Returns whether each cell is one image, which must then show the whole scene."""
    cells = [split_objects(cell) for cell in get_values(rows, column)]
    return bool(cells) and all(len(cell) == 1 and IMAGE_SUFFIX.search(cell[0]) for cell in cells)


def _get_possible_objects(rows: tables.Rows, column: str) -> list[str]:
    """Returns the cells of `column`, or none if they are numbers, positions, booleans or audio."""
    cells = [cell for cell in get_values(rows, column) if split_objects(cell)]
    keys = set(map(normalize_column, cells))
    is_positional = all(key.isdecimal() or _POSITION_VALUE.fullmatch(key) for key in keys)
    is_boolean = keys <= {"yes", "no", "y", "n", "true", "false"}
    has_audio = any(map(columns.AUDIO_SUFFIX.search, cells))
    return [] if is_positional or is_boolean or has_audio else cells


def _has_unlisted_objects(rows: tables.Rows, column: str, scene_columns: Sequence[str]) -> bool:
    """Returns whether a column such as target_animal mostly names things that the scene lacks."""
    if not (columns.has_role_word(column) and (cells := _get_possible_objects(rows, column))):
        return False
    labels = {label for name in scene_columns for label in get_values(rows, name)}
    names = set(map(parse_object_name, labels))
    return 2 * sum(parse_object_name(cell) not in names for cell in cells) > len(cells)


def _has_objects(rows: tables.Rows, column: str) -> bool:
    if not (cells := _get_possible_objects(rows, column)):
        return False
    if columns.is_role_column(column):
        return True
    if _NON_OBJECT_IMAGE_COLUMN.search(normalize_column(column)):
        return False
    # A single column such as `image` next to columns of names is a picture of the whole display.
    if re.fullmatch(r"image|img|pic|picture", normalize_column(column)):
        return not _has_display_images(rows, column) or not _has_named_objects(rows)
    return columns.is_position_column(column) or all(map(IMAGE_SUFFIX.search, cells))


def _has_named_objects(rows: tables.Rows) -> bool:
    role_columns = list(filter(columns.is_role_column, tables.get_header(rows)))
    cells = [cell for column in role_columns for cell in get_values(rows, column)]
    return len(role_columns) > 1 and not any(map(IMAGE_SUFFIX.search, cells))


def _is_area(rows: tables.Rows, scenes: Mapping[int, Scene], column: str) -> bool:
    """Half of the cells must name objects, so that a typo in another is reported as an error."""
    if column.lower() in _ALWAYS_AREAS + _NEVER_AREAS:
        return column.lower() in _ALWAYS_AREAS
    line_numbers = [number for number in scenes if split_objects(rows[number][column])]
    # A column of spoken words is an area only if all of them are names.
    is_spoken = re.fullmatch(r"noun|subject|verb|.*word", normalize_column(column))
    max_invalid_count = 0 if is_spoken else len(line_numbers) / 2
    invalid_count = 0
    for line_number in line_numbers:
        try:
            scenes[line_number].find_members(rows[line_number][column])
        except InputError:
            invalid_count += 1
            if invalid_count > max_invalid_count:
                return False
    # The source of --columns=sentence=Word repeats the sentence, which may be an object's name.
    is_copy = not columns.is_role_column(column) and any(
        get_values(rows, column) == get_values(rows, role)
        for role in _NEVER_AREAS
        if role in tables.get_header(rows)
    )
    return bool(line_numbers) and not is_copy
