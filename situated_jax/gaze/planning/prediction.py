"""Plans an experiment from a sheet, with the means and variances that the linking rule predicts."""

import math

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.analysis.contrasts import NO_TERM, Contrast
from situated_jax.gaze.linking import rule, timeline
from situated_jax.gaze.linking.parameters import AUTOCORRELATION_LAGS_MS, Linking
from situated_jax.gaze.planning.simulation import Cells, Plan
from situated_jax.gaze.stimuli.trial_table import Stimuli

MAX_ROTATION_COUNT = 60  # lists of a Latin square whose items differ in their version counts


def build_predicted_plan(
    stimuli: Stimuli,
    linking: Linking,
    proportions: Float[np.ndarray, "trials #times objects"],
    is_inside: Bool[np.ndarray, "trials times"],
    contrast: Contrast,
) -> Plan:
    """Builds a plan with a cell for each item and condition of the contrast.

    Args:
      stimuli: The trials, without fillers. Their lists are the plan's. Without lists, each item's
        conditions rotate over participants in a Latin square.
      linking: The tracker's parameters and the variance components.
      proportions: The expected looks among objects.
      is_inside: The samples in the analysis window.
      contrast: The comparison.

    Returns:
      The plan, in proportions of all samples.
    """
    design, on_objects = stimuli.design, 1 - linking.tracker.off_objects
    uniform = rule.compute_uniform_proportions(stimuli.is_present)
    area_masks = [stimuli.areas[name] for name in contrast.areas]
    area_means = np.stack(
        [
            timeline.compute_masked_mean(
                timeline.compute_area_proportion(proportions, mask), is_inside, axis=1
            )
            for mask in area_masks
        ]
    )
    area_baselines = np.stack([np.vecdot(uniform, mask) for mask in area_masks])
    signs = np.array([1, -1][: len(area_masks)])
    means = on_objects * signs @ area_means
    # One sample's outcome is 1, 0 or, on the second area, -1.
    sample_variances = (on_objects * area_means.sum(axis=0) - means**2).clip(0)
    slopes = _compute_log_odds_slopes(area_means, area_baselines, linking.tracker.noise)
    trials = pd.DataFrame(
        {
            "item": pd.factorize(design["item"])[0],
            "term": contrast.assign_terms(design),
            "mean": means,
            "baseline": on_objects * signs @ area_baselines,
            "slope": on_objects * np.linalg.norm(slopes, axis=0),
            "variance": sample_variances * _compute_variance_ratios(is_inside.sum(axis=1), linking),
        }
    )
    versions = design.groupby(["item", "condition"], sort=False).ngroup().to_numpy()
    table = trials.groupby(versions).mean().assign(row_count=np.bincount(versions))
    lists = _count_presentations(stimuli, versions, table["item"])
    is_used = ((table["term"] != NO_TERM) & table["mean"].notna()).to_numpy() & lists.any(axis=0)
    table, lists = table[is_used], lists[:, is_used]
    for index, term in enumerate(contrast.terms):
        if index not in table["term"].to_numpy():
            areas = " and ".join(contrast.areas)
            raise InputError(
                f"no trial of {str(term) or 'the sheet'} has {areas} within the window"
            )
    variation = linking.variation
    item_stds = variation.item * table.groupby("item")["slope"].transform("mean")
    version_stds = variation.item_by_condition * table["slope"] / np.sqrt(table["row_count"])
    if len(contrast.terms) == 1:  # between areas, an item's own deviation is part of its effect
        item_stds, version_stds = 0 * item_stds, np.hypot(item_stds, version_stds)
    cells = Cells(
        items=pd.factorize(table["item"])[0],
        terms=table["term"].to_numpy(int),
        means=table["mean"].to_numpy(),
        baselines=table["baseline"].to_numpy(),
        item_stds=item_stds.to_numpy(),
        version_stds=version_stds.to_numpy(),
        residual_stds=np.sqrt(table["variance"].to_numpy()),
    )
    # The gain vanishes at the baseline, but real participants differ there too: by about as much
    # in log odds (docs/gaze-fit.md). A deviation that two areas share cancels in their difference.
    mean, baseline = cells.means.mean(), cells.baselines.mean()
    missing_variance = max((mean * (1 - mean)) ** 2 - (mean - baseline) ** 2, 0)
    intercept_std = variation.participant * missing_variance**0.5 if len(signs) == 1 else 0.0
    return Plan(cells, lists, contrast.weights, variation.participant, intercept_std)


def _count_presentations(
    stimuli: Stimuli, versions: Int[np.ndarray, " trials"], version_items: pd.Series
) -> Int[np.ndarray, "lists versions"]:
    """Returns how often each list presents each version (an item in one condition)."""
    if stimuli.has_list_column:
        counts = [
            np.bincount(versions[rows], minlength=len(version_items))
            for rows in stimuli.lists.values()
        ]
        return np.stack(counts)
    by_item = version_items.groupby(version_items)
    ranks, sizes = by_item.cumcount().to_numpy(), by_item.transform("size").to_numpy()
    turns = np.arange(min(math.lcm(*sizes), MAX_ROTATION_COUNT))[:, None] + version_items.to_numpy(
        int
    )
    return (turns % sizes == ranks).astype(int)


def _compute_log_odds_slopes(means: np.ndarray, baselines: np.ndarray, noise: float) -> np.ndarray:
    """Returns the change in an area's proportion per unit of noise on each object's log odds."""
    attention = ((means - noise * baselines) / (1 - noise)).clip(0, 1)
    return (1 - noise) * attention * (1 - attention) / np.sqrt((1 - baselines).clip(0.01))


def _compute_variance_ratios(sample_counts: np.ndarray, linking: Linking) -> np.ndarray:
    """Returns the variance of a mean of consecutive samples, relative to that of one sample."""
    counts = np.arange(1, sample_counts.max() + 2)
    lags, values = (0, *AUTOCORRELATION_LAGS_MS), (1, *linking.variation.autocorrelation)
    correlations = np.interp(timeline.SAMPLE_MS * (counts - 1), lags, values)
    pair_sums = (2 * correlations.cumsum() - 1).cumsum()
    return np.interp(sample_counts, counts, pair_sums / counts**2)
