import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from situated_jax.gaze import figures
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli

from references import sheets

OFFSETS = (-0.02, 0, 0.02)


def make_curves(conditions=("b", "a"), areas=("target", "agent"), sources=("model",)):
    keys = itertools.product(sources, conditions, enumerate(areas), (0, 100), OFFSETS)
    return pd.DataFrame(
        {"source": source, "condition": condition, "area": area, "time_ms": time_ms}
        | {"share": 0.1 + 0.3 * index + time_ms / 1000 + 0.05 * (condition == "a") + offset}
        for source, condition, (index, area), time_ms, offset in keys
    )


def test_lines_are_means_and_bands_are_t_intervals():
    figure = figures.plot_curves(make_curves(), figures.BY_AREA, {})
    assert [axes.get_title() for axes in figure.axes] == ["target", "agent"]
    values = [[line.get_ydata() for line in axes.lines] for axes in figure.axes]
    np.testing.assert_allclose(values, [[[0.1, 0.2], [0.15, 0.25]], [[0.4, 0.5], [0.45, 0.55]]])
    assert list(figure.axes[0].lines[0].get_xdata()) == [0, 100]
    margin = stats.t.ppf(0.975, 2) * stats.sem(OFFSETS)
    band = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([band.min(), band.max()], [0.1 - margin, 0.2 + margin])


def get_legend_colors(curves, layout):
    (legend,) = figures.plot_curves(curves, layout, {}).legends
    pairs = zip(legend.get_texts(), legend.get_lines(), strict=True)
    return {text.get_text(): line.get_color() for text, line in pairs}


def test_condition_colors_are_stable_and_distinct_from_areas():
    colors = get_legend_colors(make_curves(), figures.BY_AREA)
    assert colors == get_legend_colors(make_curves(("a", "b")), figures.BY_AREA)
    area_colors = get_legend_colors(make_curves(), figures.BY_CONDITION)
    assert len({*colors.values(), *area_colors.values()}) == 4


def test_coinciding_curves_stay_visible():
    lines = figures.plot_curves(make_curves(("b", "c", "d")), figures.BY_AREA, {}).axes[0].lines
    assert np.diff([line.get_linewidth() for line in lines]).max() < -0.5


@pytest.mark.parametrize(
    ("sources", "expected"), [(("model", "people"), ["-", "--"]), (("people",), ["-"])]
)
def test_people_are_dashed_only_beside_model(sources, expected):
    figure = figures.plot_curves(make_curves(("a",), sources=sources), figures.BY_AREA, {})
    assert [line.get_linestyle() for line in figure.axes[0].lines] == expected


def test_omitted_lines_are_counted():
    figure = figures.plot_curves(make_curves(tuple("abcdefghij")), figures.BY_AREA, {})
    assert figure.get_suptitle() == "Showing 8 of 10 conditions"


def test_annotations_hold_for_all_items():
    stimuli = read_stimuli(sheets.make_verb_trials(), SheetConfig())
    times, labels, is_assumed = zip(*figures.compute_word_annotations(stimuli), strict=True)
    assert labels == ("The", "[word 2]", "will", "[word 4]", "the", "[target]", "[end]")
    assert times == (0, 150, 500, 700, 1200, 1400, 1900)
    assert not any(is_assumed)


def test_assumed_times_are_labelled():
    stimuli = read_stimuli(sheets.make_verb_trials().drop(columns=["onsets", "end"]), SheetConfig())
    annotations = {"target": figures.compute_word_annotations(stimuli)}
    axes = figures.plot_curves(make_curves(), figures.BY_AREA, annotations).axes[0]
    assert "assumed" in axes.get_xlabel()
    assert axes.lines[-1].get_linestyle() == ":"


def test_annotations_stop_where_sentences_diverge():
    sentences = ["Ann will see the hat", "Tom will see the toy car", "Bo will see the big red cup"]
    trials = pd.DataFrame({"sentence": sentences, "scene": "hat; toy car; cup"})
    annotations = figures.compute_word_annotations(read_stimuli(trials, SheetConfig()))
    assert [x.label for x in annotations] == ["[word 1]", "will", "see", "the", "[word 5]", "[end]"]
