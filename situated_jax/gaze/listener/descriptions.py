"""What is true of each object in a scene, and how well a spoken word describes it."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.gaze.listener import grammar
from situated_jax.gaze.stimuli.words import ObjectName, is_same_word

# Production likelihoods relative to an object's head noun. They are assumed, not fitted.
REDUNDANT_MODIFIER_LIKELIHOOD = 0.5  # "small", where no other object has the same head
NUMBER_MISMATCH_LIKELIHOOD = 0.2  # "apples" for one apple
_CLAUSE_MARKERS = grammar.RELATIVIZERS | grammar.AMBIGUOUS_PREPOSITIONS | {"without"}


class Description(NamedTuple):
    """The words that are true of an object.

    Attributes:
      heads: Its head nouns. "glass of beer" has two.
      modifiers: The other words of its name, with "one" for a singular without a numeral.
      attributes: The words for what it has, or where it is. Negated words are excluded.
    """

    heads: tuple[str, ...]
    modifiers: tuple[str, ...]
    attributes: tuple[str, ...]


@functools.lru_cache(2**14)
def describe_object(name: ObjectName, is_english: bool = True) -> Description:
    """Splits an object's name into heads, modifiers and attributes.

    Args:
      name: The name as the trial table gives it.
      is_english: Whether English word order applies. Otherwise every word can be the head.

    Returns:
      The object's description.
    """
    if not is_english:
        return Description(name.words + name.attributes, (), ())
    words, attributes = name.words, name.attributes
    for index, word in enumerate(words[1:], start=1):
        if word in _CLAUSE_MARKERS:
            words, attributes = words[:index], words[index:] + attributes
            break
    negator_indices = [i for i, word in enumerate(attributes) if word in grammar.NEGATORS]
    attributes = attributes[: min(negator_indices, default=None)]
    heads = (words[words.index("of") - 1], words[-1]) if "of" in words[1:] else words[-1:]
    return Description(
        heads,
        tuple(word for word in _list_content_words(words) if word not in heads),
        _list_content_words([word for word in attributes if word != "nothing"]),
    )


def compute_name_likelihoods(
    word: str, scene: Sequence[Description]
) -> Float[np.ndarray, " objects"]:
    """Computes how likely a speaker is to say `word` before or as each object's head noun.

    Args:
      word: A lowercase word.
      scene: The objects' descriptions.

    Returns:
      A likelihood from 0 to 1 for each object.
    """

    def compute_likelihood(description: Description) -> float:
        if likelihood := _match_word(word, description.heads):
            return likelihood
        if not _match_word(word, description.modifiers):
            return 0.0
        # A modifier is expected where it separates two objects of one type (Sedivy et al. 1999).
        is_contrastive = any(
            _match_word(other.heads[-1], description.heads) and word not in other.modifiers
            for other in scene
        )
        return 1.0 if is_contrastive else REDUNDANT_MODIFIER_LIKELIHOOD

    return np.array([compute_likelihood(description) for description in scene])


def compute_property_likelihoods(
    word: str, scene: Sequence[Description]
) -> Float[np.ndarray, " objects"]:
    """Computes how well `word` fits each object within a phrase or clause after its head noun.

    Args:
      word: A lowercase word.
      scene: The objects' descriptions.

    Returns:
      A likelihood from 0 to 1 for each object.
    """
    if word in ("nothing", "anything"):
        return np.array([float(bool(x.attributes) == (word == "anything")) for x in scene])

    def list_properties(description: Description) -> tuple[str, ...]:
        modifiers = [modifier for modifier in description.modifiers if modifier != "one"]
        return *description.attributes, *modifiers, *description.heads

    return np.array([_match_word(word, list_properties(description)) for description in scene])


def is_head_noun(word: str, scene: Sequence[Description]) -> bool:
    """Returns whether `word` is the head noun of an object in `scene`."""
    return any(_match_word(word, description.heads) for description in scene)


@functools.lru_cache(2**16)
def _match_word(word: str, candidates: tuple[str, ...]) -> float:
    matches = [candidate for candidate in candidates if is_same_word(word, candidate)]
    if any(grammar.is_plural(word) == grammar.is_plural(match) for match in matches):
        return 1.0
    return NUMBER_MISMATCH_LIKELIHOOD if matches else 0.0


def _list_content_words(words: Sequence[str]) -> tuple[str, ...]:
    content_words = tuple(
        grammar.normalize_numeral(word) for word in words if word not in grammar.CLOSED_CLASS_WORDS
    )
    if content_words and not grammar.is_plural(content_words[-1]):
        has_numeral = any(word in grammar.NUMERALS for word in content_words)
        return content_words if has_numeral else ("one", *content_words)
    return content_words
