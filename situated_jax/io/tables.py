"""Small tables, such as files of trials, read into memory as text."""

import collections
import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.io import headers, numbers, workbooks
from situated_jax.io import rows as row_reader
from situated_jax.io.cells import strip_cell
from situated_jax.io.rows import Schema
from situated_jax.io.sources import Source, format_location, get_source_name, is_dataframe
from situated_jax.io.text import read_text

log = logging.getLogger(__name__)

LIMIT_MB = row_reader.WORKBOOK_LIMIT_MB
MIN_WORD_LENGTH = 3  # anything shorter may be a case-sensitive code, such as Ab

type Rows = dict[int, dict[str, str]]  # each row's cells by column, keyed by line number


def read_table(source: Source, required: Sequence[str], optional: Sequence[str] = ()) -> Rows:
    """Reads the non-empty rows of a table, with stripped cells.

    Args:
      source: Delimited text, a workbook, or a DataFrame.
      required: The columns that it must have. They match in any case, and are returned with this
        spelling. `a|b` is the column `a`, which the table may call `b`.
      optional: Columns that are matched in the same way if they are present.

    Returns:
      At least one row. All rows have the same keys.

    Raises:
      InputError: With a line for each structural error.
    """
    schema = Schema([name.split("|") for name in required], [name.split("|") for name in optional])
    rows = read_rows(source, schema)
    renames = {
        find_column(rows, *names): names[0] for names in (*schema.required, *schema.optional)
    }
    return {
        line_number: {renames.get(name, name): cell for name, cell in row.items()}
        for line_number, row in rows.items()
    }


def read_rows(source: Source, schema: Schema) -> Rows:
    """Reads a table as `read_table` does, for the columns of `schema` and without renaming."""
    errors = ErrorCollector()
    numbered_rows: row_reader.NumberedRows
    if is_dataframe(source):
        numbered_rows = enumerate((r for _, r in row_reader.iter_dataframe_rows(source, schema)), 1)
    elif workbooks.is_workbook(source):
        numbered_rows = row_reader.iter_numbered_workbook_rows(source, schema, errors)
    else:
        lines = io.StringIO(read_text(source, LIMIT_MB)).readlines()
        numbered_rows = row_reader.iter_numbered_rows(str(source), lines, lines, schema, errors)
    raw_rows = dict(numbered_rows)
    errors.raise_if_any()
    header = list(next(reversed(raw_rows.values()), ()))  # the last row has any unnamed columns
    rows = {
        line_number: {name: _format_value(row.get(name)) for name in header}
        for line_number, row in raw_rows.items()
    }
    rows = {
        line_number: row
        for line_number, row in rows.items()
        if any(row.values()) and list(row.values()) != header
    }
    if not rows:
        raise InputError(f"{get_source_name(source)}: no rows below the header")
    return rows


def parse_rows[RowT, T](
    source: Source, rows: Mapping[int, RowT], parse: Callable[[RowT], T]
) -> list[T]:
    """Applies `parse` to each row.

    Args:
      source: The table, for messages.
      rows: Its rows by line number.
      parse: Raises `InputError` for an invalid row.

    Returns:
      The results, in order.

    Raises:
      InputError: With a line for each invalid row.
    """
    results = []
    errors = ErrorCollector()
    for line_number, row in rows.items():
        try:
            results.append(parse(row))
        except InputError as error:
            errors.add(format_location(source, line_number), error)
    errors.raise_if_any()
    return results


def get_header(rows: Rows) -> list[str]:
    """Returns the column names."""
    return list(next(iter(rows.values())))


def find_column(rows: Rows, *names: str) -> str | None:
    """Returns the table's spelling of the first of `names` that it has, in any case."""
    header = {name.lower(): name for name in get_header(rows)}
    return next((header[name.lower()] for name in names if name.lower() in header), None)


def require_column(source: Source, rows: Rows, name: str) -> str:
    """Looks up a column that the user named.

    Args:
      source: The table, for messages.
      rows: Its rows.
      name: The column, in any case.

    Returns:
      The table's spelling of `name`.
    """
    with error_context(get_source_name(source)):
        headers.validate_columns(get_header(rows), [[name.strip()]])
    return find_column(rows, name.strip()) or name


def unify_label_case(labels: Iterable[str]) -> list[str]:
    """Gives labels such as "neutral", "Neutral" and "NEUTRAL" the spelling of the first.

    Case-sensitive codes, such as AB, Ab, aB and ab, stay distinct.
    """
    labels = list(labels)
    spellings = collections.defaultdict(list)
    for label in dict.fromkeys(labels):
        spellings[label.lower()].append(label)
    replacements: dict[str, str] = {}
    for group in spellings.values():
        if len(group) == 1:
            continue
        if _are_case_variants(group):
            replacements |= dict.fromkeys(group, group[0])
            log.info("%s are treated as one label.", ", ".join(map(repr, group)))
        else:
            log.info("%s differ only in case, and stay distinct.", ", ".join(map(repr, group)))
    return [replacements.get(label, label) for label in labels]


def merge_row_columns(
    source: Source, rows: Rows, results: Iterable[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Prepends each row's cells to a listener's result for that row.

    Args:
      source: The table, for messages.
      rows: Its rows.
      results: One for each row, with the key "words".

    Returns:
      The merged rows.
    """
    if "words" in get_header(rows):
        raise InputError(
            f"{get_source_name(source)}: rename the column 'words', which the output reserves"
        )
    return (row | result for row, result in zip(rows.values(), results, strict=True))


def _are_case_variants(labels: Sequence[str]) -> bool:
    """Returns whether `labels` differ only in words that are in lower, title or upper case."""
    words = (re.findall(r"[^\W\d_]+", label) for label in labels)
    return all(
        len(word) >= MIN_WORD_LENGTH and (word.islower() or word.istitle() or word.isupper())
        for spellings in zip(*words, strict=False)
        if len(set(spellings)) > 1
        for word in spellings
    )


def _format_value(value: Any) -> str:
    """Formats a DataFrame's cell as a file would have it: a list is space-separated."""
    if value is None:
        return ""
    if getattr(value, "ndim", 0) or isinstance(value, list | tuple):
        values = list(map(_format_value, value))
        # Nested lists, such as boxes, and names of several words need a stronger separator.
        is_numeric = all(numbers.is_number(text) or text in ("", "nan") for text in values)
        is_flat = not any(" " in text for text in values)
        return (
            " ".join(text or "NA" for text in values)
            if is_numeric and is_flat
            else "; ".join(values)
        )
    return strip_cell(numbers.format_cell(value))
