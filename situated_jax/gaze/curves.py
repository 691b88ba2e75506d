"""Conversion of fixation proportions to the long table of curves that the figures plot."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from situated_jax.gaze.linking.timeline import compute_area_proportion
from situated_jax.gaze.stimuli.trial_table import Stimuli

MIN_COVERAGE = 0.2  # times with fewer samples than this fraction of a curve's maximum are dropped


def compute_area_curves(
    stimuli: Stimuli,
    proportions: Float[np.ndarray, "rows times objects"],
    times: np.ndarray,
    trial_indices: np.ndarray,
    units: Sequence[object] | np.ndarray,
    pooled: bool = True,
) -> pd.DataFrame:
    """Averages fixation proportions by condition, unit, area and time.

    Args:
      stimuli: The trials.
      proportions: Among the samples on some object, or NaN where there is none.
      times: The sample times.
      trial_indices: The trial of each row of `proportions`.
      units: The participant or item of each row.
      pooled: Whether distractor1, distractor2 and so on are averaged into one area.

    Returns:
      The columns `condition`, `unit`, `time_ms`, `share` and `area`.
    """
    conditions = stimuli.design["condition"].to_numpy()[trial_indices]
    keys = pd.MultiIndex.from_arrays([conditions, units])
    groups = _pool_areas(stimuli) if pooled else {k: [v] for k, v in stimuli.areas.items()}
    curves = []
    for name, areas in groups.items():
        tables = []
        for area in areas:
            has_area = area[trial_indices].any(axis=1)
            values = compute_area_proportion(proportions[has_area], area[trial_indices[has_area]])
            tables.append(pd.DataFrame(values, keys[has_area], times))
        rows = pd.concat(tables)
        counts = rows.groupby(level=0).count()
        is_covered = counts.ge(MIN_COVERAGE * counts.max(axis=1), axis=0)
        means = rows.groupby(level=[0, 1], sort=False).mean()
        means = means.where(is_covered.loc[means.index.get_level_values(0)].to_numpy(bool))
        means = means.rename_axis(index=["condition", "unit"], columns="time_ms")
        curves.append(means.stack().dropna().reset_index(name="share").assign(area=name))
    return pd.concat(curves, ignore_index=True)


def _pool_areas(stimuli: Stimuli) -> dict[str, list[np.ndarray]]:
    """Groups the distractor areas by their names without a number. The target comes first."""
    groups: dict[str, list[np.ndarray]] = {}
    for name in sorted(stimuli.areas, key=lambda name: name != stimuli.target):
        stem = re.sub(r"[\W_]*\d+$", "", name) if name in stimuli.distractors else name
        groups.setdefault(stem, []).append(stimuli.areas[name])
    return groups
