"""Locating annotation files in a directory, a zip or the official download."""

import functools
import gzip
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from situated_jax.errors import InputError, error_context
from situated_jax.io import checksums, downloads
from situated_jax.io.paths import NO_FILE, PathLike, as_path

OFFICIAL_URL = "http://images.cocodataset.org/annotations/annotations_trainval2017.zip"
OFFICIAL_CHECKSUM = "md5:f4bbac642086de4f52a3fdda2de5fa2c"
LIMIT_BYTES = 2 * 10**9
FILE_TYPES = ("captions", "instances")  # the two files of a split
_GZIP_SIGNATURE = b"\x1f\x8b"
_TOO_LARGE = f"larger than the limit of {LIMIT_BYTES / 10**9:g} GB"


@functools.cache
def _official() -> Path:
    return downloads.fetch_file(
        OFFICIAL_URL, OFFICIAL_CHECKSUM, "try again, or name a copy with --coco"
    )


def _resolve_root(coco: PathLike | None) -> Path:
    return _official() if coco is None else as_path(coco)


def iter_annotation_files(coco: PathLike | None) -> Iterator[Path]:
    """Yields the files that no output may replace: a zip itself, or a directory's JSON files.

    None selects the official zip, which is downloaded on first use.
    """
    root = _resolve_root(coco)
    if not root.is_dir():
        yield root
        return
    for pattern in ("*.json", "*.json.gz", "*/*.json", "*/*.json.gz"):
        yield from root.glob(pattern, case_sensitive=False)


@contextmanager
def open_split_file(coco: PathLike | None, file_type: str, split: str) -> Iterator[bytes]:
    """Yields the bytes of an annotation file, and adds its name to any `InputError`.

    Args:
      coco: A directory, a zip, or None for the official download.
      file_type: "captions" or "instances".
      split: The split's name, such as "val2017".
    """
    with _open(coco, file_type, split) as stream:
        yield _read_content(stream)


@contextmanager
def open_file(path: PathLike) -> Iterator[bytes]:
    """Yields the bytes of the file at `path`, and adds its name to any `InputError`."""
    file = as_path(path)
    with error_context(path):
        if not file.is_file():
            raise InputError("no such file")
        if file.stat().st_size > LIMIT_BYTES:
            raise InputError(_TOO_LARGE)
        with file.open("rb") as stream, _decompress(stream) as unpacked:
            yield _read_content(unpacked)


def open_instances_files(path: PathLike) -> list[AbstractContextManager[bytes]]:
    """Returns a context manager for `path`, or for each instances file of a directory or zip."""
    root = as_path(path)
    if root.is_dir():
        names = [element.name for element in iter_annotation_files(root)]
    elif root.is_file() and zipfile.is_zipfile(root):
        with zipfile.ZipFile(root) as archive:
            names = [PurePosixPath(name).name for name in archive.namelist()]
    else:
        return [open_file(path)]
    if not (
        splits := _list_splits("instances", (name.lower().removesuffix(".gz") for name in names))
    ):
        raise InputError(f"{root}: holds no file instances_SPLIT.json")
    return [open_split_file(root, "instances", split) for split in splits]


def _read_content(stream: Any) -> bytes:
    is_gzipped = isinstance(stream, gzip.GzipFile)  # then its true size is not yet known
    content = stream.read(LIMIT_BYTES + 1 if is_gzipped else -1)
    if len(content) > LIMIT_BYTES:
        raise InputError(_TOO_LARGE)
    return content


def compute_checksum(coco: PathLike | None, splits: Iterable[str]) -> str:
    """Returns the SHA-256 of the splits' captions and instances, after decompression."""
    if isinstance(splits, str) or not isinstance(splits, Iterable):
        raise InputError(f"expected a list of splits, not {splits!r:.50}")
    file_checksums = []
    for split in (element for element in splits if element != NO_FILE):
        for file_type in FILE_TYPES:
            with _open(coco, file_type, split) as stream:
                file_checksums.append(checksums.compute_checksum(stream))
    return checksums.combine_checksums(file_checksums)


@contextmanager
def _open(coco: PathLike | None, file_type: str, split: str) -> Iterator[Any]:
    """Yields a binary stream of the file's decompressed content."""
    if not isinstance(split, str):
        raise InputError(f"expected the name of a split, such as 'val2017', not {split!r:.50}")
    root = _resolve_root(coco)
    if not root.exists():
        raise InputError(f"{root}: no such directory or zip")
    if root.name.lower().endswith((".json", ".json.gz")) and root.is_file():
        raise InputError(f"{root}: name the directory that holds the captions and instances files")
    stream: Any
    try:
        with ExitStack() as stack:
            if root.is_dir():
                names = [path.relative_to(root).as_posix() for path in iter_annotation_files(root)]
                path = root / _select_file(root, file_type, split, names)
                size = path.stat().st_size
                stream = stack.enter_context(path.open("rb"))
            else:
                archive = stack.enter_context(zipfile.ZipFile(root))
                member = archive.getinfo(_select_file(root, file_type, split, archive.namelist()))
                path = root / member.filename
                size = member.file_size
                stream = stack.enter_context(archive.open(member))
            with error_context(path):
                if size > LIMIT_BYTES:
                    raise InputError(_TOO_LARGE)
                with _decompress(stream) as unpacked:
                    yield unpacked
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{root}: neither a directory nor an intact zip ({error})") from None


@contextmanager
def _decompress(stream: Any) -> Iterator[Any]:
    """Yields `stream`, wrapped in a `GzipFile` if it has gzip's signature."""
    if not stream.peek(2).startswith(_GZIP_SIGNATURE):
        yield stream
        return
    try:
        yield gzip.GzipFile(fileobj=stream)
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise InputError("the gzip file is damaged or truncated") from None


def _select_file(root: Path, file_type: str, split: str, paths: Iterable[str]) -> str:
    """Finds the file in any letter case, preferring shallow paths and then uncompressed files."""

    def rank(path: str) -> tuple[int, bool]:
        return path.count("/"), path.lower().endswith(".gz")

    expected_name = f"{file_type}_{split}.json"
    names = {path: PurePosixPath(path).name.lower().removesuffix(".gz") for path in sorted(paths)}
    matches = sorted((path for path in names if names[path] == expected_name.lower()), key=rank)
    if not matches:
        raise InputError(
            f"{root}: holds no {expected_name}; {_format_hint(file_type, names.values())}"
        )
    if len(matches) > 1 and rank(matches[0]) == rank(matches[1]):
        raise InputError(f"{root}: holds both {matches[0]} and {matches[1]}")
    return matches[0]


def _list_splits(file_type: str, names: Iterable[str]) -> list[str]:
    matches = (re.fullmatch(rf"{file_type}_(.+)\.json", name) for name in names)
    return sorted({element[1] for element in matches if element})


def _format_hint(file_type: str, names: Iterable[str]) -> str:
    if splits := _list_splits(file_type, names):
        return (
            f"its splits are {', '.join(splits[:8])}. Name them with --train_split and "
            f"--test_split ({NO_FILE} holds some images out), or with --split"
        )
    return "a split is the two files captions_SPLIT.json and instances_SPLIT.json"
