import functools
import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from situated_jax import comprehension
from situated_jax.comprehension import Config, asrn
from situated_jax.comprehension.evaluate import METRICS
from situated_jax.comprehension.report import claims, clustering, figures, published
from situated_jax.comprehension.train import build_learner


def test_results_are_tidy_and_accurate(trained):
    results = pd.read_csv(trained / "results.csv")
    assert list(results) == ["model", "seed", "metric", "value"]
    assert list(results["metric"]) == list(METRICS) * 4
    means = results.groupby("metric")["value"].mean()
    assert means["EV"] > 0.8
    assert means["EVe"] != means["EV"] > means["EVp2"] > means["EVp1"] > 0.1


def test_curves_include_patient_metrics(trained):
    curves = pd.read_csv(trained / "curves.csv").groupby(["metric", "epoch"])["value"].mean()
    for metric in ("held-out EVp1", "held-out EVp2"):
        assert curves[metric].iloc[-1] > curves[metric].iloc[0] + 0.05


def test_report_is_self_contained(trained):
    html = (trained / "report.html").read_text(encoding="utf-8")
    names = {path.stem for path in (trained / "figures").glob("*.png")}
    assert names == {"figure2", "figure5", "figure6", "learning_curves"}
    assert html.count("src=") == html.count('src="data:image/png') == 4
    expected = "Table II:", "Table V:", "0.996", "difference", "--shared_rate", "srn, untrained"
    assert [text for text in expected if text not in html] == []
    assert "Table III" not in html


def test_figures_plot_network_values(trained):
    listener = comprehension.load(trained, model="asrn_bck")
    world, network, trial = listener.world, listener.model, listener.corpus.held_out.select([0])

    def get_images(figure):
        return [np.ma.compressed(image.get_array()) for image in figure.axes[0].images]

    figure = figures.plot_object_codes(world, network)
    object_ids = [world.words[text.get_text()] for text in figure.axes[0].texts]
    np.testing.assert_array_equal(get_images(figure), np.asarray(network.codes.objects)[object_ids])

    activations, is_word = asrn.compute_activations(network, trial), trial.words[0] >= 0
    layers = activations.attended[0, is_word], activations.output[0, is_word]
    expected = np.vstack([*layers, asrn.encode_target(network.codes, trial.major[0])])
    actual = np.concatenate(get_images(figures.plot_processing(world, network, trial)))
    np.testing.assert_allclose(actual, expected.ravel(), atol=1e-6)

    vectors = clustering.WordVectors(np.array([0, 1, 2]), np.array([[0.0], [10.0], [1.0]]))
    axes = figures.plot_word_clusters(world, vectors).axes[0]
    assert [world.words[label.get_text()] for label in axes.get_yticklabels()] == [1, 0, 2]


def test_vmapped_seeds_equal_sequential_seeds(farm, tmp_path):
    config = Config(world=farm, scenes=60, epochs=3, hidden=12, scene_rate=0.5, learning_rate=0.1)
    with jax.default_matmul_precision("highest"):
        for axis in ("cores", "vmap"):
            comprehension.train(config, workdir=tmp_path / axis, seeds=3, seed_axis=axis)
    weights = {
        axis: [comprehension.load(tmp_path / axis, seed=seed).model.weights for seed in range(3)]
        for axis in ("cores", "vmap")
    }
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), *weights.values())
    assert not np.allclose(weights["vmap"][0].output, weights["vmap"][1].output, atol=1e-2)
    tables = (pd.read_csv(tmp_path / axis / "results.csv") for axis in weights)
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


def test_zero_scene_rate_freezes_scene_weights(farm):
    learner = build_learner(Config(world=farm, scenes=30, hidden=8, scene_rate=0))
    before = learner.init(jax.random.key(0))
    after, _ = jax.jit(learner.train_epoch)(learner.data, before, jax.random.key(1), 1)
    np.testing.assert_array_equal(after.online.weights.scene, before.online.weights.scene)
    assert (after.online.weights.word != before.online.weights.word).any()


@pytest.mark.renders
def test_custom_world_report_escapes_words(farm, tmp_path):
    farm.write_text(farm.read_text().replace("boy =", '"<script>$x^^$" =').replace("eats", '"<b>"'))
    comprehension.train(
        Config(world=farm, scenes=20, epochs=1, hidden=4), workdir=tmp_path / "<i>", seeds=1
    )
    html = (tmp_path / "<i>" / "report.html").read_text(encoding="utf-8")
    assert not any(text in html for text in ("<script>$", "<b>", "<i>", "<td>paper", "Sweep --"))


@pytest.mark.parametrize(
    ("gain", "expected"), [(0.05, "holds"), (0.0, "not shown"), (-0.05, "does not hold")]
)
def test_claims_use_paired_differences(gain, expected):
    baseline, noise = np.array([0.5, 0.7, 0.9]), np.array([0.001, -0.002, 0.001])
    scores = pd.DataFrame(
        {"model": model, "seed": seed, "metric": metric, "value": value}
        for model, values in (("asrn", baseline), ("asrn_plus", baseline + noise + gain))
        for seed, value in enumerate(values)
        for metric in ("EV", "OBJ")
    ).assign(scene_rate=1.0, events="2")
    actual = claims.evaluate_claims(scores)[["claim", "verdict"]].to_numpy().tolist()
    assert actual == [["A-SRN⁺ improves on A-SRN", expected]]


def test_published_tables_are_complete():
    for table in published.TABLES:
        assert {len(row) for row in table.rows.values()} == {len(table.metrics)}
        assert {model for model, _, _ in table.rows} == set(claims.PAPER_MODELS)


def run_script(monkeypatch, name, *arguments):
    script = Path(__file__).parents[2] / "experiments/comprehension" / name
    monkeypatch.setattr(sys, "argv", list(map(str, [script, *arguments])))
    runpy.run_path(script, run_name="__main__")


@pytest.mark.slow
def test_trained_events_script(trained, monkeypatch, capsys):
    run_script(monkeypatch, "trained_events.py", trained)
    assert "asrn_bck" in capsys.readouterr().out


@pytest.mark.slow
def test_continued_run_equals_uninterrupted_run(farm, tmp_path):
    for name, epochs in (("continued", 2), ("continued", 4), ("uninterrupted", 4)):
        config = Config(world=farm, scenes=30, hidden=8, epochs=epochs, scene_rate=0.5)
        comprehension.train(config, workdir=tmp_path / name, seeds=1, keep_every=2)
    for epoch in (2, None):
        networks = (comprehension.load(path, epoch=epoch).model for path in tmp_path.glob("*ed"))
        actual, expected = networks
        jax.tree.map(np.testing.assert_array_equal, actual, expected)
    early = comprehension.load(tmp_path / "continued", epoch=2).model
    assert (early.weights.word != expected.weights.word).any()


@pytest.mark.slow
def test_scene_noise_script(farm, tmp_path, monkeypatch, capsys):
    config = Config(world=farm, scenes=30, hidden=8, epochs=2, scene_rate=0)
    comprehension.train(config, workdir=tmp_path / "run", seeds=1)
    run_script(monkeypatch, "scene_noise.py", tmp_path / "run")
    assert capsys.readouterr().out.count("asrn_bck") == 7


@pytest.mark.slow
def test_vmapped_tables_script(tmp_path, monkeypatch):
    flags = "--epochs=1", "--scenes=20", "--default_seeds=2", "--seeds=1"
    run_script(monkeypatch, "vmapped_tables.py", "backward", tmp_path / "out.csv", *flags)
    results = pd.read_csv(tmp_path / "out.csv")
    assert (len(results), results["silhouette"].count()) == (17, 2)
    assert results["cos"].between(0.5, 1).all()
