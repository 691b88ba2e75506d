"""The onset of each word, from whatever times a trial table gives."""

import contextlib
import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.gaze.stimuli import anchors, columns, textgrids
from situated_jax.gaze.stimuli.columns import Row
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.words import tokenize_words
from situated_jax.io import numbers, tables
from situated_jax.io.sources import Source, get_source_name

log = logging.getLogger(__name__)

MAX_SENTENCE_MS = 120_000
MIN_WORD_MS = 5  # a shorter word shows that a time in seconds was read as milliseconds
MAX_SECONDS = 30  # a column with no larger value is in seconds
TOLERANCE_MS = 1
_MILLISECONDS_SUFFIX = re.compile(r"(?:(?<![a-zA-Z])[mM][sS]|Ms)(?:ec)?\W*$")

type Edges = Float[np.ndarray, " boundaries"]  # each word's onset, and then the sentence's end


class WordTimes(NamedTuple):
    """One trial's times on the table's clock.

    Attributes:
      edges: Each word's onset, and then the sentence's end.
      is_assumed: Which of `edges` the table does not give.
      word_indices: The word of each onset column, for those whose word is in the sentence.
    """

    edges: Edges
    is_assumed: Bool[np.ndarray, " boundaries"]
    word_indices: dict[str, int]


class TableTimes:
    """The times in a trial table and its TextGrids, in milliseconds.

    Attributes:
      time_columns: The columns that give the time of one word.
      used_columns: All the columns of times.
    """

    def __init__(
        self,
        source: Source,
        rows: tables.Rows,
        config: SheetConfig,
        errors: ErrorCollector,
        is_strict: bool,
    ) -> None:
        """Parses the columns of times.

        Args:
          source: The table, for messages.
          rows: Its rows.
          config: The settings.
          errors: Collects the errors.
          is_strict: False if no result depends on a single word's time. Such a time is then left
            unused if it cannot be assigned to a word.
        """
        self._is_strict = is_strict
        self._word_ms = config.word_ms
        self.time_columns: dict[str, anchors.TimeColumn] = {}
        self._textgrids: dict[int, Path | None] = {}
        with errors.catch(get_source_name(source)):
            self.time_columns = anchors.find_time_columns(rows, config.onsets, is_strict)
        if config.textgrids:
            with error_context(get_source_name(source)):
                self._textgrids = textgrids.match_textgrids(rows, config.textgrids)
        for name, (anchor, boundary) in self.time_columns.items():
            log.info("%s is the %s of %s.", name, boundary, anchor.description)
        list_columns = columns.find_columns(rows, anchors.LIST_COLUMN)
        ends = (
            name
            for name in columns.find_columns(rows, anchors.END_COLUMN)
            if any(map(numbers.is_number, columns.get_values(rows, name)))
        )
        self._onsets = next((name for name in list_columns if "onsets" in name.lower()), "")
        self._durations = next((name for name in list_columns if name != self._onsets), "")
        self._end = next(ends, "")
        self.used_columns = [*self.time_columns, *list_columns, *filter(None, [self._end])]
        self._values: dict[str, dict[int, list[float]]] = {}
        for name in self.used_columns:
            with errors.catch():
                self._values[name] = _read_milliseconds(source, rows, name, name in list_columns)

    def compute_word_times(
        self, line_number: int, row: Row, words: Sequence[str], is_filler: bool
    ) -> WordTimes:
        """Computes one trial's times.

        Words between two known times share the interval in proportion to their lengths. Those
        after the last known time take `word_ms` each.

        Args:
          line_number: The row's line.
          row: Its cells, with objects given by their spoken names.
          words: Its sentence.
          is_filler: Whether it may lack a TextGrid.
        """
        edges = np.full(len(words) + 1, np.nan)
        if textgrid := self._textgrids.get(line_number):
            edges[:] = textgrids.read_word_times(textgrid, words)
        elif self._textgrids and not is_filler:
            raise InputError("no file in --textgrids matches this trial")
        elif onsets := self._get_values(self._onsets, line_number):
            if len(onsets) not in (len(words), len(words) + 1):
                raise InputError(
                    f"{self._onsets}: expected {len(words)} numbers or NA, one for each word"
                )
            edges[: len(onsets)] = onsets
        word_indices = {}
        relative_times: list[tuple[range, str, float]] = []
        for name, (anchor, boundary) in self.time_columns.items():
            (time,) = self._get_values(name, line_number) or [np.nan]
            with contextlib.nullcontext() if self._is_strict else contextlib.suppress(InputError):
                mention = _select_mention(name, anchor, row, words, edges, time)
                if mention and boundary == "onset":
                    word_indices[name] = mention[0]
                if mention is None or np.isnan(time):
                    continue
                if boundary != "onset":
                    relative_times.append((mention, boundary, time))
                elif not textgrid or np.isnan(edges[mention[0]]):  # a TextGrid takes precedence
                    _set_onset(edges, mention[0], time, name)
        if not textgrid:
            self._apply_durations(edges, line_number, relative_times)
        return WordTimes(*_interpolate_edges(edges, words, self._word_ms), word_indices)

    def _get_values(self, column: str, line_number: int) -> list[float]:
        return self._values.get(column, {}).get(line_number, [])

    def _apply_durations(
        self, edges: Edges, line_number: int, relative_times: list[tuple[range, str, float]]
    ) -> None:
        """Fills unknown edges only, since a pause may separate a word's end from the next onset."""
        if durations := self._get_values(self._durations, line_number):
            if len(durations) != len(edges) - 1 or not all(duration > 0 for duration in durations):
                raise InputError(
                    f"{self._durations}: expected {len(edges) - 1} numbers of milliseconds, "
                    "one for each word"
                )
            edges[0] = np.nan_to_num(edges[0])
            relative_times += [(range(i, i + 1), "duration", d) for i, d in enumerate(durations)]
        for mention, boundary, time in sorted(relative_times, key=lambda entry: entry[0].start):
            start = edges[mention.start] if mention.start else np.nan_to_num(edges[0])
            if np.isnan(edges[mention.stop]):
                edges[mention.stop] = time + start if boundary == "duration" else time
        for end in self._get_values(self._end, line_number):
            if not np.isnan(end):
                edges[-1] = end + (np.nan_to_num(edges[0]) if "dur" in self._end.lower() else 0)


def format_timing_note(is_assumed: Sequence[Bool[np.ndarray, " _"]], word_ms: int) -> str:
    """Describes the assumed times of some trials, or returns "" if all are measured."""
    later_onsets = np.concatenate([flags[1:-1] for flags in is_assumed])
    assumed_end_count = sum(flags[-1] for flags in is_assumed)
    if later_onsets.all() and assumed_end_count == len(is_assumed):
        return f"Word timing is assumed, not measured: {word_ms} ms for each word."
    if later_onsets.any():
        onset_count = len(later_onsets) + len(is_assumed)
        return (
            f"{later_onsets.sum():,} of {onset_count:,} word onsets are assumed: interpolated "
            f"between measured times, or {word_ms} ms apart after the last."
        )
    return f"The last word's duration is assumed to be {word_ms} ms." if assumed_end_count else ""


def _read_milliseconds(
    source: Source, rows: tables.Rows, column: str, is_list: bool
) -> dict[int, list[float]]:
    if is_list:
        cells = numbers.read_lists(source, rows, column)
    else:
        cells = [[time] for time in numbers.read_column(source, rows, column)]
    maximum = np.nanmax([0, *itertools.chain.from_iterable(cells)])
    if is_seconds := 0 < maximum <= MAX_SECONDS and not _MILLISECONDS_SUFFIX.search(column):
        log.info("%s is read as seconds.", column)
    scale = 1000 if is_seconds else 1
    return {n: [scale * time for time in cell] for n, cell in zip(rows, cells, strict=True)}


def _select_mention(
    column: str, anchor: anchors.Anchor, row: Row, words: Sequence[str], edges: Edges, time: float
) -> range | None:
    """Selects the occurrence of `anchor` that `time` refers to."""
    mentions = anchor.find(row, words)
    if np.isnan(time):
        return next(iter(mentions), None)
    hint = f"name a column that has the word, or give its number, with --onsets={column}=…"
    if not mentions:
        raise InputError(f"{column}: the sentence lacks {anchor.description}; {hint}")
    distances = [abs(edges[mention[0]] - time) for mention in mentions]
    if len(mentions) > 1 and np.isnan(distances).any():
        word_numbers = " and ".join(str(mention[0] + 1) for mention in mentions)
        raise InputError(f"{column}: {anchor.description} could be word {word_numbers}; {hint}")
    return mentions[np.argmin(distances)]


def _set_onset(edges: Edges, index: int, time: float, column: str) -> None:
    if abs(edges[index] - time) > TOLERANCE_MS:
        raise InputError(f"{column}: word {index + 1} begins both at {time:g} and {edges[index]:g}")
    edges[index] = time


def _interpolate_edges(
    edges: Edges, words: Sequence[str], word_ms: float
) -> tuple[Edges, Bool[np.ndarray, " boundaries"]]:
    if np.isnan(edges[0]):
        edges[0] = 0
    known = np.flatnonzero(~np.isnan(edges))
    for previous, index in itertools.pairwise(known.tolist()):
        if edges[index] - edges[previous] < MIN_WORD_MS * (index - previous):
            label = repr(words[index]) if index < len(words) else "the end"
            is_after = edges[index] > edges[previous]
            raise InputError(
                f"{label} at {edges[index]:g} ms is {'too soon' if is_after else 'not'} after "
                f"{words[previous]!r} at {edges[previous]:g} ms"
                + ("; do not mix seconds and milliseconds in a column" if is_after else "")
            )
    lengths = np.cumsum([0, *(len(" ".join(tokenize_words(word))) + 1 for word in words)])
    filled = np.interp(lengths, lengths[known], edges[known])
    filled[known[-1] :] += word_ms * np.arange(len(edges) - known[-1])
    if not filled[-1] - filled[0] <= MAX_SENTENCE_MS:
        raise InputError(f"the sentence lasts over {MAX_SENTENCE_MS // 1000} s; give milliseconds")
    return filled, np.isnan(edges)
