"""CSV output in which numbers stay numbers, and users' text never becomes a formula."""

import re
from typing import Any

import numpy as np
import pandas as pd

from situated_jax.io import numbers
from situated_jax.io.atomic import replace_atomically
from situated_jax.io.paths import PathLike

CHUNK_SIZE = 250_000
_FORMULA_STARTS = ("=", "@", "+", "-", "\t", "\r")
_SIGNED_LABEL = re.compile(r"[+-][\w +\-/.,]+")  # such as +animate: it can call no function
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    """Writes UTF-8 CSV atomically, with six significant digits and empty missing values.

    A label such as "+animate" gets a leading space. Spreadsheets then keep it as text, and readers
    that strip spaces (ours, readr, and `read.csv` with `strip.white`) recover the label. Other text
    that a spreadsheet would evaluate gets a leading apostrophe.

    Args:
      path: It is replaced unconditionally. For a user's path, use that of `outputs.open_output`.
      table: The table, whose index is not written.
    """
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        file.write(",".join(map(_format_cell, table.columns)) + "\n")
        for start in range(0, len(table), CHUNK_SIZE):
            chunk = table.iloc[start : start + CHUNK_SIZE]
            columns = [_format_column(column) for _, column in chunk.items()]
            file.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")


def escape_formula(text: str) -> str:
    """Escapes `text` so that a spreadsheet does not evaluate it."""
    return f"'{text}" if _is_formula(text) else text


def unescape_formula(cell: str) -> str:
    """Reverses `escape_formula`, whether or not a spreadsheet has dropped the apostrophe."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(text: str) -> bool:
    """Ignores leading apostrophes, so that those in the original text are escaped too."""
    unquoted_text = text.lstrip("' ")
    return unquoted_text.startswith(_FORMULA_STARTS) and not numbers.is_number(unquoted_text)


def _format_column(column: pd.Series) -> list[str]:
    """Formats each distinct value once, since long tables repeat few values."""
    codes, values = pd.factorize(column)
    texts = np.array([*map(_format_cell, values), ""], object)  # a missing value's code is -1
    return texts[codes].tolist()


def _format_cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        number = float(value)
        is_integer = number.is_integer() and abs(number) < 1e15  # an id or a time keeps its digits
        return f"{number:.0f}" if is_integer else f"{number:.6g}"
    text = str(value)
    if len(text) > 1 and text.startswith(_FORMULA_STARTS) and not numbers.is_number(text):
        text = f" {text}" if _SIGNED_LABEL.fullmatch(text) else f"'{text}"
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text
