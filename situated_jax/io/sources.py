"""The source of a table, a file or a DataFrame, and its name in error messages."""

import sys
from typing import TYPE_CHECKING, TypeIs

from situated_jax.io.paths import PathLike

if TYPE_CHECKING:
    import pandas as pd

type Source = PathLike | pd.DataFrame


def is_dataframe(source: object) -> TypeIs[pd.DataFrame]:
    """Returns whether `source` is a pandas DataFrame, without importing pandas."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def get_source_name(source: Source) -> str:
    """Returns the path as the user wrote it, or "the DataFrame"."""
    return "the DataFrame" if is_dataframe(source) else str(source)


def format_location(source: Source, line_number: int) -> str:
    """Formats a file's line or a DataFrame's row, both counted from 1, for an error message."""
    return f"{get_source_name(source)}: {'row' if is_dataframe(source) else 'line'} {line_number}"


def reset_named_index(table: pd.DataFrame) -> pd.DataFrame:
    """Turns the index into columns if it holds data: it is named, or its labels are strings."""
    is_named = any(name is not None and name not in table for name in table.index.names)
    has_labels = table.index.names == [None] and table.index.inferred_type == "string"
    return table.reset_index() if is_named or has_labels else table
