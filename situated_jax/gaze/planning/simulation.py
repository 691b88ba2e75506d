"""Simulated experiments, and how often the tests of `gaze analyze` reject in them.

A trial's outcome is its proportion of samples on an area within a window, or the difference
between two areas. It is Gaussian, with variance components for participants, items and trials.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from situated_jax.gaze import statistics

BATCH_ELEMENT_COUNT = 500_000  # trials times experiments
SCREENING_COUNT = 100  # experiments that decide a sample size whose power is far from the target
SCREENING_Z = 3.5
SEARCH_TOLERANCE = 0.02  # relative; finer steps are within the simulation error


class Cells(NamedTuple):
    """One entry for each version of an item that belongs to a term of the contrast.

    Attributes:
      items: The item index.
      terms: The index of the contrast's term.
      means: The expected outcome.
      baselines: The outcome under uniform looking, from which a participant's gain scales it.
      item_stds: Of the deviation that all versions of an item share.
      version_stds: Of the deviation of this version alone.
      residual_stds: Of one trial around its expected outcome.
    """

    items: Int[np.ndarray, " cells"]
    terms: Int[np.ndarray, " cells"]
    means: Float[np.ndarray, " cells"]
    baselines: Float[np.ndarray, " cells"]
    item_stds: Float[np.ndarray, " cells"]
    version_stds: Float[np.ndarray, " cells"]
    residual_stds: Float[np.ndarray, " cells"]


class Plan(NamedTuple):
    """A planned experiment of any number of participants.

    Attributes:
      cells: The item versions.
      lists: How often each list presents each cell. Participants take the lists in turn.
      weights: Each term's weight in the contrast.
      gain_std: Of the factor on a participant's departure from the baselines.
      intercept_std: Of a participant's additive deviation in all terms.
      participant_std: Of a participant's additive deviation in one term.
      trackloss: The probability that a trial is lost.
    """

    cells: Cells
    lists: Int[np.ndarray, "lists cells"]
    weights: Float[np.ndarray, " terms"]
    gain_std: float = 0.0
    intercept_std: float = 0.0
    participant_std: float = 0.0
    trackloss: float = 0.0

    @property
    def effect(self) -> float:
        return float(self.weights @ _compute_term_means(self, self.cells.means[:, None])[:, 0])


def transform_effect(plan: Plan, scale: float, offset: float = 0.0) -> Plan:
    """Replaces each item's effect `e` with `scale * e + offset`.

    Args:
      plan: The experiment.
      scale: The factor on each item's effect. An item that lacks a term has the mean effect.
      offset: The constant that is added.

    Returns:
      The plan with new cell means. Main effects that the contrast ignores are unchanged.
    """
    cells, term_count = plan.cells, len(plan.weights)
    by_item_and_term = statistics.build_indicator(
        cells.items * term_count + cells.terms, (cells.items.max() + 1) * term_count
    )
    term_means = statistics.compute_group_means(cells.means[:, None], by_item_and_term)
    item_effects = term_means.reshape(-1, term_count) @ plan.weights
    item_effects = np.where(np.isnan(item_effects), plan.effect, item_effects)
    loadings = plan.weights[cells.terms] / (plan.weights**2).sum()
    means = cells.means + (scale - 1) * item_effects[cells.items] * loadings
    scaled = plan._replace(cells=cells._replace(means=means))
    # Where only some items are paired, the mean of their effects is not the plan's effect.
    means = means + (scale * plan.effect + offset - scaled.effect) * loadings
    return plan._replace(cells=cells._replace(means=means))


def resize_items(plan: Plan, item_count: int) -> Plan:
    """Returns a plan of `item_count` items, which copy the plan's items in turn.

    Items with different assignments to lists and terms alternate, so the design stays balanced.
    """
    cells = plan.cells
    cells_by_item = [np.flatnonzero(cells.items == item) for item in np.unique(cells.items)]
    occurrence_counts: dict[bytes, int] = {}
    ranks = []
    for indices in cells_by_item:
        indices = indices[np.argsort(cells.terms[indices], kind="stable")]
        pattern = cells.terms[indices].tobytes() + plan.lists[:, indices].tobytes()
        occurrence_counts[pattern] = occurrence_counts.get(pattern, -1) + 1
        ranks.append(occurrence_counts[pattern])
    order = np.resize(np.argsort(ranks, kind="stable"), item_count)
    indices = np.concatenate([cells_by_item[item] for item in order])
    items = np.repeat(np.arange(item_count), [len(cells_by_item[item]) for item in order])
    resized = Cells._make(column[indices] for column in cells)._replace(items=items)
    return plan._replace(cells=resized, lists=plan.lists[:, indices])


def build_design(plan: Plan, participant_count: int) -> statistics.Design:
    """Returns the design that `gaze analyze` would infer from such an experiment."""
    participants, cell_indices = _schedule_trials(plan, participant_count)
    cells = plan.cells
    return statistics.build_design(
        participants, cells.items[cell_indices], cells.terms[cell_indices], plan.weights
    )


def iter_outcomes(
    plan: Plan, design: statistics.Design, participant_count: int, count: int, seed: int
) -> Iterator[statistics.Values]:
    """Simulates experiments in batches.

    Args:
      plan: The experiment.
      design: The result of `build_design` for this many participants.
      participant_count: The sample size.
      count: The number of experiments.
      seed: The random seed.

    Yields:
      Outcomes with a row for each trial and a column for each experiment. Lost trials are NaN.
    """
    rng = np.random.default_rng([seed, participant_count])
    sample_normal = functools.partial(rng.standard_normal, dtype=np.float32)
    participants, cell_indices = _schedule_trials(plan, participant_count)
    repeat_counts = plan.lists[participants % len(plan.lists), cell_indices]
    residual_stds = plan.cells.residual_stds[cell_indices] / np.sqrt(repeat_counts)
    baselines = plan.cells.baselines[:, None].astype(np.float32)
    is_between_items = design.items is not None and design.items.is_between
    batch_size = max(BATCH_ELEMENT_COUNT // len(participants), 8)
    for start in range(0, count, batch_size):
        size = min(batch_size, count - start)
        means = _sample_cell_means(plan, is_between_items, size, rng).astype(np.float32)
        outcomes = (means - baselines)[cell_indices]
        if plan.gain_std:
            outcomes *= (1 + plan.gain_std * sample_normal((participant_count, size)))[participants]
        outcomes += baselines[cell_indices]
        if plan.intercept_std:
            outcomes += plan.intercept_std * sample_normal((participant_count, size))[participants]
        if plan.participant_std:
            deviations = sample_normal((participant_count, len(plan.weights), size))
            outcomes += plan.participant_std * deviations[participants, design.terms]
        noise = sample_normal(outcomes.shape) * residual_stds[:, None].astype(np.float32)
        if plan.trackloss:
            counts = repeat_counts[:, None]
            retained_counts = rng.binomial(counts, 1 - plan.trackloss, outcomes.shape)
            noise *= np.sqrt(counts / np.where(retained_counts, retained_counts, np.nan))
        yield outcomes + noise


def simulate_power(
    plan: Plan, participant_count: int, *, alpha: float, simulation_count: int, seed: int
) -> dict[str, float]:
    """Estimates the rejection rate of each test.

    Args:
      plan: The experiment.
      participant_count: The sample size.
      alpha: The two-sided significance level.
      simulation_count: The number of simulated experiments.
      seed: The random seed.

    Returns:
      `by_participant`, `by_item`, `both` and `quasi_f`, and as `power` the design's primary test.
    """
    design = build_design(plan, participant_count)
    batches = [
        statistics.run_tests(outcomes, design).p_values
        for outcomes in iter_outcomes(plan, design, participant_count, simulation_count, seed)
    ]
    rates = {
        test: float(np.mean(np.concatenate([batch[test] for batch in batches]) < alpha))
        for test in batches[0]
    }
    return {"power": rates[design.primary_test]} | rates


def find_sample_size(
    estimate_power: Callable[[int, int], float],
    powers: Mapping[int, float],
    target_power: float,
    sizes: range,
    simulation_count: int,
) -> int | None:
    """Bisects for the smallest sample size that reaches `target_power`.

    Args:
      estimate_power: Maps a sample size and a number of simulations to the power.
      powers: The power at sizes that are already simulated, which bracket the search.
      target_power: The required power.
      sizes: The candidates, in steps that keep the lists balanced.
      simulation_count: The number of simulations for a size whose power is near the target.

    Returns:
      The sample size, or None if the largest candidate falls short.
    """
    margin = SCREENING_Z * math.sqrt(target_power * (1 - target_power) / SCREENING_COUNT)

    def is_sufficient(size: int) -> bool:
        power = estimate_power(size, min(SCREENING_COUNT, simulation_count))
        if abs(power - target_power) < margin:
            power = estimate_power(size, simulation_count)
        return power >= target_power

    upper = min((size for size, power in powers.items() if power >= target_power), default=None)
    lower = max((size for size in powers if upper is None or size < upper), default=0)
    while True:
        candidates = [size for size in sizes if lower < size < (upper or math.inf)]
        if not candidates or (upper and upper - lower <= SEARCH_TOLERANCE * upper):
            return upper
        goal = (lower + upper) / 2 if upper else 2 * lower
        size = min(candidates, key=lambda candidate: abs(candidate - goal))
        lower, upper = (lower, size) if is_sufficient(size) else (size, upper)


def _schedule_trials(plan: Plan, participant_count: int) -> tuple[np.ndarray, ...]:
    """Returns each trial's participant and cell. Repeats of a cell are averaged into one trial."""
    return np.nonzero(plan.lists[np.arange(participant_count) % len(plan.lists)])


def _compute_term_means(plan: Plan, values: np.ndarray) -> Float[np.ndarray, "terms columns"]:
    """Averages the rows of `values` by term, weighting a cell by the lists that present it."""
    by_term = statistics.build_indicator(plan.cells.terms, len(plan.weights))
    return statistics.compute_group_means(values, (by_term * (plan.lists > 0).sum(axis=0)).tocsr())


def _sample_cell_means(
    plan: Plan, is_between_items: bool, count: int, rng: np.random.Generator
) -> Float[np.ndarray, "cells experiments"]:
    """Samples the true outcome of each item version, for `count` experiments."""
    cells = plan.cells
    item_deviations = rng.standard_normal((cells.items.max() + 1, count))[cells.items]
    version_deviations = rng.standard_normal((len(cells.items), count))
    version_deviations *= cells.version_stds[:, None]
    means = cells.means[:, None]
    if is_between_items:
        # Items are confounded with terms, so each experiment draws its own, as the quasi-F assumes.
        term_means = _compute_term_means(plan, means)[cells.terms]
        predicted_variance = ((means - term_means) ** 2).sum() / max(
            len(means) - len(plan.weights), 1
        )
        item_stds = np.sqrt(cells.item_stds**2 + predicted_variance)
        return term_means + item_stds[:, None] * item_deviations + version_deviations
    # The effect is the mean over these items, and varies between them by at most its own size.
    effect_std = np.sqrt((plan.weights**2).sum() * np.mean(cells.version_stds**2))
    version_deviations *= min(abs(plan.effect) / max(effect_std, 1e-9), 1)
    version_deviations -= _compute_term_means(plan, version_deviations)[cells.terms]
    return means + cells.item_stds[:, None] * item_deviations + version_deviations
