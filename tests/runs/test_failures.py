"""Runs that diverge or are interrupted by a signal."""

import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

from situated_jax.cli import main
from situated_jax.runs import RunFolder, program, run_locks, run_status

from references.walk import run_walk_sweep, train_walk


@pytest.mark.parametrize("axis", ["cores", "vmap"])
def test_diverged_run_is_isolated_and_unscored(tmp_path, axis):
    sweep, settings = {"growth": [1e30, 1]}, {"axis": axis, "bound": 1e300, "epochs": 6}
    report = run_walk_sweep(tmp_path / "both", sweep, **settings)
    assert report.failures == 2
    assert "diverged in epoch" in report.page.read_text()
    expected = train_walk(tmp_path / "one", **settings)["value"]
    assert list(report.scores["value"]) == pytest.approx(list(expected), rel=1e-5)
    assert list(run_status(tmp_path / "both")["state"]) == ["failed", "failed", "done", "done"]
    assert run_walk_sweep(tmp_path / "both", sweep, **settings).failures == 2


@pytest.mark.parametrize("is_cpu", [True, False])
def test_divergence_is_detected_per_run(monkeypatch, is_cpu):
    monkeypatch.setattr(program, "is_cpu_backend", lambda: is_cpu)
    weights = np.zeros((4, 2, 3), np.float32)
    weights[1, 1, 2] = np.nan
    states = jax.device_put({"weights": weights, "best": np.array([-np.inf, 0, np.inf, 1])})
    assert program.are_finite(states).tolist() == [True, False, False, True]


def test_divergence_sets_exit_status(farm, tmp_path, capsys):
    flags = f"--world={farm}", "--model=slot", "--scenes=20", "--seeds=1", "--hidden=4"
    flags += "--learning_rate=100", "--epochs=300", f"--workdir={tmp_path / 'run'}"
    assert main.run(["comprehension", "train", *flags]) == 3
    assert "Failed runs" in capsys.readouterr().out


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_and_releases_lock(farm, tmp_path, signal_number, situated, rejected):
    command = ["comprehension", "train", f"--world={farm}", "--model=srn", "--scenes=20"]
    command += ["--seeds=1", "--hidden=4", "--epochs=100000", f"--workdir={tmp_path / 'run'}"]
    # The signal causes the only checkpoint.
    code = (
        "import signal; from situated_jax.runs import loop, program\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "loop.get_checkpoint_interval = lambda _: 1e9\n"
        "shard = program.Program.shard_runs\n"
        "program.Program.shard_runs = lambda *args: print(flush=True) or shard(*args)\n"
        "import situated_jax.__main__"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, *command], stdout=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            assert "another command is training" in rejected(*command)
            assert "1 running" in situated("status", tmp_path / "run")
        finally:
            process.send_signal(signal_number)
    assert process.returncode == 130
    assert run_status(tmp_path / "run")["epochs"].item() > 0
    assert not run_locks.list_locked_runs(RunFolder.open(tmp_path / "run"))
