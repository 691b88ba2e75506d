"""Reduces samples or fixations to proportions in time bins, and to track loss by recording."""

from collections.abc import Iterator, Mapping

import polars as pl

from situated_jax.errors import InputError
from situated_jax.gaze.people.samples import NO_OBJECT

CHUNK_ROW_COUNT = 500_000
MAX_BIN_COUNT = 50_000_000
# A pause in a recording is track loss if it exceeds both limits. Webcams drop single frames.
MAX_GAP_STEPS = 1.9
MAX_GAP_MS = 75
_BIN_KEYS = ["recording", "time_ms"]
_EPSILON = 1e-6  # rounding error of proportions that sum to 1


def bin_samples(rows: pl.DataFrame, areas: Mapping[str, str], bin_ms: int) -> pl.DataFrame:
    """Computes each look's proportion of each bin.

    Args:
      rows: Tracked samples, sorted by `recording`, with times in milliseconds. Rows with an `end`
        are fixations, which are weighted by their overlap with a bin.
      areas: Maps columns of proportions to area names. If it is empty, `look` is used.
      bin_ms: The bin width. One bin starts at time 0.

    Returns:
      A table of `recording`, `time_ms`, `look` and `share`, sorted by the first two.
    """
    has_fixations = "end" in rows.columns
    if has_fixations and (rows["end"] - rows["time"]).sum() > MAX_BIN_COUNT * bin_ms:
        raise InputError(f"its fixations fill more than the limit of {MAX_BIN_COUNT:,} time bins")
    tables = []
    for chunk in iter_chunks(rows):
        weighted = (_split_fixations if has_fixations else _assign_bins)(chunk, bin_ms)
        if areas:
            table = _aggregate_areas(weighted, areas)
        elif "share" in rows.columns:
            table = _aggregate_proportions(weighted)
        else:
            table = _aggregate_labels(weighted)
        tables.append(
            table.select(*_BIN_KEYS, "look", "share").sort(_BIN_KEYS, maintain_order=True)
        )
    return pl.concat(tables)


def measure_trackloss(rows: pl.DataFrame) -> pl.DataFrame:
    """Returns each `recording`'s `duration_ms`, and as `trackloss` its untracked proportion.

    Lost time is that of untracked samples, of gaps without samples, and between fixations.
    """
    time, is_tracked = pl.col("time"), pl.col("is_tracked")
    if "end" in rows.columns:
        tracked_ms = (pl.col("end") - time).filter(is_tracked).sum()
        duration_ms = pl.max("end") - time.min()
    else:
        intervals = time.shift(-1) - time
        step = intervals.filter(intervals > 0).median().fill_null(1)
        is_contiguous = (intervals <= MAX_GAP_STEPS * step) | (intervals <= MAX_GAP_MS)
        tracked_ms = pl.when(is_contiguous).then(intervals).otherwise(step).filter(is_tracked).sum()
        duration_ms = time.max() - time.min() + step
    return pl.concat(
        chunk.drop_nulls("time")
        .group_by("recording", maintain_order=True)
        .agg(duration_ms=duration_ms, tracked_ms=tracked_ms)
        for chunk in iter_chunks(rows)
    ).select(
        "recording",
        "duration_ms",
        trackloss=(1 - pl.col("tracked_ms") / pl.col("duration_ms"))
        .fill_nan(1)
        .clip(0, 1)
        .round(6),
    )


def iter_chunks(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yields slices of complete recordings. Grouping all rows at once multiplies memory use."""
    recordings = rows["recording"].rechunk()
    start = 0
    while start < len(rows):
        last_recording = recordings[min(start + CHUNK_ROW_COUNT, len(rows)) - 1]
        stop = recordings.search_sorted(last_recording, side="right")
        yield rows[start:stop]
        start = stop


def _round_to_bin(time: pl.Expr, bin_ms: int) -> pl.Expr:
    # Integer division is exact, whereas a float quotient may fall just below the bin's edge.
    return time.floor().cast(pl.Int32) // bin_ms * bin_ms


def _assign_bins(samples: pl.DataFrame, bin_ms: int) -> pl.DataFrame:
    return samples.with_columns(time_ms=_round_to_bin(pl.col("time"), bin_ms), weight=1.0)


def _split_fixations(fixations: pl.DataFrame, bin_ms: int) -> pl.DataFrame:
    """Returns a row for each bin that a fixation overlaps, weighted by the overlap."""
    start, end, time_ms = pl.col("time"), pl.col("end"), pl.col("time_ms")
    bins = pl.int_ranges(
        _round_to_bin(start, bin_ms), end.ceil().cast(pl.Int32), bin_ms, dtype=pl.Int32
    )
    overlap = pl.min_horizontal(end, time_ms + bin_ms) - pl.max_horizontal(start, time_ms)
    return fixations.with_columns(time_ms=bins).explode("time_ms").with_columns(weight=overlap)


def _aggregate_labels(rows: pl.DataFrame) -> pl.DataFrame:
    weight = pl.col("weight")
    totals = rows.group_by(*_BIN_KEYS, "look", maintain_order=True).agg(weight.sum())
    return totals.with_columns(share=(weight / weight.sum().over(_BIN_KEYS)).cast(pl.Float32))


def _aggregate_proportions(rows: pl.DataFrame) -> pl.DataFrame:
    """For a file with a row for each time and look. The remainder is on no object."""
    share, is_on_object = pl.col("share"), pl.col("look") != NO_OBJECT
    rows = rows.with_columns(share * is_on_object / pl.n_unique("time").over(_BIN_KEYS))
    remainders = rows.group_by(_BIN_KEYS).agg(share=1 - share.sum()).filter(share > _EPSILON)
    totals = rows.filter(is_on_object).group_by(*_BIN_KEYS, "look", maintain_order=True)
    is_first_bin = pl.col("time_ms") == pl.min("time_ms").over("recording")
    tables = [
        totals.agg(share.sum()).filter((share > 0) | is_first_bin),
        remainders.select(*_BIN_KEYS, pl.lit(NO_OBJECT).cast(pl.Categorical).alias("look"), share),
    ]
    return pl.concat(table.cast({"share": pl.Float32}) for table in tables)


def _aggregate_areas(rows: pl.DataFrame, areas: Mapping[str, str]) -> pl.DataFrame:
    """Omits zero proportions, except in a recording's first bin, where they list its areas."""
    weight, proportions = pl.col("weight"), pl.col(list(areas))
    sums = (
        rows.with_columns(proportions * weight)
        .group_by(_BIN_KEYS)
        .agg(weight.sum(), proportions.sum(), proportions.is_not_null().any().name.prefix("has "))
    )
    means = sums.select(
        *_BIN_KEYS,
        *(
            pl.when(pl.col(f"has {column}").any().over("recording")).then(pl.col(column) / weight)
            for column in areas
        ),
    )
    remainder = 1 - pl.sum_horizontal(list(areas))
    means = means.with_columns(
        remainder=pl.when(remainder > _EPSILON).then(remainder).otherwise(0),
        is_first_bin=pl.col("time_ms") == pl.min("time_ms").over("recording"),
    )
    return pl.concat(
        means.filter(
            pl.col(column).is_not_null(), (pl.col(column) > 0) | pl.col("is_first_bin")
        ).select(
            *_BIN_KEYS,
            look=pl.lit(name).cast(pl.Categorical),
            share=pl.col(column).cast(pl.Float32),
        )
        for column, name in {**areas, "remainder": NO_OBJECT}.items()
    )
