"""Library calls with an invalid or missing argument."""

import pytest

from situated_jax import InputError, comprehension, runs, view
from situated_jax.comprehension import Config, load, report, train
from situated_jax.runs.sweep import make_train_function
from situated_jax.settings import expand_sweep

from references.walk import Walk, build_walk_learner, compute_checksums


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Config(hiden=3), "hiden is not a setting; did you mean 'hidden'"),
        (lambda: Config("srn", model="srn"), "each setting once"),
        (lambda: train(view.Config()), "takes a situated_jax.comprehension.config.Config, not"),
        (lambda: train({"model": "srn"}), "not a dict"),
        (lambda: train(Config), "not a type"),
        (lambda: train(Config(), hidden=3), r"give it as Config\(hidden=...\)"),
        (lambda: train(Config(), seed=3), "did you mean 'seeds'"),
        (lambda: train(Config(), sweep=["srn"]), "a sweep is a dict of lists"),
        (lambda: train(Config(), workdir=3), "expected a path, not 3"),
        (lambda: train(Config(), workdir=""), "the value is empty"),
        (lambda: load(None), "runs/comprehension: not a run directory"),
        (lambda: report(["a", "b"]), "expected a path"),
        (lambda: report(workdir="a"), "by position"),
        (lambda: runs.run_status(None), "expected a path"),
        (lambda: runs.run_sweep(None, Walk(), {}, runs.Launch()), "expected a runs.Experiment"),
        (lambda: train(Config(model="srn"), {"gamma": [0.1, 0.3]}), "--gamma needs another"),
    ],
)
def test_invalid_argument_writes_nothing(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        call()
    assert not list(tmp_path.iterdir())


def test_gamma_is_swept_only_where_used():
    configs = expand_sweep(Config(), {"model": comprehension.MODELS, "gamma": [0.1, 0.3]})
    assert [(config.model, config.gamma) for config in configs] == [
        ("srn", None),
        ("asrn", None),
        ("asrn_plus", 0.1),
        ("asrn_plus", 0.3),
        ("asrn_bck", None),
    ]


def test_none_and_tilde_are_resolved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert Config(scenes=None, split=None) == Config()
    experiment = runs.Experiment("walk", compute_checksums, build_walk_learner, lambda _: [])
    train_walk = make_train_function(Walk, lambda _: experiment, "runs/walk", 1)
    train_walk(workdir=None, seeds=None)
    train_walk(workdir="~/x")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "runs"]
    assert list(runs.run_status("~/x")["state"]) == ["done"]
    directory = runs.RunFolder.open(None, "walk")
    assert directory.select({}) == ("a", 0)
    with pytest.raises(InputError, match="seed='0': expected an integer"):
        directory.select({}, seed="0")
