"""Sentence boundaries and word boundaries."""

import re
from collections.abc import Iterator

import sentencex

WORD = re.compile(r"\w[\w\u0300-\u036f]*|\S")
_SURROGATE = re.compile("[\ud800-\udfff]")


def split_sentences(text: str) -> Iterator[tuple[int, str]]:
    """Yields the offset and stripped text of each sentence. Lone surrogates become U+FFFD."""
    for boundary in sentencex.get_sentence_boundaries("en", _SURROGATE.sub("\ufffd", text)):
        if sentence := boundary["text"].strip():
            yield boundary["end_index"] - len(boundary["text"].lstrip()), sentence
