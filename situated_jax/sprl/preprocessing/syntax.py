"""Dependency parses from spaCy, as tuples."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from situated_jax import extras
from situated_jax.errors import InputError
from situated_jax.sprl.relations import Span, is_overlapping

MODEL = "en_core_web_sm"
MAX_CHARACTERS = 20_000


class Word(NamedTuple):
    """One token of a parse."""

    form: str  # in lower case
    lemma: str
    tag: str
    part_of_speech: str  # the universal tag
    dependency: str
    head: int  # a root's head is its own index
    span: Span


type Parse = list[Word]


@functools.cache
def load_parser() -> Any:
    """Loads spaCy's English pipeline."""
    spacy = extras.import_extra("spacy", extra="sprl")
    if not spacy.util.is_package(MODEL):
        raise InputError(f"this needs spaCy's English model; run: python -m spacy download {MODEL}")
    return spacy.load(MODEL, exclude=["ner", "senter"])


def parse(texts: Iterable[str]) -> Iterator[Parse]:
    """Yields each text's parse. White space is collapsed first, or spaCy would make it a token."""
    inputs = map(_collapse_whitespace, texts)
    for document, offsets in load_parser().pipe(inputs, as_tuples=True, batch_size=64):
        yield [
            Word(
                token.lower_,
                token.lemma_.lower(),
                token.tag_,
                token.pos_,
                token.dep_,
                token.head.i,
                (offsets[token.idx], offsets[token.idx + len(token) - 1] + 1),
            )
            for token in document
        ]


def _collapse_whitespace(text: str) -> tuple[str, list[int]]:
    """Returns `text` with single spaces, and the original offset of each of its characters."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"the line {text[:30]!r}… is over {MAX_CHARACTERS:,} characters long; split it"
        )
    offsets = [
        offset
        for offset, character in enumerate(text)
        if not character.isspace() or text[offset - 1 : offset].strip()
    ]
    return "".join(text[offset].strip() or " " for offset in offsets), offsets


def list_ancestors(words: Parse, index: int) -> list[int]:
    """Returns the path of word indices from `index` to the root, including both."""
    path = [index]
    while words[path[-1]].head != path[-1]:
        path.append(words[path[-1]].head)
    return path


def find_words(words: Parse, span: Span) -> list[int]:
    """Returns the indices of the words that overlap `span`."""
    return [index for index, word in enumerate(words) if is_overlapping(word.span, span)]


def find_head(words: Parse, span: Span) -> int:
    """Returns the index of the first word of `span` that is nearest to the root."""

    def rank_word(index: int) -> tuple[bool, int]:
        return words[index].part_of_speech == "PUNCT", len(list_ancestors(words, index))

    return min(find_words(words, span), key=rank_word)
