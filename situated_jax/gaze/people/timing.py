"""Converts sample times to milliseconds from each recording's zero."""

import logging

import polars as pl

from situated_jax.errors import InputError
from situated_jax.gaze.people.columns import FIRST_SAMPLE, Layout

log = logging.getLogger(__name__)

MS_PER_UNIT = {"ms": 1.0, "s": 1000.0, "us": 0.001}
MIN_STEP_MS = 0.45  # the fastest trackers sample at 2,000 Hz
MAX_STEP_MS = 400
MAX_TRIAL_MS = 100_000  # for inferring units and clocks; flags allow longer trials
MAX_TIME_MS = 2 * 10**9  # fits in int32
UNIT_SAMPLE_COUNT = 100_000
MAX_UNMARKED_PROPORTION = 0.8  # fillers often lack the zero marker, and may be the majority


def infer_unit(rows: pl.DataFrame, layout: Layout) -> str:
    """Returns the stated unit, or else "ms" unless the sampling interval rules that out."""
    if layout.unit:
        return layout.unit
    time = pl.col("time")
    head = rows.head(UNIT_SAMPLE_COUNT).filter("is_sample").sort("recording", "time")
    steps = head.select(time.diff().filter(pl.col("recording").diff() == 0))["time"]
    step = steps.filter(steps > 0).quantile(0.5)
    span = head.group_by("recording").agg(time.max() - time.min())["time"].quantile(0.5)
    if step is None or span is None:
        return "ms"
    column = layout.header[layout.time]
    if layout.is_tobii and step > MAX_STEP_MS:  # Tobii exports either unit under the same name
        log.info("%s is read as microseconds.", column)
        return "us"
    if step < MIN_STEP_MS or (step < 1 and span < MAX_TRIAL_MS / 1000):
        unit_name, unit = "seconds", "s"
    elif step > MAX_STEP_MS and span > MAX_TRIAL_MS:
        unit_name, unit = "microseconds", "us"
    else:
        return "ms"
    raise InputError(
        f"{column}: samples are {step:g} apart, which looks like {unit_name}; "
        f"give --people_unit={unit}, or --people_unit=ms if they are milliseconds"
    )


def convert_times(
    rows: pl.DataFrame, layout: Layout, marker: str | None, ms_per_unit: float
) -> pl.DataFrame:
    """Converts `time` and `end`, and drops the recordings that lack a zero.

    Args:
      rows: Samples, sorted by `recording`, which is numbered from 0 without gaps.
      layout: The column roles.
      marker: The value of --people_zero.
      ms_per_unit: The unit of the times.

    Returns:
      The rows, without the columns that define the zero.
    """
    time = pl.col("time")
    aggregates = {"first": time.filter("is_sample").min()}
    for name, index in (("zero", layout.zero), ("clock_start", layout.clock_start)):
        if index is not None:
            aggregates |= {name: pl.min(name), f"{name}_range": pl.max(name) - pl.min(name)}
    if layout.messages:
        aggregates["message"] = time.filter("has_message").min()
    recordings = rows.group_by("recording").agg(**aggregates).sort("recording")
    _reject_several_zeros(recordings, layout)
    zeros = recordings.with_columns(zero=_select_zero(recordings, layout, marker, ms_per_unit))[
        "zero"
    ]
    if marker and zeros.has_nulls():
        _reject_mostly_unmarked(rows, zeros, marker)
        log.warning("Skipped %d recordings that lack %r.", zeros.null_count(), marker)
    if marker is None:
        _reject_running_clock((recordings["first"] - zeros) * ms_per_unit, layout)
    zero = zeros.gather(rows["recording"])
    times = pl.col("time", "end") if layout.has_fixations else time
    # Rounding keeps 0.15 s, which is inexact in binary, in the bin that starts at 150 ms.
    rows = rows.with_columns(((times - zero) * ms_per_unit).round(3))
    rows = rows.drop("zero", "clock_start", "has_message", strict=False)
    if rows.select(pl.any_horizontal((times.abs() > MAX_TIME_MS).any())).item():
        raise InputError(f"{layout.header[layout.time]}: some times are weeks from their zero")
    return rows.filter(zero.is_not_null()) if zeros.has_nulls() else rows


def _select_zero(
    recordings: pl.DataFrame, layout: Layout, marker: str | None, ms_per_unit: float
) -> pl.Expr:
    """Selects each recording's zero, in the unit and on the clock of the file's times."""
    first = pl.col("first")
    stated_start = pl.lit(None) if layout.clock_start is None else pl.col("clock_start")
    start = pl.coalesce(stated_start, first) if layout.is_clock else pl.lit(0.0)
    if layout.messages:
        return pl.col("message")
    if layout.zero is None:
        return first if marker else start
    # The column holds either a reading of the tracker's clock, or a delay from the trial's start.
    zero = pl.col("zero")
    clock_start = start if layout.is_clock else stated_start.cast(pl.Float64)
    is_delay = recordings.select((zero.abs() < (zero - clock_start).abs()).mean() > 0.5).item()
    if layout.is_clock:
        return start + zero / ms_per_unit if is_delay else zero
    return zero - clock_start if is_delay is False else zero


def _reject_several_zeros(recordings: pl.DataFrame, layout: Layout) -> None:
    for name, index in (("zero", layout.zero), ("clock_start", layout.clock_start)):
        if index is not None and (recordings[f"{name}_range"] > 0).any():
            raise InputError(
                f"{layout.header[index]}: has several values within one recording; add a column "
                "that separates trials, such as TRIAL_INDEX, or select one interest period by "
                "IP_LABEL with --people_where"
            )


def _reject_mostly_unmarked(rows: pl.DataFrame, zeros: pl.Series, marker: str) -> None:
    if zeros.is_null().all():
        raise InputError(f"--people_zero: no trial has {marker!r}")
    # Tobii's recordings without areas, such as fixation crosses, are not expected to have it.
    has_gaze = rows.group_by("recording").agg(pl.any("is_tracked")).sort("recording")["is_tracked"]
    unmarked_count, count = zeros.filter(has_gaze).null_count(), int(has_gaze.sum())
    if unmarked_count > MAX_UNMARKED_PROPORTION * count:
        raise InputError(
            f"--people_zero: {unmarked_count} of {count} recordings lack {marker!r}; if those are "
            "fillers, select the others with --people_where or --people_conditions"
        )


def _reject_running_clock(first_times: pl.Series, layout: Layout) -> None:
    median = first_times.quantile(0.5)
    if median is not None and median > MAX_TRIAL_MS:
        raise InputError(
            f"{layout.header[layout.time]}: trials begin at about {median:,.0f} ms, which looks "
            f"like a clock; give --people_zero=COLUMN, or --people_zero={FIRST_SAMPLE} to count "
            "from each trial's first sample"
        )
