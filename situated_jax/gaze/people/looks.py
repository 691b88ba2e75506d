"""The table of looks, which has the same form for every tracker."""

from collections.abc import Iterable

import pandas as pd

from situated_jax.errors import InputError
from situated_jax.gaze.people.config import PeopleConfig, RecordingsConfig
from situated_jax.io.sources import Source

MAX_BIN_MS = 100_000


def read_looks(
    source: Source,
    config: PeopleConfig | None = None,
    areas: Iterable[str] = (),
    bin_ms: int = 50,
    *,
    prefer_areas: bool = False,
) -> pd.DataFrame:
    """Reads recordings as fixation proportions in time bins. Lost samples are dropped and logged.

    Args:
      source: A DataFrame, a file or a directory, in a format of docs/people.md.
      config: Row filters, and any non-standard columns, time unit or time zero.
      areas: Names of columns that may hold an area's hits or proportions.
      bin_ms: The bin width. One bin starts at time 0.
      prefer_areas: Use those columns even if another names the fixated object.

    Returns:
      A row for each recording, bin and look, in that order. Labels are categorical text.

      - `participant`, and any of `trial`, `item`, `condition`, `list` and `group` in the file.
      - `recording`: an index from 0 for each run of one trial by one participant.
      - `time_ms`: the bin's start.
      - `look`: the file's name for the object or area, or "" for no object.
      - `share`: the proportion of the bin's tracked samples. A bin's shares sum to 1, unless
        areas overlap.

      A look without a row has a share of 0. If the file has a column for each area, a recording's
      first bin also has rows with a share of 0, so that it lists the trial's areas.

    Raises:
      InputError: The file is invalid, or is ambiguous without a setting of `config`.
    """
    from situated_jax.gaze.people import reading  # deferred, as only this needs Polars

    if not isinstance(config, PeopleConfig | None):
        raise InputError(f"config: expected a PeopleConfig, got {config!r:.50}")
    if not isinstance(bin_ms, int) or not 1 <= bin_ms <= MAX_BIN_MS:
        raise InputError(
            f"bin_ms: expected an integer from 1 to {MAX_BIN_MS:,}, got {bin_ms!r:.50}"
        )
    names = [areas] if isinstance(areas, str) else [str(area) for area in areas]
    settings = {name: getattr(config, name) for name in PeopleConfig.get_names()} if config else {}
    data = reading.read_recordings(
        source,
        RecordingsConfig(**settings),
        names,
        bin_ms,
        prefer_areas=prefer_areas,
        with_fillers=True,
    )
    recordings = data.looks["recording"].to_numpy()
    labels = {name: pd.Categorical(column)[recordings] for name, column in data.labels.items()}
    return pd.DataFrame(labels | dict(data.looks.items()), copy=False)
