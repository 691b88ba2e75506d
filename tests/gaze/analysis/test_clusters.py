import functools
import itertools

import numpy as np
import pytest
from scipy import ndimage, stats

from situated_jax.gaze import statistics
from situated_jax.gaze.analysis import clusters


def make_grouping(blocks):
    """Returns the grouping of one trial for each unit, in one or two blocks."""
    weights = np.array([1.0, -1.0][: max(blocks) + 1])
    return statistics.build_design(
        np.arange(len(blocks)), None, np.array(blocks), weights
    ).participants


def make_scores(unit_count, seed=0):
    """Smooth noise, in which the first half of the units has a rise and then a dip."""
    noise = np.random.default_rng(seed).normal(size=(unit_count, 40))
    scores = ndimage.gaussian_filter1d(noise, 1.5)
    scores[: unit_count // 2, 10:20] += 1.2
    scores[: unit_count // 2, 20:25] -= 1.0
    return scores


def find_clusters(scores, grouping, count=5000):
    return clusters.find_clusters(scores, grouping, count, np.random.default_rng(0))


def list_reference_masses(t_values, dof):
    signs = np.sign(t_values) * (abs(t_values) > stats.t.isf(0.025, dof))
    runs = itertools.groupby(zip(signs, t_values, strict=True), key=lambda pair: pair[0])
    return [sum(t for _, t in run) for sign, run in runs if sign]


@pytest.mark.parametrize("is_between", [False, True])
def test_exact_p_values_equal_enumeration(is_between):
    scores = make_scores(8)
    scores[4:] += 0 if is_between else scores[:4]
    scores[0, 12] = np.nan
    dof = (~np.isnan(scores)).sum(axis=0) - 1 - is_between

    def compute_t(values):
        counts = [(~np.isnan(x)).sum(axis=0) for x in values]
        errors = sum(np.nanvar(x, axis=0, ddof=1) / n for x, n in zip(values, counts, strict=True))
        return functools.reduce(np.subtract, [np.nanmean(x, axis=0) for x in values]) / errors**0.5

    if is_between:
        subsets = map(list, itertools.combinations(range(8), 4))
        permuted = [(scores[rows], np.delete(scores, rows, axis=0)) for rows in subsets]
    else:
        permuted = [[scores * np.c_[list(s)]] for s in itertools.product([1, -1], repeat=8)]
    masses = [list_reference_masses(compute_t(values), dof) for values in permuted]
    maxima = np.array([max(map(abs, row), default=0) for row in masses])
    actual = find_clusters(scores, make_grouping([0] * 4 + [int(is_between)] * 4))
    assert len(actual) >= 2
    assert [cluster.mass for cluster in actual] == pytest.approx(masses[0])
    expected = [np.mean(maxima >= abs(mass) - 1e-9) for mass in masses[0]]
    assert [cluster.p_value for cluster in actual] == pytest.approx(expected)


@pytest.mark.peers
@pytest.mark.parametrize("is_between", [False, True])
def test_clusters_equal_mne(is_between):
    mne_stats = pytest.importorskip("mne.stats")
    scores, options = make_scores(22), {"n_permutations": 3000, "tail": 0, "verbose": "error"}
    options["threshold"] = stats.t.isf(0.025, 21 - is_between)
    if is_between:
        welch = functools.partial(mne_stats.ttest_ind_no_p, equal_var=False)
        groups = [scores[:12], scores[12:]]
        expected = mne_stats.permutation_cluster_test(groups, stat_fun=welch, **options)
    else:
        expected = mne_stats.permutation_cluster_1samp_test(scores, **options)
    t_values, spans, p_values, _ = expected
    bins = [np.arange(40)[span] for span in spans]
    rows = sorted(
        (x[0], x[-1] + 1, t_values[x].sum(), p) for x, p in zip(bins, p_values, strict=True)
    )
    actual = np.array(find_clusters(scores, make_grouping([0] * 12 + [int(is_between)] * 10)))
    np.testing.assert_allclose(actual[:, :3], np.array(rows)[:, :3])
    np.testing.assert_allclose(actual[:, 3], np.array(rows)[:, 3], atol=0.04)


def test_latin_square_type_i_error_rate():
    participants, items = np.indices((12, 8)).reshape(2, -1)
    design = statistics.build_design(
        participants, items, (participants + items) % 2, np.array([1.0, -1.0])
    )
    rng, rejections = np.random.default_rng(0), []
    for _ in range(600):
        noise = rng.normal(size=(len(items), 20)) + 0.5 * rng.normal(size=(8, 20))[items]
        scores = statistics.compute_scores(ndimage.gaussian_filter1d(noise, 2), design.participants)
        result = clusters.find_clusters(scores, design.participants, 400, rng)
        rejections.append(any(cluster.p_value <= 0.05 for cluster in result))
    assert np.mean(rejections) == pytest.approx(0.05, abs=0.02)


def test_sparse_bins_are_not_tested():
    scores = np.ones((10, 6))
    scores[3:, 4:] = np.nan
    ((start, stop, _, p_value),) = find_clusters(scores, make_grouping([0] * 10))
    assert (start, stop, p_value) == (0, 4, 2 / 2**10)


def test_bootstrap_interval_covers_onset():
    scores = np.random.default_rng(0).normal(size=(30, 30)) + np.linspace(-2, 4, 30).clip(0)
    grouping = make_grouping([0] * 30)
    cluster = max(find_clusters(scores, grouping), key=lambda cluster: cluster.mass)
    onsets = clusters.bootstrap_onsets(scores, grouping, cluster, 4, 500, np.random.default_rng(0))
    low, high = np.quantile(onsets, [0.025, 0.975])
    assert 9 <= low <= cluster.start <= high <= 15
    assert low < high


def test_onset_needs_long_run_that_overlaps_cluster():
    rows = ["11100000", "00111100", "00010111", "00000011"]
    is_above = np.array([list(row) for row in rows]).T == "1"
    onsets = clusters.find_onsets(is_above, clusters.Cluster(3, 7, 1.0, 0.0), 3)
    assert onsets.tolist() == [np.inf, 2, 5, np.inf]
