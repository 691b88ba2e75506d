"""Splitting plain text into lines or paragraphs, and inferring which a file consists of."""

import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from situated_jax.io.text import MAX_LINE

UNITS = ("line", "paragraph")
SOFT_PARAGRAPH_LIMIT = 100_000  # characters, after which a line that ends a sentence ends it

# The fraction of line breaks inside a phrase is high in wrapped prose, and low among captions.
MIN_PROSE_BREAK_FRACTION = 0.25
MAX_CAPTION_BREAK_FRACTION = 0.1
MIN_FULL_LINE_FRACTION = 0.7  # of wrapped prose's lines that do not end a sentence
FULL_LINE_RATIO = 0.85  # of the text's width, as not every program fills lines completely

_FINAL_PUNCTUATION = re.compile(r"[.!?…:]['\"”’)\]*_]*$")
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])\s")
_HEADING = re.compile(r"#{1,6} ")
_ARTICLE = re.compile(r"(?:an?|the)\b")
_NONFINAL_WORD = re.compile(
    r"(?:[,;]|\w-|\b(?:an?|the|my|his|its|our|their|and|or|but|than|which|who|is|are|was|were|has"
    r"|had|of|at|to|for|from|with|into|onto|under|between|beside))$",
    re.IGNORECASE,
)
_NONINITIAL_WORD = re.compile(r"(?:of|and|or|but|than|which|was|were|has|had|to|with|into)\b")


class Passage(NamedTuple):
    text: str
    line_number: int  # of its first line, from 1
    offset: int  # in characters from the start of the file


def iter_lines(lines: Iterable[str]) -> Iterator[Passage]:
    """Yields every line, including empty ones. `lines` must have their endings."""
    offset = 0
    for line_number, line in enumerate(lines, start=1):
        yield Passage(line.rstrip("\r\n"), line_number, offset)
        offset += len(line)


def iter_paragraphs(lines: Iterable[str]) -> Iterator[Passage]:
    """Yields the unmodified text between blank lines. `lines` must have their endings.

    A Markdown heading or list item is a separate paragraph.
    """
    buffer: list[str] = []
    first_line_number = start = offset = 0
    for line_number, line in enumerate(itertools.chain(lines, [""]), start=1):
        if buffer and _is_paragraph_boundary(line, buffer, offset - start):
            yield Passage("".join(buffer).rstrip("\r\n"), first_line_number, start)
            buffer = []
        if line.strip():
            if not buffer:
                first_line_number, start = line_number, offset
            buffer.append(line)
        offset += len(line)


def infer_unit(sample: Sequence[str]) -> str | None:
    """Infers the unit of a file from its first lines, or returns None if it is ambiguous.

    Text is wrapped prose if many lines break inside a phrase, and do so because they are full.
    """
    lines = [line.rstrip() for line in sample]
    breaks = [(above, below.lstrip()) for above, below in itertools.pairwise(lines)]
    breaks = [(above, below) for above, below in breaks if above and below]
    open_breaks = [(above, below) for above, below in breaks if not _has_final_punctuation(above)]
    if not open_breaks:
        return "line"
    # A lower-case letter after a break is no evidence if sentences are not capitalised.
    has_punctuation = any(map(_has_final_punctuation, lines))
    has_capitals = has_punctuation and not breaks[0][0].lstrip()[0].islower()
    phrase_breaks = {pair for pair in open_breaks if _is_inside_phrase(*pair)}
    lower_case_breaks = {pair for pair in open_breaks if has_capitals and pair[1][0].islower()}
    # Captions often start with a lower-case article.
    wrapped_breaks = phrase_breaks | {p for p in lower_case_breaks if not _ARTICLE.match(p[1])}
    width = sorted(len(above) for above, _ in breaks)[len(breaks) * 9 // 10]
    lengths = [len(f"{above} {below.split(maxsplit=1)[0]}") for above, below in open_breaks]
    full_fraction = statistics.fmean(length > FULL_LINE_RATIO * width for length in lengths)
    are_lines_full = full_fraction >= MIN_FULL_LINE_FRACTION

    def compute_fraction(pairs: set[tuple[str, str]]) -> float:
        return sum(pair in pairs for pair in open_breaks) / len(breaks)

    is_wrapped = compute_fraction(wrapped_breaks) >= MIN_PROSE_BREAK_FRACTION
    if are_lines_full and has_punctuation and is_wrapped:
        return "paragraph"
    is_mostly_lower_case = compute_fraction(lower_case_breaks) > 2 * MIN_PROSE_BREAK_FRACTION
    has_few_phrase_breaks = compute_fraction(phrase_breaks) < MAX_CAPTION_BREAK_FRACTION
    if has_few_phrase_breaks and not (are_lines_full and is_mostly_lower_case):
        return "line"
    return None


def _is_paragraph_boundary(line: str, paragraph: Sequence[str], length: int) -> bool:
    if not line.strip() or _HEADING.match(paragraph[0]) or length + len(line) > MAX_LINE:
        return True
    if _LIST_ITEM.match(line):  # in prose, it may be a dash, or a number that ends a sentence
        return bool(_LIST_ITEM.match(paragraph[0])) or paragraph[-1].rstrip().endswith(":")
    return length > SOFT_PARAGRAPH_LIMIT and _has_final_punctuation(paragraph[-1].rstrip())


def _has_final_punctuation(line: str) -> bool:
    return bool(_FINAL_PUNCTUATION.search(line[-20:]))


def _is_inside_phrase(above: str, below: str) -> bool:
    return bool(_NONFINAL_WORD.search(above[-20:]) or _NONINITIAL_WORD.match(below))
