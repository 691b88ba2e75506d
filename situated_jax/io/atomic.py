"""Atomic file replacement. For a path that a user supplies, use `io.outputs` instead."""

import contextlib
import itertools
import os
import platform
import shutil
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

from situated_jax.errors import InputError
from situated_jax.io.paths import PathLike, as_path

# A process id follows. It identifies a process only on one host, and directories may be shared.
_TEMPORARY_PREFIX = f".situated_{zlib.crc32(platform.node().encode()):08x}_"


@contextlib.contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path, and renames it to `path` if the block succeeds.

    A symbolic link is followed, and a replaced file keeps its permissions.
    """
    target = as_path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: not a regular file, so it cannot be replaced")
    with reserve_temporary_path(target.parent, target.suffix) as temporary_path:
        yield temporary_path
        replace_file(temporary_path, target)


def write_bytes_atomically(path: PathLike, content: bytes) -> None:
    """Writes `content` to a temporary file and renames it to `path`."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextlib.contextmanager
def reserve_temporary_path(directory: Path, suffix: str = "") -> Iterator[Path]:
    """Yields an unused hidden path in `directory`, and afterwards deletes whatever is there.

    Missing directories are created, and are removed again if they are still empty.
    """
    ancestors = (directory, *directory.parents)
    new_directories = list(itertools.takewhile(lambda path: not path.exists(), ancestors))
    temporary_path = directory / f"{_TEMPORARY_PREFIX}{os.getpid()}_{uuid.uuid4().hex}{suffix}"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield temporary_path
    finally:
        _delete_path(temporary_path)
        with contextlib.suppress(OSError):
            for new_directory in new_directories:
                new_directory.rmdir()


def replace_file(source: Path, target: Path) -> None:
    """Renames `source` to `target`, which keeps its permissions if it exists."""
    if target.exists():
        shutil.copymode(target, source)
    source.replace(target)


def delete_orphaned_files(directory: Path) -> None:
    """Deletes the temporary paths that killed processes on this host left in `directory`."""
    for path in directory.glob(f"{_TEMPORARY_PREFIX}*"):
        import psutil  # deferred, as orphans are rare

        process_id = path.name.removeprefix(_TEMPORARY_PREFIX).partition("_")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            with contextlib.suppress(OSError):  # it may belong to another user
                _delete_path(path)


def _delete_path(path: Path) -> None:
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
