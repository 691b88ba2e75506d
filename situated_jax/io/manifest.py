"""The hidden file that records the checksum of each output written to a directory.

It is a write-ahead log in JSON Lines. An entry is appended before its files are renamed into
position, and earlier entries stay valid. After a kill, the old and the new content of a file are
therefore both recognised, and concurrent commands need no lock.
"""

import collections
import contextlib
import os
from pathlib import Path

import msgspec

from situated_jax.errors import InputError

MANIFEST_NAME = ".situated_outputs.json"
FORMAT = 2  # format 1 is a single entry without `command`


class ManifestEntry(msgspec.Struct):
    """The files of one write.

    Attributes:
      format: The version of this structure.
      checksums: SHA-256 by file name.
      command: The command that wrote them into its output directory, or "" for a file that the
        user named.
      is_derived: Whether they were computed from the user's inputs, unlike examples and downloads.
    """

    format: int
    checksums: dict[str, str]
    command: str | None = None
    is_derived: bool = True


class Manifest:
    """The manifest of `directory`, which is empty if the file does not exist."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / MANIFEST_NAME
        self._entries_by_name = collections.defaultdict[str, list[ManifestEntry]](list)
        if self.path.is_file():
            for line in self.path.read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # a blank line, or one truncated by a kill
                    self._index_entry(msgspec.json.decode(line, type=ManifestEntry))

    def get_latest_entry(self, name: str) -> ManifestEntry | None:
        """Returns the entry of the last write to the file `name`, if there is one."""
        entries = self._entries_by_name.get(_escape_name(name))
        return entries[-1] if entries else None

    def has_checksum(self, name: str, checksum: str) -> bool:
        """Returns whether a command has written content with `checksum` to the file `name`."""
        name = _escape_name(name)
        return any(entry.checksums[name] == checksum for entry in self._entries_by_name[name])

    def validate_writable(self) -> None:
        """Raises `InputError` if appending would fail, or would modify another file."""
        if self.path.is_symlink() or (self.path.exists() and not self.path.is_file()):
            raise InputError(f"{self.path}: not a regular file; delete it")
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise InputError(f"{self.path}: is not writable; choose another directory")

    def append(self, checksums: dict[str, str], command: str, is_derived: bool) -> None:
        """Records the files that are about to be written, except those already up to date."""
        entry = ManifestEntry(FORMAT, {}, command, is_derived)
        for name, checksum in checksums.items():
            latest, key = self.get_latest_entry(name), _escape_name(name)
            if not latest or (latest.command, latest.checksums[key]) != (command, checksum):
                entry.checksums[key] = checksum
        if entry.checksums:
            with self.path.open("ab", buffering=0) as file:
                # The leading newline terminates a previous line that was truncated.
                file.write(b"\n" + msgspec.json.encode(entry))
            self._index_entry(entry)

    def _index_entry(self, entry: ManifestEntry) -> None:
        for name in entry.checksums:
            self._entries_by_name[name].append(entry)


def _escape_name(name: str) -> str:
    """Escapes the surrogates of a file name that is not UTF-8, which JSON cannot hold."""
    return name.encode(errors="backslashreplace").decode()
