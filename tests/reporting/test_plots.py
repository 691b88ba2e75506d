"""The plotted values of the figures of every sweep."""

import pandas as pd
import pytest

from situated_jax.reporting import plots, summaries


def make_table(column, x_values):
    rows = [
        ("a", x, seed, "loss", scale * value)
        for x, scale in zip(x_values, (1, 10), strict=True)
        for seed, value in enumerate([1.0, 2.0, 6.0])
    ]
    return pd.DataFrame(rows, columns=["model", column, "seed", "metric", "value"])


def test_learning_curve_shows_mean_and_range():
    (panel,) = plots.plot_learning_curves(make_table("epoch", [1, 2]), ["model"]).axes
    assert panel.lines[0].get_xydata().tolist() == [[1, 3], [2, 30]]
    corners = set(map(tuple, panel.collections[0].get_paths()[0].vertices))
    assert corners == {(1, 1), (1, 6), (2, 10), (2, 60)}


def test_sweep_shows_mean_and_std_on_log_axis():
    (panel,) = plots.plot_sweep("rate", make_table("rate", [0.01, 1]), ["model", "rate"]).axes
    assert panel.lines[0].get_xydata().tolist() == [[0.01, 3], [1, 30]]
    assert panel.collections[0].get_segments()[0][:, 1] == pytest.approx([3 - 7**0.5, 3 + 7**0.5])
    assert panel.get_xscale() == "log"


def test_score_table_subtracts_published_score():
    scores = make_table("size", [1, 2]).query("size == 1")
    table = summaries.build_score_table(scores, ["model"], ["loss"], lambda _: {"loss": 3.5})
    assert list(table["loss"]) == ["3.000 ± 2.646", "3.500", "-0.500"]
