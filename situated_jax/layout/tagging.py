"""The lexer: from a sentence to tagged words and listed phrases."""

import enum
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from situated_jax.layout.nouns import NounMatcher, get_word_set, load_word_lists
from situated_jax.sprl.predicates import load_predicates, split_list


class Tag(enum.StrEnum):
    """A token's class. words.toml lists the members of the closed classes."""

    @staticmethod
    def _generate_next_value_(name: str, *_: Any) -> str:
        return name

    # `chunking` consumes these.
    NAME = enum.auto()  # of a category; the value is a `Noun`
    WORD = enum.auto()  # any unlisted word
    SIDE = enum.auto()  # "left" in "the left cup"
    SUPERLATIVE = enum.auto()
    NUMBER = enum.auto()
    BOUND = enum.auto()  # "at least"; the value is a pair of offsets from the number
    INDEFINITE = enum.auto()
    DEFINITE = enum.auto()
    POSSESSIVE = enum.auto()
    ONE_OF = enum.auto()
    ALL = enum.auto()
    BOTH = enum.auto()
    NO = enum.auto()
    SEVERAL = enum.auto()
    FILLER = enum.auto()
    # `chunking` produces these.
    NOUN = enum.auto()  # the value is a `NounPhrase`
    MANNER = enum.auto()
    ADJECTIVE = enum.auto()
    UNKNOWN = enum.auto()
    # The value of these is a predicate's name or, for REGION, a tuple of names.
    PREDICATE = enum.auto()
    VERB = enum.auto()
    REGION = enum.auto()

    NOT = enum.auto()
    FALSE_THAT = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    NEITHER = enum.auto()
    SO_IS = enum.auto()
    BE = enum.auto()
    THERE = enum.auto()
    RELATIVE = enum.auto()
    HAVE = enum.auto()
    WITHOUT = enum.auto()
    PRONOUN = enum.auto()
    RECIPROCAL = enum.auto()
    OF = enum.auto()
    GENITIVE = enum.auto()
    PREPOSITION = enum.auto()
    PARTICLE = enum.auto()
    UNSUPPORTED = enum.auto()
    COMMA = enum.auto()
    STOP = enum.auto()


class Token(NamedTuple):
    tag: Tag
    text: str
    value: Any = None


# The offsets of the minimum and the maximum from the number. None is no bound.
_BOUNDS = {
    "exactly": (0, 0),
    "only": (0, 0),
    "at least": (0, None),
    "more than": (1, None),
    "no fewer than": (0, None),
    "at most": (None, 0),
    "no more than": (None, 0),
    "fewer than": (None, -1),
    "less than": (None, -1),
}
_NUMBER_PHRASES = {"a single": 1, "a pair of": 2, "a couple of": 2, "a dozen": 12}
_PUNCTUATION = dict.fromkeys(".!?;", Tag.STOP) | dict.fromkeys(",:", Tag.COMMA)
# Quotation marks, brackets and dashes only separate words. Any other symbol is an unknown token.
_TOKEN_PATTERN = re.compile(r"\d+(?:[.,]\d+)+|[^\W_]+|'s\b|[^\s\w'\"“”„‘()\[\]\-–—]")
_SIDES = r"(?:(?:upper|lower|top|bottom) )?(?:left|right)|north|south|east|west"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\b(is|are|was|were|does|do|has|have)n t\b", r"\1 not"),
        (r"\b(there|that) 's", r"\1 is"),
        (r"^it 's|(?<=[.,;] )it 's", "it is"),
        (r"\bit 's", "its"),
        (r"(?<=\w(?:ch|sh))s\b", "es"),  # "benchs", as GenEval spells it
        (r"&", "and"),
        (r"^(?:this|it) is (?=an? )", "there is "),
        (r"\b(there (?:is|are)) not (?:any|an?) (?!single)", r"\1 no "),
        (r"\bboth (?=an? )|(?:(?<=\bis )|(?<=\bare ))both (?!the |of )(?!\w+s\b)", ""),
        (r"\b(piece|slice) of\b(?! the)", r"\1"),
        (r"\bstove top\b", "stove"),
        (r"\bside by side\b(?! with)", "next to each other"),
        (r"\b(\w+) or more\b", r"at least \1"),
        (r"\b(\w+) or (?:fewer|less)\b", r"at most \1"),
        (r"(?<!the )\bright (?=(?:behind|next|in|above|below|under|beside|on|by)\b)", ""),
        # "On the dog's left" is read in the viewer's frame of reference, like "left of the dog".
        (rf"\b(?:on|to|at) (?:its|his|her) ({_SIDES})(?: hand side| side)?(?! hand)", r"\1 of it"),
        (rf"\b(?:on|to|at) their ({_SIDES})(?: hand side| side)?(?! hand)", r"\1 of them"),
        (
            rf"\b(?:on|to|at) ((?:the|an?) (?:(?!(?:the|an?) )\w+ ){{1,3}})'s ({_SIDES})"
            r"(?: hand side| side)?(?= ?$| [.,;?!]| (?:and|or|but|is|are|there)\b)",
            r"\2 of \1",
        ),
    )
]


def tag_sentence(sentence: str, noun_matcher: NounMatcher) -> list[Token]:
    """Splits a sentence into tokens by longest match, and drops its fillers.

    Args:
      sentence: Any text.
      noun_matcher: Finds the names of categories.

    Returns:
      The tokens in order. Words in no list have the tag WORD.
    """
    text = unicodedata.normalize("NFKC", sentence).lower().replace("’", "'")
    text = " ".join(_TOKEN_PATTERN.findall(text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    style_tokens = []
    if preamble := _get_preamble_pattern().match(text):
        style_tokens = [Token(Tag.ADJECTIVE, word) for word in preamble["style"].split()]
        text = text[preamble.end() :]
    tokens = _iter_tokens(text.split(), noun_matcher)
    return style_tokens + [token for token in tokens if token.tag != Tag.FILLER]


def is_manner_verb(word: str) -> bool:
    """Tests whether a word is a form of a listed intransitive verb.

    Args:
      word: A lower-case word.

    Returns:
      True for "sit", "sits" and "sitting", for example.
    """
    return word in _get_manner_forms()


def _iter_tokens(words: Sequence[str], noun_matcher: NounMatcher) -> Iterator[Token]:
    names = {start: (end, noun) for start, end, noun in noun_matcher.find_nouns(words)}
    start = 0
    while start < len(words):
        end, token = _match_phrase(words, start)
        if start in names and names[start][0] >= end:
            end, noun = names[start]
            token = Token(Tag.NAME, " ".join(words[start:end]), noun)
        elif token.tag == Tag.REGION and (end in names or _starts_noun(words, end)):
            # In "on the left shelf", the region's words are a preposition and a noun phrase.
            end, token = _match_phrase(words[: start + 1], start)
        yield token
        start = end


def _starts_noun(words: Sequence[str], index: int) -> bool:
    if index == len(words) or is_manner_verb(words[index]) or words[index].endswith("ing"):
        return False
    return _match_phrase(words, index)[1].tag == Tag.WORD


def _match_phrase(words: Sequence[str], start: int) -> tuple[int, Token]:
    """Returns the end index and token of the longest listed phrase at `start`, or of one word."""
    node, longest = _build_phrase_trie(), None
    for index in range(start, len(words)):
        if (node := node.get(words[index], {})) == {}:
            break
        if None in node:
            longest = index + 1, node[None]
    return longest or (start + 1, _tag_unlisted_word(words[start]))


def _tag_unlisted_word(word: str) -> Token:
    if word.isascii() and word.isdigit() and len(word) < 10:
        return Token(Tag.NUMBER, word, int(word))
    if word[0].isdigit():  # "2nd", "1.5"
        return Token(Tag.UNSUPPORTED, word)
    return Token(Tag.WORD if word.isalnum() else _PUNCTUATION.get(word, Tag.UNKNOWN), word)


@functools.cache
def _get_manner_forms() -> frozenset[str]:
    forms = set()
    for verb in get_word_set("manner_verbs"):
        stems = (verb.removesuffix("e"), verb + verb[-1])
        forms |= {verb, verb + "s", verb + "es", re.sub("y$", "ies", verb)}
        forms |= {stem + suffix for stem in stems for suffix in ("ing", "ed")}
    return frozenset(forms)


@functools.cache
def _get_preamble_pattern() -> re.Pattern[str]:
    """Matches an opening such as "a realistic photo of"."""
    media = "|".join(sorted(get_word_set("media")))
    return re.compile(
        r"(?:t?here is )?(?:(?:an?|the|this) )?"
        r"(?P<style>(?:(?<=a )|(?<=an ))(?:black and white |high quality |[^\W\d]+ )|)"
        rf"(?:{media}) (?:of|with|showing|shows|containing|contains|has) "
    )


def _iter_listed_tokens() -> Iterator[Token]:
    """Yields every listed phrase. A later entry replaces an earlier one with the same text."""
    tables = load_word_lists()
    for tag, phrases in tables["tags"].items():
        yield from (Token(Tag[tag], phrase) for phrase in split_list(phrases))
    yield Token(Tag.GENITIVE, "'s")
    yield from (Token(Tag.BOUND, phrase, offsets) for phrase, offsets in _BOUNDS.items())
    numerals = enumerate(split_list(tables["lists"]["numerals"]), start=1)
    numbers = {numeral: value for value, numeral in numerals} | _NUMBER_PHRASES
    yield from (Token(Tag.NUMBER, phrase, value) for phrase, value in numbers.items())
    for name, phrases in tables["superlatives"].items():
        yield from (Token(Tag.SUPERLATIVE, phrase, (name,)) for phrase in split_list(phrases))
    for medium, article in itertools.product(get_word_set("media"), ("the", "this")):
        yield Token(Tag.FILLER, f"in {article} {medium}")
    yield from _iter_region_tokens(tables["regions"])
    for name, predicate in load_predicates().items():
        for phrase in predicate.phrases:
            yield Token(Tag.VERB if phrase in predicate.verbs else Tag.PREDICATE, phrase, name)


def _iter_region_tokens(regions: dict[str, str]) -> Iterator[Token]:
    sides: dict[str, tuple[str, ...]] = {
        phrase: (name,) for name, phrases in regions.items() for phrase in split_list(phrases)
    }
    for vertical, horizontal in itertools.product(("top", "bottom"), ("left", "right")):
        for word in split_list(regions[vertical]):
            sides[f"{word} {horizontal}"] = (vertical, horizontal)
    parts = ("", " side", " half", " corner")
    suffixes = ("", *(f" of the {medium}" for medium in ("image", "picture", "photo", "frame")))
    for side, names in sides.items():
        yield Token(Tag.SIDE, side, names)
        for preposition, part, suffix in itertools.product(
            ("on", "at", "to", "in"), parts, suffixes
        ):
            yield Token(Tag.REGION, f"{preposition} the {side}{part}{suffix}", names)


@functools.cache
def _build_phrase_trie() -> dict[Any, Any]:
    """Returns nested dicts by word, in which the key None holds a complete phrase's token."""
    root: dict[Any, Any] = {}
    for token in _iter_listed_tokens():
        node = root
        for word in token.text.split():
            node = node.setdefault(word, {})
        node[None] = token
    return root
