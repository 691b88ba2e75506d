"""Finding names of one or more words in a caption."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple


class Match[T](NamedTuple):
    """The name at `words[start:end]`, and its value."""

    start: int
    end: int
    value: T


class NameMatcher[T]:
    """Matches the longest of overlapping names, so that "hot dog" is not read as "dog".

    Args:
      values: Each name's value. A name is a tuple of words, as from `tokenise`.
    """

    def __init__(self, values: Mapping[tuple[str, ...], T]) -> None:
        self._values = {name: value for name, value in values.items() if name}
        self._lengths = sorted({len(name) for name in self._values}, reverse=True)
        # Most words are part of no name, and these sets rule them out in one look-up.
        self._first_words = {name[0] for name in self._values}
        self._last_words = {name[-1] for name in self._values}

    def find_all(self, words: Sequence[str]) -> Iterator[Match[T]]:
        """Yields the non-overlapping names in `words`, from left to right."""
        next_free = 0
        for start, word in enumerate(words):
            if start >= next_free and word in self._first_words:
                spans = [(start, start + length) for length in self._lengths]
                if match := self._match_first_span(words, spans):
                    next_free = match.end
                    yield match

    def find_ending_at(self, words: Sequence[str], end: int) -> Match[T] | None:
        """Returns the longest name that ends at `words[end - 1]`, reading no later word."""
        if words[end - 1] not in self._last_words:
            return None
        return self._match_first_span(words, [(end - length, end) for length in self._lengths])

    def _match_first_span(
        self, words: Sequence[str], spans: Sequence[tuple[int, int]]
    ) -> Match[T] | None:
        for start, end in spans:
            name = tuple(words[start:end])
            if start >= 0 and end <= len(words) and name in self._values:
                return Match(start, end, self._values[name])
        return None
