"""Plans an experiment like a pilot, with variance components estimated from its window means."""

import numpy as np
import pandas as pd

from situated_jax.errors import InputError
from situated_jax.gaze import statistics
from situated_jax.gaze.analysis.effects import ContrastData
from situated_jax.gaze.planning.simulation import Cells, Plan


def build_pilot_plan(data: ContrastData) -> Plan:
    """Builds a plan whose participants copy the pilot's trials, including its lost ones.

    Each variance component is the part of a test's observed variance that trial noise does not
    explain, so simulated tests have the pilot's standard errors in expectation.

    Args:
      data: The pilot's recordings.

    Returns:
      The plan, with the pilot's effect. Without item labels, a participant's nth trial of a term
      stands for item n.
    """
    design, values, term_count = data.design, data.window_means, len(data.design.weights)
    residual_variance = statistics.estimate_residual_variance(values, design)[0].item()
    participant_variance = _estimate_unit_variance(data, design.participants, residual_variance)
    if design.items is None or data.items is None:
        items = pd.Series(data.terms).groupby([data.participants, data.terms]).cumcount().to_numpy()
        item_variance = 0.0
    else:
        items, item_variance = (
            data.items,
            _estimate_unit_variance(data, design.items, residual_variance),
        )
    if not np.isfinite([residual_variance, participant_variance, item_variance]).all():
        raise InputError(
            "the pilot is too small to estimate variances: each condition needs at least two "
            "participants, two items, and two trials for each participant"
        )
    cell_keys, cell_indices = np.unique(items * term_count + data.terms, return_inverse=True)
    lists = np.zeros((data.participants.max() + 1, len(cell_keys)), int)
    np.add.at(lists, (data.participants, cell_indices), 1)
    effect = statistics.estimate_contrast(values, design.participants).effect.item()
    terms, zeros = cell_keys % term_count, np.zeros(len(cell_keys))
    cells = Cells(
        items=cell_keys // term_count,
        terms=terms,
        means=effect * design.weights[terms] / (design.weights**2).sum(),
        baselines=zeros,
        item_stds=zeros,
        version_stds=zeros + item_variance**0.5,
        residual_stds=zeros + residual_variance**0.5,
    )
    order = _interleave_lists(design.participants)
    return Plan(cells, lists[order], design.weights, participant_std=participant_variance**0.5)


def _estimate_unit_variance(
    data: ContrastData, grouping: statistics.Grouping, residual_variance: float
) -> float:
    """Returns the variance of a unit's deviation in one term, by the method of moments."""
    observed_variance = statistics.estimate_contrast(data.window_means, grouping).variance.item()
    unit_weights = 1 / np.bincount(grouping.blocks)[grouping.blocks] ** 2
    cell_weights = unit_weights @ grouping.score_weights.power(2)
    noise_variance = residual_variance * cell_weights @ (1 / grouping.membership.sum(axis=1))
    return float(np.maximum(observed_variance - noise_variance, 0) / cell_weights.sum())


def _interleave_lists(grouping: statistics.Grouping) -> np.ndarray:
    """Returns participants that take the lists in turn, however unevenly the pilot filled them."""
    members = [grouping.unit_ids[grouping.lists == index] for index in np.unique(grouping.lists)]
    round_count = max(map(len, members))
    return np.stack([np.resize(ids, round_count) for ids in members], axis=1).ravel()
