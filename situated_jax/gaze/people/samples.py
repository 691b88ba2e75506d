"""Parses the rows of eye-tracking files into compact samples: time, gaze and validity."""

import logging
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import polars as pl

from situated_jax.errors import InputError
from situated_jax.gaze.people.batches import Table
from situated_jax.gaze.people.cells import (
    MISSING,
    CellParser,
    is_missing,
    map_distinct,
    select_label,
    select_text,
)
from situated_jax.gaze.people.columns import Eye, Layout
from situated_jax.io.sources import format_location, get_source_name

log = logging.getLogger(__name__)

NO_OBJECT = ""
EYE_SENSOR = "eye tracker"
_NO_OBJECT_LABELS = [*MISSING, "outside"]  # the last is VWPre's
_TRACKLOSS_LABELS = frozenset(
    {"missing", "lost", "blink", "invalid", "eyesnotfound", "no data"}
    | {f"{a}{gap}{b}" for a, b in (("track", "loss"), ("off", "screen")) for gap in ("", *" _-")}
)
_VALID_CODES = ["valid", "0", "1", "0.0", "1.0"]  # Tobii Pro Lab's, and Tobii Studio's best


class Samples(NamedTuple):
    """Parsed rows, with each distinct combination of labels stored once.

    Attributes:
      rows: `key`, `time`, `is_sample` (false for events) and `is_tracked`. Gaze is in `look`, in
        `x` and `y`, or in a column `area N` for each area. Optional columns are `share`, `end`,
        `zero`, `clock_start`, `has_message` and `is_inactive` (no area is on the screen). Times
        are in the file's unit.
      labels: For each `key`, the text of each label column, named by the column's index.
    """

    rows: pl.DataFrame
    labels: pl.DataFrame


def read_samples(
    tables: Iterable[Table], layout: Layout, message: str | None, object_names: Collection[str]
) -> Samples:
    """Reads and concatenates tables that have the header of `layout`.

    Args:
      tables: The open tables.
      layout: Their column roles.
      message: The message that marks time zero, if any.
      object_names: Labels that name objects even if they resemble track loss, such as "blink".

    Returns:
      The samples, in file order.
    """
    identifiers = {*layout.labels.values(), *layout.sessions, *layout.presentations}
    indices = sorted({*identifiers, *layout.periods, *(index for index, _ in layout.filters)})
    trackloss_labels = sorted(_TRACKLOSS_LABELS - {name.lower() for name in object_names})
    is_header = pl.col(str(layout.time)).cast(pl.String).eq_missing(layout.header[layout.time])
    is_anonymous = select_text(layout.labels["participant"]) == ""
    rows, labels = [], []
    for table in tables:
        parser, header_count, sample_count = CellParser(table.source, layout), 0, 0
        for batch in table.read(layout.required):
            header_count += batch.select(is_header.sum()).item()
            batch = _drop_blank_rows(batch.filter(~is_header), layout, table).with_columns(
                key=pl.struct(pl.col(map(str, indices)).cast(pl.String)).hash(),
                is_sample=_is_sample(layout),
            )
            distinct = batch.unique(["key", "is_sample"], keep="first", maintain_order=True)
            for line in distinct.filter("is_sample", is_anonymous)["line"].head(1):
                parser.errors.add(format_location(table.source, line), "the participant is empty")
            rows.append(_parse_batch(batch, layout, parser, message, trackloss_labels))
            parser.errors.raise_if_any()
            sample_count += int(batch["is_sample"].sum())
            labels.append(distinct.select("key", *map(select_label, indices)))
        name = get_source_name(table.source)
        if header_count:
            log.info("%s: skipped %d rows that repeat the header.", name, header_count)
        if not sample_count:
            raise InputError(f"{name}: has no samples below its header")
    return Samples(pl.concat(rows), pl.concat(labels).unique("key", maintain_order=True))


def get_area_columns(layout: Layout) -> dict[str, str]:
    """Maps each area column of `Samples.rows` to the area's name."""
    return {f"area {index}": name for index, name in enumerate(layout.areas)}


def _drop_blank_rows(batch: pl.DataFrame, layout: Layout, table: Table) -> pl.DataFrame:
    """Drops the rows that have no time, and no label of the file's own."""
    has_time = batch.select(select_text(layout.time) != "").to_series()
    if has_time.all():
        return batch
    indices = (i for i in layout.labels.values() if layout.header[i] not in table.constants)
    return batch.filter(pl.any_horizontal(has_time, *(select_text(i) != "" for i in indices)))


def _parse_batch(
    batch: pl.DataFrame,
    layout: Layout,
    parser: CellParser,
    message: str | None,
    trackloss_labels: list[str],
) -> pl.DataFrame:
    time = parser.parse_numbers(batch, layout.time)
    columns: dict[str, pl.Expr | pl.Series] = {"time": time}
    is_tracked = pl.col("is_sample") & time.is_not_null() & _is_eye_detected(layout)
    if layout.trackloss is not None:
        is_tracked &= parser.parse_proportions(batch, layout.trackloss).ne_missing(1)
    if layout.has_fixations:
        columns["end"] = end = _parse_fixation_ends(batch, layout, parser, time)
        is_tracked &= (end > time).fill_null(False)
    for name, index in (("zero", layout.zero), ("clock_start", layout.clock_start)):
        if index is not None:
            columns[name] = parser.parse_numbers(batch, index)
    if layout.messages and message:
        pattern = rf"(?i)(^|\W){re.escape(message).replace('\\ ', ' ')}($|\W)"
        matches = (select_text(index).str.contains(pattern) for index in layout.messages)
        columns["has_message"] = pl.any_horizontal(matches)

    if layout.areas:
        proportions = [
            pl.max_horizontal(parser.parse_proportions(batch, index) for index in indices)
            for indices in layout.areas.values()
        ]
        columns |= dict(zip(get_area_columns(layout), proportions, strict=True))
        has_area = pl.any_horizontal(proportion.is_not_null() for proportion in proportions)
        if layout.is_tobii:
            columns["is_inactive"] = is_tracked & ~has_area
        is_tracked &= has_area
    elif layout.has_coordinates:
        columns["x"], columns["y"] = x, _ = _parse_coordinates(batch, layout, parser)
        is_tracked &= x.is_not_null()
    else:
        looks = [_select_look(batch, eye, trackloss_labels) for eye in layout.eyes]
        objects = (pl.when(look != NO_OBJECT).then(look) for look in looks)
        columns["look"] = pl.coalesce(*objects, pl.lit(NO_OBJECT)).cast(pl.Categorical)
        is_tracked &= pl.any_horizontal(look.is_not_null() for look in looks)
    if layout.share is not None:
        columns["share"] = share = parser.parse_proportions(batch, layout.share)
        is_tracked &= share.is_not_null()
    return batch.select("key", "is_sample", is_tracked=is_tracked, **columns)


def _parse_fixation_ends(
    batch: pl.DataFrame, layout: Layout, parser: CellParser, start: pl.Series
) -> pl.Series:
    index = layout.duration if layout.end is None else layout.end
    assert index is not None
    values = parser.parse_numbers(batch, index)
    end = start + values if layout.end is None else values
    parser.reject(batch, index, end < start, "puts the fixation's end before its start")
    return end


def _parse_coordinates(
    batch: pl.DataFrame, layout: Layout, parser: CellParser
) -> tuple[pl.Expr, pl.Expr]:
    """Returns the mean x and y of the tracked eyes. Trackers write (0, 0) for a lost eye."""
    xs, ys = [], []
    for eye in layout.eyes:
        assert eye.x is not None
        assert eye.y is not None
        x, y = parser.parse_numbers(batch, eye.x), parser.parse_numbers(batch, eye.y)
        is_valid = _is_open(batch, eye) & x.is_not_null() & y.is_not_null() & ((x != 0) | (y != 0))
        xs.append(pl.when(is_valid).then(x))
        ys.append(pl.when(is_valid).then(y))
    return pl.mean_horizontal(xs).cast(pl.Float32), pl.mean_horizontal(ys).cast(pl.Float32)


def _is_sample(layout: Layout) -> pl.Expr:
    """Distinguishes gaze samples from rows for events and for other sensors."""
    if layout.sensor is not None:
        return select_text(layout.sensor).str.to_lowercase() == EYE_SENSOR
    if layout.is_tobii and layout.validity:
        return pl.any_horizontal(select_text(index) != "" for index in layout.validity)
    if layout.events:
        indices = [index for eye in layout.eyes for index in eye if index is not None]
        indices += [index for area_indices in layout.areas.values() for index in area_indices]
        has_gaze = pl.any_horizontal(select_text(index) != "" for index in indices)
        return has_gaze | pl.all_horizontal(select_text(index) == "" for index in layout.events)
    return pl.lit(True)


def _is_eye_detected(layout: Layout) -> pl.Expr:
    """Combines the indicators of track loss that a Tobii export may have."""
    is_detected = pl.lit(True)
    if layout.validity:
        codes = (select_text(index).str.to_lowercase() for index in layout.validity)
        is_detected &= pl.any_horizontal(code.is_in(_VALID_CODES) for code in codes)
    if layout.movement_type is not None:
        is_detected &= select_text(layout.movement_type).str.to_lowercase() != "eyesnotfound"
    if layout.gaze_x is not None:
        is_detected &= ~is_missing(select_text(layout.gaze_x))
    return is_detected


def _is_open(batch: pl.DataFrame, eye: Eye) -> pl.Expr:
    if eye.in_blink is None:
        return pl.lit(True)
    is_open = select_label(eye.in_blink).str.to_lowercase().is_in(["0", "false"])
    return pl.lit(map_distinct(batch, eye.in_blink, is_open))


def _select_look(batch: pl.DataFrame, eye: Eye, trackloss_labels: list[str]) -> pl.Expr:
    """Selects the fixated object's label, `NO_OBJECT`, or null if the eye is lost."""
    assert eye.look is not None
    label = select_label(eye.look)
    look = (
        pl.when(label.str.to_lowercase().is_in(_NO_OBJECT_LABELS))
        .then(pl.lit(NO_OBJECT))
        .when(~label.str.to_lowercase().is_in(trackloss_labels))
        .then(label)
    )
    is_tracked = _is_open(batch, eye)
    if eye.x is not None:  # Data Viewer writes "." for an eye that it did not record
        is_tracked &= ~map_distinct(batch, eye.x, is_missing(select_text(eye.x)))
    return pl.when(is_tracked).then(map_distinct(batch, eye.look, look))
