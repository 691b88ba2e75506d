"""Simulated fixations as one long table, in the format that eyetrackingR reads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.linking.simulation import NO_OBJECT
from situated_jax.gaze.linking.timeline import Timeline
from situated_jax.gaze.stimuli.trial_table import Stimuli

MAX_ROW_COUNT = 20_000_000
COORDINATE_DECIMALS = 3  # enough for --screen=1,1 too
# The columns of the export, and `time`, which eyetrackingR reserves.
RESERVED_COLUMNS = ("participant", "trial", "time_ms", "trackloss", "word", "object", "time")
_EXCLUDED_COLUMNS = ("scene", "sentence", "durations", "onsets", "boxes")


class Session(NamedTuple):
    """One participant's trials, and the index of the object that is fixated at each time."""

    participant: int
    trial_indices: Int[np.ndarray, " trials"]
    fixated: Int[np.ndarray, "trials times"]
    coordinates: Float[np.ndarray, "trials times 2"] | None = None  # on the screen, with `boxes`


def validate_row_count(row_count: int, hint: str) -> None:
    """Raises an `InputError` that ends with `hint` if `row_count` exceeds `MAX_ROW_COUNT`."""
    if row_count > MAX_ROW_COUNT:
        raise InputError(f"more than {MAX_ROW_COUNT:,} rows of looks; {hint}")


def build_fixation_table(
    stimuli: Stimuli, timeline: Timeline, sessions: Sequence[Session], design_columns: Sequence[str]
) -> pd.DataFrame:
    """Builds the table of simulated samples.

    Args:
      stimuli: The trials. The other columns of their table pass through.
      timeline: The sample times.
      sessions: The participants' fixations.
      design_columns: The columns of `stimuli.design` that replace the table's own. Unless `trial`
        is among them, trials are numbered in the order of each session.

    Returns:
      A row for each participant, trial and sample.
    """
    trial_counts = [len(session.trial_indices) for session in sessions]
    presentation_order = np.concatenate([np.arange(count) for count in trial_counts])
    participants = np.repeat([session.participant for session in sessions], trial_counts)
    recording_trials = np.concatenate([session.trial_indices for session in sessions])
    recordings, samples = np.nonzero(timeline.is_recorded[recording_trials])
    trials = recording_trials[recordings]
    fixated = np.concatenate([session.fixated for session in sessions])[recordings, samples]
    word_indices = ((stimuli.edges[:, :, None] <= timeline.times).sum(axis=1) - 1)[trials, samples]
    table = {
        "participant": participants[recordings],
        "trial": presentation_order[recordings] + 1,
        "time_ms": timeline.times[samples],
        "trackloss": np.zeros(len(trials), np.int8),
        "word": gather_labels([trial.words for trial in stimuli.trials], trials, word_indices),
        "object": gather_labels(stimuli.object_labels, trials, fixated),
    }
    for name, cells in _get_passthrough_columns(stimuli, design_columns).items():
        table[name] = pd.Categorical(cells, cells.unique())[trials]
    if stimuli.boxes is not None:
        points = np.concatenate([np.asarray(session.coordinates) for session in sessions])
        table |= {f"given_{axis}": table[axis] for axis in "xy" if axis in table}
        table["x"], table["y"] = points[recordings, samples].round(COORDINATE_DECIMALS).T
    for name, area in stimuli.areas.items():
        if (column := _rename_reserved(name)) in table:
            raise InputError(f"rename the column {name!r}: the output has a column {column!r}")
        is_fixated = (area[trials, fixated] & (fixated != NO_OBJECT)).astype(np.int8)
        table[column] = pd.arrays.IntegerArray(is_fixated, ~area.any(axis=1)[trials])
    return pd.DataFrame(table, copy=False)


def gather_labels(
    labels: Sequence[Sequence[str]], trial_indices: np.ndarray, indices: np.ndarray
) -> pd.Categorical:
    """Looks up `labels[trial_index][index]` for many pairs.

    Args:
      labels: Each trial's words or objects.
      trial_indices: The trial of each pair.
      indices: The index of each pair within its trial.

    Returns:
      The labels. An index of -1, or one beyond a trial's labels, gives a missing value.
    """
    categories = dict.fromkeys(label for trial_labels in labels for label in trial_labels)
    code_by_label = {label: code for code, label in enumerate(categories)}
    codes = np.full((len(labels), max(map(len, labels)) + 1), -1, np.int32)
    for row, trial_labels in zip(codes, labels, strict=True):
        row[: len(trial_labels)] = [code_by_label[label] for label in trial_labels]
    clipped_indices = indices.clip(max=codes.shape[1] - 1)
    return pd.Categorical.from_codes(codes[trial_indices, clipped_indices], [*categories])


def _rename_reserved(column: str) -> str:
    return f"given_{column}" if column.lower() in RESERVED_COLUMNS else column


def _get_passthrough_columns(
    stimuli: Stimuli, design_columns: Sequence[str]
) -> Mapping[str, pd.Series]:
    columns = {}
    for name, cells in stimuli.cells.items():
        if name in stimuli.areas:
            columns[f"{name}_object"] = cells
        elif name.lower() in design_columns and name.lower() != "trial":
            columns[name.lower()] = stimuli.design[name.lower()]
        elif name.lower() not in _EXCLUDED_COLUMNS:
            columns[_rename_reserved(name)] = cells
    return columns | {name: stimuli.design[name] for name in design_columns}
