"""The parser of delimited text, which every table reader uses."""

import csv
from collections.abc import Iterable, Iterator, Sequence

from situated_jax.errors import InputError
from situated_jax.io.text import MAX_LINE


def iter_cells(
    lines: Iterable[str], separator: str, *, has_quotes: bool = True, first_line_number: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Splits delimited text into rows. Spaces after a separator are ignored.

    Args:
      lines: The lines, with their endings.
      separator: The character between cells.
      has_quotes: Whether double quotes delimit cells, as `is_quoted` determines.
      first_line_number: The number of the first of `lines` in its file.

    Yields:
      The number of the line on which a row starts, and its cells.

    Raises:
      InputError: A quoted cell is malformed.
    """
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE,
        strict=True,
    )
    while True:
        line_number = first_line_number + reader.line_num
        previous_limit = csv.field_size_limit(MAX_LINE)  # process-wide, so it is restored
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(f"line {line_number}: {error}; check its quotes") from None
        finally:
            csv.field_size_limit(previous_limit)
        if cells is None:
            return
        yield line_number, cells


def is_quoted(sample: Sequence[str], separator: str) -> bool:
    """Returns whether double quotes delimit cells in a table that starts with the lines `sample`.

    Many programs write tab-separated files with no quoting, so a cell such as `"Stop" said the boy`
    shows that quotes are literal text there.
    """
    if separator != "\t":
        return True
    try:
        for _ in iter_cells(sample, separator):
            pass
    except InputError as error:
        return "expected after" not in str(error)  # otherwise the sample ends inside a cell
    return True


def split_line(line: str, separator: str) -> list[str]:
    """Splits one line into stripped cells. Malformed quotes are not an error."""
    try:
        _, cells = next(iter_cells([line], separator))
    except InputError:
        cells = [cell.strip(' \r\n"') for cell in line.split(separator)]
    return list(map(strip_cell, cells))


def strip_cell(cell: str) -> str:
    """Strips `cell`, and replaces the no-break spaces that pasting leaves with spaces."""
    return cell.replace("\xa0", " ").strip()
