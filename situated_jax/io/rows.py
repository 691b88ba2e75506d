"""The table reader: streams the rows of delimited text, workbooks, DataFrames and JSON."""

import collections
import io
import itertools
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.io import headers, workbooks
from situated_jax.io.cells import is_quoted, iter_cells, strip_cell
from situated_jax.io.headers import Header, Normalizer
from situated_jax.io.paths import PathLike
from situated_jax.io.sources import get_source_name, reset_named_index
from situated_jax.io.text import read_text

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

WORKBOOK_LIMIT_MB = 50
ARRAY_LIMIT_MB = 200
CHUNK_SIZE = 1000
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")

type Columns = Sequence[Sequence[str]]  # the accepted names of each column
type Rows = Iterator[tuple[str, dict[str, Any]]]  # each row's location, such as "line 3", and cells
type NumberedRows = Iterator[tuple[int, dict[str, Any]]]


class Schema(NamedTuple):
    """The columns that a caller expects.

    Attributes:
      required: Columns that the table must have. Without any, the header is the first wide row.
      optional: Columns that help to tell the header from a title.
      normalize: Applied to names before they are compared.
      hint: Appended to the error for a missing column with several accepted names.
      should_respell: Whether a matching column takes the spelling of its accepted name.
    """

    required: Columns
    optional: Columns = ()
    normalize: Normalizer = str.lower
    hint: str = ""
    should_respell: bool = True

    def find_header(self, sheets: Mapping[str, str]) -> Header:
        """Locates the header among the texts of `sheets`, or raises `InputError`."""
        guessed_names = [] if self.required else headers.guess_column_names(sheets)
        fallback = self.required or [[name] for name in guessed_names if name]
        for columns in filter(None, ([*self.required, *self.optional], fallback)):
            if header := headers.find_header(sheets, columns, self.normalize):
                return header
        self.validate_columns(headers.guess_column_names(sheets))
        if not fallback:
            raise InputError("has no header row")
        raise InputError("the lines above its header look like data; delete them")

    def validate_columns(self, names: Sequence[str]) -> None:
        """Raises `InputError` if `names` lacks a required column."""
        headers.validate_columns(names, self.required, self.normalize, self.hint)

    def parse_header(self, names: Sequence[str]) -> list[str]:
        """Returns the keys for a header's columns, or raises `InputError` on a duplicate."""
        counts = collections.Counter(name.lower() for name in names if name)
        if duplicates := [name for name, count in counts.items() if count > 1]:
            raise InputError(
                "\n".join(f"the column {name!r} appears twice; rename one" for name in duplicates)
            )
        columns = (*self.required, *self.optional) if self.should_respell else ()
        spellings = {name.lower(): name for name in itertools.chain.from_iterable(columns)}
        return [spellings.get(name.lower(), name) for name in names]


def iter_table_rows(
    name: str,
    sample: Sequence[str],
    lines: Iterable[str],
    columns: Columns | Schema,
    errors: ErrorCollector,
) -> Rows:
    """Reads delimited text.

    Args:
      name: The table's name in messages.
      sample: Its first lines.
      lines: All its lines, with their endings.
      columns: The required columns.
      errors: Collects the errors of malformed rows.

    Returns:
      The non-empty rows, with unstripped cells.
    """
    return _format_locations(iter_numbered_rows(name, sample, lines, _as_schema(columns), errors))


def iter_workbook_rows(path: PathLike, columns: Columns | Schema, errors: ErrorCollector) -> Rows:
    """Reads the worksheet that has the required columns.

    Args:
      path: The workbook.
      columns: The required columns.
      errors: Collects the errors of malformed rows.

    Returns:
      The non-empty rows, with unstripped cells.
    """
    return _format_locations(iter_numbered_workbook_rows(path, _as_schema(columns), errors))


def iter_dataframe_rows(table: pd.DataFrame, columns: Columns | Schema) -> Rows:
    """Yields every row of `table`. Cells keep their types, and a missing value is None."""
    table, schema = reset_named_index(table), _as_schema(columns)
    names = [strip_cell(str(name)) for name in table.columns]
    with error_context(get_source_name(table)):
        schema.validate_columns(names)
        keys = schema.parse_header(names)
    for start in range(0, len(table), CHUNK_SIZE):
        chunk = table.iloc[start : start + CHUNK_SIZE].astype(object)
        for row_number, row in enumerate(chunk.where(chunk.notna(), None).to_numpy(), start + 1):
            yield f"row {row_number}", dict(zip(keys, row, strict=True))


def iter_numbered_rows(
    name: str, sample: Sequence[str], lines: Iterable[str], schema: Schema, errors: ErrorCollector
) -> NumberedRows:
    """Reads delimited text as `iter_table_rows` does.

    Args:
      name: The table's name in messages.
      sample: Its first lines.
      lines: All its lines, with their endings.
      schema: The expected columns.
      errors: Collects the errors of malformed rows.

    Returns:
      The line number and the cells of each non-empty row.
    """
    first_lines = (line.rstrip("\r\n") for line in sample[: headers.MAX_TITLE_LINES])
    with error_context(name):
        header = schema.find_header({"": "\n".join(first_lines)})
    has_quotes = is_quoted(sample[header.lines_above :], header.separator)
    return _iter_body_rows(name, header, lines, schema, errors, has_quotes)


def iter_numbered_workbook_rows(
    path: PathLike, schema: Schema, errors: ErrorCollector
) -> NumberedRows:
    """Reads a worksheet as `iter_workbook_rows` does.

    Args:
      path: The workbook.
      schema: The expected columns.
      errors: Collects the errors of malformed rows.

    Returns:
      The row number and the cells of each non-empty row.
    """
    sheets = workbooks.read_sheets(path, WORKBOOK_LIMIT_MB)
    with error_context(path):
        header = schema.find_header({name: sheet.text for name, sheet in sheets.items()})
        lines = io.StringIO(sheets[header.sheet].get_validated_text())
    return _iter_body_rows(str(path), header, lines, schema, errors, has_quotes=True)


def iter_json_lines(name: str, lines: Iterable[str], errors: ErrorCollector) -> Rows:
    """Reads JSON Lines.

    Args:
      name: The file's name in messages.
      lines: Its lines.
      errors: Collects the errors of malformed lines.

    Yields:
      The object on each non-blank line.
    """
    for line_number, line in enumerate(lines, start=1):
        if line.strip() == "{":
            raise InputError(
                f"{name}: one object spans several lines; expected a list, or one object per line"
            )
        if not line.strip():
            continue
        try:
            yield f"line {line_number}", _require_object(parse_json(line))
        except InputError as error:
            errors.add(f"{name}: line {line_number}", error)


def iter_json_array(path: PathLike, errors: ErrorCollector) -> Rows:
    """Yields the objects of a JSON list. Unlike other formats, it is read into memory."""
    content = read_text(path, ARRAY_LIMIT_MB)
    with error_context(path):
        values = parse_json(content)
    for position, value in enumerate(values, start=1):
        try:
            yield f"item {position}", _require_object(value)
        except InputError as error:
            errors.add(f"{path}: item {position}", error)


def parse_json(text: str) -> Any:
    """Parses JSON as Python and pandas write it: NaN is null, and a lone surrogate is U+FFFD."""
    try:
        value = json.loads(text, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise InputError(f"broken JSON at {line}column {error.colno}: {error.msg}") from None
    except ValueError, RecursionError:
        raise InputError("JSON that is nested too deeply, or has a huge number") from None
    if _ESCAPED_SURROGATE.search(text):
        return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


def _require_object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f'expected an object such as {{"text": "…"}}, not {json.dumps(value):.40}')
    return value


def _as_schema(columns: Columns | Schema) -> Schema:
    return columns if isinstance(columns, Schema) else Schema(columns)


def _format_locations(rows: NumberedRows) -> Rows:
    return ((f"line {line_number}", row) for line_number, row in rows)


def _iter_body_rows(
    name: str,
    header: Header,
    lines: Iterable[str],
    schema: Schema,
    errors: ErrorCollector,
    has_quotes: bool,
) -> NumberedRows:
    rows = iter_cells(
        itertools.islice(lines, header.lines_above, None),
        header.separator,
        has_quotes=has_quotes,
        first_line_number=header.lines_above + 1,
    )
    repeated_header_count = 0
    try:
        line_number, cells = next(rows)
        names = list(map(strip_cell, cells))
        with error_context(f"line {line_number}"):
            keys = schema.parse_header(names)
        while keys and not keys[-1]:
            keys.pop()
        for line_number, cells in rows:
            if "".join(cells).strip() in ("", "```"):  # the latter closes a pasted code block
                continue
            if _is_repeated_header(cells, names[: len(keys)]):
                repeated_header_count += 1
            elif any(map(str.strip, cells[len(keys) :])):
                message = "more cells than the header names; quote any that holds the separator"
                errors.add(f"{name}: line {line_number}", message)
            else:
                yield line_number, _map_cells(keys, cells)
    except InputError as error:
        # An error of the underlying file already starts with its name.
        errors.add(None if str(error).startswith(f"{name}: ") else name, error)
    if repeated_header_count:
        log.info("%s: skipped %d row(s) that repeat the header.", name, repeated_header_count)


def _is_repeated_header(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Concatenated files repeat their header, and also their byte order mark."""
    pairs = zip(cells, names, strict=False)
    return len(cells) >= len(names) and all(cell.strip('\ufeff "') == name for cell, name in pairs)


def _map_cells(keys: list[str], cells: list[str]) -> dict[str, str]:
    """Returns `cells` by key. An unnamed column gets a name in `keys` once it has a value."""
    cells = cells + [""] * (len(keys) - len(cells))
    if not all(keys):
        for index, key in enumerate(keys):
            if not key and cells[index].strip():
                keys[index] = f"column_{index + 1}"
                while keys.count(keys[index]) > 1:
                    keys[index] += "_"
    return {key: cell for key, cell in zip(keys, cells, strict=False) if key}
