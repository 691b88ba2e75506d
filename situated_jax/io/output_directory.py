"""A directory of outputs, in which a command replaces only its own unmodified files."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from situated_jax.errors import ErrorCollector, InputError
from situated_jax.io import atomic
from situated_jax.io.manifest import MANIFEST_NAME
from situated_jax.io.outputs import Inputs, OutputWriter
from situated_jax.io.paths import PathLike, as_path


class OutputDirectory:
    """Writes files with the guarantees of `io.outputs`. The constructor only validates.

    Several commands may share a directory. If another command's file has one of the names, the
    new file takes the last word of `command` as a prefix, as in power_report.html.

    Attributes:
      path: The directory.
    """

    def __init__(
        self,
        raw_path: PathLike,
        names: Iterable[str],
        inputs: Inputs = (),
        command: str = "situated",
    ) -> None:
        """Checks that the files `names` may be written.

        Args:
          raw_path: The directory, which need not exist.
          names: The file names that are known in advance.
          inputs: As for `validate_output_path`.
          command: The command that writes them, such as "gaze power".

        Raises:
          InputError: With a line for each file that must not be replaced.
        """
        self.path = as_path(raw_path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file, but --out needs a directory")
        self._command, self._names = command, list(names)
        self._writer = OutputWriter(inputs, command)
        errors = ErrorCollector()
        # Without names, an unused one checks the directory itself.
        for path in map(self.get_path, self._names or [f"{MANIFEST_NAME}.unused"]):
            with errors.catch():
                self._writer.validate_location(path)
                self._writer.validate_replaceable(path)
        errors.raise_if_any()

    def get_path(self, name: str) -> Path:
        """Returns the path to which the file `name` is written."""
        path = self.path / name
        prefixed_path = path.with_name(f"{self._command.split()[-1]}_{path.name}")
        is_prefixed = self._get_command(prefixed_path) == self._command
        is_taken = self._get_command(path) not in (None, self._command)
        return prefixed_path if is_prefixed or is_taken else path

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[Path]:
        """Yields a temporary path, which becomes the file `name` if the block succeeds."""
        path = self.get_path(name)
        target = path.resolve()
        with atomic.reserve_temporary_path(target.parent, target.suffix) as temporary_path:
            yield temporary_path
            self._writer.commit({path: temporary_path})

    def write(self, name: str, content: bytes) -> None:
        """Writes `content` as the file `name`."""
        with self.open(name) as temporary_path:
            temporary_path.write_bytes(content)

    @contextlib.contextmanager
    def stage(self) -> Iterator[Path]:
        """Yields an empty directory, whose files are moved into `path` if the block succeeds.

        If any of them must not be replaced, none is moved.
        """
        with atomic.reserve_temporary_path(self.path) as staging_directory:
            staging_directory.mkdir()
            yield staging_directory
            files = sorted(path for path in staging_directory.rglob("*") if path.is_file())
            self._writer.commit(
                {self.get_path(str(path.relative_to(staging_directory))): path for path in files}
            )
        atomic.delete_orphaned_files(self.path)

    def _get_command(self, path: Path) -> str | None:
        """Returns the command that wrote `path`, or None if it is missing or not recorded."""
        target = path.resolve()
        entry = self._writer.load_manifest(target.parent).get_latest_entry(target.name)
        if entry is None or not target.exists():
            return None
        if entry.command is not None:
            return entry.command
        # Format 1 records no command, so it is inferred from the file names.
        shared_count = len(entry.checksums.keys() & self._names)
        return self._command if 2 * shared_count > len(entry.checksums) else "unknown"
