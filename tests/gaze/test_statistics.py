import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.weightstats import DescrStatsW, ttest_ind

from situated_jax.gaze import statistics

WEIGHTS = {1: [1.0], 2: [1.0, -1.0], 4: [1.0, -1.0, -1.0, 1.0]}


def make_trials(assign_term, participant_count=9, item_count=8, lost_proportion=0.0):
    """Crosses participants with items. `assign_term` maps their indices to a term."""
    rng = np.random.default_rng(0)
    participants, items = np.indices((participant_count, item_count)).reshape(2, -1)
    terms = assign_term(participants, items)
    values = rng.normal(0.3 * (terms == 0), 1) + rng.normal(0, 2, item_count)[items]
    trials = pd.DataFrame({"participant": participants, "item": items, "term": terms, "y": values})
    return trials[rng.random(len(trials)) >= lost_proportion]


def run_tests(trials):
    weights = np.array(WEIGHTS[trials["term"].nunique()])
    design = statistics.build_design(*trials[["participant", "item", "term"]].to_numpy().T, weights)
    return statistics.run_tests(trials[["y"]].to_numpy(), design), design


def compute_unit_means(trials, unit):
    return trials.groupby([unit, "term"])["y"].mean().unstack()


@pytest.mark.parametrize("term_count", [2, 4])
@pytest.mark.parametrize("lost_proportion", [0, 0.08])
def test_latin_square_equals_ols_with_lists(term_count, lost_proportion):
    trials = make_trials(lambda p, i: (p + i) % term_count, 13, 16, lost_proportion)
    results, design = run_tests(trials)
    assert design.description == "within participants, within items"
    for unit, estimate in (("participant", results.by_participant), ("item", results.by_item)):
        scores = compute_unit_means(trials, unit) @ WEIGHTS[term_count]
        table = pd.DataFrame({"score": scores, "list": scores.index % term_count})
        expected = smf.ols("score ~ C(list, Sum)", table).fit()
        assert estimate.effect == pytest.approx(expected.params["Intercept"])
        assert estimate.dof == expected.df_resid
        assert estimate.p_value == pytest.approx(expected.pvalues["Intercept"])
        assert 2 * estimate.margin == pytest.approx(np.ptp(expected.conf_int().loc["Intercept"]))


def test_random_assignment_equals_paired_t_test():
    terms = np.random.default_rng(1).permuted(np.tile([0, 1], (12, 8)), axis=1)
    trials = make_trials(lambda p, i: terms[p, i], 12, 16)
    scores = compute_unit_means(trials, "participant") @ WEIGHTS[2]
    estimate = run_tests(trials)[0].by_participant
    assert (estimate.t_value, estimate.p_value, estimate.dof) == pytest.approx(
        DescrStatsW(scores).ttest_mean()
    )


@pytest.mark.parametrize("unit", ["participant", "item"])
def test_between_units_equals_welch_test(unit):
    trials = make_trials(lambda p, i: ((p if unit == "participant" else i) < 3).astype(int))
    results, design = run_tests(trials)
    estimate, means = getattr(results, f"by_{unit}"), compute_unit_means(trials, unit)
    expected = ttest_ind(means[0].dropna(), means[1].dropna(), usevar="unequal")
    assert (estimate.t_value, estimate.p_value, estimate.dof) == pytest.approx(expected)
    assert design.primary_test == {"participant": "by_participant", "item": "quasi_f"}[unit]


def test_mixed_interaction_equals_welch_test_of_differences():
    trials = make_trials(lambda p, i: 2 * (p < 4) + i % 2)
    means = compute_unit_means(trials, "participant")
    differences = (means[0] - means[1]).dropna(), (means[2] - means[3]).dropna()
    estimate = run_tests(trials)[0].by_participant
    assert (estimate.t_value, estimate.p_value, estimate.dof) == pytest.approx(
        ttest_ind(*differences, usevar="unequal")
    )


def test_quasi_f_equals_ratio_of_mean_squares():
    trials = make_trials(lambda p, i: i % 2)
    trials["y"] += trials["participant"] * trials["term"]
    y, residual_dof = trials["y"], 8 * 6
    by_term, by_item, by_participant, by_cell = (
        y.groupby([trials[key] for key in keys]).transform("mean")
        for keys in (["term"], ["item"], ["participant"], ["participant", "term"])
    )
    treatment = ((by_term - y.mean()) ** 2).sum()
    participants = ((by_cell - by_participant - by_term + y.mean()) ** 2).sum() / 8
    items = ((by_item - by_term) ** 2).sum() / 6
    residual = ((y - by_item - by_cell + by_term) ** 2).sum() / residual_dof
    results = run_tests(trials)[0]
    error = participants + items - residual
    dof = error**2 / (
        participants**2 / 8 + items**2 / results.by_item.dof + residual**2 / residual_dof
    )
    assert results.quasi_f.p_value == pytest.approx(stats.f.sf(treatment / error, 1, dof))


@pytest.mark.parametrize(
    ("participant_count", "tests"),
    [(4, ["by_participant", "by_item"]), (12, ["by_participant", "quasi_f"])],
)
def test_latin_square_type_i_error_rate(participant_count, tests):
    trials = make_trials(lambda p, i: (p + i) % 2, participant_count, 12)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(len(trials), 4000)) + rng.normal(size=(12, 4000))[trials["item"]]
    p_values = statistics.run_tests(values, run_tests(trials)[1]).p_values
    for test in tests:
        assert np.mean(p_values[test] < 0.05) == pytest.approx(0.05, abs=0.015)


def test_nan_equals_missing_trial():
    trials = make_trials(lambda p, i: (p + i) % 2, 12, 12)
    is_lost = np.arange(len(trials)) % 11 == 0
    actual = run_tests(trials.assign(y=trials["y"].mask(is_lost)))[0].p_values
    expected = run_tests(trials[~is_lost])[0].p_values
    np.testing.assert_allclose(list(actual.values()), list(expected.values()))


def test_single_participant_gives_nan():
    results, _ = run_tests(make_trials(lambda p, i: i % 2, participant_count=1))
    assert np.isfinite(results.by_participant.effect)
    assert np.isnan([results.by_participant.p_value, results.quasi_f.p_value]).all()
