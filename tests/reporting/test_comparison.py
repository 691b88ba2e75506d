"""Differences between conditions, against SciPy's t tests."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from situated_jax import InputError
from situated_jax.reporting.comparison import compare_conditions


def make_scores(labels, conditions, seed_count=4):
    rng = np.random.default_rng(0)
    rows = [
        (*condition, seed, "accuracy", rng.normal())
        for condition, seed in itertools.product(conditions, range(seed_count))
    ]
    return pd.DataFrame(rows, columns=[*labels, "seed", "metric", "value"])


@pytest.mark.parametrize("is_paired", [True, False])
def test_interval_matches_scipy(is_paired):
    scores = make_scores(["model"], [["a"], ["b"]]).iloc[0 if is_paired else 1 :]
    baseline, other = (scores.loc[scores["model"] == model, "value"] for model in "ab")
    if is_paired:
        expected = stats.ttest_rel(other, baseline).confidence_interval()
    else:
        expected = stats.ttest_ind(other, baseline, equal_var=False).confidence_interval()
    (row,) = compare_conditions(scores.sample(frac=1, random_state=0), ["model"], "ab").itertuples()
    assert (row.comparison, row.seeds) == ("b − a", "4 paired" if is_paired else "4 and 3")
    assert row.difference == pytest.approx(other.mean() - baseline.mean())
    assert (row.low, row.high) == pytest.approx(tuple(expected))


def test_confounded_setting_is_named():
    scores = make_scores(["model", "size"], [("a", 1), ("b", 2)])
    table = compare_conditions(scores, ["model", "size"])
    assert table["also differs in"].item() == "size: 2 against 1"


def test_single_seed_has_no_interval():
    table = compare_conditions(make_scores(["model"], [["a"], ["b"]], seed_count=1), ["model"])
    assert table[["low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("labels", "conditions", "levels", "expected"),
    [
        (
            ["model", "size"],
            [("a", 1), ("a", 2), ("b", 1), ("b", 2)],
            [],
            [["1", "b − a"], ["2", "b − a"]],
        ),
        (
            ["model", "size"],
            [("a", 1), ("a", 2), ("b", 1), ("b", 2)],
            ["2.0", "size=1"],
            [["a", "size=1 − size=2"], ["b", "size=1 − size=2"]],
        ),
        (
            ["model", "gamma"],
            [("a", "default"), ("b", 0.1), ("b", 0.3)],
            [],
            [["0.1", "b − a"], ["0.3", "b − a"]],
        ),
        (
            ["folder", "model", "rate"],
            [("x", "a", 1), ("x", "b", 1), ("y", "a", 0.5), ("y", "b", 0.5)],
            [],
            [["a", "y − x"], ["b", "y − x"]],
        ),
    ],
)
def test_conditions_are_matched_on_other_labels(labels, conditions, levels, expected):
    table = compare_conditions(make_scores(labels, conditions), labels, levels)
    assert table.loc[:, :"comparison"].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("conditions", "levels", "message"),
    [
        ([(1, 1)], [], "needs two conditions"),
        ([(1, 1), (2, 2)], ["1", "3"], "expected two or more values .* model: 1, 2"),
        ([(1, 1), (2, 2)], ["1", "2"], "values of model and size; write model=1"),
        ([(1, 1), (1, 2), (2, 3)], [], "no two conditions differ only in model"),
    ],
)
def test_invalid_comparison_is_rejected(conditions, levels, message):
    with pytest.raises(InputError, match=message):
        compare_conditions(make_scores(["model", "size"], conditions), ["model", "size"], levels)
