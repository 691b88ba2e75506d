"""Excel workbooks, converted to CSV text with the values that each sheet displays."""

import csv
import io
import itertools
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.io import numbers
from situated_jax.io.paths import PathLike, as_path

MAX_ROWS = 2**20  # Excel's limit
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"  # also that of a workbook with a password
_UNSUPPORTED_SUFFIXES = (".ods", ".numbers", ".xlsb")
_UNSUPPORTED_HINT = "save it as .xlsx without a password, or as CSV"


class Sheet(NamedTuple):
    text: str
    uncalculated: Sequence[str] = ()  # the cells, such as B2, whose formulas have no saved value

    def get_validated_text(self) -> str:
        """Returns the text, or raises `InputError` if a formula has no saved value."""
        errors = ErrorCollector()
        for cell in self.uncalculated:
            message = (
                "its formula has no saved value; open the workbook in a spreadsheet and save it"
            )
            errors.add(f"cell {cell}", message)
        errors.raise_if_any()
        return self.text


def is_workbook(path: PathLike) -> bool:
    """Detects a workbook by content, since eye trackers' software names text files .xls.

    Raises:
      InputError: `path` is a spreadsheet in an unsupported format.
    """
    file = as_path(path)
    signature = b""
    try:
        if file.is_file():  # reading would consume a pipe
            with file.open("rb") as opened:
                signature = opened.read(len(_ZIP_SIGNATURE))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    is_web_page = file.suffix.lower() == ".xls" and signature.startswith(b"<")
    if (
        signature == _OLD_EXCEL_SIGNATURE
        or is_web_page
        or file.suffix.lower() in _UNSUPPORTED_SUFFIXES
    ):
        raise InputError(f"{path}: {_UNSUPPORTED_HINT}")
    return signature == _ZIP_SIGNATURE


def read_sheets(path: PathLike, limit_mb: int) -> dict[str, Sheet]:
    """Reads the visible sheets by name. `limit_mb` applies to the decompressed workbook."""
    import openpyxl  # deferred, as the import takes 0.2 s

    with error_context(path):
        try:
            with as_path(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
                archive = zipfile.ZipFile(file)
                _validate_size(sum(member.file_size for member in archive.infolist()), limit_mb)
                # Libraries that write formulas without calculating them set this flag.
                is_uncalculated = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                return {
                    sheet.title: _read_sheet(sheet, is_uncalculated, limit_mb / len(sheets))
                    for sheet in sheets
                }
        except InputError:
            raise
        except Exception as error:  # openpyxl's errors have no common base
            message = getattr(error, "strerror", None) or "not a valid Excel workbook"
            raise InputError(message) from None


def _validate_size(size: int, limit_mb: float) -> None:
    if size > limit_mb * 10**6:
        raise InputError(f"larger, unpacked, than the limit of {limit_mb:.3g} MB")


def _read_sheet(sheet: Any, is_uncalculated: bool, limit_mb: float) -> Sheet:
    merges, uncalculated = _scan_sheet_xml(sheet, is_uncalculated)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    sheet.reset_dimensions()  # some programs write incorrect dimensions
    open_merges: list[tuple[Any, str]] = []  # those that reach this row, each with its value
    for row_number, values in enumerate(itertools.islice(sheet.values, MAX_ROWS), start=1):
        cells = dict(enumerate(map(_format_cell, values), start=1))
        open_merges = [
            (merge, value) for merge, value in open_merges if row_number <= merge.max_row
        ]
        open_merges += [
            (merge, cells.get(merge.min_col, "")) for merge in merges.get(row_number, ())
        ]
        for merge, value in open_merges:
            cells |= dict.fromkeys(range(merge.min_col, merge.max_col + 1), value)
        writer.writerow(cells.get(column, "") for column in range(1, max(cells, default=0) + 1))
        _validate_size(text.tell(), limit_mb)
    return Sheet(text.getvalue(), uncalculated)


def _format_cell(value: Any) -> str:
    # One line per row keeps the line numbers in error messages equal to Excel's row numbers.
    return "" if value is None else " ".join(numbers.format_cell(value).splitlines())


def _scan_sheet_xml(sheet: Any, is_uncalculated: bool) -> tuple[dict[int, list[Any]], list[str]]:
    """Returns the merged ranges by first row, and the cells whose formulas have no saved value.

    openpyxl provides neither in read-only mode.
    """
    from defusedxml import ElementTree
    from openpyxl.worksheet.cell_range import CellRange

    merges: dict[int, list[Any]] = {}
    uncalculated = []
    placeholders = ("", "0") if is_uncalculated else ("",)
    with sheet._get_source() as xml:
        for _, element in ElementTree.iterparse(xml):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                merge = CellRange(element.get("ref"))
                merges.setdefault(merge.min_row, []).append(merge)
            elif tag == "c" and element.find("{*}f") is not None:
                is_text = element.get("t") in (
                    "str",
                    "inlineStr",
                )  # an empty string is a valid value
                if not is_text and element.findtext("{*}v", "") in placeholders:
                    uncalculated.append(element.get("r"))
            elif tag == "row":
                element.clear()
    return merges, uncalculated
