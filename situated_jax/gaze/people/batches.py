"""Reads a large table in batches of rows, so that its text is never in memory all at once."""

import io
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd
import polars as pl

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.gaze.people.columns import format_missing_column, normalize_name
from situated_jax.io import cells, numbers, workbooks
from situated_jax.io.headers import MAX_TITLE_LINES, Header, find_header
from situated_jax.io.paths import PathLike
from situated_jax.io.sources import Source, format_location, is_dataframe, reset_named_index
from situated_jax.io.text import read_blocks

BATCH_CHARACTER_COUNT = 2**24
BATCH_ROW_COUNT = 500_000  # for a DataFrame
MAX_ROW_LENGTH = 2**25
QUOTING_SAMPLE_LENGTH = 2**16
WORKBOOK_LIMIT_MB = 1000


class Table(NamedTuple):
    """An open table.

    Attributes:
      source: The file or DataFrame, for messages.
      header: The column names.
      read: Maps column indices to batches. A batch has a column `line`, and a column named by
        each index, of text or numbers. An empty cell is null.
      constants: The names in `header` that do not come from the file's own columns.
    """

    source: Source
    header: list[str]
    read: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
    constants: Collection[str] = ()


def open_table(source: Source, names: Mapping[str, Sequence[str]]) -> Table:
    """Opens a DataFrame, a workbook or delimited text.

    Args:
      source: The table.
      names: The normalized names for each role whose column identifies the header row.

    Returns:
      The table, which can be read once.
    """
    if is_dataframe(source):
        frame = reset_named_index(source)
        header = [str(name).strip() for name in frame.columns]
        return Table(source, header, lambda indices: _iter_dataframe_batches(frame, indices))
    if workbooks.is_workbook(source):
        sheets = workbooks.read_sheets(source, WORKBOOK_LIMIT_MB)
        with error_context(source):
            position = _require_header({name: sheet.text for name, sheet in sheets.items()}, names)
            head = sheets[position.sheet].get_validated_text()
        tail: Iterator[str] = iter(())
    else:
        tail = read_blocks(source)
        head = _read_head(source, tail)
        with error_context(source):
            position = _require_header({"": head}, names)
    *_, header_line, body = f"{head}\n".split("\n", position.lines_above + 1)
    header = cells.split_line(header_line, position.separator)
    while header and not header[-1]:
        header.pop()
    blocks = itertools.chain([body.removesuffix("\n")], tail)
    return Table(
        source,
        header,
        lambda indices: _iter_text_batches(source, blocks, position, len(header), indices),
    )


def _read_head(path: PathLike, blocks: Iterator[str]) -> str:
    """Consumes enough of `blocks` to contain the header row."""
    text = ""
    for block in blocks:
        text += block
        if text.count("\n") > MAX_TITLE_LINES:
            break
        if len(text) > MAX_ROW_LENGTH:
            raise InputError(f"{path}: its first lines exceed {MAX_ROW_LENGTH:,} characters")
    return text


def _require_header(sheets: Mapping[str, str], names: Mapping[str, Sequence[str]]) -> Header:
    if header := find_header(sheets, list(names.values()), normalize_name):
        return header
    missing = [role for role in names if not find_header(sheets, [names[role]], normalize_name)]
    raise InputError("\n".join(map(format_missing_column, missing or names)))


def _iter_text_batches(
    path: PathLike, blocks: Iterable[str], header: Header, width: int, indices: Sequence[int]
) -> Iterator[pl.DataFrame]:
    line = header.lines_above + 2
    for text in _iter_complete_rows(path, blocks, header.separator):
        with error_context(path):
            # One more column than the header has reveals the rows that are too long.
            batch = _parse_rows(text, header.separator, [*indices, width], line)
        errors = ErrorCollector()
        for line_number in batch.filter(pl.col(str(width)).str.strip_chars() != "")["line"]:
            reason = "more cells than the header has; quote any cell that contains the separator"
            errors.add(format_location(path, line_number), reason)
        errors.raise_if_any()
        yield batch.drop(str(width))
        line += text.count("\n")


def _parse_rows(text: str, separator: str, indices: list[int], first_line: int) -> pl.DataFrame:
    """Parses with Polars, or with `io.cells` where the quoting is such that the two may differ."""
    names = list(map(str, indices))
    has_quotes = _has_quoted_cells(text, separator)
    boundary = f'{separator}\n"'
    if not (has_quotes and pl.Series([text]).str.contains(f'[^{boundary}]"[^{boundary}]').item()):
        header_line = separator.join(map(str, range(indices[-1] + 1)))
        try:
            return pl.read_csv(
                f"{header_line}\n{text}".encode(),
                separator=separator,
                quote_char='"' if has_quotes else None,
                columns=names,
                infer_schema=False,
                truncate_ragged_lines=True,
            ).with_row_index("line", offset=first_line)
        except pl.exceptions.PolarsError:
            pass  # the slower parser reports the line of the malformed quote
    rows = [
        (line, *(row[index] or None if index < len(row) else None for index in indices))
        for line, row in cells.iter_cells(
            io.StringIO(text), separator, first_line_number=first_line
        )
    ]
    schema = {"line": pl.UInt32} | dict.fromkeys(names, pl.String)
    return pl.DataFrame(rows, schema=schema, orient="row")


def _iter_complete_rows(path: PathLike, blocks: Iterable[str], separator: str) -> Iterator[str]:
    """Regroups `blocks` into texts that end with a row, and not inside a multi-line cell."""
    pending: list[str] = []
    length = 0
    for block in blocks:
        pending.append(block)
        length += len(block)
        if length < BATCH_CHARACTER_COUNT:
            continue
        rows, newline, remainder = "".join(pending).rpartition("\n")
        is_inside_quotes = rows.count('"') % 2 and _has_quoted_cells(rows, separator)
        if newline and not is_inside_quotes:
            yield rows + newline
            pending, length = [remainder], len(remainder)
        elif length > MAX_ROW_LENGTH:
            raise InputError(
                f"{path}: a row exceeds {MAX_ROW_LENGTH:,} characters; check its quotes"
            )
    yield "".join(pending)


def _has_quoted_cells(text: str, separator: str) -> bool:
    """Returns whether some cell starts with a quote that delimits it. Trackers quote nothing."""
    if '"' not in text:
        return False
    start = pl.Series([text]).str.find(f'(?m)(^|[{separator}]) *"').item()
    if start is None:
        return False
    # `start` counts bytes. The sample begins at the cell, whatever its column.
    sample = text.encode()[start : start + QUOTING_SAMPLE_LENGTH].decode(errors="ignore")
    return cells.is_quoted(sample.splitlines(keepends=True), separator)


def _iter_dataframe_batches(frame: pd.DataFrame, indices: Sequence[int]) -> Iterator[pl.DataFrame]:
    for start in range(0, len(frame) or 1, BATCH_ROW_COUNT):
        rows = frame.iloc[start : start + BATCH_ROW_COUNT]
        batch = pl.DataFrame(
            {str(index): _convert_column(rows.iloc[:, index]) for index in indices}
        )
        yield batch.with_row_index("line", offset=start + 1)


def _convert_column(column: pd.Series) -> pl.Series:
    if column.dtype.kind in "iuf" and column.to_numpy().dtype.kind in "iuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise InputError(f"the DataFrame: {column.name}: a cell must hold one value") from None
    texts = pl.Series([*map(numbers.format_cell, values), None], dtype=pl.String)
    return texts.gather(codes)  # the code of a missing value is -1
