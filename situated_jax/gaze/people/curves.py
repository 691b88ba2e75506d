"""Each participant's mean fixation proportions over time."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from situated_jax.errors import InputError

DEFAULT_CONDITION = "all"  # of a file without conditions


def mean_curves(looks: pd.DataFrame, areas: Iterable[str] | None = None) -> pd.DataFrame:
    """Averages looks by participant, condition, area and time.

    The mean is over the recordings that are tracked at that time and have that area. A file with a
    column for each area states which areas a trial has. If the file labels the fixated object, a
    condition has the areas that any participant fixated in it.

    Args:
      looks: The result of `read_looks`.
      areas: If given, only these areas and `FixP` are returned, matched in any letter case.

    Returns:
      A table of `participant`, `condition`, `time_ms`, `area` and `share`.
    """
    if "condition" not in looks:
        codes = np.zeros(len(looks), np.int8)
        looks = looks.assign(condition=pd.Categorical.from_codes(codes, [DEFAULT_CONDITION]))
    keys = ["participant", "condition", "time_ms"]
    # The table is sorted by recording and time, so a bin's rows are adjacent.
    is_new_bin = looks["recording"].diff().ne(0) | looks["time_ms"].diff().ne(0)
    bins = looks.loc[is_new_bin, [*keys, "recording"]]
    scope = "recording" if looks["share"].eq(0).any() else "condition"
    curves = []
    for area, labels in _group_labels_by_area(looks, areas).items():
        rows = looks[looks["look"].isin(labels)]
        counts = bins[bins[scope].isin(rows[scope].unique())].groupby(keys).size()
        sums = rows.groupby(keys)["share"].sum().reindex(counts.index, fill_value=0)
        curves.append((sums / counts).reset_index(name="share").assign(area=area))
    table = pd.concat(curves, ignore_index=True)[[*keys, "area", "share"]]
    return table.astype({"participant": str, "condition": str})


def _group_labels_by_area(looks: pd.DataFrame, areas: Iterable[str] | None) -> dict[str, list[str]]:
    """Maps each of `areas` that occurs in `looks` to its spellings there."""
    labels = sorted(filter(None, looks["look"].unique()))
    requested = labels if areas is None else [*areas, "FixP"]
    groups = {area: [x for x in labels if x.lower() == area.lower()] for area in requested}
    if not any(groups.values()):
        observed = ", ".join(labels[:8]) or "no object"
        raise InputError(f"participants fixated {observed}, and none of {', '.join(requested[:8])}")
    return {area: spellings for area, spellings in groups.items() if spellings}
