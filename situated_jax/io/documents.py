"""Listing the documents in files and directories, and detecting their types."""

import enum
import functools
import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from situated_jax.errors import InputError
from situated_jax.io.manifest import Manifest
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.text import STANDARD_INPUT, open_binary

log = logging.getLogger(__name__)


class FileType(enum.Enum):
    TEXT = enum.auto()
    TABLE = enum.auto()
    JSON = enum.auto()


FILE_TYPES = {
    **dict.fromkeys((".txt", ".text", ".md", ".rst"), FileType.TEXT),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".xlsx"), FileType.TABLE),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), FileType.JSON),
}
UNSUPPORTED_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".parquet", ".zip")
_FIRST_LINE_BYTES = 2**20
_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')


def get_suffix(path: PathLike) -> str:
    """Returns the lower-case suffix of `path`, ignoring a final ".gz"."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def iter_files(
    paths: Iterable[PathLike],
    suffixes: Collection[str],
    output_fields: Collection[str] | None = None,
) -> Iterator[PathLike]:
    """Expands the directories among `paths`, recursively.

    Args:
      paths: Files, directories, and "-" for standard input.
      suffixes: The suffixes of the files to take from a directory.
      output_fields: If not None, a directory's earlier outputs are skipped, unless it has no other
        file. They are the files that a manifest records as derived, and those whose first line has
        one of these fields, as shell redirection leaves no record.

    Yields:
      The files.
    """
    for raw_path in paths:
        path = as_path(raw_path)
        if raw_path == STANDARD_INPUT:
            yield STANDARD_INPUT
        elif raw_path == "":
            raise InputError("a file name is empty")
        elif not path.is_dir():
            yield raw_path
        elif output_fields is None:
            yield from _list_directory(path, suffixes)
        else:
            yield from _drop_outputs(path, _list_directory(path, suffixes), output_fields)


def detect_file_type(sample: Sequence[str], text_columns: Collection[str]) -> FileType:
    """Detects the type of a file from its first lines. Excel saves tables as .txt, too."""
    first_line = next((line.strip() for line in sample if line.strip()), "")
    if _JSON_OBJECT.match(first_line):
        return FileType.JSON
    # Unlike a header, a sentence has a space after each comma.
    cells = [cell.strip('"').lower() for cell in re.split(r"\t|[,;|](?! )", first_line)]
    is_header = len(cells) > 1 and any(name.lower() in cells for name in text_columns)
    return FileType.TABLE if is_header else FileType.TEXT


def _list_directory(directory: Path, suffixes: Collection[str]) -> list[Path]:
    all_files = []
    for parent, subdirectories, names in directory.walk():
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        # Office creates the lock file "~$name.xlsx" for a workbook that is open.
        all_files += [parent / name for name in names if not name.startswith((".", "~$"))]
    files = sorted(path for path in all_files if get_suffix(path) in suffixes and path.is_file())
    if not files:
        raise InputError(f"{directory}: holds no file that ends in {', '.join(suffixes)}")
    if skipped := sorted(set(all_files) - set(files)):
        log.warning(
            "%s: skipped %d other file(s), such as %s.", directory, len(skipped), skipped[0]
        )
    return files


def _drop_outputs(directory: Path, files: list[Path], output_fields: Collection[str]) -> list[Path]:
    load_manifest = functools.cache(Manifest)

    def is_output(path: Path) -> bool:
        entry = load_manifest(path.parent).get_latest_entry(path.name)
        return bool(entry and entry.is_derived) or _has_any_field(path, output_fields)

    outputs = set(filter(is_output, files))
    if not outputs or len(outputs) == len(files):
        return files
    log.warning(
        "%s: skipped %d earlier output(s), such as %s; name a file to read it.",
        *(directory, len(outputs), min(outputs)),
    )
    return [path for path in files if path not in outputs]


def _has_any_field(path: Path, fields: Collection[str]) -> bool:
    if not fields:
        return False
    with open_binary(path) as file:
        # Field names are ASCII, so removing NULs is enough for PowerShell's UTF-16.
        line = file.readline(_FIRST_LINE_BYTES).decode("ascii", "ignore").replace("\0", "")
    if _JSON_OBJECT.match(line.lstrip("[")):
        return any(f'"{field}":' in line for field in fields)
    return detect_file_type([line], fields) is FileType.TABLE
