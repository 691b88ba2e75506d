"""The names of the checkpoint files under a run directory's checkpoints/.

A checkpoint holds one run or one vmapped batch. That of a run is in `CONDITION/seed-N/`, and that
of a batch is in `batch.ID/`, whose runs.json lists the run of each row. Its name is one of:

- `EPOCH.state.safetensors`: the full training state, from which training resumes.
- `EPOCH.model.safetensors`: only what inference needs. It is never pruned.
- `EPOCH/` and `model/`: the same two in formats 1 and 2, which used Orbax.
"""

import contextlib
import logging
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from situated_jax.io.atomic import write_bytes_atomically
from situated_jax.io.checksums import compute_checksum
from situated_jax.runs.run import Run

log = logging.getLogger(__name__)

BATCH_PREFIX = "batch."
BATCH_LISTING = "runs.json"
DAMAGED_SUFFIX = ".damaged"
_CHECKPOINT_NAME = re.compile(r"(?P<epoch>\d+)(\.(?P<role>state|model)\.safetensors)?|model")


class CheckpointFile(NamedTuple):
    """A complete checkpoint.

    Attributes:
      path: Its file, or its directory if it is in Orbax's format.
      runs: The run of each row.
      epoch: The number of completed epochs. None for Orbax's `model/`, which is always final.
      is_resumable: Whether it holds the full training state.
    """

    path: Path
    runs: tuple[Run, ...]
    epoch: int | None
    is_resumable: bool

    @property
    def is_orbax(self) -> bool:
        """Whether a release before 0.5.0 wrote it."""
        return self.path.suffix != ".safetensors"


def get_run_checkpoint_directory(root: Path, run: Run) -> Path:
    """Returns the directory of the checkpoints that hold only `run`."""
    return root / run.condition / f"seed-{run.seed}"


def prepare_checkpoint_path(
    root: Path, runs: Sequence[Run], epoch: int, is_resumable: bool
) -> Path:
    """Creates the directory for a new checkpoint.

    Args:
      root: The run directory's checkpoints/.
      runs: The run of each row.
      epoch: The number of completed epochs.
      is_resumable: Whether it holds the full training state.

    Returns:
      The path of the file to write.
    """
    if len(runs) == 1:
        directory = get_run_checkpoint_directory(root, runs[0])
    else:
        listing = msgspec.json.encode(runs)
        directory = root / f"{BATCH_PREFIX}{compute_checksum(listing)[:16]}"
        write_bytes_atomically(directory / BATCH_LISTING, listing)
    return directory / f"{epoch}.{'state' if is_resumable else 'model'}.safetensors"


def scan_checkpoints(root: Path, runs: Collection[Run]) -> dict[Run, list[CheckpointFile]]:
    """Returns the checkpoints of each of `runs`, newest first."""
    index: dict[Run, list[CheckpointFile]] = {run: [] for run in runs}
    for directory, directory_runs in _iter_directories(root, index.keys()):
        for file in _iter_files(directory, directory_runs):
            for run in index.keys() & directory_runs:
                index[run].append(file)
    for files in index.values():
        files.sort(key=lambda file: (file.epoch or 0, not file.is_resumable), reverse=True)
    return index


def prune_checkpoints(
    root: Path, runs: Collection[Run], get_retained_count: Callable[[Run], int]
) -> None:
    """Deletes the training states that no run needs, and the remains of interrupted writes.

    Args:
      root: The run directory's checkpoints/.
      runs: The runs that this thread trains. Only directories that hold one of them are pruned.
      get_retained_count: Returns how many of a run's newest training states are needed.
    """
    directories = list(_iter_directories(root, set(runs)))
    # A batch's file may also hold runs that another thread or process has resumed.
    affected_runs = {run for _, directory_runs in directories for run in directory_runs}
    needed_paths = set()
    for run, files in scan_checkpoints(root, affected_runs).items():
        states = [file.path for file in files if file.is_resumable]
        needed_paths.update(states[: get_retained_count(run)])

    for directory, directory_runs in directories:
        files = list(_iter_files(directory, directory_runs))
        unused = [
            file.path for file in files if file.is_resumable and file.path not in needed_paths
        ]
        if len(unused) == len(files) and len(directory_runs) > 1:
            _delete_path(directory)
            continue
        for path in (*unused, *filter(_is_leftover, _list_directory(directory))):
            _delete_path(path)


def mark_damaged(file: CheckpointFile) -> None:
    """Renames a checkpoint, so that it is no longer listed and is later pruned."""
    log.warning("%s is damaged, so its epochs are trained again.", file.path)
    target = file.path.with_name(file.path.name + DAMAGED_SUFFIX)
    _delete_path(target)
    with contextlib.suppress(FileNotFoundError):  # another thread has just renamed it
        file.path.rename(target)


def _iter_directories(root: Path, runs: Collection[Run]) -> Iterator[tuple[Path, tuple[Run, ...]]]:
    """Yields each directory that may hold a checkpoint of one of `runs`, with its own runs."""
    for run in runs:
        yield get_run_checkpoint_directory(root, run), (run,)
    for directory in _list_directory(root):
        if directory.name.startswith(BATCH_PREFIX):
            try:
                listing = (directory / BATCH_LISTING).read_bytes()
                batch_runs = msgspec.json.decode(listing, type=tuple[Run, ...])
            except FileNotFoundError, ValueError:  # its runs then have no checkpoint here
                continue
            if any(run in runs for run in batch_runs):
                yield directory, batch_runs


def _iter_files(directory: Path, runs: tuple[Run, ...]) -> Iterator[CheckpointFile]:
    for path in _list_directory(directory):
        if match := _CHECKPOINT_NAME.fullmatch(path.name):
            epoch = None if match["epoch"] is None else int(match["epoch"])
            yield CheckpointFile(path, runs, epoch, epoch is not None and match["role"] != "model")


def _list_directory(directory: Path) -> list[Path]:
    try:
        return sorted(directory.iterdir())  # `glob` would hide an I/O error
    except FileNotFoundError:
        return []


def _is_leftover(path: Path) -> bool:
    return path.name.startswith(".") or ".tmp" in path.name or path.suffix == DAMAGED_SUFFIX


def _delete_path(path: Path) -> None:
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
