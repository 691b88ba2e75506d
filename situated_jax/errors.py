"""The exception for invalid user input, and helpers that locate and collect such errors."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MAX_LISTED_ERRORS = 20


class InputError(ValueError):
    """An invalid flag, file or run directory. Each line gives one error's location and cause."""


class error_context:
    """Prepends `location` to each line of an `InputError` raised in the block.

    This is a class because readers enter it for every row, and `contextmanager` is slower.
    """

    def __init__(self, location: object) -> None:
        self._location = location

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            raise InputError("\n".join(_prefix_lines(self._location, error))) from None


class ErrorCollector:
    """Collects a file's errors, so that one run reports all of them.

    Example:

        errors = ErrorCollector()
        for line_number, row in rows.items():
            with errors.catch(f"{path}: line {line_number}"):
                validate_row(row)
        errors.raise_if_any()
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._unlisted_count = 0

    def add(self, location: object, message: object) -> None:
        """Records an error. `location` may be None."""
        lines = _prefix_lines(location, message)
        listed_lines = lines[: MAX_LISTED_ERRORS - len(self._lines)]
        self._lines += listed_lines
        self._unlisted_count += len(lines) - len(listed_lines)

    def count_unlisted(self, count: int) -> None:
        """Adds `count` errors that have no message to the total."""
        self._unlisted_count += count

    @contextmanager
    def catch(self, location: object = None) -> Iterator[None]:
        """Records an `InputError` raised in the block, and continues after the block."""
        try:
            yield
        except InputError as error:
            self.add(location, error)

    def raise_if_any(self) -> None:
        """Raises one `InputError` that lists the first errors and counts the rest."""
        remainder = [f"and {self._unlisted_count:,} more"] if self._unlisted_count else []
        if lines := self._lines + remainder:
            raise InputError("\n".join(lines))


def format_suggestion(name: str, valid_names: Iterable[str], cutoff: float = 0.6) -> str:
    """Formats a "did you mean" suffix for an error message.

    Args:
      name: The invalid name.
      valid_names: The candidates.
      cutoff: The minimum similarity, from 0 to 1.

    Returns:
      The suffix with the most similar candidate, or "" if none reaches `cutoff`.
    """
    spellings = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(name[:100].lower(), spellings, n=1, cutoff=cutoff)
    return f"; did you mean {spellings[matches[0]]!r}?" if matches else ""


def _prefix_lines(location: object, message: object) -> list[str]:
    lines = str(message).split("\n")
    return lines if location is None else [f"{location}: {line}" for line in lines]
