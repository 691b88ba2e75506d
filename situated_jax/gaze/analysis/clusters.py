"""The cluster permutation test (Maris & Oostenveld 2007), and the onset of its first cluster.

Scores have a row for each unit and a column for each time bin. The statistic in a bin is the
one-sample t within one block, or Welch's t between blocks. A cluster is a maximal run of bins
whose t passes the two-sided threshold with the same sign, and its mass is the sum of those t.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from situated_jax.gaze.statistics import Grouping, Scores, build_indicator, compute_group_means

THRESHOLD_ALPHA = 0.05  # two-sided level of the cluster-forming threshold
MIN_UNIT_PROPORTION = 0.5  # of each block, for a bin to be tested
MIN_VARIANCE = 1e-10  # keeps t finite where all units have the same score
TIE_TOLERANCE = 1e-7  # relative; a permutation that reproduces the data must count as a tie
BATCH_ELEMENT_COUNT = 60_000  # permutations times bins, to stay in the processor's cache


class Cluster(NamedTuple):
    """Bins `start` to `stop`, exclusive, with their summed t and its family-wise p value."""

    start: int
    stop: int
    mass: float
    p_value: float


class _Moments(NamedTuple):
    """Sufficient statistics for each block, of shape [blocks, bins, resamples]."""

    counts: np.ndarray
    sums: np.ndarray
    square_sums: np.ndarray


def find_clusters(
    scores: Scores, grouping: Grouping, permutation_count: int, rng: np.random.Generator
) -> list[Cluster]:
    """Finds the clusters, and tests each against the largest absolute mass under permutation.

    Args:
      scores: The result of `statistics.compute_scores`, with a column for each time bin.
      grouping: The units' blocks and lists.
      permutation_count: The number of random permutations. If no more than this many distinct
        permutations exist, all are used and the p values are exact.
      rng: The source of the permutations.

    Returns:
      The clusters in time order, whether significant or not.
    """
    scores, thresholds = _prepare_scores(scores, grouping)
    (t_values,) = _compute_t(_compute_moments(scores, grouping.blocks[None]), grouping.signs).T
    directions = np.sign(t_values) * (abs(t_values) > thresholds)
    edges = np.flatnonzero(np.diff(directions, prepend=0, append=0))
    spans = [(start, stop) for start, stop in itertools.pairwise(edges) if directions[start]]
    if not spans:
        return []
    permute = _permute_blocks if grouping.is_between else _flip_signs
    permutations, is_exhaustive = permute(grouping, permutation_count, rng)
    null_masses = np.concatenate(
        [
            _compute_max_mass(_compute_t(moments, grouping.signs), thresholds)
            for moments in _iter_null_moments(scores, grouping, permutations)
        ]
    )
    identity_count = int(not is_exhaustive)  # random permutations may lack the observed one
    clusters = []
    for start, stop in spans:
        mass = float(t_values[start:stop].sum())
        extreme_count = (null_masses >= abs(mass) * (1 - TIE_TOLERANCE)).sum() + identity_count
        p_value = max(extreme_count, 1) / (len(null_masses) + identity_count)
        clusters.append(Cluster(int(start), int(stop), mass, float(p_value)))
    return clusters


def bootstrap_onsets(
    scores: Scores,
    grouping: Grouping,
    cluster: Cluster,
    min_length: int,
    resample_count: int,
    rng: np.random.Generator,
) -> Float[np.ndarray, " resamples"]:
    """Resamples units within lists, and finds where `cluster` starts in each resample.

    Args:
      scores: As for `find_clusters`.
      grouping: The units' blocks and lists.
      cluster: The observed cluster.
      min_length: As for `find_onsets`.
      resample_count: The number of bootstrap resamples.
      rng: The source of the resamples.

    Returns:
      Each resample's onset as a bin index, or infinity if it has none.
    """
    scores, thresholds = _prepare_scores(scores, grouping)
    multiplicities = np.zeros((resample_count, len(scores)))
    for list_index in np.unique(grouping.lists):
        (members,) = np.nonzero(grouping.lists == list_index)
        probabilities = np.full(len(members), 1 / len(members))
        multiplicities[:, members] = rng.multinomial(len(members), probabilities, resample_count)
    moments = _compute_moments(scores, grouping.blocks[None], multiplicities)
    is_above = np.sign(cluster.mass) * _compute_t(moments, grouping.signs) > thresholds[:, None]
    return find_onsets(is_above, cluster, min_length)


def find_onsets(
    is_above: Bool[np.ndarray, "bins curves"], cluster: Cluster, min_length: int
) -> Float[np.ndarray, " curves"]:
    """Finds the first run of true values that overlaps a cluster (Stone, Lago & Schad 2021).

    Args:
      is_above: Whether each curve passes the threshold in the cluster's direction.
      cluster: The observed cluster.
      min_length: Of a run, in bins. A cluster that is shorter lowers it to its own length.

    Returns:
      The index of the run's first bin for each curve, or infinity if it has no such run.
    """
    min_length = min(min_length, cluster.stop - cluster.start)
    onsets, run_lengths = np.full(is_above.shape[1], np.inf), np.zeros(is_above.shape[1])
    for index, is_in_run in enumerate(is_above):
        run_lengths = (run_lengths + 1) * is_in_run
        starts = index + 1 - run_lengths
        overlaps = (index >= cluster.start) & (starts < cluster.stop)
        onsets = np.where(overlaps & (run_lengths >= min_length), onsets.clip(max=starts), onsets)
    return onsets


def find_testable_bins(scores: Scores, grouping: Grouping) -> Bool[np.ndarray, " bins"]:
    """Returns the bins in which each block has scores for two units and most of its units."""
    by_block = build_indicator(grouping.blocks, len(grouping.signs))
    min_counts = (MIN_UNIT_PROPORTION * by_block.sum(axis=1)).clip(2)
    return (by_block @ ~np.isnan(scores) >= min_counts[:, None]).all(axis=0)


def _prepare_scores(scores: Scores, grouping: Grouping) -> tuple[Scores, np.ndarray]:
    """Returns the scores with untestable bins set to NaN, and each bin's threshold on t."""
    scores = np.where(find_testable_bins(scores, grouping), scores, np.nan)
    dof = ((~np.isnan(scores)).sum(axis=0) - len(grouping.signs)).clip(1)
    return scores, special.stdtrit(dof, 1 - THRESHOLD_ALPHA / 2)


def _compute_moments(
    scores: Scores,
    blocks: Int[np.ndarray, "#resamples units"],
    multiplicities: np.ndarray | int = 1,
) -> _Moments:
    """Sums each block's scores, for each assignment of units to `blocks`."""
    is_member = blocks == np.arange(blocks.max() + 1)[:, None, None]
    weights = (is_member * multiplicities).astype(float).swapaxes(1, 2)
    filled = np.nan_to_num(scores).T
    return _Moments(~np.isnan(scores).T @ weights, filled @ weights, filled**2 @ weights)


def _compute_t(moments: _Moments, signs: np.ndarray) -> Float[np.ndarray, "bins resamples"]:
    """Returns the contrast's t, or 0 where a block has fewer than two scores."""
    counts, sums, square_sums = moments
    with np.errstate(invalid="ignore", divide="ignore"):
        inverse_counts = np.where(counts > 1, 1 / counts, np.nan)
        means = sums * inverse_counts
        variances = (square_sums - sums * means) * (inverse_counts / (counts - 1))
        errors = np.sqrt(np.maximum(functools.reduce(np.add, variances), MIN_VARIANCE))
        t_values = np.tensordot(signs, means, 1) / errors
    t_values[np.isnan(t_values)] = 0
    return t_values


def _compute_max_mass(
    t_values: Float[np.ndarray, "bins resamples"], thresholds: Float[np.ndarray, " bins"]
) -> Float[np.ndarray, " resamples"]:
    """Returns each resample's largest absolute cluster mass."""
    above = t_values * (abs(t_values) > thresholds[:, None])
    continues = above[1:] * above[:-1] > 0
    masses = abs(above)
    for index, is_continued in enumerate(continues):
        masses[index + 1] += masses[index] * is_continued
    return masses.max(axis=0)


def _iter_null_moments(
    scores: Scores, grouping: Grouping, permutations: np.ndarray
) -> Iterator[_Moments]:
    """Yields the moments for batches of block assignments, or of weights if there is one block.

    List means differ by their items, and those differences cancel in the observed contrast.
    Permuting them would widen the null distribution, so they are held fixed (Freedman & Lane 1983).
    """
    list_effects, list_dof = _estimate_list_effects(scores, grouping)
    fixed = _compute_moments(list_effects, grouping.blocks[None])
    residuals = scores - list_effects
    batch_size = max(BATCH_ELEMENT_COUNT // scores.shape[1], 1)
    batches = np.split(permutations, range(batch_size, len(permutations), batch_size))
    if not grouping.is_between:
        observed, filled = _compute_moments(scores, grouping.blocks[None]), np.nan_to_num(residuals)
        for batch in batches:
            yield observed._replace(sums=fixed.sums + filled.T @ batch.T.astype(float))
        return
    residuals -= compute_group_means(residuals, build_indicator(0 * grouping.blocks))
    dof = (fixed.counts.sum(axis=0) - 1).clip(1)
    scale = np.sqrt(dof / (dof - list_dof).clip(1))  # restores the variance that lists absorb
    for batch in batches:
        counts, sums, square_sums = _compute_moments(residuals, batch)
        yield _Moments(counts, fixed.sums + scale * sums, fixed.square_sums + square_sums)


def _estimate_list_effects(scores: Scores, grouping: Grouping) -> tuple[Scores, int]:
    """Returns each unit's list mean minus its block's mean, and their degrees of freedom."""
    list_means = compute_group_means(scores, build_indicator(grouping.lists))
    block_means = compute_group_means(list_means, build_indicator(grouping.list_blocks))
    list_effects = (list_means - block_means[grouping.list_blocks])[grouping.lists]
    return np.where(np.isnan(scores), np.nan, list_effects), len(list_means) - len(block_means)


def _flip_signs(
    grouping: Grouping, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Returns a weight for each permutation and unit, and whether they are exhaustive."""
    unit_count = len(grouping.lists)
    if grouping.lists.any():
        # Signs would reintroduce list differences, so the weights are random directions that are
        # orthogonal to those: a rotation test (Langsrud 2005).
        weights = rng.standard_normal((unit_count, count))
        weights -= _estimate_list_effects(weights, grouping)[0]
        return (weights / np.sqrt((weights**2).mean(axis=0))).T, False
    if is_exhaustive := 2 ** (unit_count - 1) <= count:  # flipping every sign changes no mass
        bits = np.arange(2 ** (unit_count - 1))[:, None] >> np.arange(unit_count) & 1
    else:
        bits = rng.integers(2, size=(count, unit_count), dtype=np.int8)
    return 1 - 2 * bits, is_exhaustive


def _permute_blocks(
    grouping: Grouping, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Returns a block for each permutation and unit, and whether they are exhaustive."""
    blocks = grouping.blocks
    unit_count, first_count = len(blocks), int((blocks == 0).sum())
    if blocks.max() > 1 or math.comb(unit_count, first_count) > count:
        return rng.permuted(np.tile(blocks.astype(np.int8), (count, 1)), axis=1), False
    members = np.array(list(itertools.combinations(range(unit_count), first_count)))
    assignments = np.ones((len(members), unit_count), np.int8)
    np.put_along_axis(assignments, members, 0, axis=1)
    return assignments, True
