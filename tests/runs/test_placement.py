"""The choice between the CPU's cores and an accelerator, for which the CPU stands in."""

import logging

import jax
import pandas as pd
import pytest

from situated_jax.runs import placement, sweep
from situated_jax.runs.placement import CpuCost

from references.walk import train_walk


@pytest.mark.parametrize(
    ("cpu_costs", "accelerator_seconds", "expected", "expected_measured"),
    [
        ([(20, 5)] * 4, [1] * 4, set(), []),
        ([(20, 1000)], [100], {0}, [0]),
        ([(100, 1)], [400], set(), [0]),
        ([(20, 5), (20, 1000)], [1, 100], {1}, [1]),
        ([(1000, 1)] * 3, [100] * 3, {0, 1, 2}, [0, 1, 2]),
        ([(1000, 1)] * 3, [600] * 3, {0}, [0, 1]),
    ],
)
def test_jobs_move_while_sweep_shortens(
    cpu_costs, accelerator_seconds, expected, expected_measured
):
    measured = []

    def project_accelerator(index):
        measured.append(index)
        return accelerator_seconds[index]

    costs = {index: CpuCost(*cost) for index, cost in enumerate(cpu_costs)}
    assert placement.select_accelerated_jobs(costs, 16, project_accelerator) == expected
    assert measured == expected_measured


@pytest.fixture
def epoch_seconds(monkeypatch, caplog):
    """The measured time of an epoch, by placement."""
    seconds, measure = {}, placement.measure_epoch_seconds
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(sweep, "configure_jax", lambda: None)  # it would set the precision
    monkeypatch.setattr(
        placement, "measure_epoch_seconds", lambda batch: measure(batch) + seconds[batch.placement]
    )
    caplog.set_level(logging.INFO, "situated_jax")
    return seconds


@pytest.mark.parametrize(("accelerator_seconds", "is_vmapped"), [(10, True), (1000, False)])
def test_resumed_run_retains_placement(
    tmp_path, epoch_seconds, caplog, accelerator_seconds, is_vmapped
):
    epoch_seconds.update(cpu=100, accelerator=accelerator_seconds)
    train_walk(tmp_path / "auto", seeds=4, epochs=2)
    assert f"400 s on the CPU and {2 * accelerator_seconds:,} s on the accelerator" in caplog.text
    epoch_seconds.clear()  # a measurement would now raise KeyError
    actual = train_walk(tmp_path / "auto", seeds=4, epochs=3)
    assert "as before it was resumed" in caplog.text
    assert any(tmp_path.glob("auto/checkpoints/batch.*/3.*")) == is_vmapped
    expected = train_walk(tmp_path / "cores", seeds=4, epochs=3, axis="cores")
    pd.testing.assert_frame_equal(actual, expected)


def test_large_state_is_not_timed_on_cpu(tmp_path, epoch_seconds, monkeypatch):
    monkeypatch.setattr(placement, "MAX_CPU_PROBE_BYTES", 100)
    train_walk(tmp_path, size=100)
    assert any(tmp_path.glob("checkpoints/batch.*/4.*"))


def test_without_cpu_backend_all_jobs_are_vmapped(tmp_path, epoch_seconds, monkeypatch):
    devices = jax.local_devices()

    def get_local_devices(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return devices

    monkeypatch.setattr(jax, "local_devices", get_local_devices)
    train_walk(tmp_path)
    assert any(tmp_path.glob("checkpoints/batch.*/4.*"))
