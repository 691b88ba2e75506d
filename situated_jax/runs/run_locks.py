"""The runs that are currently being trained, by any process.

Each training process lists its runs in a file, and holds a file lock of the same name. The system
releases the lock if the process dies. Call these functions with the run directory locked.
"""

import contextlib
import uuid
from collections.abc import Iterator, Sequence

import filelock
import msgspec

from situated_jax.errors import InputError
from situated_jax.io.atomic import write_bytes_atomically
from situated_jax.runs.run import Run
from situated_jax.runs.run_directory import RunFolder

DIRECTORY_NAME = ".claims"  # shared with previous releases, so that they exclude each other


@contextlib.contextmanager
def lock_runs(directory: RunFolder, runs: Sequence[Run]) -> Iterator[None]:
    """Marks `directory` as busy, and `runs` as this process's, until the block ends."""
    listing_path = directory.path / DIRECTORY_NAME / f"{uuid.uuid4().hex}.json"
    lock_path = listing_path.with_suffix(".lock")
    with filelock.FileLock(lock_path):
        try:
            write_bytes_atomically(listing_path, msgspec.json.encode(runs))
            yield
        finally:
            listing_path.unlink(missing_ok=True)
    lock_path.unlink(missing_ok=True)


def list_locked_runs(directory: RunFolder) -> list[list[Run]]:
    """Returns the runs of each live process, and deletes the files of dead processes."""
    runs_by_process = []
    for listing_path in (directory.path / DIRECTORY_NAME).glob("[!.]*.json"):
        lock_path = listing_path.with_suffix(".lock")
        try:
            with filelock.FileLock(lock_path, blocking=False):
                listing_path.unlink(missing_ok=True)
            lock_path.unlink(missing_ok=True)
        except filelock.Timeout:
            with contextlib.suppress(FileNotFoundError):  # the process has just ended
                listing = listing_path.read_bytes()
                runs_by_process.append(msgspec.json.decode(listing, type=list[Run]))
    return runs_by_process


def raise_if_busy(directory: RunFolder) -> None:
    """Raises `InputError` if any process is training in `directory`."""
    if list_locked_runs(directory):
        raise InputError(f"{directory.path}: another command is training in this directory")
