"""The protected writer, through which every command writes the outputs that a user requests.

A write is atomic. It replaces an existing file only if that is empty, already has the new content,
or is an unmodified earlier output according to the directory's manifest.
"""

import collections
import contextlib
import functools
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from situated_jax.errors import ErrorCollector, InputError
from situated_jax.io import atomic
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.manifest import MANIFEST_NAME, Manifest
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.sources import Source, is_dataframe
from situated_jax.io.text import STANDARD_INPUT

# A run directory has config.json and at least one of these.
RUN_SUBDIRECTORIES = ("checkpoints", "records", "jobs")
RUN_DIRECTORY_CONTENT = (
    "config.json", "results.csv", "curves.csv", "timings.csv", "report.html", "figures",
    "tensorboard", *RUN_SUBDIRECTORIES,
)  # fmt: skip
NAMED_BY_USER = ""  # the manifest's `command` for an output that is a single file

type Inputs = Iterable[Source | None]


def validate_output_path(
    raw_path: PathLike, inputs: Inputs = (), *, workdir: PathLike | None = None
) -> Path:
    """Checks that `open_output` may write `raw_path`. Call it before the computation.

    Args:
      raw_path: The output's path. A symbolic link and its target are both checked.
      inputs: The files and directories that the command reads. "-" is standard input. None and
        DataFrames are ignored.
      workdir: A run directory that the command writes first, and so may not exist yet.

    Returns:
      The path, with `~` expanded.

    Raises:
      InputError: The path is an input, part of a run directory, write-protected, not a regular
        file, or an existing file that is not an unmodified output.
    """
    path = as_path(raw_path)
    if workdir is not None:
        _validate_outside_workdir(path, workdir)
    writer = OutputWriter(inputs)
    writer.validate_location(path)
    writer.validate_replaceable(path)
    return path


@contextlib.contextmanager
def open_output(raw_path: PathLike, inputs: Inputs = ()) -> Iterator[Path]:
    """Yields a temporary path, which becomes the output `raw_path` if the block succeeds.

    The checks of `validate_output_path` run at the end, so that an edit made during the block is
    also detected.
    """
    path, writer = as_path(raw_path), OutputWriter(inputs)
    writer.validate_location(path)
    target = path.resolve()
    with atomic.reserve_temporary_path(target.parent, target.suffix) as temporary_path:
        yield temporary_path
        writer.commit({path: temporary_path})


def write_output(raw_path: PathLike, content: bytes | str, inputs: Inputs = ()) -> None:
    """Writes an output through `open_output`.

    Args:
      raw_path: The output's path.
      content: Its bytes, or text to encode as UTF-8.
      inputs: As for `validate_output_path`.
    """
    with open_output(raw_path, inputs) as temporary_path:
        data = content.encode(errors="replace") if isinstance(content, str) else content
        temporary_path.write_bytes(data)


class OutputWriter:
    """The checks and the commit step that single outputs and output directories share."""

    def __init__(self, inputs: Inputs, command: str = NAMED_BY_USER) -> None:
        self._inputs = [source for source in inputs if source is not None]
        self._command = command
        self.load_manifest = functools.cache(Manifest)

    def validate_location(self, path: Path) -> None:
        """Raises `InputError` if no command may write `path`, whatever its content."""
        target = path.resolve()
        absolute_path = Path(os.path.abspath(path))  # noqa: PTH100, as it keeps links and drops ".."
        if run_directory := _find_run_directory(absolute_path) or _find_run_directory(target):
            raise InputError(
                f"{path}: belongs to the run directory {run_directory}; choose another name"
            )
        if target.name == MANIFEST_NAME:
            raise InputError(f"{path}: this name is reserved; choose another name")
        if path.exists():
            if not path.is_file():
                raise InputError(f"{path}: not a regular file, so it cannot be replaced")
            # Readers skip a directory's derived outputs, so those are inputs only if named.
            entry = self.load_manifest(target.parent).get_latest_entry(target.name)
            containers = () if entry and entry.is_derived else target.parents
            if not self._input_ids.isdisjoint(map(_get_file_id, (target, *containers))):
                raise InputError(f"{path}: would overwrite an input; choose another name")
            # The mode is checked because a rename needs no write permission on the file.
            if not target.stat().st_mode & stat.S_IWUSR:
                raise InputError(f"{path}: is write-protected; choose another name")
        directory = next(parent for parent in target.parents if parent.exists())
        if not directory.is_dir() or not os.access(directory, os.W_OK):
            raise InputError(f"{path}: {directory} is not a writable directory")
        self.load_manifest(target.parent).validate_writable()

    def validate_replaceable(self, path: Path, new_checksum: str | None = None) -> None:
        """Raises `InputError` if replacing `path` would lose content that no command wrote."""
        target = path.resolve()
        if not target.exists() or not target.stat().st_size:
            return
        manifest = self.load_manifest(target.parent)
        entry = manifest.get_latest_entry(target.name)
        checksum = compute_checksum(target) if entry or new_checksum else ""
        if checksum == new_checksum:
            return
        if entry is None:
            reason = "exists, and is not a recorded output"
        elif not manifest.has_checksum(target.name, checksum):
            reason = "was edited after it was written"
        elif entry.command not in (None, self._command):
            reason = "is the output of another command"
        else:
            return
        raise InputError(f"{path}: {reason}; move or delete it, or choose another name")

    def commit(self, temporary_paths: Mapping[Path, Path]) -> None:
        """Validates all the outputs, records their checksums, and renames them into position.

        Args:
          temporary_paths: The completed temporary file of each output path.
        """
        self.load_manifest.cache_clear()
        checksums = collections.defaultdict[Path, dict[str, str]](dict)
        errors = ErrorCollector()
        for path, temporary_path in temporary_paths.items():
            target, checksum = path.resolve(), compute_checksum(temporary_path)
            checksums[target.parent][target.name] = checksum
            with errors.catch():
                self.validate_location(path)
                self.validate_replaceable(path, checksum)
        errors.raise_if_any()
        for directory, checksums_by_name in checksums.items():
            directory.mkdir(parents=True, exist_ok=True)
            is_derived = bool(self._inputs)
            self.load_manifest(directory).append(checksums_by_name, self._command, is_derived)
        for path, temporary_path in temporary_paths.items():
            atomic.replace_file(temporary_path, path.resolve())
        for directory in checksums:
            atomic.delete_orphaned_files(directory)

    @functools.cached_property
    def _input_ids(self) -> set[tuple[int, int]]:
        """The file ids of the inputs, and of the targets of links inside input directories."""
        paths = []
        for source in self._inputs:
            if not is_dataframe(source) and source != "":
                path = Path("/dev/stdin") if source == STANDARD_INPUT else as_path(source)
                paths += [path, *(child for child in path.rglob("*") if child.info.is_symlink())]
        return {_get_file_id(path) for path in paths if path.exists()}


def _get_file_id(path: Path) -> tuple[int, int]:
    """Returns an id that is equal for hard links, and for case-insensitive spellings."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _validate_outside_workdir(path: Path, workdir: PathLike) -> None:
    target, run_directory = path.resolve(), as_path(workdir).resolve()
    if run_directory.is_relative_to(target):
        raise InputError(f"{path}: is needed as a directory for --workdir; choose another name")
    if any(target.is_relative_to(run_directory / name) for name in RUN_DIRECTORY_CONTENT):
        raise InputError(f"{path}: belongs to the run directory {workdir}; choose another name")


def _find_run_directory(path: Path) -> Path | None:
    """Returns the run directory that reserves `path`, if there is one."""
    for ancestor in (path, *path.parents):
        if ancestor.name.lower() in RUN_DIRECTORY_CONTENT and _is_run_directory(ancestor.parent):
            return ancestor.parent
    return None


def _is_run_directory(directory: Path) -> bool:
    has_subdirectory = any((directory / name).is_dir() for name in RUN_SUBDIRECTORIES)
    return has_subdirectory and (directory / "config.json").is_file()
