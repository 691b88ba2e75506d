"""Following runs over training: more epochs, model snapshots and TensorBoard."""

import dataclasses
import struct

import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.runs import Experiment, Launch, RunFolder, run_status, run_sweep
from situated_jax.runs.program import Program
from situated_jax.runs.run import Run

from references.walk import Walk, build_walk_learner, read_snapshot, train_walk


def train_variant(workdir, overrides, epochs, **launch):
    """Trains a walk whose learner has the fields `overrides`."""

    def build_learner(config):
        return dataclasses.replace(build_walk_learner(config), **overrides)

    experiment = Experiment("walk", lambda _: {}, build_learner, lambda _: [])
    return run_sweep(experiment, Walk(epochs=epochs), {}, Launch(workdir, 2, **launch))


def assert_same_tables(*workdirs):
    for name in ("results.csv", "curves.csv", "config.json"):
        assert len({(workdir / name).read_bytes() for workdir in workdirs}) == 1


@pytest.fixture
def trained_epochs(monkeypatch):
    epochs, train_epoch = [], Program.__call__

    def record_epoch(self, runs, epoch):
        epochs.append(epoch)
        return train_epoch(self, runs, epoch)

    monkeypatch.setattr(Program, "__call__", record_epoch)
    return epochs


@pytest.mark.parametrize(("axis", "bound"), [("cores", 1e9), ("vmap", 1e9), ("vmap", 1.5)])
def test_continued_sweep_equals_uninterrupted(tmp_path, trained_epochs, axis, bound):
    options = {"sweep": {"step": [1, 2]}, "axis": axis, "bound": bound}
    train_walk(tmp_path / "uninterrupted", epochs=7, **options)
    train_walk(tmp_path / "continued", epochs=3, **options)
    trained_epochs.clear()
    train_walk(tmp_path / "continued", epochs=7, **options)
    assert min(trained_epochs) == 4
    assert_same_tables(tmp_path / "continued", tmp_path / "uninterrupted")


def test_exported_model_continues_from_full_state(tmp_path, trained_epochs):
    overrides = {"export": lambda state: {"doubled": 2 * state["position"]}}
    expected = train_variant(tmp_path / "uninterrupted", overrides, 5).scores["value"]
    train_variant(tmp_path / "continued", overrides, 3)
    trained_epochs.clear()
    train_variant(tmp_path / "continued", overrides, 5)
    assert set(trained_epochs) == {4, 5}
    state = RunFolder.open(tmp_path / "continued").load_state(Run("a", 1))
    assert state == {"doubled": 2 * expected[1]}


def test_schedule_over_total_rejects_continuation(tmp_path):
    overrides = {"can_continue": False, "export": lambda state: state["position"]}
    train_variant(tmp_path, overrides, 3)
    assert {path.name for path in tmp_path.rglob("*.safetensors")} == {"3.model.safetensors"}
    snapshot = read_snapshot(tmp_path)
    with pytest.raises(InputError, match=r"schedule depends on the total; .* --epochs=3,5"):
        train_variant(tmp_path, overrides, 5)
    assert read_snapshot(tmp_path) == snapshot


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": 2}, "--epochs=3, which --epochs=2 contradicts"),
        ({"epochs": 5, "step": 2}, "contradicts"),
        ({"epochs": 5, "seeds": 1}, "continues every seed .* --seeds=2"),
    ],
)
def test_invalid_continuation_changes_nothing(tmp_path, settings, message):
    train_walk(tmp_path, epochs=3)
    snapshot = read_snapshot(tmp_path)
    with pytest.raises(InputError, match=message):
        train_walk(tmp_path, **settings)
    assert read_snapshot(tmp_path) == snapshot


def test_swept_epochs_add_conditions(tmp_path):
    train_walk(tmp_path, epochs=3)
    train_walk(tmp_path, {"epochs": [3, 4]})
    assert set(train_walk(tmp_path, epochs=6)["epochs"]) == {3, 4, 6}
    assert list(run_status(tmp_path)["max_epochs"]) == [3, 3, 4, 4, 6, 6]


def test_interrupted_continuation_shows_no_stale_scores(tmp_path, monkeypatch):
    train_walk(tmp_path / "uninterrupted", epochs=5)
    train_walk(tmp_path / "continued", epochs=3)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Program, "__call__", lambda *_: 1 / 0)
        train_walk(tmp_path / "continued", epochs=5)
    assert pd.read_csv(tmp_path / "continued/results.csv").empty
    assert set(run_status(tmp_path / "continued")["state"]) == {"waiting"}
    train_walk(tmp_path / "continued", epochs=5)
    assert_same_tables(tmp_path / "continued", tmp_path / "uninterrupted")


@pytest.mark.parametrize("axis", ["cores", "vmap"])
def test_keep_every_retains_those_epochs(tmp_path, axis):
    train_walk(tmp_path, epochs=5, axis=axis, launch={"keep_every": 2})
    directory, run = RunFolder.open(tmp_path), Run("a", 1)
    curves = directory.read_record(run).curves
    for epoch in (2, 4, 5):
        assert directory.load_state(run, epoch)["position"] == curves[epoch - 1]["position"]
    with pytest.raises(InputError, match="no checkpoint of --epoch=3, only of 2, 4, 5;"):
        directory.load_state(run, 3)
    with pytest.raises(InputError, match="epoch='2': expected an integer"):
        directory.load_state(run, "2")


def read_events(path):
    """Parses TFRecord framing: a length, its CRC, the message and its CRC."""
    from tensorboardX.proto.event_pb2 import Event

    content, points = path.read_bytes(), []
    while content:
        (length,) = struct.unpack_from("<Q", content)
        event = Event.FromString(content[12 : 12 + length])
        points += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
        content = content[16 + length :]
    return points


@pytest.mark.parametrize("final_epoch", [3, 5])
def test_tensorboard_has_each_point_once(tmp_path, final_epoch):
    train_walk(tmp_path, epochs=3)
    train_walk(tmp_path, epochs=final_epoch, launch={"tensorboard": True})
    (path,) = tmp_path.glob("tensorboard/a/seed-1/*tfevents*")
    curves = RunFolder.open(tmp_path).read_record(Run("a", 1)).curves
    assert len(curves) == final_epoch
    expected = [(epoch, "position", point["position"]) for epoch, point in enumerate(curves, 1)]
    assert read_events(path) == expected
