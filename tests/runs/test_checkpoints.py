"""The checkpoint format, and recovery from damage."""

import os
import resource
import shutil
import subprocess
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from situated_jax import InputError
from situated_jax.runs import (
    RunFolder,
    checkpoint_format,
    checkpoint_index,
    checkpoints,
    loop,
    run_status,
)
from situated_jax.runs.progress import Progress
from situated_jax.runs.run import Run

from references.walk import read_snapshot, train_walk

RUNS = Run("a", 0), Run("a", 1), Run("b", 0)
TEMPLATE = {"position": np.float32(0), "payload": np.zeros(5, np.int32)}
SETTINGS = {"epochs": 6, "size": 20_000}


class State(NamedTuple):
    layers: Any
    unused: Any


def save_example(root, state=None):
    if state is None:
        payload = np.arange(15, dtype=np.int32).reshape(3, 5)
        state = {"position": np.float32([1, 2, 3]), "payload": payload}
    curves = {"loss": np.array([[4.0], [5.0], [np.nan]])}
    checkpoints.save_progress(root, Progress(RUNS, 1, state, curves, np.ones(3)))
    return checkpoint_index.scan_checkpoints(root, RUNS)[RUNS[0]][0]


def test_state_loads_as_nested_jax_arrays(tmp_path):
    transposed = np.arange(12, dtype=np.float32).reshape(2, 2, 3).T
    layers = ({0: transposed}, [np.ones(3, jnp.bfloat16), np.array([True, False, True])], {})
    state = checkpoints.load_state(save_example(tmp_path, State(layers, None)), RUNS[1])
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(state))
    assert jax.tree.map(lambda leaf: leaf.tolist(), state) == {
        "layers": [{"0": transposed[1].tolist()}, [1, False], {}],
        "unused": None,
    }
    assert state["layers"][1][0].dtype == jnp.bfloat16


def test_subset_of_batch_is_restored(tmp_path):
    file = save_example(tmp_path)
    (progress,) = checkpoints.restore_progress(tmp_path, [RUNS[2], RUNS[0]], TEMPLATE, {})
    assert progress.runs == (RUNS[0], RUNS[2])
    assert progress.state["position"].tolist() == [1, 3]
    np.testing.assert_array_equal(progress.curves["loss"], [[4], [np.nan]])
    assert file.path.stat().st_mode == (file.path.parent / "runs.json").stat().st_mode


def test_any_changed_byte_is_detected(tmp_path):
    path = save_example(tmp_path).path
    content = path.read_bytes()
    for index in range(len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        with pytest.raises(checkpoint_format.DamagedCheckpointError):
            checkpoint_format.read_checkpoint(path, [0, 1, 2])


@pytest.mark.parametrize("error", [MemoryError(), OSError(5, "Input/output error")], ids=repr)
def test_read_error_preserves_checkpoint(tmp_path, monkeypatch, error):
    save_example(tmp_path)
    snapshot = read_snapshot(tmp_path)

    def raise_error(*_):
        raise error

    monkeypatch.setattr(checkpoint_format.safetensors, "safe_open", raise_error)
    with pytest.raises(type(error)):
        checkpoints.restore_progress(tmp_path, RUNS, TEMPLATE, {})
    assert read_snapshot(tmp_path) == snapshot


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"payload": np.zeros(3, np.int32)}, r"'payload': expected int32\[3\], got int32\[5\]"),
        ({"position": np.int32(0)}, r"'position': expected int32\[\], got float32\[\]"),
        ({"bias": np.zeros(3)}, "has no array 'bias'"),
    ],
)
def test_mismatched_checkpoint_is_rejected(tmp_path, overrides, message):
    save_example(tmp_path)
    snapshot = read_snapshot(tmp_path)
    with pytest.raises(InputError, match=f"1.state.safetensors: .*{message}"):
        checkpoints.restore_progress(tmp_path, RUNS, TEMPLATE | overrides, {})
    assert read_snapshot(tmp_path) == snapshot


def test_renamed_field_is_migrated(tmp_path):
    save_example(tmp_path)
    template, renamed = {"new": {"x": np.float32(0)}}, {"new/x": "position"}
    (progress,) = checkpoints.restore_progress(tmp_path, RUNS, template, renamed)
    assert progress.state["new"]["x"].tolist() == [1, 2, 3]


def interrupt_at_epoch_three(workdir, monkeypatch, **options):
    """Leaves the checkpoints of epochs 2 and 3, of 6."""
    prune = RunFolder.prune_checkpoints

    def prune_and_interrupt(*arguments):
        prune(*arguments)
        if any(workdir.rglob("3.state.*")):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "get_checkpoint_interval", lambda _: -1)
        patch.setattr(RunFolder, "prune_checkpoints", prune_and_interrupt)
        train_walk(workdir, **SETTINGS, **options)


def flip_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("damage", "seed_count", "resumed_axis"),
    [(flip_byte, 1, "cores"), (truncate_file, 3, "vmap"), (flip_byte, 3, "cores")],
)
def test_damage_falls_back_to_previous_checkpoint(
    tmp_path, monkeypatch, caplog, damage, seed_count, resumed_axis
):
    workdir, options = tmp_path / "run", {"seeds": seed_count, "axis": resumed_axis}
    interrupt_at_epoch_three(workdir, monkeypatch, seeds=seed_count, axis="vmap")
    assert sorted(path.name[0] for path in workdir.rglob("*.safetensors")) == ["2", "3"]
    damage(next(workdir.rglob("3.state.*")))
    shutil.copytree(workdir, tmp_path / "copy")
    template = TEMPLATE | {"payload": np.zeros(20_000, np.int32)}
    runs = [Run("a", seed) for seed in range(seed_count)]
    (progress,) = checkpoints.restore_progress(tmp_path / "copy/checkpoints", runs, template, {})
    assert progress.epoch == 2
    assert "3.state.safetensors is damaged" in caplog.text
    expected = train_walk(tmp_path / "uninterrupted", **SETTINGS, **options)
    assert train_walk(workdir, **SETTINGS, **options).equals(expected)
    assert {path.name for path in workdir.rglob("*.safetensors*")} == {"6.state.safetensors"}


def test_status_shows_latest_metrics(tmp_path, monkeypatch, situated):
    interrupt_at_epoch_three(tmp_path, monkeypatch, seeds=2, axis="vmap")
    interrupted = run_status(tmp_path)
    train_walk(tmp_path, **SETTINGS)
    directory = RunFolder.open(tmp_path)
    for seed in (0, 1):
        curves = directory.read_record(Run("a", seed)).curves
        assert interrupted.iloc[seed].tolist() == ["a", seed, "waiting", 3, curves[2]["position"]]
        assert run_status(tmp_path).iloc[seed, 2:].tolist() == ["done", 6, curves[5]["position"]]
    assert f"{curves[5]['position']:.4g}" in situated("status", tmp_path)


@pytest.mark.parametrize("axis", ["cores", "vmap"])
def test_deleted_final_checkpoint_is_retrained(tmp_path, axis):
    options = {"axis": axis, "launch": {"keep_every": 2}}
    expected, directory = train_walk(tmp_path, **options), RunFolder.open(tmp_path)
    final_paths = list(tmp_path.rglob("4.*"))
    for path in final_paths:
        truncate_file(path)
    with pytest.raises(InputError, match="damaged; delete it and train again"):
        directory.load_state(Run("a", 0))
    for path in final_paths:
        path.unlink()
    with pytest.raises(InputError, match="is missing; train again"):
        directory.load_state(Run("a", 0))
    assert train_walk(tmp_path, **options).equals(expected)
    actual = directory.load_state(Run("a", 1))["position"]
    assert actual == pytest.approx(expected["value"][1], 1e-5)


def test_full_disk_loses_no_checkpoint(tmp_path, monkeypatch):
    workdir, settings = tmp_path / "run", SETTINGS | {"seeds": 1}
    interrupt_at_epoch_three(workdir, monkeypatch, seeds=1)
    hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    code = (
        "import resource; from references.walk import train_walk\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, {hard_limit}))\n"
        f"try: train_walk({str(workdir)!r}, **{settings})\n"
        "except OSError as error: print(error)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    assert "cannot be written" in result.stdout, result.stderr
    assert sorted(path.name[0] for path in workdir.rglob("*.safetensors")) == ["2", "3"]
    expected = train_walk(tmp_path / "uninterrupted", **settings)
    assert train_walk(workdir, **settings).equals(expected)
