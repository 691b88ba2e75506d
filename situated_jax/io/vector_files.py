"""Word vector files: GloVe text, and word2vec text and binary, optionally gzipped."""

import gzip
import logging
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from situated_jax.errors import InputError
from situated_jax.io.outputs import open_output
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.text import BLOCK_BYTES, open_binary, read_lines

log = logging.getLogger(__name__)

MAX_SIZE = 4096
MAX_VALUE = 1e15  # so that a vector's length is finite in float32
MAX_WORD_BYTES = 10_000
_BINARY_FLOAT = np.dtype("<f4")
_REPLACEMENT_CHARACTER = "\ufffd"
_HEADER = re.compile(rb"(\d{1,12}) +(\d{1,12}) *\r?\n")
_TEXT_RECORD = re.compile(rb"\S+([ \t]+[-+.\deE]+)+[ \t]*(\r?\n|\Z)")

type Entry = tuple[str, Float[np.ndarray, "size"]]
type WordFilter = Callable[[int, str], bool]


def read_vectors(path: PathLike, keep: WordFilter = lambda rank, word: True) -> Iterator[Entry]:
    """Reads word vectors.

    word2vec truncates long words at a byte count, which may split a character. Such words are
    skipped, and their count is logged.

    Args:
      path: The file. Its format is detected from its content.
      keep: Given a word's rank from 1 and the word, returns whether to parse its vector.

    Yields:
      Each word with its vector, in file order.
    """
    invalid_count = 0
    for word, vector in (_read_binary if _is_binary(path) else _read_text)(path, keep):
        if _REPLACEMENT_CHARACTER in word:
            invalid_count += 1
        else:
            yield word, vector
    if invalid_count:
        log.info("%s: skipped %d words that are not valid UTF-8.", path, invalid_count)


def write_vectors(
    path: PathLike, words: Sequence[str], matrix: Float[np.ndarray, "words size"]
) -> None:
    """Writes word2vec's format through the protected writer.

    Args:
      path: The file is binary if this ends in .bin or .bin.gz, and otherwise text that represents
        float32 exactly. It is gzipped if this ends in .gz.
      words: The vocabulary.
      matrix: A row for each word.
    """
    name = as_path(path).name.lower()
    is_binary = name.removesuffix(".gz").endswith(".bin")
    text_format = b" ".join([b"%.9g"] * matrix.shape[1])
    with open_output(path) as temporary_path, temporary_path.open("wb") as raw:
        # An empty name and a zero mtime make the gzip file deterministic.
        file = gzip.GzipFile("", "wb", 6, raw, mtime=0) if name.endswith(".gz") else raw
        with file:
            file.write(b"%d %d\n" % matrix.shape)
            for word, vector in zip(words, np.asarray(matrix, _BINARY_FLOAT), strict=True):
                values = vector.tobytes() if is_binary else text_format % tuple(vector.tolist())
                file.write(b"%s %s\n" % (word.encode(), values))


def _is_binary(path: PathLike) -> bool:
    if not as_path(path).is_file():  # reading would consume a pipe
        return False
    with open_binary(path) as file:
        has_header = _HEADER.fullmatch(file.readline(100))
        records = file.read(32 * MAX_SIZE)
    if not has_header or _TEXT_RECORD.match(records):
        return False
    has_control_bytes = re.search(rb"[\x00-\x08\x0e-\x1f]", records)
    return bool(has_control_bytes) or ".bin" in as_path(path).name.lower()


def _read_binary(path: PathLike, keep: WordFilter) -> Iterator[Entry]:
    """Reads records of a word, a space, its floats and an optional newline, after the header."""
    with open_binary(path) as file:
        declared_count, size = map(int, file.readline().split())
        _validate_size(size, f"{path}: line 1")
        width = size * _BINARY_FLOAT.itemsize
        buffer = b""
        start = 0
        for rank in range(1, declared_count + 1):
            if len(buffer) - start < MAX_WORD_BYTES + width:
                buffer = buffer[start:] + file.read(BLOCK_BYTES)
                start = 0
            space = buffer.find(b" ", start, start + MAX_WORD_BYTES)
            end = space + 1 + width
            if space < 0 or end > len(buffer):
                raise _make_count_error(path, declared_count, rank - 1)
            word = buffer[start:space].lstrip(b"\n").decode(errors="replace")
            if keep(rank, word):
                vector = np.frombuffer(buffer, _BINARY_FLOAT, size, offset=space + 1)
                yield word, _validate_vector(vector, size, f"{path}: word {rank}")
            start = end
        if (buffer[start:] + file.read(BLOCK_BYTES)).strip():
            raise _make_count_error(path, declared_count, "more")


def _read_text(path: PathLike, keep: WordFilter) -> Iterator[Entry]:
    size = 0
    declared_count = None  # GloVe has no header
    rank = 0
    with read_lines(path, errors="replace") as lines:
        for line_number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            if not size:
                fields = line.split()
                is_header = len(fields) == 2 and _HEADER.fullmatch(f"{' '.join(fields)}\n".encode())
                size = int(fields[1]) if is_header else len(fields) - 1
                _validate_size(size, f"{path}: line {line_number}")
                if is_header:
                    declared_count = int(fields[0])
                    continue
            rank += 1
            if keep(rank, line.split(maxsplit=1)[0]):
                yield _parse_line(line, size, f"{path}: line {line_number}")
    if declared_count not in (None, rank):
        raise _make_count_error(path, declared_count, rank)


def _parse_line(line: str, size: int, location: str) -> Entry:
    # Some published words contain spaces, so the split is from the right. Some are Unicode spaces,
    # so it is on bytes, where only ASCII whitespace separates.
    word, *values = line.encode().strip().rsplit(maxsplit=size)
    has_extra_numbers = re.search(rb"\s-?\d+\.\d+$", word)
    try:
        vector = np.array([] if has_extra_numbers else values, float)
    except ValueError:
        vector = np.empty(0)
    return word.decode(), _validate_vector(vector, size, location)


def _validate_vector(vector: np.ndarray, size: int, location: str) -> np.ndarray:
    if len(vector) != size or not (abs(vector) < MAX_VALUE).all():
        raise InputError(f"{location}: expected a word and {size} finite numbers")
    return vector.astype(np.float32)


def _validate_size(size: int, location: str) -> None:
    if not 1 <= size <= MAX_SIZE:
        raise InputError(
            f"{location}: expected a word and 1 to {MAX_SIZE} numbers, with spaces between"
        )


def _make_count_error(
    path: PathLike, declared_count: int | None, actual_count: int | str
) -> InputError:
    return InputError(
        f"{path}: its header declares {declared_count} words, and it has {actual_count}"
    )
