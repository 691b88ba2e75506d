"""The words of a sentence, and the spoken names of objects."""

import functools
import html
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

IMAGE_SUFFIX = re.compile(r"\.(png|jpe?g|bmp|gif|svg|tiff?|webp)$", re.IGNORECASE)
# Combining marks are not \w, but belong to a word in scripts such as Devanagari and Thai.
_LETTER = r"(?:[^\W_]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0e4e])"
_WORD = re.compile(rf"{_LETTER}+(?:'{_LETTER}+)*")
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|\x1b\[[\d;]*m|\x00")  # HTML tags, ANSI colours and NULs
_PARENTHESIZED = re.compile(r"([^()]+)\(([^()]+)\)")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")

DETERMINERS = frozenset({
    "the", "a", "an", "this", "that", "these", "those", "some", "my", "your", "his", "her", "its",
    "our", "their",
})  # fmt: skip
# In an object's name, one of these starts its attributes: "frog with a feather".
ATTRIBUTE_PREPOSITIONS = frozenset(
    {"with", "on", "in", "under", "near", "behind", "beside", "holding", "wearing"}
)
# The word after one of these is not a noun.
PREVERBAL_WORDS = frozenset({
    "will", "would", "shall", "should", "could", "may", "might", "must", "i", "he", "she", "we",
    "they",
})  # fmt: skip
FUNCTION_WORDS = DETERMINERS | ATTRIBUTE_PREPOSITIONS | PREVERBAL_WORDS | {
    "of", "at", "to", "up", "out", "off", "down", "over", "from", "for", "by", "into", "onto",
    "and", "or", "but", "is", "are", "was", "were", "has", "have", "had", "it", "you", "not", "now",
    "then",
}  # fmt: skip
_IRREGULAR_PLURALS = {
    "men": "man", "women": "woman", "children": "child", "people": "person", "mice": "mouse",
    "geese": "goose", "feet": "foot", "teeth": "tooth", "knives": "knife", "leaves": "leaf",
    "loaves": "loaf", "wolves": "wolf", "shelves": "shelf", "scarves": "scarf", "calves": "calf",
}  # fmt: skip


class ObjectName(NamedTuple):
    """A parsed name. "small frog with a feather" has two words and one attribute."""

    words: tuple[str, ...]
    attributes: tuple[str, ...]

    @property
    def head(self) -> str:
        return self.words[-1]

    def __str__(self) -> str:
        return " ".join(self.words)


def split_sentence(sentence: str) -> tuple[str, ...]:
    """Splits `sentence` at whitespace, dropping markup and isolated punctuation."""
    words = html.unescape(_MARKUP.sub("", sentence)).split()
    return tuple(filter(_WORD.search, words))


@functools.lru_cache(2**16)
def tokenize_words(text: str) -> tuple[str, ...]:
    """Returns the words of `text` without punctuation, so that "toy-car" is two."""
    return tuple(_WORD.findall(unicodedata.normalize("NFKC", text).replace("’", "'")))


@functools.lru_cache(2**16)
def get_image_stem(label: str) -> str:
    """Returns `label` without its directories and its image suffix."""
    return IMAGE_SUFFIX.sub("", re.split(r"[/\\]", label)[-1])


def tokenize_label(label: str) -> list[str]:
    """Returns the lower-case words of "toy car", "toy-car" or "img/ToyCar_02.png"."""
    if IMAGE_SUFFIX.search(label):
        label = _CAMEL_CASE.sub(" ", get_image_stem(label))
        label = re.sub(r"\d+", " ", label) if re.search(r"[^\W\d_]", label) else label
    return [word.lower() for word in tokenize_words(label)]


@functools.lru_cache(2**16)
def parse_object_name(label: str) -> ObjectName:
    """Parses an object's name or image path. Determiners are dropped.

    Final parentheses hold attributes, as in "circle (bumpy)".
    """
    if (match := _PARENTHESIZED.fullmatch(label)) and (name := parse_object_name(match[1])).words:
        return ObjectName(name.words, (*name.attributes, *tokenize_label(match[2])))
    words = tokenize_label(label)
    words = [word for word in words if word not in DETERMINERS] or words
    for index, word in enumerate(words):
        if index and word in ATTRIBUTE_PREPOSITIONS:
            return ObjectName(tuple(words[:index]), tuple(words[index + 1 :]))
    return ObjectName(tuple(words), ())


def is_same_word(first: str, second: str) -> bool:
    """Returns whether two words are equal, ignoring case, number and the possessive."""
    return not _get_base_forms(first).isdisjoint(_get_base_forms(second))


def find_mentions(words: Sequence[str], label: str, *, is_verb: bool = False) -> list[range]:
    """Finds the mentions of a name, or if there is none, those of its head.

    Args:
      words: A sentence.
      label: An object's name or image path, or any word.
      is_verb: Whether `label` is a verb. In "will milk the cow and sell the milk", the verb and
        the noun are different mentions, and only those of the right class are returned.

    Returns:
      The word indices of each mention.
    """
    name = parse_object_name(label).words
    tokens = [(index, token) for index, word in enumerate(words) for token in tokenize_words(word)]
    for query in (name, name[-1:]) if name else ():
        mentions = [
            range(tokens[start][0], tokens[start + len(query) - 1][0] + 1)
            for start in range(len(tokens) - len(query) + 1)
            if all(is_same_word(tokens[start + i][1], word) for i, word in enumerate(query))
        ]
        if mentions:
            return [m for m in mentions if _is_verb_position(words, m[0]) == is_verb] or mentions
    return []


def find_name(words: Sequence[str], label: str) -> range | None:
    """Returns the word indices of the first result of `find_mentions`."""
    return next(iter(find_mentions(words, label)), None)


def find_determiner(words: Sequence[str], noun_index: int) -> int | None:
    """Returns the index of a noun's determiner, which up to three adjectives may follow."""
    for index in reversed(range(max(noun_index - 4, 0), noun_index)):
        word = tokenize_words(words[index])[0].lower()
        if word in FUNCTION_WORDS:
            return index if word in DETERMINERS else None
    return None


@functools.lru_cache(2**16)
def _get_base_forms(word: str) -> frozenset[str]:
    """Returns `word`, and each word of which it may be the plural or the possessive."""
    word = word.lower().removesuffix("'s")
    forms = {word, _IRREGULAR_PLURALS.get(word, word)}
    if len(word) > 3 and word.endswith("s") and not word.endswith("ss"):
        forms |= {word[:-1], re.sub(r"ies$", "y", word), re.sub(r"(?<=[sxzho])es$", "", word)}
    return frozenset(forms)


def _is_verb_position(words: Sequence[str], index: int) -> bool:
    """A verb follows a modal or a subject pronoun, or directly precedes its object's determiner."""
    previous, following = (
        tokenize_words(words[neighbor])[0].lower() if 0 <= neighbor < len(words) else ""
        for neighbor in (index - 1, index + 1)
    )
    is_transitive = following in DETERMINERS - {"that"} and previous not in DETERMINERS
    return previous in PREVERBAL_WORDS or (is_transitive and words[index][-1].isalpha())
