"""The many-to-one join of two users' tables, such as recordings to trials."""

import collections
import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from situated_jax.errors import ErrorCollector, InputError

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

EXAMPLE_COUNT = 3
_MISSING_VALUES = frozenset({"", "None", "nan", "NaN", "<NA>", "NaT"})  # as `str` formats them
_LEADING_ZEROS = re.compile(r"(?<!\d)(?<!\d[.,])0+(?=\d)")
_ZERO_FRACTION = re.compile(r"^([+-]?\d+)[.,]0$")
_FILE_EXTENSION = re.compile(r"\.[a-z][a-z\d]{1,4}$")

type Table = Mapping[str, Iterable[object]] | pd.DataFrame


def normalize_key(value: object) -> str:
    """Returns `value` as text, without differences of case, Unicode form, spacing or padding.

    "P01", " p1" and "Ｐ1" are equal, as are 7, "007" and 7.0. A missing value is "".
    """
    text = " ".join(_format_key(value).casefold().split())
    return _LEADING_ZEROS.sub("", _ZERO_FRACTION.sub(r"\1", text))


def join_rows(
    left: Table,
    right: Table,
    keys: Sequence[str],
    *,
    fallback_keys: Sequence[str] = (),
    path_keys: Collection[str] = (),
    left_name: str = "rows",
    right_name: str = "rows",
    hint: str = "",
    max_unmatched_fraction: float = 0.5,
    allow_extra_rows: bool = False,
) -> list[int | None]:
    """Finds the row of `right` that each row of `left` refers to.

    Every key that both tables have is used. Values are compared by `normalize_key`, and exact
    spelling breaks ties. A missing value matches any value, but one key must match explicitly.
    A row is unmatched if one of its values does not occur in `right`; the count is logged.

    Args:
      left: A DataFrame, or the values of each column.
      right: Likewise.
      keys: The columns to join on. Those that either table lacks are ignored.
      fallback_keys: Unreliable columns, such as a trial number that may be presentation order.
        They are used only for rows that `keys` do not identify.
      path_keys: The keys that are file paths. Two paths match if one is a suffix of the other,
        with either separator. One of them may lack the extension.
      left_name: The plural noun for the rows of `left` in messages, such as "recordings".
      right_name: Likewise, such as "trials".
      hint: Appended to error messages.
      max_unmatched_fraction: A larger fraction of unmatched rows is an error.
      allow_extra_rows: Lifts that limit if every row of `right` is matched.

    Returns:
      For each row of `left`, a position in `right`, or None if it is unmatched.

    Raises:
      InputError: The tables share no key, a row's keys identify different rows of `right` or
        several rows, or too many rows are unmatched.
    """
    suffix = f"; {hint}" if hint else ""
    columns: dict[str, list[str]] = {}
    indexes: dict[str, _KeyIndex] = {}
    for key in (*keys, *fallback_keys):
        if key in left and key in right:
            left_values, right_values = (list(map(_format_key, t[key])) for t in (left, right))
            if any(right_values):
                columns[key] = left_values
                indexes[key] = (_PathIndex if key in path_keys else _KeyIndex)(right_values)
    if not columns:
        key_list = " or ".join(map(repr, (*keys, *fallback_keys)))
        raise InputError(f"the {left_name} and {right_name} share no column {key_list}{suffix}")

    left_rows = list(zip(*columns.values(), strict=True))
    matches: dict[tuple[str, ...], int | None] = {}
    errors = ErrorCollector()
    for row in dict.fromkeys(left_rows):
        values = {key: value for key, value in zip(columns, row, strict=True) if value}
        try:
            matches[row] = _match_row(values, indexes, fallback_keys, right_name)
        except InputError as error:
            errors.add(None, f"the {left_name} with {_format_values(values)} {error}{suffix}")
    errors.raise_if_any()
    for position, key in enumerate(columns):
        if key in path_keys:
            pairs = ((row[position], match) for row, match in matches.items())
            _validate_distinct_paths(pairs, indexes[key], right_name, suffix)

    result = [matches[row] for row in left_rows]
    if unmatched_count := result.count(None):
        examples = [row for row, match in matches.items() if match is None][:EXAMPLE_COUNT]
        message = (
            f"{unmatched_count:,} of {len(result):,} {left_name} match none of the {right_name}, "
            "such as those with "
            + "; ".join(_format_values(dict(zip(columns, row, strict=True))) for row in examples)
        )
        first_row = {key: index.values[0] for key, index in indexes.items()}
        is_complete = len(set(result) - {None}) == len(next(iter(indexes.values())).values)
        if unmatched_count > max_unmatched_fraction * len(result) and not (
            allow_extra_rows and is_complete
        ):
            example = f"the first of the {right_name} has {_format_values(first_row)}"
            raise InputError(f"{message} ({example}){suffix}")
        log.warning("%s.", message)
    return result


class _KeyIndex:
    """The row positions of each value in one column of the right table."""

    def __init__(self, values: Sequence[str]) -> None:
        self.values = values
        self.missing_rows = {position for position, value in enumerate(values) if not value}
        self._rows = collections.defaultdict[object, set[int]](set)
        for position, value in enumerate(values):
            for index_key in self._make_index_keys(value) if value else ():
                self._rows[index_key].add(position)

    def find_rows(self, value: str) -> set[int]:
        return self._rows.get(normalize_key(value), set())

    def is_exact_match(self, position: int, value: str) -> bool:
        return self.values[position] == value

    def _make_index_keys(self, value: str) -> Iterable[object]:
        return [normalize_key(value)]


class _ParsedPath(NamedTuple):
    components: tuple[str, ...]  # normalised, and without the extension
    extension: str

    def is_suffix_of(self, other: _ParsedPath) -> bool:
        return other.components[-len(self.components) :] == self.components


class _PathIndex(_KeyIndex):
    """Indexes every suffix of each path, so that a lookup does not depend on the row count."""

    def find_rows(self, value: str) -> set[int]:
        components, extension = _parse_path(value)
        # In order of preference: equal paths, longer ones, and then the longest shorter one.
        index_keys = [("full", components), ("suffix", components)]
        index_keys += [("full", components[start:]) for start in range(1, len(components))]
        for index_key in index_keys:
            if rows := {
                position
                for position in self._rows.get(index_key, ())
                if not extension or _parse_path(self.values[position]).extension in ("", extension)
            }:
                return rows
        return set()

    def is_exact_match(self, position: int, value: str) -> bool:
        shorter, longer = sorted((self.values[position], value), key=len)
        return f"/{longer}".replace("\\", "/").endswith(f"/{shorter}".replace("\\", "/"))

    def _make_index_keys(self, value: str) -> Iterable[object]:
        components = _parse_path(value).components
        suffixes = (("suffix", components[start:]) for start in range(1, len(components)))
        return [("full", components), *suffixes]


def _parse_path(value: str) -> _ParsedPath:
    *directories, name = re.split(r"[/\\]+", value.casefold())
    stem = _FILE_EXTENSION.sub("", name)
    components = [component for component in directories if component not in ("", ".", "..")]
    return _ParsedPath(tuple(map(normalize_key, [*components, stem])), name[len(stem) :])


def _match_row(
    values: Mapping[str, str],
    indexes: Mapping[str, _KeyIndex],
    fallback_keys: Sequence[str],
    right_name: str,
) -> int | None:
    rows_by_key = {key: indexes[key].find_rows(value) for key, value in values.items()}
    used_keys = [key for key in values if key not in fallback_keys]
    unused_keys = [key for key in values if key in fallback_keys]
    if not used_keys and unused_keys:
        used_keys.append(unused_keys.pop(0))
    if not used_keys or not all(rows_by_key[key] or indexes[key].missing_rows for key in used_keys):
        return None

    def filter_rows(positions: Iterable[int], key: str) -> set[int]:
        rows, missing_rows = rows_by_key[key], indexes[key].missing_rows
        return {position for position in positions if position in rows or position in missing_rows}

    rarest = min(used_keys, key=lambda key: len(rows_by_key[key]) + len(indexes[key].missing_rows))
    candidates = rows_by_key[rarest] | indexes[rarest].missing_rows
    for key in used_keys:
        candidates = filter_rows(candidates, key)
    candidates = {row for row in candidates if any(row in rows_by_key[key] for key in used_keys)}
    if not candidates and not all(rows_by_key[key] for key in used_keys):
        return None
    for key in used_keys:
        exact_rows = {row for row in candidates if indexes[key].is_exact_match(row, values[key])}
        candidates = exact_rows or candidates
    for key in unused_keys:
        if len(candidates) > 1:
            candidates = filter_rows(candidates, key)
    if not candidates:
        raise InputError(f"conflict with the {right_name}, none of which has all these values")
    if len(candidates) > 1:
        raise InputError(f"are ambiguous, as {len(candidates):,} {right_name} match them")
    return candidates.pop()


def _validate_distinct_paths(
    matches: Iterable[tuple[str, int | None]], index: _KeyIndex, right_name: str, suffix: str
) -> None:
    """Rejects different files, such as a/0.png and b/0.png, that both match a shorter path."""
    longest_values: dict[int, str] = {}
    errors = ErrorCollector()
    for value, position in matches:
        if position is None or not value or not index.values[position]:
            continue
        pair = (longest_values.get(position, value), value)
        shorter, longer = sorted(pair, key=lambda path: len(_parse_path(path).components))
        longest_values[position] = longer
        if not _parse_path(shorter).is_suffix_of(_parse_path(longer)):
            errors.add(
                None,
                f"{shorter!r:.100} and {longer!r:.100} are ambiguous, as both match "
                f"{index.values[position]!r:.100} among the {right_name}{suffix}",
            )
    errors.raise_if_any()


def _format_key(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)).strip()
    # As a string, "None" is a label like any other, such as the name of a condition.
    return "" if not isinstance(value, str) and text in _MISSING_VALUES else text


def _format_values(values: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value!r:.100}" for key, value in values.items())
