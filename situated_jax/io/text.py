"""Text files and pipes in UTF-8, UTF-16 or Windows-1252, optionally gzipped."""

import codecs
import collections
import gzip
import io
import itertools
import logging
import os
import select
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol, runtime_checkable

from situated_jax.errors import InputError
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.sources import is_dataframe

log = logging.getLogger(__name__)

MAX_LINE = 1_000_000  # characters in a line, a cell or a text
BLOCK_BYTES = 2**20
STANDARD_INPUT = "-"
_GZIP_SIGNATURE = b"\x1f\x8b"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")

type BinaryFile = io.BufferedReader | gzip.GzipFile


def read_text(path: PathLike, limit_mb: int) -> str:
    """Reads a text file, with each line ending translated to "\\n".

    Raises:
      InputError: The file is unreadable, is not text, or exceeds `limit_mb` once decompressed.
    """
    content = bytearray()
    with open_binary(as_path(path)) as file:
        for block in _iter_blocks(file):
            content += block
            if len(content) > limit_mb * 10**6:
                raise InputError(f"{path}: larger than the limit of {limit_mb} MB")
    return decode_text(content, path)


def decode_text(content: bytes | bytearray, name: PathLike) -> str:
    """Decodes a file's content as `read_text` does. `name` is the file's name in messages."""
    return "".join(_decode_blocks([content], name))


def read_blocks(path: PathLike) -> Iterator[str]:
    """Yields the text of `read_text` in blocks of about a megabyte, with no size limit."""
    with open_binary(as_path(path)) as file:
        yield from _decode_blocks(_iter_blocks(file), path)


@runtime_checkable
class Stream(Protocol):
    """Texts that may come from a pipe, whose writer may be blocked on our output."""

    def __iter__(self) -> Iterator[str]: ...

    def can_block(self) -> bool: ...


class Lines:
    """The lines of a file or pipe, each yielded as soon as it is complete."""

    def __init__(self, file: BinaryFile, batches: Iterator[list[str]]) -> None:
        self._file = file
        self._batches = batches
        self._buffer: collections.deque[str] = collections.deque()

    def __iter__(self) -> Iterator[str]:
        while self._buffer or self._fill_buffer():
            yield self._buffer.popleft()

    def read_ahead(self, length: int) -> list[str]:
        """Returns the lines that start in the next `length` characters, without consuming them.

        On a pipe, it blocks only for the first line.
        """
        while sum(map(len, self._buffer)) < length:
            if (self._buffer and self._is_drained()) or not self._fill_buffer():
                break
        starts = itertools.accumulate(map(len, self._buffer), initial=0)
        return [line for line, start in zip(self._buffer, starts, strict=False) if start < length]

    def can_block(self) -> bool:
        """Returns whether the next line has yet to be written to the pipe."""
        return not self._buffer and self._is_drained()

    def _fill_buffer(self) -> bool:
        batch = next(self._batches, [])
        self._buffer.extend(batch)
        return bool(batch)

    def _is_drained(self) -> bool:
        return os.name == "posix" and not select.select([self._file], [], [], 0)[0]


@contextmanager
def read_lines(
    path: PathLike = STANDARD_INPUT, errors: str = "strict", *, keep_ends: bool = False
) -> Iterator[Lines]:
    """Opens a file for reading by line.

    Args:
      path: The file, or "-" for standard input.
      errors: "replace" for a Unicode file with some invalid bytes, which become U+FFFD. Such a file
        is never decoded as Windows-1252.
      keep_ends: Whether each line keeps its original line ending.

    Yields:
      The lines.
    """
    is_standard_input = path == STANDARD_INPUT
    name = "standard input" if is_standard_input else path
    with open_binary(None if is_standard_input else as_path(path)) as file:
        blocks = _decode_blocks(_iter_blocks(file), name, errors, keep_ends=keep_ends)
        yield Lines(file, _split_lines(blocks, name, keep_ends))


def validate_texts(texts: Iterable[str], noun: str = "text") -> Iterable[str]:
    """Returns `texts`, checking lazily that each is a string of at most `MAX_LINE` characters.

    A `Stream` is returned unchanged, since its reader has checked it. `noun` is for messages.
    """

    def validate_text(position: int, text: object) -> str:
        if not isinstance(text, str):
            raise InputError(f"{noun} {position}: expected text, not {text!r:.50}")
        if len(text) > MAX_LINE:
            raise InputError(f"{noun} {position} is over {MAX_LINE:,} characters long; split it")
        return text

    if isinstance(texts, str):
        return validate_text(1, texts)
    if isinstance(texts, Stream):
        return texts
    if not isinstance(texts, Iterable):
        raise InputError(f"expected a list of {noun}s, not {texts!r:.50}")
    if is_dataframe(texts):  # iterating over it would yield the column names
        raise InputError(f"expected a list of {noun}s, such as one column of this DataFrame")
    if isinstance(texts, list | tuple):  # so that the last text is rejected before any work
        return list(itertools.starmap(validate_text, enumerate(texts, start=1)))
    return itertools.starmap(validate_text, enumerate(texts, start=1))


def iter_chunks(lines: Iterable[str], size: int) -> Iterator[list[str]]:
    """Yields lists of up to `size` lines.

    A chunk ends early if it exceeds `MAX_LINE` characters, or if reading on could block.
    """
    chunk: list[str] = []
    length = 0
    can_block = lines.can_block if isinstance(lines, Stream) else None
    for line in [lines] if isinstance(lines, str) else lines:
        chunk.append(line)
        length += len(line)
        if len(chunk) == size or length > MAX_LINE or (can_block and can_block()):
            yield chunk
            chunk = []
            length = 0
    if chunk:
        yield chunk


@contextmanager
def open_binary(path: PathLike | None) -> Iterator[BinaryFile]:
    """Opens `path`, or standard input for None, and decompresses it if it is gzipped."""
    name = "standard input" if path is None else path
    try:
        source = sys.stdin.fileno() if path is None else as_path(path)
        file = open(source, "rb", closefd=path is not None)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    with file:
        if not file.peek(2).startswith(_GZIP_SIGNATURE):
            yield file
            return
        try:
            yield gzip.GzipFile(fileobj=file)
        except EOFError, gzip.BadGzipFile, zlib.error:
            raise InputError(f"{name}: the gzip file is damaged or truncated") from None


def _iter_blocks(file: BinaryFile) -> Iterator[bytes]:
    """Yields the available bytes, extended to a line ending so that no UTF-8 character is split."""
    while block := file.read1(BLOCK_BYTES):
        if not block.endswith((b"\n", b"\n\0")):  # the second is UTF-16's line ending
            block += file.readline(4 * MAX_LINE + 1)
        yield block


def _decode_blocks(
    blocks: Iterable[bytes | bytearray],
    name: PathLike,
    errors: str = "strict",
    *,
    keep_ends: bool = False,
) -> Iterator[str]:
    """Decodes the blocks in the encoding of the first one that is not ASCII text."""
    decoder = None
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=not keep_ends)
    try:
        for block in blocks:
            if decoder is None and (not block.isascii() or b"\0" in block[:2]):
                decoder = codecs.getincrementaldecoder(_detect_encoding(block, name, errors))(
                    errors
                )
            yield newline_decoder.decode(decoder.decode(block) if decoder else block.decode())
        yield newline_decoder.decode(decoder.decode(b"", final=True) if decoder else "", final=True)
    except UnicodeError:
        raise InputError(
            f"{name}: not text in UTF-8, UTF-16 or Windows-1252; save it again as UTF-8"
        ) from None


def _detect_encoding(block: bytes | bytearray, name: PathLike, errors: str) -> str:
    import chardet  # deferred, as ASCII files do not need it

    encoding = chardet.detect(
        block,
        max_bytes=len(block),
        include_encodings=_ENCODINGS if errors == "strict" else _ENCODINGS[:-1],
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]
    if encoding is None or (encoding == "cp1252" and _is_damaged_utf8(block)):
        raise UnicodeError
    if encoding == "cp1252":
        log.info("%s: not UTF-8, so read as Windows-1252.", name)
    return encoding


def _is_damaged_utf8(block: bytes | bytearray) -> bool:
    """Returns whether at least half of the non-ASCII characters are valid UTF-8."""
    text = block.decode(errors="replace")
    return 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))


def _split_lines(blocks: Iterable[str], name: PathLike, keep_ends: bool) -> Iterator[list[str]]:
    """Yields the lines that each block completes."""
    line_count = 0
    partial_line = ""
    for block in blocks:
        if keep_ends:
            lines = io.StringIO(partial_line + block, newline="").readlines()
            if not lines or lines[-1].endswith(("\n", "\r")):
                lines.append("")
        else:
            lines = (partial_line + block).split("\n")
        for line_number, line in enumerate(lines, start=line_count + 1):
            if len(line) > MAX_LINE and len(line.rstrip("\r\n")) > MAX_LINE:
                raise InputError(f"{name}: line {line_number} is over {MAX_LINE:,} characters long")
        partial_line = lines.pop()
        line_count += len(lines)
        if lines:
            yield lines
    if partial_line:
        yield [partial_line]
