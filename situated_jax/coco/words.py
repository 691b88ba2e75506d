"""Tokenising captions and mapping words to token ids."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Int

from situated_jax.errors import InputError

PAD, UNKNOWN = 0, 1
RESERVED = ("<pad>", "<unknown>")
_WORD = re.compile(r"[^\W_]+")


def tokenise(text: str) -> list[str]:
    """Returns the runs of letters and digits in `text`, in lower case."""
    if not isinstance(text, str):
        raise InputError(f"expected text, not {text!r:.50}")
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """A model's words. A word's token id is its index."""

    words: tuple[str, ...]  # the reserved entries, then in descending frequency

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sequence[str]], size: int) -> Self:
        """Builds a vocabulary of at most `size` entries from the most frequent words.

        Ties are broken alphabetically, so that the order of `sentences` does not matter.
        """
        counts = collections.Counter(word for sentence in sentences for word in sentence)
        return cls((*RESERVED, *sorted(counts, key=lambda word: (-counts[word], word)))[:size])

    @functools.cached_property
    def token_ids(self) -> dict[str, int]:
        """Each word's token id."""
        return {word: index for index, word in enumerate(self.words)}

    def encode(
        self, sentences: Sequence[Sequence[str]], length: int
    ) -> Int[np.ndarray, "sentences length"]:
        """Returns the token ids of each sentence's first `length` words, padded in front."""
        lengths = np.array([min(len(sentence), length) for sentence in sentences], int)
        tokens = np.full((len(sentences), length), PAD, np.int32)
        is_word = np.arange(length) >= length - lengths[:, None]
        token_ids = self.token_ids
        tokens[is_word] = [
            token_ids.get(word, UNKNOWN) for sentence in sentences for word in sentence[:length]
        ]
        return tokens
