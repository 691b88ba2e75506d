"""Parses the text columns of a batch into numbers, proportions and labels."""

import collections

import polars as pl

from situated_jax.errors import MAX_LISTED_ERRORS, ErrorCollector
from situated_jax.gaze.people.columns import Layout
from situated_jax.io import numbers
from situated_jax.io.sources import Source, format_location

MISSING = [*sorted(numbers.MISSING), "undefined", "undefinednull"]  # the last two are Data Viewer's
MAX_NUMBER = 1e17  # exceeds the microseconds since 1970
INACTIVE = -1  # Tobii's value for an area that is not on the screen
_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "wahr", "vrai"], "1"),
    **dict.fromkeys(["false", "f", "no", "falsch", "faux"], "0"),
}


def select_text(index: int) -> pl.Expr:
    """Selects a column as text without surrounding spaces or quotes. An empty cell is ""."""
    return pl.col(str(index)).cast(pl.String).str.strip_chars(' \t\xa0"').fill_null("")


def select_label(index: int) -> pl.Expr:
    """As `select_text`, in Unicode form NFKC and with no decimals on integers: 139.0 is 139."""
    cells = select_text(index).str.normalize("NFKC")
    return cells.str.replace(r"^(-?[0-9]+)[.,]0$", "${1}")


def is_missing(cells: pl.Expr) -> pl.Expr:
    """Returns whether each text cell denotes a missing value."""
    return cells.str.to_lowercase().is_in(MISSING)


def map_distinct(batch: pl.DataFrame, index: int, expression: pl.Expr) -> pl.Series:
    """Evaluates an expression of one column once for each distinct cell.

    Args:
      batch: The rows.
      index: The column.
      expression: An elementwise function of that column alone.

    Returns:
      The value for each row.
    """
    cells = batch[str(index)]
    distinct = cells.unique()
    values = distinct.to_frame().select(expression).to_series()
    return cells.replace_strict(distinct, values, return_dtype=values.dtype)


class CellParser:
    """Parses the batches of one file, and tracks each column's decimal separator across them."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self._source = source
        self._layout = layout
        self._examples: dict[int, dict[int, list[str]]] = collections.defaultdict(dict)
        self.errors = ErrorCollector()

    def parse_numbers(self, batch: pl.DataFrame, index: int) -> pl.Series:
        """Parses numbers in any locale. Missing and invalid cells become null."""
        cells = batch[str(index)]
        values = cells if cells.dtype.is_numeric() else cells.cast(pl.Int64, strict=False)
        if values.null_count() > cells.null_count():
            decimals = self._parse_point_decimals(batch, index)
            values = self._parse_localized_numbers(batch, index) if decimals is None else decimals
        values = values.cast(pl.Float64)
        self.reject(batch, index, values.abs() > MAX_NUMBER, "is too large")
        return values

    def parse_proportions(self, batch: pl.DataFrame, index: int) -> pl.Series:
        """Parses 0 and 1, TRUE and FALSE, or proportions. Missing cells become null."""
        cells = batch[str(index)]
        values = cells.cast(pl.Float32, strict=False)
        is_invalid = pl.repeat(False, len(batch), eager=True)
        if values.null_count() > cells.null_count():
            distinct = cells.unique().drop_nulls()  # typically two or three
            texts = distinct.to_frame().select(select_text(index).str.to_lowercase()).to_series()
            decimals = texts.replace(_BOOLEANS).str.replace(",", ".", literal=True)
            parsed = decimals.cast(pl.Float32, strict=False)
            values = cells.replace_strict(distinct, parsed, default=None)
            invalid = distinct.filter(parsed.is_null() & ~texts.is_in(MISSING))
            if len(invalid):
                is_invalid = cells.is_in(invalid.implode()).fill_null(False)
        values = values.fill_nan(None)
        if self._layout.is_tobii:
            values = values.replace(INACTIVE, None)
        is_invalid |= ~values.is_between(0, 1).fill_null(True)
        self.reject(batch, index, is_invalid, "is not a proportion from 0 to 1")
        return values

    def reject(self, batch: pl.DataFrame, index: int, is_invalid: pl.Series, reason: str) -> None:
        """Adds an error for each invalid cell of a column, up to the number that is listed."""
        invalid = batch.filter(is_invalid)
        name = self._layout.header[index]
        for line, cell in invalid.head(MAX_LISTED_ERRORS).select("line", select_text(index)).rows():
            self.errors.add(format_location(self._source, line), f"{name}: {cell[:50]!r} {reason}")
        self.errors.count_unlisted(max(len(invalid) - MAX_LISTED_ERRORS, 0))

    def _parse_point_decimals(self, batch: pl.DataFrame, index: int) -> pl.Series | None:
        """The fast path. Returns None unless the column has an unambiguous decimal point."""
        cells = batch[str(index)]
        values = cells.cast(pl.Float64, strict=False).fill_nan(None)
        if not cells.filter(values.is_null()).drop_nulls().str.to_lowercase().is_in(MISSING).all():
            return None
        has_point = cells.str.contains(".", literal=True) & values.is_not_null()
        is_unambiguous = ~values.abs().is_between(1, 1000) | ~cells.str.contains(r"\.\d{3}$")
        example = batch.filter(has_point & is_unambiguous).head(1)
        if example.is_empty():
            return None if has_point.any() else values
        self._infer_decimal_separator(index, example.select("line", str(index)))
        return values

    def _infer_decimal_separator(self, index: int, examples: pl.DataFrame) -> str:
        """Infers the separator from the (line, cell) rows of `examples` and of earlier batches."""
        self._examples[index] |= {line: [cell] for line, cell in examples.rows()}
        name = self._layout.header[index]
        return numbers.infer_decimal_separator(self._source, name, self._examples[index])

    def _parse_localized_numbers(self, batch: pl.DataFrame, index: int) -> pl.Series:
        text = pl.col("text")
        cells = batch.select(
            "line", text=select_text(index).str.replace(numbers.MINUS_SIGNS, "-")
        ).with_columns(
            fits_point=text.str.contains(numbers.build_number_pattern(".")),
            fits_comma=text.str.contains(numbers.build_number_pattern(",")),
            is_ambiguous=text.str.contains(numbers.AMBIGUOUS),
        )
        is_number = cells["fits_point"] | cells["fits_comma"]
        if not is_number.all():
            is_invalid = ~is_number & ~cells.select(is_missing(text)).to_series()
            self.reject(batch, index, is_invalid, "is not a number")
        formats = ["fits_point", "fits_comma", "is_ambiguous"]
        examples = cells.filter(is_number).unique(formats, keep="first", maintain_order=True)
        separator = self._infer_decimal_separator(index, examples.select("line", "text"))
        grouping = f"[{numbers.THOUSANDS_SEPARATORS[separator]}]|{numbers.UNAMBIGUOUS_GROUPING}"
        digits = text.str.replace_all(grouping, "").str.replace(separator, ".", literal=True)
        values = pl.when(is_number).then(digits.cast(pl.Float64, strict=False))
        return cells.select(values).to_series()
