"""The state and latest metrics of each run of a run directory."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from situated_jax.io.paths import PathLike
from situated_jax.runs import checkpoint_format, results, run_locks
from situated_jax.runs.checkpoint_index import CheckpointFile
from situated_jax.runs.manifest import EPOCHS
from situated_jax.runs.run import Run
from situated_jax.runs.run_directory import RunFolder


def run_status(workdir: PathLike) -> pd.DataFrame:
    """Tabulates the runs of a run directory.

    Args:
      workdir: The run directory.

    Returns:
      A row for each run: its swept settings, `seed`, `state`, `epochs`, and each learning curve's
      value at that epoch. The state is `done`, `failed`, `running`, or `waiting` for a job or a
      command. An unfinished run is shown as of its last checkpoint.
    """
    directory = RunFolder.open(workdir)
    states = dict.fromkeys(directory.list_planned_runs(), "waiting")
    states |= dict.fromkeys(_list_running(directory), "running")
    states |= dict.fromkeys(directory.list_finished_runs(), "done")
    states |= dict.fromkeys(directory.read_failures(), "failed")
    labels, index = results.get_label_columns([directory]), directory.scan_checkpoints(states)
    latest_by_path: dict[Path, Mapping[Run, dict[str, float]]] = {}
    rows = []
    for run, state in states.items():
        epoch, metrics = 0, {}
        if state == "done":
            curves = directory.read_record(run).curves
            epoch, metrics = len(curves), curves[-1] if curves else {}
        elif file := next((file for file in index[run] if file.is_resumable), None):
            if file.path not in latest_by_path:
                latest_by_path[file.path] = _read_latest_metrics(file)
            epoch, metrics = file.epoch or 0, latest_by_path[file.path].get(run, {})
        row = results.make_run_row(directory, run, labels)
        if EPOCHS in row:  # a swept setting
            row["max_epochs"] = row.pop(EPOCHS)
        row |= {"state": state, "epochs": epoch}
        columns = (f"last {metric}" if metric in row else metric for metric in metrics)
        rows.append(row | dict(zip(columns, metrics.values(), strict=True)))
    return pd.DataFrame(rows)


def _list_running(directory: RunFolder) -> list[Run]:
    if not any((directory.path / run_locks.DIRECTORY_NAME).glob("*")):
        return []  # without locking, so that a read-only directory can be inspected
    with directory.lock():
        return [run for runs in run_locks.list_locked_runs(directory) for run in runs]


def _read_latest_metrics(file: CheckpointFile) -> dict[Run, dict[str, float]]:
    """Returns nothing for a checkpoint that is in Orbax's format, damaged, or just pruned."""
    curves: dict[str, Any] = {}
    with contextlib.suppress(checkpoint_format.DamagedCheckpointError, FileNotFoundError):
        if not file.is_orbax:
            _, curves = checkpoint_format.read_summary(file.path)
    return {
        run: {metric: float(values[row, -1]) for metric, values in curves.items()}
        for row, run in enumerate(file.runs)
    }
