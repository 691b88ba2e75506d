"""Word times from Praat TextGrids, as forced aligners and manual annotation produce them."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from situated_jax.errors import InputError, error_context
from situated_jax.gaze.stimuli import columns
from situated_jax.gaze.stimuli.words import tokenize_words
from situated_jax.io import tables
from situated_jax.io.join import join_rows, normalize_key
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.text import read_text

LIMIT_MB = 5
_SILENCE = re.compile(r"sil|sp|<sil>|<p:?>|<eps>|\{[a-z]{2}\}|\W*", re.IGNORECASE)
_UNKNOWN_WORD = re.compile(r"<unk>|spn", re.IGNORECASE)
_TEXTGRID_SUFFIX = re.compile(r"\.textgrid$", re.IGNORECASE)

type Interval = tuple[float, float, str]  # start and end in seconds, and label


def match_textgrids(rows: tables.Rows, directory: PathLike) -> dict[int, Path | None]:
    """Finds each row's TextGrid, by a column of TextGrids, audio files or file stems.

    Returns:
      The file of each line number, or None if it has none.
    """
    root = as_path(directory)
    paths = sorted(root.rglob("[!.]*.textgrid", case_sensitive=False))
    if not paths:
        raise InputError(f"--textgrids={directory}: not a directory with .TextGrid files")
    stems = {normalize_key(path.stem) for path in paths}

    def get_stem(cell: str) -> str:
        return _TEXTGRID_SUFFIX.sub("", columns.AUDIO_SUFFIX.sub("", cell))

    def rank_column(name: str) -> tuple[bool, bool, int]:
        cells = columns.get_values(rows, name)
        keys = {normalize_key(re.split(r"[/\\]", get_stem(cell))[-1]) for cell in cells}
        is_file = any(get_stem(cell) != cell for cell in cells)
        count = len(keys & stems)
        return bool(count) and name == "textgrid", bool(count) and is_file, count

    column = max(tables.get_header(rows), key=rank_column)
    if not rank_column(column)[-1]:
        raise InputError(
            f"--textgrids={directory}: no column names files such as {paths[0].name}; add a column "
            "with each trial's audio file or TextGrid"
        )
    # Each path keeps an extension, so that a dot in its stem is not mistaken for one.
    matches = join_rows(
        {column: [row[column] and f"{get_stem(row[column])}.grid" for row in rows.values()]},
        {column: [str(path.relative_to(root).with_suffix(".grid")) for path in paths]},
        [column],
        path_keys=[column],
        left_name="trials",
        right_name="TextGrids",
        max_unmatched_fraction=1,
    )
    return {
        line_number: None if match is None else paths[match]
        for line_number, match in zip(rows, matches, strict=True)
    }


def read_word_times(path: Path, words: Sequence[str]) -> list[float]:
    """Reads the interval tier of `path` whose labels spell `words`.

    Returns:
      Each word's onset and then the sentence's end, in milliseconds. The onset of a word that
      does not start an interval is NaN.
    """
    from praatio.utilities import textgrid_io

    content = read_text(path, LIMIT_MB)
    with error_context(path):
        try:
            tiers = [
                [(float(start), float(end), label.strip()) for start, end, label in tier["entries"]]
                for tier in textgrid_io.parseTextgridStr(content)["tiers"]
                if tier["class"] == "IntervalTier"
            ]
        except Exception:  # praatio raises built-in errors of many types on malformed text
            raise InputError("not a TextGrid in one of Praat's text formats") from None
        tiers = [[entry for entry in tier if not _SILENCE.fullmatch(entry[2])] for tier in tiers]
        # A sentence tier also spells the words, and in some languages so does a phone tier.
        alignments = [(_align_tier(tier, words), len(tier)) for tier in tiers]
        candidates = [(times, count) for times, count in alignments if times]
        if not candidates:
            labels = [" ".join(label for *_, label in tier) for tier in tiers] or [""]
            raise InputError(
                f"no interval tier has the words {' '.join(words)!r:.100}; "
                f"the first has {labels[0]!r:.100}"
            )
    return min(candidates, key=lambda pair: (sum(map(math.isnan, pair[0])), pair[1]))[0]


def _align_tier(tier: Sequence[Interval], words: Sequence[str]) -> list[float] | None:
    """Aligns by characters, since aligners split "boy's" and "toy-car" in different ways."""
    spellings, labels = list(map(_get_letters, words)), [_get_letters(label) for *_, label in tier]
    if len(tier) == len(words):
        is_unknown = [_UNKNOWN_WORD.fullmatch(label) for *_, label in tier]
        labels = [s if u else x for x, s, u in zip(labels, spellings, is_unknown, strict=True)]
    if not tier or "".join(labels) != "".join(spellings):
        return None
    offsets = itertools.accumulate(map(len, labels), initial=0)
    onsets = {offset: start for offset, (start, *_) in zip(offsets, tier, strict=False)}
    word_offsets = itertools.accumulate(map(len, spellings[:-1]), initial=0)
    times = [*(onsets.get(offset, math.nan) for offset in word_offsets), tier[-1][1]]
    return [round(1000 * time, 3) for time in times]


def _get_letters(text: str) -> str:
    return "".join(tokenize_words(text)).replace("'", "").casefold()
