"""The writer of the flat label table: a row per relation or motion, or per text with neither."""

import contextlib
import csv
import json
import numbers
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from situated_jax.errors import InputError
from situated_jax.io.records import rename_conflicting_fields
from situated_jax.io.spreadsheets import escape_formula
from situated_jax.io.workbooks import MAX_ROWS
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import frames
from situated_jax.sprl.corpora.frames import Frame
from situated_jax.sprl.corpora.table import COLUMNS, PHRASE_SEPARATOR, ROLE_COLUMNS, SPAN_SUFFIX
from situated_jax.sprl.postprocessing import name_predicate

MAX_REPEATED_LENGTH = 2000  # characters; a longer value is written only in its item's first row
MAX_EXCEL_CELL_LENGTH = 32_767
MAX_EXCEL_INTEGER = 10**15 - 1  # Excel stores numbers with 15 significant digits
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

type Row = list[Any]


def write(lines: Iterable[Annotation], file: TextIO, separator: str = ",") -> None:
    """Writes delimited text.

    Args:
      lines: The annotations.
      file: The output stream.
      separator: The cell delimiter.
    """
    writer = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_STRINGS)
    with _open_rows(lines) as rows:
        writer.writerows(map(_format_cell, row) for row in rows)


def write_workbook(lines: Iterable[Annotation], path: Path) -> None:
    """Writes an .xlsx file, in which text such as "1-2" is never converted to a date."""
    import openpyxl  # deferred: the import takes 0.2 s

    def make_cell(value: Any) -> Any:
        if isinstance(value, numbers.Integral) and abs(int(value)) > MAX_EXCEL_INTEGER:
            value = f"{value:d}"
        else:
            value = _format_cell(value)
        if not isinstance(value, str):
            return value
        if len(value) > MAX_EXCEL_CELL_LENGTH:
            raise InputError(
                f"a cell of Excel holds {MAX_EXCEL_CELL_LENGTH:,} characters; write a .csv"
            )
        text = openpyxl.cell.WriteOnlyCell(sheet, _CONTROL_CHARACTER.sub(" ", value))
        text.data_type = "s"  # otherwise "#N/A" is stored as an error value
        return text

    workbook = openpyxl.Workbook(write_only=True)
    with _open_rows(lines) as rows, contextlib.closing(workbook.create_sheet("labels")) as sheet:
        sheet.freeze_panes = "A2"
        for row_index, row in enumerate(rows):
            if row_index == MAX_ROWS:
                raise InputError(f"a sheet of Excel holds {MAX_ROWS:,} rows; write a .csv")
            sheet.append(list(map(make_cell, row)))
    workbook.save(path)


def to_dataframe(lines: Iterable[Annotation]) -> pd.DataFrame:
    """Returns the same rows, without formula escaping."""
    with _open_rows(lines) as rows:
        header = next(rows)
        return pd.DataFrame(rows, columns=header)


@contextlib.contextmanager
def _open_rows(lines: Iterable[Annotation]) -> Iterator[Iterator[Row]]:
    """Yields the header and rows. Rows are buffered on disk until all fields are known."""
    field_columns: dict[str, None] = {}
    layers, row_count = Layer.RELATIONS, 0
    with tempfile.TemporaryFile() as buffer:
        for item, line in enumerate(lines, start=1):
            # The reader ignores case, so a field named Type conflicts too.
            fields = rename_conflicting_fields(
                line.fields, [name for name in line.fields if name.lower() in COLUMNS]
            )
            field_columns |= dict.fromkeys(fields)
            layers |= line.complete
            if any(relation.measure or relation.negated for relation in line.relations):
                layers |= Layer.MEASURES
            for row in _build_rows(line, {"item": item} | fields):
                pickle.dump(row, buffer)
                row_count += 1
        labels = [name for name, layer in COLUMNS.items() if layer in layers and name != "item"]
        header = ["item", *field_columns, *labels]

        def iter_rows() -> Iterator[Row]:
            yield header
            buffer.seek(0)
            for _ in range(row_count):
                yield list(map(pickle.load(buffer).get, header))

        yield iter_rows()


def _build_rows(line: Annotation, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    text = frames.replace_carriage_returns(line.text)
    first, *others = [_format_frame(text, frame) for frame in frames.list_frames(line)] or [{}]
    fields = fields | {"text": text}
    yield fields | first
    repeated = {
        name: value for name, value in fields.items() if len(str(value)) <= MAX_REPEATED_LENGTH
    }
    yield from (repeated | labels for labels in others)


def _format_frame(text: str, frame: Frame) -> dict[str, Any]:
    confidence = frame.confidence and round(frame.confidence, 3)
    row: dict[str, Any] = {"negated": frame.negated, "type": frame.type, "confidence": confidence}
    if frame.head_role == frames.INDICATOR:
        row["predicate"] = name_predicate(text, frames.to_relations(frame)[0])
    for role in dict(frame.role_spans):
        spans = frame.get_spans(role)
        phrases = (" ".join(text[start:end].split()) for start, end in spans)
        row[ROLE_COLUMNS[role]] = PHRASE_SEPARATOR.join(phrases)
        # Brackets prevent a spreadsheet from parsing 3-9 as a date or 3:9 as a time.
        row[ROLE_COLUMNS[role] + SPAN_SUFFIX] = " ".join(str(list(span)) for span in spans)
    return row


def _format_cell(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float):
        return value
    is_nested = isinstance(value, list | dict)
    text = json.dumps(value, ensure_ascii=False, default=str) if is_nested else str(value)
    return escape_formula(text)
