"""Parsing the rows of one trial table, with all their errors reported together."""

import logging
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from situated_jax.errors import ErrorCollector, InputError, error_context, format_suggestion
from situated_jax.gaze.stimuli import anchors, scenes
from situated_jax.gaze.stimuli.boxes import parse_boxes
from situated_jax.gaze.stimuli.columns import Row
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.design import DesignColumns
from situated_jax.gaze.stimuli.scenes import Scene
from situated_jax.gaze.stimuli.timing import TableTimes, WordTimes
from situated_jax.io import tables
from situated_jax.io.sources import Source, format_location, get_source_name

log = logging.getLogger(__name__)

_BOUNDARY_AND_UNIT = re.compile(r"(?i)[\W_]*(onset|start|begin)[\W_]*((ms|s|sec|time)\W*$)?")

type RowParser = Callable[[Row], tuple[tuple[str, ...], Scene]]  # gives the words and the objects


class ParsedRow(NamedTuple):
    """One trial. The fields are those of `Stimuli`, without padding."""

    location: str
    cells: Row
    words: tuple[str, ...]
    scene: Scene
    members: dict[str, list[int]]  # the object positions of each area
    edges: Float[np.ndarray, " boundaries"]
    is_time_assumed: Bool[np.ndarray, " boundaries"]
    landmarks: dict[str, int | None]
    boxes: Float[np.ndarray, "objects 4"] | None

    @property
    def display(self) -> str:
        """A key that is equal for trials with the same objects."""
        return ";".join(sorted(self.scene.labels))


def parse_table(
    source: Source, rows: tables.Rows, parse_row: RowParser, config: SheetConfig, for_listener: bool
) -> tuple[list[ParsedRow], pd.DataFrame]:
    """Parses a table's trials.

    Args:
      source: The table, for messages.
      rows: Its rows.
      parse_row: Reads a row's words and objects.
      config: The settings.
      for_listener: As for `read_stimuli`.

    Returns:
      The trials, and their `DesignColumns.design`.

    Raises:
      InputError: With a line for each error in the table.
    """
    with error_context(get_source_name(source)):
        design_columns = DesignColumns(rows)
        boxes_column, screen = find_boxes_column(rows), config.parse_screen()
        if boxes_column and not (screen and tables.find_column(rows, "scene")):
            raise InputError(
                f"the column {boxes_column} needs a column `scene` and the screen's size, as in "
                f"--screen=1680,1050; or give --columns=ignore={boxes_column}"
            )
    errors, trials = ErrorCollector(), {}
    times = TableTimes(source, rows, config, errors, for_listener or config.zero not in (None, "0"))
    for line_number, row in rows.items():
        with errors.catch(format_location(source, line_number)):
            trials[line_number] = parse_row(row)
    row_scenes = {line_number: scene for line_number, (_, scene) in trials.items()}
    area_columns = scenes.find_area_columns(source, rows, row_scenes, config.areas)
    is_filler = dict(zip(rows, design_columns.design["is_filler"], strict=True))
    zero = _parse_zero(rows, config.zero, times)
    # Without onset columns, the verb and the target are the landmarks.
    has_onsets = any(column.boundary == "onset" for column in times.time_columns.values())
    landmark_names = () if has_onsets else ("verb", "target")
    landmark_columns = list(filter(None, (tables.find_column(rows, n) for n in landmark_names)))

    parsed_rows = []
    for line_number, (words, scene) in trials.items():
        row, location = rows[line_number], format_location(source, line_number)
        members, boxes = {}, None
        for column in area_columns:
            with errors.catch(f"{location}: {column}"):
                members[column] = scene.find_members(row[column])
        if boxes_column and screen:
            with errors.catch(f"{location}: {boxes_column}"):
                boxes = parse_boxes(row[boxes_column], len(scene.labels), screen)
        names = dict(zip(scene.labels, scene.names, strict=True))
        named_row = {column: names.get(cell, cell) for column, cell in row.items()}
        with errors.catch(location):
            word_times = times.compute_word_times(
                line_number, named_row, words, is_filler[line_number]
            )
            zero_index = _find_zero(zero, named_row, words, word_times, is_filler[line_number])
            edges = word_times.edges - (0 if zero_index is None else word_times.edges[zero_index])
            landmarks = {
                _BOUNDARY_AND_UNIT.sub("", name): word_times.word_indices.get(name)
                for name, column in times.time_columns.items()
                if column.boundary == "onset"
            } | {
                name: _find_first(anchors.make_column_anchor(name), named_row, words)
                for name in landmark_columns
            }
            parsed_rows.append(
                ParsedRow(
                    location,
                    row,
                    words,
                    scene,
                    members,
                    edges,
                    word_times.is_assumed,
                    landmarks,
                    boxes,
                )
            )
    errors.raise_if_any()

    spoken_columns = [name for name in tables.get_header(rows) if _is_spoken(parsed_rows, name)]
    used_columns = [
        *area_columns,
        *times.used_columns,
        *spoken_columns,
        *design_columns.used_columns,
    ]
    unused_columns = [
        name
        for name in tables.get_header(rows)
        if name not in used_columns and name.lower() not in ("scene", "boxes")
    ]
    with error_context(get_source_name(source)):
        design_columns.validate_no_factor([row.display for row in parsed_rows], unused_columns)
    if unused_columns:
        log.info("These columns only pass through: %s.", ", ".join(unused_columns))
    return parsed_rows, design_columns.design


def find_boxes_column(rows: tables.Rows) -> str | None:
    """Returns the column `boxes`, unless it is missing or empty."""
    column = tables.find_column(rows, "boxes")
    return column if column and any(row[column] for row in rows.values()) else None


class _Zero(NamedTuple):
    anchor: anchors.Anchor
    time_column: str | None


def _parse_zero(rows: tables.Rows, text: str | None, times: TableTimes) -> _Zero | None:
    """Parses --zero. The result is None if the table's clock is kept."""
    if text == "0":
        return None
    column = tables.find_column(rows, text or "")
    if column and column in times.time_columns:
        if times.time_columns[column].boundary != "onset":
            raise InputError(f"--zero={text}: time zero must be a word's onset")
        return _Zero(times.time_columns[column].anchor, column)
    return _Zero(anchors.parse_anchor(rows, text or "1"), None)


def _find_zero(
    zero: _Zero | None, row: Row, words: tuple[str, ...], word_times: WordTimes, is_filler: bool
) -> int | None:
    if zero is None:
        return None
    index = word_times.word_indices.get(
        zero.time_column or "", _find_first(zero.anchor, row, words)
    )
    if index is not None or is_filler:  # a filler is in no analysis, so its zero may be its start
        return index or 0
    description = zero.anchor.description
    hint = format_suggestion(description.rpartition(" ")[2].strip("'"), row, cutoff=0.8)
    raise InputError(f"--zero: the sentence lacks {description}{hint}")


def _find_first(anchor: anchors.Anchor, row: Row, words: tuple[str, ...]) -> int | None:
    return next((mention[0] for mention in anchor.find(row, words)), None)


def _is_spoken(rows: list[ParsedRow], column: str) -> bool:
    """Returns whether `column` holds a part of each sentence, or an object of each scene."""
    return all(
        (cell := row.cells[column]) in ("", *row.scene.labels)
        or (len(cell) > 1 and cell in row.cells["sentence"])
        for row in rows
    )
