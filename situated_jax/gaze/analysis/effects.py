"""The tests of one contrast: over a window, by clusters of time bins, and its divergence point."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze import statistics
from situated_jax.gaze.analysis import clusters
from situated_jax.gaze.analysis.config import TimeCourseConfig
from situated_jax.gaze.analysis.contrasts import NO_TERM, Contrast
from situated_jax.gaze.analysis.observations import Observations, index_labels

MIN_RUN_MS = 200  # for which a resampled difference must stay above the threshold
RESAMPLE_COUNT = 2000
MAX_FAILURE_RATE = 0.025  # of resamples without an onset, above which it is reported
CLUSTER_COLUMNS = ("effect", "start_ms", "end_ms", "mass", "p", "unit")

type WindowMask = Bool[np.ndarray, "*recordings bins"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ContrastData:
    """The recordings that have data for a contrast within a window.

    Attributes:
      contrast: The contrast.
      participants: Each recording's participant index.
      items: Each recording's item index, or None if items are not identified.
      terms: Each recording's term.
      outcomes: The outcome in every bin, including those outside the window.
      window_means: The mean of the tracked bins inside the window, as one column.
    """

    contrast: Contrast
    participants: Int[np.ndarray, " recordings"]
    items: Int[np.ndarray, " recordings"] | None
    terms: Int[np.ndarray, " recordings"]
    outcomes: Float[np.ndarray, "recordings bins"]
    window_means: Float[np.ndarray, "recordings 1"]

    @classmethod
    def select(cls, observations: Observations, contrast: Contrast, is_inside: WindowMask) -> Self:
        """Selects the recordings of `contrast` that are tracked somewhere in `is_inside`."""
        outcomes, terms = (
            contrast.compute_outcomes(observations),
            contrast.assign_terms(observations.labels),
        )
        means = compute_window_means(outcomes, is_inside)
        is_used = (terms != NO_TERM) & ~np.isnan(means)
        for index, term in enumerate(contrast.terms):
            if index not in terms[is_used]:
                areas = " and ".join(contrast.areas)
                raise InputError(
                    f"no recording of {str(term) or 'any trial'} has {areas} in the window"
                )
        labels = observations.labels[is_used]
        # Groups often number their participants separately.
        participant_keys = ["participant", "group"] if contrast.has_groups else ["participant"]
        return cls(
            contrast,
            index_labels(labels, participant_keys),
            index_labels(labels, ["item"]) if "item" in labels else None,
            terms[is_used],
            outcomes[is_used],
            means[is_used, None],
        )

    @functools.cached_property
    def design(self) -> statistics.Design:
        weights = self.contrast.weights
        return statistics.build_design(self.participants, self.items, self.terms, weights)


class TimeCourse(NamedTuple):
    """A contrast over time.

    Attributes:
      curve: The estimate in each bin, by the unit of the cluster test.
      clusters: All clusters inside the window, with indices into the observations' bins.
      unit: "participant" or "item".
      first_cluster: The earliest significant one, if any.
      onset_bounds: The 95% interval of its start in the resamples that diverge, as bin indices.
      failure_rate: The proportion of resamples that do not diverge.
    """

    curve: statistics.Estimate
    clusters: list[clusters.Cluster]
    unit: str
    first_cluster: clusters.Cluster | None = None
    onset_bounds: tuple[float, float] = (math.inf, math.inf)
    failure_rate: float = 0.0


def compute_window_means(
    values: Float[np.ndarray, "recordings bins"], is_inside: WindowMask
) -> Float[np.ndarray, " recordings"]:
    """Averages each recording's tracked bins in `is_inside`. A recording with none gets NaN."""
    is_counted = is_inside & ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=1, dtype=float, where=is_counted) / is_counted.sum(axis=1)


def tabulate_window_tests(data: ContrastData) -> dict[str, object]:
    """Returns the columns of `effects.csv` that describe the tests over the window."""
    design = data.design
    results = statistics.run_tests(data.window_means, design)

    def tabulate(estimate: statistics.Estimate, prefix: str) -> dict[str, object]:
        effect, margin = estimate.effect, estimate.margin
        values = effect, effect - margin, effect + margin, estimate.t_value, estimate.dof
        names = "estimate", "low", "high", "t", "df", "p"
        return {
            prefix + name: x.item()
            for name, x in zip(names, [*values, estimate.p_value], strict=True)
        }

    return {
        "effect": data.contrast.name,
        **tabulate(getattr(results, design.primary_test), ""),
        "test": design.primary_test,
        **tabulate(results.by_participant, "participant_"),
        **tabulate(results.by_item, "item_"),
        "quasi_f_p": results.quasi_f.p_value.item(),
        "design": design.description,
        "participants": len(set(design.participants.unit_ids)),
        "items": len(set(design.items.unit_ids)) if design.items else None,
    }


def analyze_time_course(
    data: ContrastData, is_inside: Bool[np.ndarray, " bins"], bin_ms: int, config: TimeCourseConfig
) -> TimeCourse:
    """Runs the cluster test inside a window, and bootstraps the first significant cluster's onset.

    Args:
      data: The contrast's recordings.
      is_inside: The window's bins.
      bin_ms: The bin width.
      config: The test's unit, permutation count, significance level and seed.

    Returns:
      The result.
    """
    design = data.design
    unit = config.unit or design.permutation_unit
    if (grouping := design.items if unit == "item" else design.participants) is None:
        raise InputError("--unit=item: the recordings have no column `item`; give --trials")
    scores = statistics.compute_scores(data.outcomes, grouping)
    curve = statistics.estimate_contrast(data.outcomes, grouping)
    is_testable = clusters.find_testable_bins(scores, grouping)
    curve = curve._replace(effect=np.where(is_testable, curve.effect, np.nan))
    if not (is_inside & is_testable).any():
        return TimeCourse(curve, [], unit)

    (indices,) = np.nonzero(is_inside & is_testable)
    offset, rng = int(indices[0]), np.random.default_rng(config.seed)
    scores = scores[:, offset : indices[-1] + 1]
    window_clusters = clusters.find_clusters(scores, grouping, config.permutations, rng)
    shifted = [c._replace(start=c.start + offset, stop=c.stop + offset) for c in window_clusters]
    for cluster, shifted_cluster in zip(window_clusters, shifted, strict=True):
        if cluster.p_value <= config.alpha:
            min_length = math.ceil(MIN_RUN_MS / bin_ms)
            onsets = clusters.bootstrap_onsets(
                scores, grouping, cluster, min_length, RESAMPLE_COUNT, rng
            )
            finite = np.append(onsets[np.isfinite(onsets)], cluster.start)
            low, high = np.quantile(finite, [0.025, 0.975], method="nearest")
            bounds = offset + min(low, cluster.start), offset + max(high, cluster.start)
            return TimeCourse(
                curve, shifted, unit, shifted_cluster, bounds, np.isinf(onsets).mean()
            )
    return TimeCourse(curve, shifted, unit)


def tabulate_divergence(
    course: TimeCourse,
    times: Int[np.ndarray, " bins"],
    is_inside: Bool[np.ndarray, " bins"],
    prefix: str,
) -> dict[str, object]:
    """Returns a divergence point and its interval as columns, with NaN where there is none.

    Args:
      course: The result of `analyze_time_course`.
      times: The start of each bin.
      is_inside: The window's bins.
      prefix: Starts each column's name.

    Returns:
      `PREFIX_ms`, `PREFIX_low_ms`, `PREFIX_high_ms`, and `divergence_note`, which qualifies
      them. A difference that is present in the window's first bin has no lower bound.
    """
    onset, (low, high), note = math.inf, course.onset_bounds, "no significant cluster"
    if course.first_cluster:
        onset, note = course.first_cluster.start, ""
        if onset == np.argmax(is_inside & ~np.isnan(course.curve.effect)):
            low, note = math.inf, "at or before the start of the window"
        elif course.failure_rate > MAX_FAILURE_RATE:
            note = f"{course.failure_rate:.0%} of the resamples do not diverge"
    indices = {f"{prefix}_ms": onset, f"{prefix}_low_ms": low, f"{prefix}_high_ms": high}
    return {name: get_bin_time(times, i) for name, i in indices.items()} | {"divergence_note": note}


def get_bin_time(times: Int[np.ndarray, " bins"], index: float) -> float:
    """Returns the start of the bin `index`, or NaN if that is infinite."""
    return float(times[int(index)]) if math.isfinite(index) else math.nan


def tabulate_clusters(
    courses: Iterable[tuple[Contrast, TimeCourse]], observations: Observations
) -> pd.DataFrame:
    """Returns `clusters.csv`: a row for each cluster, whose `end_ms` is exclusive."""
    times, bin_ms = observations.times, observations.bin_ms
    rows = [
        (contrast.name, times[start], times[stop - 1] + bin_ms, mass, p_value, course.unit)
        for contrast, course in courses
        for start, stop, mass, p_value in course.clusters
    ]
    return pd.DataFrame(rows, columns=CLUSTER_COLUMNS)
