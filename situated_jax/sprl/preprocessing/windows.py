"""Tokenization of texts into windows that fit the encoder's input."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from situated_jax.errors import InputError
from situated_jax.io.embeddings import UNKNOWN_INDEX
from situated_jax.nn.pretrained.tokenizer import Tokenizer
from situated_jax.sprl.preprocessing.sentences import WORD, split_sentences
from situated_jax.sprl.relations import Span

WIDTH = 64  # tokens per window, including the two special tokens
_CONTENT_WIDTH = WIDTH - 2
_WORD_INTERNAL = re.compile(r"(?<=\w)[-'’]\w|(?<=\w[-'’])\w")  # as in "tee-shirt" and "boy's"
_MAX_WORD_CHARACTERS, _MAX_WORD_TOKENS = 100, 12  # a longer word, such as a URL, is truncated


class Window(NamedTuple):
    """A sentence, or one of the overlapping slices of a long sentence.

    Attributes:
      line_index: The index of its text in the splitter's input.
      tokens: Token ids, including the special tokens.
      embedding_rows: For each token, its word's row in the vectors of --embedding.
      first_tokens: The index of each word's first token, which carries the word's labels.
      spans: Each word's character offsets in the text.
      is_central: False for the words that have more context in another window.
    """

    line_index: int
    tokens: Int[np.ndarray, " tokens"]
    embedding_rows: Int[np.ndarray, " tokens"]
    first_tokens: Int[np.ndarray, " words"]
    spans: Int[np.ndarray, "words 2"]
    is_central: Bool[np.ndarray, " words"]

    def find_words(self, span: Span) -> Int[np.ndarray, " covered"]:
        """Returns the indices of the words that overlap `span`."""
        return np.flatnonzero((self.spans[:, 0] < span[1]) & (span[0] < self.spans[:, 1]))


class WindowSplitter:
    """Splits texts into windows."""

    def __init__(self, tokenizer: str, embedding_rows: Mapping[str, int] | None = None) -> None:
        """Builds the tokenizer.

        Args:
          tokenizer: The content of a tokenizer.json.
          embedding_rows: Each word's row in the vectors of --embedding.
        """
        self._tokenizer = Tokenizer(tokenizer)
        self._special_tokens = self._tokenizer.get_special_tokens()
        self._embedding_rows = embedding_rows or {}
        self._encode_cached = functools.lru_cache(50_000)(self._encode_word)
        if len(self._special_tokens) != 2:
            raise InputError("tokenizer.json must add one token before a text and one after it")

    def __call__(self, lines: Sequence[str]) -> list[Window]:
        return [
            window
            for line_index, line in enumerate(lines)
            for offset, sentence in split_sentences(line)
            for window in self._split_sentence(line_index, offset, sentence)
        ]

    def _encode_word(self, word: str) -> list[int]:
        normalized = unicodedata.normalize("NFC", word).lower().replace("’", "'")
        return self._tokenizer.encode(normalized)[:_MAX_WORD_TOKENS]

    def _split_sentence(self, line_index: int, offset: int, text: str) -> Iterator[Window]:
        """Tokenizes each word separately, so that labels are invariant to case and spacing."""
        words = list(WORD.finditer(text))
        subwords = []
        for word in words:
            space = "" if _WORD_INTERNAL.match(text, word.start()) else " "
            subwords.append(self._encode_cached(space + word[0][:_MAX_WORD_CHARACTERS]))
        tokens = np.fromiter(itertools.chain.from_iterable(subwords), int)
        if not len(tokens):
            return
        spans = np.array([word.span() for word in words])
        word_indices = np.repeat(np.arange(len(words)), list(map(len, subwords)))
        is_first = word_indices != np.concatenate([[-1], word_indices[:-1]])
        word_rows = [self._embedding_rows.get(word[0].lower(), UNKNOWN_INDEX) for word in words]
        token_rows = np.array(word_rows)[word_indices]
        opening, closing = self._special_tokens
        for start, central_start, central_end in _plan_windows(len(tokens)):
            content = slice(start, start + _CONTENT_WIDTH)
            first_tokens = start + np.flatnonzero(is_first[content])
            yield Window(
                line_index,
                np.concatenate([[opening], tokens[content], [closing]]),
                np.concatenate([[UNKNOWN_INDEX], token_rows[content], [UNKNOWN_INDEX]]),
                first_tokens - start + 1,
                spans[word_indices[first_tokens]] + offset,
                (central_start <= first_tokens) & (first_tokens < central_end),
            )


def _plan_windows(token_count: int) -> Iterator[tuple[int, int, int]]:
    """Yields each window's first token, and the range of tokens that are nearest to its centre."""
    last_start = max(token_count - _CONTENT_WIDTH, 0)
    starts = [*range(0, last_start, _CONTENT_WIDTH // 2), last_start]
    borders = [(left + right + _CONTENT_WIDTH) // 2 for left, right in itertools.pairwise(starts)]
    return zip(starts, [0, *borders], [*borders, token_count], strict=True)
