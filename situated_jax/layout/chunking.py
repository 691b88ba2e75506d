"""Groups determiners and content words into noun phrases, and classifies the remaining words."""

import dataclasses
import re
from collections.abc import Sequence

from situated_jax.layout.logic import NounPhrase, Quantifier
from situated_jax.layout.nouns import get_word_set, parse_noun
from situated_jax.layout.tagging import Tag, Token, is_manner_verb

OTHER = "other"  # an attribute that only marks an object as distinct

_QUANTIFIERS = {
    Tag.INDEFINITE: Quantifier.SOME,
    Tag.ONE_OF: Quantifier.SOME,
    Tag.DEFINITE: Quantifier.DEFINITE,
    Tag.POSSESSIVE: Quantifier.DEFINITE,
    Tag.SEVERAL: Quantifier.COUNT,
    Tag.ALL: Quantifier.ALL,
    Tag.BOTH: Quantifier.ALL,
    Tag.NO: Quantifier.NONE,
}
_DETERMINERS = (*_QUANTIFIERS, Tag.NUMBER, Tag.BOUND)
_CONTENT = (Tag.NAME, Tag.WORD, Tag.SIDE, Tag.SUPERLATIVE)
_BEFORE_VERBS = (Tag.NOUN, Tag.PRONOUN, Tag.BE, Tag.NOT, Tag.RELATIVE, Tag.ADJECTIVE, Tag.REGION)
_END = Token(Tag.STOP, "")


def chunk_tokens(tokens: Sequence[Token]) -> list[Token]:
    """Replaces each noun phrase by one NOUN token.

    Args:
      tokens: The output of `tag_sentence`.

    Returns:
      Tokens that end with a STOP. Content words outside noun phrases are MANNER, ADJECTIVE, SIDE
      or UNKNOWN. A determiner without a noun is UNSUPPORTED.
    """
    tokens = [*tokens, _END, _END, _END]
    chunks: list[Token] = []
    index = 0
    while tokens[index] is not _END:
        determiners, start = _read_determiners(tokens, index)
        has_noun = determiners or _starts_bare_noun(tokens, index, chunks)
        is_coordinated = bool(chunks) and chunks[-1].tag == Tag.AND
        words = _read_nominal(tokens, start, determiners, is_coordinated) if has_noun else []
        if words:
            chunks.append(_build_noun_token(determiners, words))
            index = start + len(words)
        else:
            chunks.append(_classify_word(tokens[index], tokens[index + 1]))
            index += 1
    return _reorder_genitives([*chunks, _END])


def _reorder_genitives(chunks: list[Token]) -> list[Token]:
    """Puts the head first, so that "the dog's bed" has the structure of "the bed of the dog"."""
    for index in range(1, len(chunks) - 1):
        owner, marker, head = chunks[index - 1 : index + 2]
        if (owner.tag, marker.tag, head.tag) == (Tag.NOUN, Tag.GENITIVE, Tag.NOUN):
            chunks[index - 1], chunks[index + 1] = head, owner
    return chunks


def _read_determiners(tokens: Sequence[Token], index: int) -> tuple[dict[Tag, Token], int]:
    """Reads "at least two of the" or "all three", for example. Returns the index after them."""
    determiners = {}
    for tags in ((Tag.BOUND,), _QUANTIFIERS, (Tag.NUMBER,)):
        if tokens[index].tag in tags:
            determiners[tokens[index].tag] = tokens[index]
            index += 1
    following_tags = [token.tag for token in tokens[index : index + 2]]
    if Tag.NUMBER in determiners and following_tags == [Tag.OF, Tag.DEFINITE]:
        index += 2
    return determiners, index


def _starts_bare_noun(tokens: Sequence[Token], index: int, chunks: Sequence[Token]) -> bool:
    token, previous_tags = tokens[index], [chunk.tag for chunk in chunks[-2:]]
    if token.tag == Tag.NAME:
        is_color = token.text == "orange" and previous_tags == [Tag.NOUN, Tag.BE]
        return not (is_color or previous_tags[-1:] == [Tag.NOUN])  # "a man skis"
    if token.tag not in _CONTENT:
        return False
    if token.text in get_word_set("adjectives"):
        following_tag = tokens[index + 1].tag
        if following_tag == Tag.NAME or following_tag not in (*_CONTENT, Tag.AND, Tag.COMMA):
            return following_tag == Tag.NAME
    if previous_tags == [Tag.THERE, Tag.BE] or not chunks:
        return True
    follows_adjective = previous_tags == [Tag.ADJECTIVE, Tag.AND]  # "is black and white"
    is_verb = _is_participle(token.text) or is_manner_verb(token.text) or _is_adverb(token.text)
    return not (previous_tags[-1] in _BEFORE_VERBS or follows_adjective or is_verb)


def _read_nominal(
    tokens: Sequence[Token], start: int, determiners: dict[Tag, Token], is_coordinated: bool
) -> list[Token]:
    """Reads the attributes and head noun at `start`. Returns [] if there is no head noun."""
    words: list[Token] = []
    for index in range(start, len(tokens) - 1):
        token, following = tokens[index], tokens[index + 1]
        if not words or _is_attribute(words[-1]):
            if token.tag == Tag.VERB and " " not in token.text:  # "a watch", "her face"
                token = Token(Tag.WORD, token.text)
            is_connective = token.tag in (Tag.AND, Tag.COMMA) and bool(words)
            if is_connective and _continues_attributes(words[-1], following):
                words.append(token)
                continue
        if token.tag not in _CONTENT:
            break
        is_after_noun = words and (words[-1].tag == Tag.NAME or not _is_attribute(words[-1]))
        if is_after_noun and _ends_nominal(
            words[-1], token, following, determiners, is_coordinated
        ):
            break
        words.append(token)
    while words and words[-1].tag not in (Tag.NAME, Tag.WORD):
        if determiners and words[-1].tag == Tag.SIDE and tokens[start + len(words)].tag == Tag.OF:
            return [*words[:-1], Token(Tag.WORD, words[-1].text)]  # "the top of"
        words.pop()
    return words


def _is_attribute(token: Token) -> bool:
    if token.tag in (Tag.SIDE, Tag.SUPERLATIVE, Tag.AND, Tag.COMMA):
        return True
    return token.text in get_word_set("adjectives") or token.text in ("orange", OTHER)


def _continues_attributes(previous: Token, following: Token) -> bool:
    """Tests a connective: "an orange and white cat" has one noun, "an orange and apple" two."""
    if following.tag == Tag.AND and previous.tag != Tag.NAME:
        return True
    return following.tag in _CONTENT and (previous.tag != Tag.NAME or _is_attribute(following))


def _is_participle(word: str) -> bool:
    is_inflected = len(word) > 4 and word.endswith(("ing", "ed"))
    return is_inflected and word not in get_word_set("verb_like_nouns")


def _is_adverb(word: str) -> bool:
    return len(word) > 6 and word.endswith("ly") and not word.endswith("fly")


def _ends_nominal(
    previous: Token,
    token: Token,
    following: Token,
    determiners: dict[Tag, Token],
    is_coordinated: bool,
) -> bool:
    """Tests whether `token` is a verb or adverb, rather than part of a compound noun."""
    word = token.text
    if token.tag in (Tag.SIDE, Tag.SUPERLATIVE) or following.tag in (*_DETERMINERS, Tag.PRONOUN):
        return True
    article = determiners.get(Tag.INDEFINITE)
    is_singular = article is not None and article.text in ("a", "an", "another")
    looks_plural = word.endswith("s") and not word.endswith(("ss", "us"))
    if token.tag == Tag.NAME:  # "a man skis"
        follows_noun = previous.tag == Tag.NAME and not _is_attribute(previous)
        return looks_plural and is_singular and follows_noun
    if is_manner_verb(word):
        # The base form is a noun after a singular noun: "a television stand".
        is_base_form = word in get_word_set("manner_verbs") and word not in ("sat", "stood", "lay")
        return not is_base_form or _is_participle(word) or is_coordinated or _is_plural(previous)
    if following.tag == Tag.NAME and not looks_plural and previous.tag != Tag.NAME:
        return False
    is_predicative = word in get_word_set("adjectives") and following.tag not in _CONTENT
    is_finite = (
        looks_plural
        and (is_singular or previous.tag == Tag.NAME)
        and word not in get_word_set("parts")
    )
    return (
        _is_participle(word)
        or _is_adverb(word)
        or is_predicative
        or is_finite
        or _is_plural(previous)
    )


def _is_plural(token: Token) -> bool:
    return (token.value if token.tag == Tag.NAME else parse_noun(token.text)).is_plural


def _classify_word(token: Token, following: Token) -> Token:
    if token.tag in _DETERMINERS or token.tag == Tag.SUPERLATIVE:
        suffix = "" if following.tag in (Tag.STOP, Tag.COMMA) else f" {following.text}"
        return Token(Tag.UNSUPPORTED, token.text + suffix)
    if token.tag not in (Tag.WORD, Tag.NAME):
        return token
    if token.text in get_word_set("adjectives") or token.text == "orange":
        return Token(Tag.ADJECTIVE, token.text)
    return Token(Tag.MANNER if is_manner_verb(token.text) else Tag.UNKNOWN, token.text)


def _build_noun_token(determiners: dict[Tag, Token], words: Sequence[Token]) -> Token:
    name = " ".join(word.text for word in words).replace(" ,", ",")
    *modifiers, head = (word for word in words if word.tag not in (Tag.AND, Tag.COMMA))
    if head.text in get_word_set("parts") and modifiers and modifiers[-1].tag == Tag.NAME:
        head, modifiers[-1] = modifiers[-1], head
    noun = head.value if head.tag == Tag.NAME else parse_noun(head.text)
    attributes = [word.text for word in modifiers if word.tag in (Tag.WORD, Tag.NAME)]
    positions = [word for word in modifiers if word.tag in (Tag.SIDE, Tag.SUPERLATIVE)]
    for word in attributes:
        is_superlative = re.fullmatch(r"(?!forest).{3,}(est|most)", word)
        if is_superlative or word == "free" or word in get_word_set("relational_nouns"):
            return Token(Tag.UNSUPPORTED, word)
    if noun.is_plural and (superlatives := [w for w in positions if w.tag == Tag.SUPERLATIVE]):
        return superlatives[0]._replace(tag=Tag.UNSUPPORTED)
    if Tag.BOUND in determiners and Tag.NUMBER not in determiners:  # "only the cat"
        return determiners[Tag.BOUND]._replace(tag=Tag.UNSUPPORTED)
    if any(token.text == "another" for token in determiners.values()):
        attributes.insert(0, OTHER)
    if noun.categories and not noun.is_exact:
        attributes.append(noun.lemma)
    phrase = NounPhrase(
        name,
        noun.lemma,
        noun.categories,
        tuple(attributes),
        tuple(position for word in positions for position in word.value),
        noun.is_plural,
        has_determiner=bool(determiners),
    )
    return Token(Tag.NOUN, name, _add_quantifier(phrase, determiners))


def _add_quantifier(phrase: NounPhrase, determiners: dict[Tag, Token]) -> NounPhrase:
    tag = next((tag for tag in determiners if tag in _QUANTIFIERS), None)
    quantifier = _QUANTIFIERS[tag] if tag else Quantifier.SOME
    number = determiners.get(Tag.NUMBER)
    if number and number.text == "a pair of" and not phrase.is_plural:  # of skis or scissors
        return phrase
    if tag == Tag.BOTH and determiners[tag].text == "both the" and not phrase.is_plural:
        return dataclasses.replace(phrase, quantifier=Quantifier.DEFINITE)  # "... and the dog"
    if tag == Tag.ONE_OF:
        return dataclasses.replace(phrase, is_plural=False)
    if number or tag == Tag.BOTH:
        count = number.value if number else 2
        below, above = determiners[Tag.BOUND].value if Tag.BOUND in determiners else (0, 0)
        return dataclasses.replace(
            phrase,
            quantifier=Quantifier.ALL if quantifier == Quantifier.ALL else Quantifier.COUNT,
            minimum=0 if below is None else count + below,
            maximum=None if above is None else count + above,
            is_plural=count != 1,
        )
    if tag == Tag.SEVERAL:
        return dataclasses.replace(phrase, quantifier=quantifier, minimum=2, is_plural=True)
    is_plural = phrase.is_plural or quantifier == Quantifier.ALL
    return dataclasses.replace(phrase, quantifier=quantifier, is_plural=is_plural)
