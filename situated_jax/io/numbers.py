"""Parsing columns of numbers in any locale.

"1,000" alone may be one or a thousand. The rest of its column often decides: it is a thousand next
to "2.5", and one next to "0,25". A column that stays ambiguous is rejected.
"""

import math
import re
from collections.abc import Mapping, Sequence

from situated_jax.errors import ErrorCollector, InputError
from situated_jax.io.sources import Source, format_location

MISSING = frozenset({"", ".", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
MINUS_SIGNS = "[−–]"
UNAMBIGUOUS_GROUPING = r"[\s'’]"  # as in 1 000 and 1'000
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # by decimal separator
_LIST_SEPARATOR = re.compile(r",?\s+|\s*[;|]\s*")


def build_number_pattern(decimal_separator: str) -> str:
    """Returns a regular expression for a number, valid in both Python and Polars."""
    grouping = f"([{THOUSANDS_SEPARATORS[decimal_separator]}]|{UNAMBIGUOUS_GROUPING})"
    fraction = f"([{decimal_separator}][0-9]*)?"
    grouped = f"[1-9][0-9]{{0,2}}({grouping}[0-9]{{3}})+{fraction}"
    ungrouped = f"([0-9]+{fraction}|[{decimal_separator}][0-9]+)([eE][+-]?[0-9]{{1,2}})?"
    return f"^[+-]?({grouped}|{ungrouped})$"


_PATTERNS = {name: re.compile(build_number_pattern(name)) for name in THOUSANDS_SEPARATORS}


def read_column(source: Source, rows: Mapping[int, Mapping[str, str]], column: str) -> list[float]:
    """Parses a column with one number in each cell.

    Args:
      source: The table, for messages.
      rows: The result of `tables.read_table`.
      column: The column's name.

    Returns:
      Each row's number, or NaN if it is missing.

    Raises:
      InputError: With a line for each cell that is not a number, or is ambiguous.
    """
    cells = {line_number: [row[column]] for line_number, row in rows.items()}
    return [number for (number,) in parse_cells(source, column, cells)]


def read_lists(
    source: Source, rows: Mapping[int, Mapping[str, str]], column: str
) -> list[list[float]]:
    """Parses a column with cells such as "0 250 NA 1,200.5".

    Args:
      source: The table, for messages.
      rows: The result of `tables.read_table`.
      column: The column's name.

    Returns:
      Each row's numbers. An empty cell has none.
    """
    cells = {line_number: _split_list(row[column]) for line_number, row in rows.items()}
    return parse_cells(source, column, cells)


def parse_cells(
    source: Source, column: str, cells: Mapping[int, Sequence[str]]
) -> list[list[float]]:
    """Parses numbers that share a decimal separator.

    Args:
      source: The table, for messages.
      column: The column's name, for messages.
      cells: The numbers of each line, as text.

    Returns:
      The numbers of each line, with NaN for missing values.
    """
    separator = infer_decimal_separator(source, column, cells)
    return [[_parse_number(text, separator) for text in texts] for texts in cells.values()]


def infer_decimal_separator(source: Source, column: str, cells: Mapping[int, Sequence[str]]) -> str:
    """Infers a column's decimal separator.

    Args:
      source: The table, for messages.
      column: The column's name, for messages.
      cells: The numbers of each line, as text. For a long column, one example of each form is
        enough: with a decimal point, with a decimal comma, ambiguous, and not a number.

    Returns:
      "." or ",".

    Raises:
      InputError: A cell is not a number, or the column has both separators or is ambiguous.
    """
    entries = [
        (line_number, text, _find_valid_separators(text))
        for line_number, texts in cells.items()
        for text in texts
        if text.lower() not in MISSING
    ]
    separator = next((valid[0] for *_, valid in entries if len(valid) == 1), None)
    errors = ErrorCollector()
    for line_number, text, valid_separators in entries:
        try:
            _validate_number(text, valid_separators, separator)
        except InputError as error:
            errors.add(f"{format_location(source, line_number)}: {column}", error)
    errors.raise_if_any()
    return separator or "."


def is_number(text: str) -> bool:
    """Returns whether `text` is a number in some locale."""
    return bool(_find_valid_separators(text))


def format_cell(value: object) -> str:
    """Formats a cell of a workbook or DataFrame. A float parses back exactly, and 7.0 is "7"."""
    if not isinstance(value, float):
        return str(value)
    text = str(value).removesuffix(".0")
    return f"{text}0" if re.match(AMBIGUOUS, text) else text


def _split_list(cell: str) -> list[str]:
    cell = cell.strip("[]()")
    texts = list(filter(None, _LIST_SEPARATOR.split(cell)))
    # In "0,250,610", commas can only separate the numbers.
    return cell.split(",") if len(texts) == 1 and cell.count(",") > 1 else texts


def _find_valid_separators(text: str) -> list[str]:
    text = re.sub(MINUS_SIGNS, "-", text)
    return [separator for separator, pattern in _PATTERNS.items() if pattern.match(text)]


def _validate_number(text: str, valid_separators: Sequence[str], separator: str | None) -> None:
    if not valid_separators:
        raise InputError(f"{text[:50]!r} is not a number")
    if separator is None:
        small, large = sorted((_parse_number(text, valid) for valid in valid_separators), key=abs)
        if small != large:
            raise InputError(
                f"{text!r} could be {large:.0f} or {small:g}; "
                f"write {large:.0f} or {format_cell(small)}, with no thousands separator"
            )
    elif separator not in valid_separators:
        raise InputError(
            f"{text!r} does not have the decimal separator {separator!r} of the other cells"
        )


def _parse_number(text: str, separator: str) -> float:
    if text.lower() in MISSING:
        return math.nan
    digits = re.sub(UNAMBIGUOUS_GROUPING, "", text).replace(THOUSANDS_SEPARATORS[separator], "")
    return float(re.sub(MINUS_SIGNS, "-", digits).replace(separator, "."))
