"""Descriptive tables of recordings: curves, window means, track loss and the long table for R."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from situated_jax.errors import InputError
from situated_jax.gaze import statistics
from situated_jax.gaze.analysis.effects import WindowMask, compute_window_means
from situated_jax.gaze.analysis.observations import Observations
from situated_jax.gaze.people.columns import LABEL_ROLES
from situated_jax.reporting.summaries import compute_margin_of_error

MIN_COVERAGE = 0.2  # of a curve's largest recording count; sparser bins are omitted
_RESERVED_COLUMNS = (*LABEL_ROLES, "recording", "time_ms")


def compute_participant_curves(
    observations: Observations, areas: Sequence[str], factors: Sequence[str]
) -> pd.DataFrame:
    """Averages each participant's recordings over time.

    Args:
      observations: The recordings.
      areas: The areas to include.
      factors: The label columns that define a curve, such as `condition` and `group`.

    Returns:
      The columns of `factors`, and `participant`, `area`, `time_ms` and `share`.
    """
    labels, times = observations.labels, observations.times
    cell_indices, cells = pd.MultiIndex.from_frame(labels[[*factors, "participant"]]).factorize(
        sort=True
    )
    cells = cells.to_frame(index=False, name=[*factors, "participant"])
    curve_indices = cells.groupby(list(factors)).ngroup().to_numpy()
    by_cell = statistics.build_indicator(cell_indices)
    by_curve = statistics.build_indicator(curve_indices[cell_indices])
    tables = []
    for area in areas:
        proportions = observations.compute_area(area)
        means = statistics.compute_group_means(proportions, by_cell)
        counts = by_curve @ ~np.isnan(proportions)
        is_covered = counts >= MIN_COVERAGE * counts.max(axis=1, keepdims=True)
        rows, bins = np.nonzero(is_covered[curve_indices] & ~np.isnan(means))
        order = np.lexsort((bins, curve_indices[rows]))
        rows, bins = rows[order], bins[order]
        tables.append(
            cells.iloc[rows].assign(area=area, time_ms=times[bins], share=means[rows, bins])
        )
    return pd.concat(tables, ignore_index=True)


def summarize_participants(table: pd.DataFrame) -> pd.DataFrame:
    """Averages `share` over `participant`, and adds its 95% interval as `low` and `high`."""
    keys = list(table.columns.drop(["participant", "share"]))
    summary = table.groupby(keys, sort=False)["share"].agg(["mean", "count", "sem"])
    mean, margin = summary["mean"], compute_margin_of_error(summary["count"], summary["sem"])
    columns = {"share": mean, "low": (mean - margin).clip(0), "high": (mean + margin).clip(upper=1)}
    return pd.DataFrame(columns | {"participants": summary["count"]}).reset_index()


def tabulate_window_means(
    observations: Observations, areas: Sequence[str], is_inside: WindowMask
) -> pd.DataFrame:
    """Returns a row for each recording that is tracked in a window.

    Args:
      observations: The recordings.
      areas: Each gives a column of mean proportions.
      is_inside: The window's bins, for all recordings or for each.

    Returns:
      The recordings' labels and those columns.
    """
    means = {
        area: compute_window_means(observations.compute_area(area), is_inside) for area in areas
    }
    return _select_labels(observations, areas).assign(**means).dropna(subset=areas, how="all")


def tabulate_bins(observations: Observations, areas: Sequence[str]) -> pd.DataFrame:
    """Returns a row for each tracked bin of each recording, with a column for each of `areas`."""
    is_tracked = np.zeros((len(observations.labels), len(observations.times)), bool)
    for area in areas:
        is_tracked |= ~np.isnan(observations.compute_area(area))
    counts = is_tracked.sum(axis=1)
    columns = {
        name: pd.Categorical(column).repeat(counts)
        for name, column in _select_labels(observations, areas).items()
    }
    columns["time_ms"] = np.broadcast_to(observations.times, is_tracked.shape)[is_tracked]
    columns |= {area: observations.compute_area(area)[is_tracked] for area in areas}
    return pd.DataFrame(columns, copy=False)


def summarize_trackloss(trackloss: pd.DataFrame) -> pd.DataFrame:
    """Returns each participant's recording counts and mean track loss, the highest first."""
    summary = trackloss.groupby("participant").agg(
        recordings=("excluded", "size"),
        excluded=("excluded", "sum"),
        trackloss=("trackloss", "mean"),
    )
    return summary.sort_values("trackloss", ascending=False, kind="stable").reset_index()


def _select_labels(observations: Observations, areas: Sequence[str]) -> pd.DataFrame:
    if conflicts := set(areas) & set(_RESERVED_COLUMNS):
        name = min(conflicts)
        raise InputError(
            f"the area {name!r} has the name of an output column; capitalize or rename it"
        )
    labels = observations.labels
    return labels[[role for role in LABEL_ROLES if role in labels]].assign(recording=labels.index)
