"""Saving and restoring the progress of runs. Checkpoints hold host arrays, and fit any devices."""

import collections
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from situated_jax.errors import error_context
from situated_jax.runs import checkpoint_format, checkpoint_index, migration
from situated_jax.runs.checkpoint_format import DamagedCheckpointError, Header, Placement
from situated_jax.runs.checkpoint_index import CheckpointFile
from situated_jax.runs.progress import Progress
from situated_jax.runs.run import Run
from situated_jax.xla import configure_jax


def save_progress(
    root: Path, progress: Progress, is_resumable: bool = True, placement: Placement | None = None
) -> None:
    """Writes one checkpoint for all the runs of `progress`, atomically.

    Args:
      root: The run directory's checkpoints/.
      progress: The runs.
      is_resumable: False if `progress.state` is only for inference.
      placement: Where a resumed run is to be trained, if that was chosen by measurement.
    """
    tensors = {f"curves/{metric}": values for metric, values in progress.curves.items()}
    tensors |= {"seconds": progress.seconds, "seeds": np.array([run.seed for run in progress.runs])}
    header = Header(
        _collect_tensors(progress.state, "state", tensors), [*progress.curves], placement
    )
    path = checkpoint_index.prepare_checkpoint_path(
        root, progress.runs, progress.epoch, is_resumable
    )
    checkpoint_format.write_checkpoint(path, header, tensors)


def restore_progress(
    root: Path, runs: Sequence[Run], template: Any, renamed: Mapping[str, str]
) -> list[Progress]:
    """Reads each run's newest undamaged training state. Damaged checkpoints are renamed.

    Args:
      root: The run directory's checkpoints/.
      runs: The runs to resume.
      template: One run's initial state, which gives the structure, shapes and dtypes to restore.
      renamed: See `Learner.renamed`.

    Returns:
      A `Progress` for each file that was read. Runs without a checkpoint are in none.

    Raises:
      InputError: A checkpoint cannot be read, or does not match `template`. It is left as it is.
    """
    runs_by_path = collections.defaultdict[Path, set[Run]](set)
    files = {}
    for run, run_files in checkpoint_index.scan_checkpoints(root, runs).items():
        if newest := next((file for file in run_files if file.is_resumable), None):
            runs_by_path[newest.path].add(run)
            files[newest.path] = newest
    groups = []
    for path, file_runs in runs_by_path.items():
        try:
            progress = _read_progress(files[path], file_runs)
        except DamagedCheckpointError, FileNotFoundError:  # another thread may have renamed it
            checkpoint_index.mark_damaged(files[path])
            groups += restore_progress(root, sorted(file_runs), template, renamed)
            continue
        with error_context(path):
            state = migration.restore_structure(template, progress.state, renamed)
        groups.append(progress._replace(state=state))
    return groups


def load_state(file: CheckpointFile, run: Run) -> Any:
    """Returns the state of `run` in `file`, as nested dicts and lists of JAX arrays."""
    configure_jax()  # for the inference that follows
    return jax.tree.map(lambda leaf: jax.device_put(leaf[0]), _read_progress(file, {run}).state)


def _read_progress(file: CheckpointFile, runs: Collection[Run]) -> Progress:
    if file.is_orbax:
        from situated_jax.runs.orbax_checkpoints import read_orbax_checkpoint  # a slow import

        return read_orbax_checkpoint(file.path, file.runs[0])
    rows = [row for row, run in enumerate(file.runs) if run in runs]
    header, tensors = checkpoint_format.read_checkpoint(file.path, rows)
    row_runs = tuple(file.runs[row] for row in rows)
    if tensors["seeds"].tolist() != [run.seed for run in row_runs]:
        raise DamagedCheckpointError(file.path)
    state = jax.tree.map(tensors.__getitem__, header.structure)
    curves = {metric: tensors[f"curves/{metric}"] for metric in header.metrics}
    return Progress(row_runs, file.epoch or 0, state, curves, tensors["seconds"])


def _collect_tensors(tree: Any, name: str, tensors: dict[str, np.ndarray]) -> Any:
    """Adds the leaves of `tree` to `tensors`, and returns their names in nested dicts and lists."""
    if tree is None:
        return None
    if isinstance(tree, np.ndarray):
        tensors[name] = tree
        return name
    children = jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree)
    by_key = {jax.tree_util.keystr(path, simple=True): child for path, child in children}
    names = {
        key: _collect_tensors(child, f"{name}/{key}", tensors) for key, child in by_key.items()
    }
    return list(names.values()) if type(tree) in (list, tuple) else names
