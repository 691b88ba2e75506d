"""Reads recordings together with an optional sheet, and checks that their zeros agree."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from situated_jax.errors import InputError, error_context
from situated_jax.gaze.analysis.config import DatasetConfig
from situated_jax.gaze.analysis.observations import Observations, build_observations
from situated_jax.gaze.people.matching import match_looks
from situated_jax.gaze.people.reading import FixationData, read_recordings
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import Stimuli, read_stimuli
from situated_jax.io.sources import Source, get_source_name

log = logging.getLogger(__name__)

CLOCK_TOLERANCE_MS = 100
CLOCK_HINT = (
    "give --people_clock=sentence if the recordings' time 0 is the sentence's onset, or "
    "--people_clock=zero if it is the word of --zero; --people_zero moves the recordings' zero"
)


class Dataset(NamedTuple):
    """Recordings that are ready for analysis.

    Attributes:
      observations: The binned looks.
      stimuli: The sheet's trials without fillers, if there is a sheet.
      trackloss: A row for each recording, including the excluded ones.
      sources: The files that were read.
    """

    observations: Observations
    stimuli: Stimuli | None
    trackloss: pd.DataFrame
    sources: list[Source]


def read_dataset(
    people: Source,
    trials: Source | None,
    config: DatasetConfig,
    bin_ms: int,
    *,
    among_objects: bool = False,
) -> Dataset:
    """Reads recordings, and joins them to a sheet if there is one.

    Args:
      people: The recordings.
      trials: The sheet, or None.
      config: The settings for reading both.
      bin_ms: The bin width.
      among_objects: As for `build_observations`.

    Returns:
      The dataset.
    """
    areas = [name.strip() for name in config.area.split(",")] if config.area else []
    stimuli = matches = None
    if trials is None:
        reason = "needs --trials; --people_zero sets the recordings' own zero"
        config.reject_unused(["zero", "people_clock"], reason)
        config.reject_unused(SheetConfig.get_names(), "needs --trials")
        data = read_recordings(people, config, areas, bin_ms)
    else:
        sheet = read_stimuli(trials, config, for_listener=False)
        stimuli = sheet.drop_fillers()
        data = read_recordings(people, config, [*sheet.areas, *areas], bin_ms, stimuli=sheet)
    with error_context(get_source_name(people)):
        if stimuli is not None:
            if shift_ms := measure_unconfirmed_shift(data, stimuli, config):
                raise InputError(
                    f"the two zeros may differ: --zero puts the sentence's onset at "
                    f"{-shift_ms:.0f} ms, but the recordings do not begin there; {CLOCK_HINT}"
                )
            matches = match_looks(stimuli, data.looks, data.labels["trial_index"].to_numpy())
        observations = build_observations(data, matches, bin_ms, among_objects=among_objects)
    if "group" in data.labels and data.labels.groupby("participant")["group"].nunique().max() > 1:
        log.warning(
            "Some participant ids occur in several groups. They count as different people in a "
            "contrast of groups, and as one person otherwise."
        )
    trackloss = data.trackloss.drop(columns="trial_index", errors="ignore")
    sources = [*data.sources, *(stimuli.sources if stimuli else ())]
    return Dataset(observations, stimuli, trackloss, sources)


def measure_unconfirmed_shift(data: FixationData, stimuli: Stimuli, config: DatasetConfig) -> float:
    """Measures how far `--zero` moves the sheet's zero, unless the recordings clearly follow it.

    They do if `config` states their zero, or if they begin where the sheet's sentences do.

    Args:
      data: Recordings that are joined to `stimuli`.
      stimuli: The trials, without fillers.
      config: The settings with which `data` was read.

    Returns:
      The median time from a sentence's onset to the sheet's zero in milliseconds, or 0.
    """
    if config.people_clock or config.people_zero:
        return 0.0
    sentence_onsets = stimuli.edges[data.labels["trial_index"], 0]
    first_times = data.looks.groupby("recording")["time_ms"].first().to_numpy()
    shift_ms, start_error_ms = -np.median(sentence_onsets), np.median(first_times - sentence_onsets)
    return float(shift_ms) if min(shift_ms, abs(start_error_ms)) > CLOCK_TOLERANCE_MS else 0.0
