"""Locating a table's header row and separator, below any title and among a workbook's sheets."""

import io
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from situated_jax.errors import InputError, format_suggestion
from situated_jax.io import numbers
from situated_jax.io.cells import split_line

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50

type Normalizer = Callable[[str], str]


class Header(NamedTuple):
    sheet: str
    lines_above: int
    separator: str


def find_header(
    sheets: Mapping[str, str], columns: Sequence[Collection[str]], normalize: Normalizer = str.lower
) -> Header | None:
    """Finds the first line that names all of `columns`.

    Args:
      sheets: The text of each worksheet, or its beginning. A text file is one sheet.
      columns: The accepted names of each column.
      normalize: Applied to the names and the cells before they are compared.

    Returns:
      The line's position, or None if there is no such line.

    Raises:
      InputError: Several sheets have such a line.
    """
    columns = [set(map(normalize, names)) for names in columns]
    candidates = (_find_in_sheet(name, text, columns, normalize) for name, text in sheets.items())
    headers = list(filter(None, candidates))
    if len(headers) > 1:
        names = ", ".join(header.sheet for header in headers)
        raise InputError(f"the sheets {names} all have the required columns; hide all but one")
    return headers[0] if headers else None


def guess_column_names(sheets: Mapping[str, str]) -> list[str]:
    """Returns the cells of the probable header, for the message of a table that lacks a column."""
    lines = [line for text in sheets.values() for line in _iter_first_lines(text)]
    # Only the header reliably has the separator between all its cells and nowhere else.
    rows = [max((split_line(line, sep) for sep in SEPARATORS), key=_count_values) for line in lines]
    max_width = max(map(_count_values, rows), default=0)
    return next((row for row in rows if 2 * _count_values(row) > max_width), [])


def validate_columns(
    header: Sequence[str],
    columns: Sequence[Sequence[str]],
    normalize: Normalizer = str.lower,
    hint: str = "",
) -> None:
    """Raises `InputError` with a line for each of `columns` that `header` lacks.

    Args:
      header: The table's column names.
      columns: The accepted names of each required column.
      normalize: As for `find_header`.
      hint: Appended to the message of a column that has several accepted names.
    """
    present_names, messages = set(map(normalize, header)), []
    for names in columns:
        if present_names.isdisjoint(map(normalize, names)):
            listing = f", only {', '.join(filter(None, header)):.200}" if any(header) else ""
            if len(names) == 1:
                detail = format_suggestion(names[0], header) or listing
            else:
                detail = f"{listing}; {hint}" if hint else listing
            messages.append(f"has no column {' or '.join(map(repr, names[:4]))}{detail}")
    if messages:
        raise InputError("\n".join(messages))


def _find_in_sheet(
    sheet: str, text: str, columns: Sequence[Collection[str]], normalize: Normalizer
) -> Header | None:
    lines = list(_iter_first_lines(text))
    for index, line in enumerate(lines):
        # The separator that gives the most cells wins, since a name may contain another one.
        rows = {separator: split_line(line, separator) for separator in SEPARATORS}
        for separator, cells in sorted(rows.items(), key=lambda item: -len(item[1])):
            names = set(map(normalize, cells))
            if not all(names.intersection(accepted_names) for accepted_names in columns):
                continue
            if len(columns) > 1 or not _is_data_row(cells, lines[:index], separator):
                return Header(sheet, index, separator)
    return None


def _is_data_row(cells: Sequence[str], lines_above: Sequence[str], separator: str) -> bool:
    """Detects a data row with a cell that equals a column's name, such as "text".

    Title lines are narrower than a header, whereas a data row follows rows as wide as itself.
    """
    width = _count_values(cells)
    widths_above = [_count_values(split_line(line, separator)) for line in lines_above]
    if sum(width_above >= width for width_above in widths_above) > 1:
        return True
    if width == 1 or not any(widths_above):
        return False
    has_number = any(map(numbers.is_number, cells))
    return widths_above[-1] >= width or (has_number and max(widths_above) >= max(width - 1, 2))


def _count_values(cells: Iterable[str]) -> int:
    """Counts distinct values, since a merged title cell repeats its value in every column."""
    return len(set(cells) - {""})


def _iter_first_lines(text: str) -> Iterable[str]:
    end = 0
    for _ in range(MAX_TITLE_LINES):  # slicing first avoids copying a large text
        end = text.find("\n", end) + 1 or len(text)
    return itertools.islice(io.StringIO(text[:end]), MAX_TITLE_LINES)
