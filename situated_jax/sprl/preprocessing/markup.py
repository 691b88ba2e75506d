"""Removal of inline formatting before labelling, and the mapping of spans between both texts."""

import bisect
import itertools
import re
from collections.abc import Callable, Sequence

from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.relations import Span

_FORMATTING = re.compile(
    r"""
    (?<![\w*]) [*_]++ (?=\S)  # opening emphasis, unlike the characters of a_b and a * b
    | (?<=[^\s*_]) [*_]++ (?!\w)  # closing emphasis
    | (?<=\w-) [ \t]*+ (?:\r\n?|\n) [ \t]*+ (?=\w)  # a line break inside "tee-shirt"
    | \xad (?:[ \t]*+ [\r\n] \s*+)?  # a soft hyphen, with any line break after it
    | [\u200b\u2060\ufeff]  # zero-width spaces
    """,
    re.VERBOSE,
)


class PlainText:
    """A text without its formatting: "a _big_ cat" becomes "a big cat"."""

    def __init__(self, original: str) -> None:
        self._cuts = [match.span() for match in _FORMATTING.finditer(original)]
        self.text = _FORMATTING.sub("", original) if self._cuts else original
        lengths = (end - start for start, end in self._cuts)
        self._removed_before = list(itertools.accumulate(lengths, initial=0))
        self._plain_starts = [
            start - self._removed_before[index] for index, (start, _) in enumerate(self._cuts)
        ]

    def to_original(self, span: Span) -> Span:
        """Maps a span of `text` to the original, excluding the formatting around it."""
        first, last = span[0], span[1] - 1
        first += self._removed_before[bisect.bisect(self._plain_starts, first)]
        last += self._removed_before[bisect.bisect(self._plain_starts, last)]
        return first, last + 1

    def to_plain(self, span: Span) -> Span:
        """Maps a span of the original to `text`. A span of only formatting becomes empty."""
        return self._map_offset(span[0]), self._map_offset(span[1])

    def _map_offset(self, offset: int) -> int:
        index = bisect.bisect(self._cuts, offset, key=lambda cut: cut[1])
        is_in_cut = index < len(self._cuts) and self._cuts[index][0] < offset
        return self._plain_starts[index] if is_in_cut else offset - self._removed_before[index]


def predict_without_markup(
    predict: Callable[[Sequence[str]], list[Annotation]], texts: Sequence[str]
) -> list[Annotation]:
    """Applies `predict` to the plain form of `texts`, and maps its spans back to `texts`."""
    plain_texts = list(map(PlainText, texts))
    predictions = predict([plain.text for plain in plain_texts])
    return [
        line if plain.text == text else line.map_spans(text, plain.to_original)
        for line, plain, text in zip(predictions, plain_texts, texts, strict=True)
    ]


def strip_markup(line: Annotation) -> Annotation:
    """Returns `line` on its plain text, or unchanged if a role covers only formatting."""
    plain = PlainText(line.text)
    if plain.text == line.text:
        return line
    mapped = line.map_spans(plain.text, plain.to_plain)
    spans = (span for relation in mapped.relations for span in (*relation.spans, relation.measure))
    return mapped if all(plain.text[slice(*span)].strip() for span in spans if span) else line


def align(line: Annotation, text: str) -> Annotation | None:
    """Maps the labels of `line` to `text`, or returns None if more than formatting differs."""
    if line.text == text:
        return line
    source, target = PlainText(line.text), PlainText(text)
    if "".join(source.text.split()) != "".join(target.text.split()):
        return None
    source_offsets, target_offsets = (
        [offset for offset, character in enumerate(plain.text) if not character.isspace()]
        for plain in (source, target)
    )

    def map_span(span: Span) -> Span:
        start, end = (bisect.bisect_left(source_offsets, edge) for edge in source.to_plain(span))
        first = min(start, len(target_offsets) - 1)
        return target.to_original((target_offsets[first], target_offsets[max(first, end - 1)] + 1))

    return line.map_spans(text, map_span) if target_offsets else None
