"""The pipeline from eye-tracking files to binned looks and track loss, on Polars."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from situated_jax.errors import InputError, error_context, format_suggestion
from situated_jax.gaze.people import (
    binning,
    columns,
    coordinates,
    files,
    matching,
    recordings,
    samples,
    timing,
)
from situated_jax.gaze.people.config import RecordingsConfig, parse_pairs
from situated_jax.gaze.stimuli.design import is_filler_label
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.io.sources import Source, get_source_name

log = logging.getLogger(__name__)

# This many recordings, of this many samples each, are certain to contain an eye movement.
MIN_CHECKED_RECORDING_COUNT = 5
MIN_CHECKED_SAMPLE_COUNT = 10


class FixationData(NamedTuple):
    """The content of a source of recordings.

    Attributes:
      looks: The columns `recording`, `time_ms`, `look` and `share` of `read_looks`.
      labels: A row for each `recording`, with the label columns of `read_looks`. If a sheet was
        given, `trial_index` is the recording's trial among those that are not fillers.
      trackloss: The labels, `duration_ms`, `trackloss` and `excluded` of every selected recording,
        including those that have no row in `looks`.
      lists_areas: Whether each recording's rows list all of its areas, even those with no looks.
      sources: The files that were read.
    """

    looks: pd.DataFrame
    labels: pd.DataFrame
    trackloss: pd.DataFrame
    lists_areas: bool
    sources: list[Source]


def read_recordings(
    source: Source,
    config: RecordingsConfig,
    areas: Sequence[str],
    bin_ms: int,
    *,
    prefer_areas: bool = False,
    with_fillers: bool = False,
    stimuli: Stimuli | None = None,
) -> FixationData:
    """Reads, aligns and bins recordings.

    Args:
      source: A DataFrame, a file or a directory.
      config: The filters, column overrides, time zero and exclusion threshold.
      areas: Names of columns that may hold an area's proportion.
      bin_ms: The bin width.
      prefer_areas: Use those columns even if another names the fixated object.
      with_fillers: Retain the conditions `filler` and `practice`, if there is no `stimuli`.
      stimuli: If given, recordings are joined to these trials, and its fillers are dropped.

    Returns:
      The looks, with each recording's labels and track loss.
    """
    name = get_source_name(source)
    tables = files.open_tables(source, columns.get_header_names(config))
    has_boxes = stimuli is not None and stimuli.boxes is not None
    with error_context(name):
        layout = columns.find_layout(
            tables[0].header, config, areas, prefer_areas=prefer_areas, has_boxes=has_boxes
        )
    object_names = [name for trial in stimuli.trials for name in trial.objects] if stimuli else []
    parsed = samples.read_samples(tables, layout, config.people_zero, [*areas, *object_names])
    with error_context(name):
        rows, label_table = recordings.split_recordings(parsed, layout, config)
        del parsed  # the tables are large
        ms_per_unit = timing.MS_PER_UNIT[timing.infer_unit(rows, layout)]
        if layout.messages:
            rows = recordings.split_at_messages(rows, layout, ms_per_unit)
        rows = timing.convert_times(rows, layout, config.people_zero, ms_per_unit)
        rows = _drop_unselected(rows)
        first_rows = rows.filter(pl.col("recording").is_first_distinct())
        labels = pd.DataFrame(
            label_table[first_rows["label_index"]].to_dict(as_series=False),
            index=first_rows["recording"].to_numpy(),
        )
        rows = rows.drop("label_index")
        if stimuli is not None:
            rows, labels = _apply_trials(rows, labels, stimuli, config)
        elif not with_fillers:
            rows, labels = _drop_fillers(rows, labels)
        trackloss = binning.measure_trackloss(rows).to_pandas().set_index("recording")
        trackloss = labels.join(trackloss).fillna({"duration_ms": 0, "trackloss": 1})
        trackloss["excluded"] = ~trackloss["trackloss"].between(0, config.max_trackloss)
        rows = _drop_untracked(rows, trackloss.index[trackloss["excluded"]], name)
        _reject_constant_looks(rows, layout)
        looks = binning.bin_samples(rows, samples.get_area_columns(layout), bin_ms)
        del rows
        trackloss["excluded"] = ~trackloss.index.isin(looks["recording"].unique().to_numpy())
        labels = labels[~trackloss["excluded"]].reset_index(drop=True)
        table = _convert_looks(looks, config.people_labels)
    log.info(
        "%s: %d recordings of %d participants, timed by %s%s.",
        name,
        len(labels),
        labels["participant"].nunique(),
        layout.header[layout.time],
        ", with coordinates assigned to the sheet's boxes" if layout.has_coordinates else "",
    )
    return FixationData(
        table,
        labels,
        trackloss.reset_index(drop=True),
        lists_areas=bool(layout.areas) or layout.share is not None,
        sources=[table.source for table in tables],
    )


def _drop_unselected(rows: pl.DataFrame) -> pl.DataFrame:
    """Drops events, filtered rows, and Tobii's recordings of stimuli that have no areas."""
    is_retained = pl.col("is_selected") & pl.col("is_sample")
    if "is_inactive" in rows.columns:
        has_areas = pl.col("is_tracked").any() | ~pl.col("is_inactive").any()
        is_retained &= has_areas.over("recording")
    rows = rows.filter(is_retained).drop("is_selected", "is_sample", "is_inactive", strict=False)
    if rows.is_empty():
        raise InputError("none of the selected rows is a gaze sample with an active area")
    return rows


def _drop_fillers(rows: pl.DataFrame, labels: pd.DataFrame) -> tuple[pl.DataFrame, pd.DataFrame]:
    if "condition" not in labels:
        return rows, labels
    is_filler = labels["condition"].map(is_filler_label)
    if is_filler.all() or not is_filler.any():
        return rows, labels
    log.info("Excluded %d recordings of fillers.", is_filler.sum())
    return rows.filter(pl.col("recording").is_in(labels.index[~is_filler].to_list())), labels[
        ~is_filler
    ]


def _apply_trials(
    rows: pl.DataFrame, labels: pd.DataFrame, stimuli: Stimuli, config: RecordingsConfig
) -> tuple[pl.DataFrame, pd.DataFrame]:
    """Joins recordings to trials, and applies the trials' labels, clocks and boxes."""
    trial_indices, stimuli = matching.match_trials(stimuli, labels), stimuli.drop_fillers()
    if config.people_clock == "sentence":
        trial_indices = _unmatch_unaligned(trial_indices, stimuli)
    labels = labels.assign(trial_index=trial_indices)
    by_recording = labels["trial_index"].reindex(range(labels.index[-1] + 1), fill_value=0)
    trial_indices = by_recording.to_numpy(np.int32)[rows["recording"].to_numpy()]
    if (is_unmatched := trial_indices == matching.NO_TRIAL).any():
        rows, trial_indices = rows.filter(~is_unmatched), trial_indices[~is_unmatched]
    labels = labels[labels["trial_index"] != matching.NO_TRIAL]
    design = stimuli.design.iloc[labels["trial_index"]].set_axis(labels.index)
    labels = labels.assign(item=design["item"], trial=labels.get("trial", design["trial"]))
    if "condition" not in labels or stimuli.design["condition"].nunique() > 1:
        labels["condition"] = design["condition"]
    if config.people_clock == "sentence":
        sentence_onsets = pl.Series(stimuli.edges[trial_indices, 0])
        rows = rows.with_columns(pl.col("^(time|end)$") + sentence_onsets)
    if "x" in rows.columns:
        rows = coordinates.assign_objects(rows, trial_indices, stimuli)
    return rows, labels


def _unmatch_unaligned(trial_indices: np.ndarray, stimuli: Stimuli) -> np.ndarray:
    """Excludes the recordings of trials in which the onset of the zero word is not measured."""
    is_assumed = (stimuli.is_time_assumed & (stimuli.edges == 0))[:, 1:].any(axis=1)
    is_matched = trial_indices != matching.NO_TRIAL
    if (is_unaligned := is_matched & is_assumed[trial_indices]).any():
        message = (
            f"--people_clock=sentence: the sheet has no onset for the word of --zero in "
            f"{is_unaligned.sum()} of {is_matched.sum()} recordings"
        )
        if 2 * is_unaligned.sum() > is_matched.sum():
            raise InputError(f"{message}; add those onsets, or choose another word")
        log.warning("%s, which are excluded.", message)
    return np.where(is_unaligned, matching.NO_TRIAL, trial_indices)


def _drop_untracked(rows: pl.DataFrame, excluded: pd.Index, name: str) -> pl.DataFrame:
    total_count, lost_count = len(rows), int((~rows["is_tracked"]).sum())
    if lost_count == total_count:
        raise InputError(f"all of its {total_count:,} samples are lost: they have no gaze or time")
    if lost_count:
        log.info(
            "%s: dropped %s of %s samples (%.1f%%) as track loss.",
            name, f"{lost_count:,}", f"{total_count:,}", 100 * lost_count / total_count,
        )  # fmt: skip
    rows = rows.filter("is_tracked", ~pl.col("recording").is_in(excluded.to_list()))
    if rows.is_empty():
        raise InputError("--max_trackloss excludes every recording")
    if len(excluded):
        log.info("%s: --max_trackloss excludes %d recordings.", name, len(excluded))
    return rows.drop("is_tracked")


def _reject_constant_looks(rows: pl.DataFrame, layout: columns.Layout) -> None:
    """A column called `object` may instead name the sentence's object, or the trial's target."""
    look_index = layout.eyes[0].look if layout.eyes else None
    if look_index is None or layout.is_look_explicit or layout.share is not None:
        return
    recording, look = pl.col("recording"), pl.col("look")
    is_shift = (look != look.shift()) & (recording == recording.shift())
    count, has_shifts = rows.select(recording.n_unique(), is_shift.any()).row(0)
    is_large = (
        count >= MIN_CHECKED_RECORDING_COUNT and len(rows) >= MIN_CHECKED_SAMPLE_COUNT * count
    )
    if is_large and not has_shifts:
        raise InputError(
            f"{layout.header[look_index]}: never changes within a trial, so it may not be the "
            "fixated object; name that column with --people_columns=look=COLUMN, or an area's "
            "with AREA=COLUMN"
        )


def _convert_looks(looks: pl.DataFrame, renames: str | None) -> pd.DataFrame:
    """Converts to pandas, numbers the recordings from 0, and applies --people_labels."""
    names = sorted(looks["look"].unique().cast(pl.String))
    new_names: dict[str, str] = {}
    for old_name, new_name in parse_pairs("people_labels", renames):
        matches = [name for name in names if name.casefold() == old_name.casefold()]
        if not matches:
            hint = format_suggestion(old_name, names)
            raise InputError(f"--people_labels: no look has the label {old_name!r}{hint}")
        new_names |= dict.fromkeys(matches, "" if new_name.lower() == "none" else new_name)
    codes = looks["look"].cast(pl.Enum(names)).to_physical().to_numpy()
    return pd.DataFrame(
        {
            "recording": looks["recording"].rle_id().cast(pl.Int32).to_numpy(writable=True),
            "time_ms": looks["time_ms"].to_numpy(writable=True),
            "look": pd.Categorical([new_names.get(name, name) for name in names])[codes],
            "share": looks["share"].to_numpy(writable=True),
        },
        copy=False,
    )
