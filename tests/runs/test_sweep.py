"""The `runs` package on a toy model: a random walk."""

import dataclasses
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.runs import (
    Experiment,
    Launch,
    Learner,
    RunFolder,
    batch,
    checkpoints,
    loop,
    run_locks,
    run_sweep,
)
from situated_jax.runs.learner import Outcome
from situated_jax.runs.program import Program
from situated_jax.settings import Settings, setting

from references.walk import Walk, build_walk_learner, read_snapshot, train_walk


def test_swept_settings_become_columns(tmp_path):
    results = train_walk(tmp_path, {"model": ["a", "b"], "step": [0, 2, 2.0]})
    assert list(results) == ["model", "step", "seed", "metric", "value"]
    assert len(results) == 8
    assert results["value"].nunique() == 4
    assert len(pd.read_csv(tmp_path / "curves.csv")) == 8 * 4


def test_new_seeds_and_models_retrain_nothing(tmp_path):
    train_walk(tmp_path / "grown", seeds=1)
    first = read_snapshot(tmp_path / "grown" / "checkpoints")
    train_walk(tmp_path / "grown", seeds=3, model="b")
    grown = train_walk(tmp_path / "grown", seeds=3, axis="vmap")
    pd.testing.assert_frame_equal(
        grown, train_walk(tmp_path / "expected", {"model": ["a", "b"]}, seeds=3)
    )
    assert first.items() <= read_snapshot(tmp_path / "grown" / "checkpoints").items()


def test_contradiction_is_rejected(tmp_path):
    train_walk(tmp_path)
    before = read_snapshot(tmp_path)
    with pytest.raises(InputError, match=r"--step=1\.0, which --step=2\.0 contradicts"):
        train_walk(tmp_path, step=2)
    assert read_snapshot(tmp_path) == before
    assert set(train_walk(tmp_path, {"step": [1, 2]})["step"]) == {1, 2}
    assert set(train_walk(tmp_path, step=3)["step"]) == {1, 2, 3}


def test_input_may_move_but_not_change(tmp_path):
    notes = tmp_path / "notes"
    notes.write_text("one")
    first = train_walk(tmp_path / "run", notes=notes)
    assert train_walk(tmp_path / "run", notes=shutil.copy(notes, tmp_path / "moved")).equals(first)
    notes.write_text("two")
    with pytest.raises(InputError, match=r"--notes .* has changed"):
        train_walk(tmp_path / "run", notes=notes)


@pytest.mark.parametrize("axis", ["cores", "vmap"])
def test_interrupted_sweep_equals_uninterrupted(tmp_path, monkeypatch, axis):
    train_walk(tmp_path / "expected", seeds=3)
    save, saved = checkpoints.save_progress, []

    def save_or_interrupt(*arguments, **keywords):
        if len(saved) >= 2:
            raise KeyboardInterrupt
        saved.append(save(*arguments, **keywords))

    with monkeypatch.context() as patch:
        patch.setattr(loop, "get_checkpoint_interval", lambda _: -1)
        patch.setattr(checkpoints, "save_progress", save_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            train_walk(tmp_path / "broken", seeds=3, axis=axis)
    train_walk(tmp_path / "broken", seeds=3, axis=axis)
    for name in ("results.csv", "curves.csv"):
        pd.testing.assert_frame_equal(
            *(pd.read_csv(tmp_path / workdir / name) for workdir in ("expected", "broken"))
        )


def test_early_stopping_is_per_run(tmp_path):
    tables = [
        train_walk(tmp_path / a, seeds=4, axis=a, epochs=99, bound=2) for a in ("cores", "vmap")
    ]
    pd.testing.assert_frame_equal(*tables)
    curves = pd.read_csv(tmp_path / "vmap" / "curves.csv")
    assert curves.groupby("seed").size().nunique() > 1
    assert list(curves["value"].abs() > 2) == list(~curves["seed"].duplicated(keep="last"))


def test_busy_directory_is_rejected(tmp_path):
    train_walk(tmp_path)
    with (
        run_locks.lock_runs(RunFolder.open(tmp_path), []),
        pytest.raises(InputError, match="another command"),
    ):
        train_walk(tmp_path, seeds=3)


@pytest.mark.parametrize("name", ["results.csv", "config.json"])
def test_foreign_files_are_preserved(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=name):
        train_walk(tmp_path)
    assert read_snapshot(tmp_path) == {tmp_path / name: b"{}"}


def test_newer_format_is_rejected(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99 needs a newer"):
        RunFolder.open(tmp_path)


def test_unknown_stored_setting_is_rejected(tmp_path):
    train_walk(tmp_path, seeds=1)
    stored = json.loads((tmp_path / "config.json").read_text())
    stored["conditions"]["a"]["settings"]["momentum"] = 0.9
    (tmp_path / "config.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="a has the setting momentum, which this release lacks"):
        train_walk(tmp_path)


def test_formula_in_setting_is_escaped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("=1+1", "plain"):
        Path(name).write_text(name)
    results = train_walk(tmp_path / "run", {"notes": ["=1+1", "plain"]}, seeds=1)
    assert list(results["notes"]) == ["'=1+1", "plain"]


def test_config_without_model_or_hyperparameters(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Plain(Settings):
        size: int = setting(1, "")

    learner = Learner(
        jnp.float32(2),
        lambda key: {"total": jnp.float32(0)},
        lambda data, state, key, epoch: ({"total": state["total"] + data * epoch}, {}),
        Outcome,
        epochs=3,
        assets={},
    )
    experiment = Experiment("plain", lambda _: {}, lambda _: learner, lambda _: [])
    scores = run_sweep(experiment, Plain(), {"size": [1, 2]}, Launch(tmp_path)).scores
    assert scores.to_numpy().tolist() == [["plain", size, 0, "total", 12] for size in (1, 2)]
    assert RunFolder.open(tmp_path).select({"size": 2}) == ("plain-2", 0)


def test_hyperparameters_are_traced_keywords(tmp_path):
    traced = []

    def train_epoch(data, state, key, epoch, *, step, growth):
        traced.append(isinstance(step, jax.core.Tracer))
        return state | {"position": step * growth}, {}

    learner = dataclasses.replace(build_walk_learner(Walk()), train_epoch=train_epoch)
    experiment = Experiment("walk", lambda _: {}, lambda _: learner, lambda _: [])
    sweep, launch = {"step": [2, 3], "growth": [5, 7]}, Launch(tmp_path, seed_axis="vmap")
    assert list(run_sweep(experiment, Walk(), sweep, launch).scores["value"]) == [10, 14, 15, 21]
    assert set(traced) == {True}


def test_nonfinite_metric_is_reported_once(tmp_path, caplog):
    learner = dataclasses.replace(
        build_walk_learner(Walk()),
        train_epoch=lambda data, state, key, epoch, **_: (state, {"loss": jnp.log(epoch - 3.0)}),
        score=lambda state, **_: Outcome({"recall": 1.0, "precision": jnp.nan}),
    )
    experiment = Experiment("walk", lambda _: {}, lambda _: learner, lambda _: [])
    for _ in range(2):
        report = run_sweep(experiment, Walk(), {}, Launch(tmp_path))
        assert list(report.scores["metric"]) == ["recall"]
        assert report.tables[0].cells.to_numpy().tolist() == [["a", 0, "precision"]]
    assert caplog.text.count("a, seed 0: the curve of loss has gaps") == 1
    assert caplog.text.count("a, seed 0: excluded as NaN or infinite: precision") == 1


@pytest.mark.parametrize("is_cpu", [True, False])
def test_vmapped_batch_is_one_checkpoint(tmp_path, monkeypatch, is_cpu):
    monkeypatch.setattr(batch, "is_cpu_backend", lambda: is_cpu)
    learner = dataclasses.replace(build_walk_learner(Walk()), can_vmap_score=True, max_batch_size=4)
    experiment = Experiment("walk", lambda _: {}, lambda _: learner, lambda _: [])
    scores = run_sweep(experiment, Walk(), {}, Launch(tmp_path / "vmap", 7, "vmap")).scores
    assert len(list(tmp_path.rglob("*.safetensors"))) == 2
    expected = train_walk(tmp_path / "cores", seeds=7)["value"]
    assert list(scores["value"]) == pytest.approx(list(expected), rel=1e-5)


def test_runs_at_different_epochs_merge_into_one_batch(tmp_path, monkeypatch):
    train_walk(tmp_path / "grown", seeds=2, epochs=2)
    epochs, train_epoch = [], Program.__call__
    monkeypatch.setattr(
        Program,
        "__call__",
        lambda *arguments: epochs.append(arguments[2]) or train_epoch(*arguments),
    )
    actual = train_walk(tmp_path / "grown", seeds=4, axis="vmap")
    assert epochs == [1, 2, 3, 4]
    assert len(list(tmp_path.rglob("*.safetensors"))) == 1
    pd.testing.assert_frame_equal(actual, train_walk(tmp_path / "expected", seeds=4))
