"""Resolution of nouns to an annotation file's categories."""

import functools
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from situated_jax.coco.class_names import COCO_NAMES
from situated_jax.coco.synonyms import build_category_matcher
from situated_jax.coco.words import tokenise
from situated_jax.sprl.predicates import split_list

WORDS_PATH = Path(__file__).with_name("words.toml")


class Noun(NamedTuple):
    """A head noun of one or more words."""

    lemma: str
    is_plural: bool
    categories: tuple[str, ...] = ()
    is_exact: bool = True  # False if its categories do not entail it: "woman" for `person`


@functools.cache
def load_word_lists() -> dict[str, Any]:
    """Returns the tables of words.toml."""
    return tomllib.loads(WORDS_PATH.read_text(encoding="utf-8"))


@functools.cache
def get_word_set(name: str) -> frozenset[str]:
    """Looks up a word list.

    Args:
      name: A key of the table `lists` in words.toml.

    Returns:
      Its words.
    """
    return frozenset(split_list(load_word_lists()["lists"][name]))


def parse_noun(text: str, lemmas: Iterable[str] = ()) -> Noun:
    """Determines the lemma and number of a noun.

    Args:
      text: One or more lower-case words.
      lemmas: Known singular forms, which take precedence over suffix rules.

    Returns:
      A noun with no categories.
    """
    prefix, _, word = text.rpartition(" ")
    if singular := load_word_lists()["irregular_plurals"].get(word):
        return Noun(f"{prefix} {singular}".strip(), True)
    for lemma in (text, text[:-1], text[:-2]):
        if lemma in lemmas and (lemma == text or text.endswith("s")):
            return Noun(lemma, lemma != text)
    lemma = re.sub(r"(?<=..[^aeiou])ies$", "y", text)
    lemma = re.sub(r"(?:(?<=ss|ch|sh)|(?<=x))es$|(?<=.[^sui])s$", "", lemma)
    return Noun(lemma, lemma != text)


def normalize_category(category: str) -> str:
    """Normalizes the spelling of a category.

    Args:
      category: For example "Sofa" or "teddy_bear".

    Returns:
      COCO's name if `category` is an exact synonym of one, or else its lower-case words.
    """
    name = " ".join(tokenise(category))
    return _get_exact_synonyms().get(name, name)


def find_hypernym(category: str) -> str | None:
    """Finds the COCO category that includes another data set's category.

    Args:
      category: For example Open Images' "Woman".

    Returns:
      For example "person", or None if there is no single such category.
    """
    name = normalize_category(category)
    words = name.split()
    match = _get_coco_matcher().find_ending_at(words, len(words)) if words else None
    if name in COCO_NAMES or not match or match.start > 0 or len(match.value) != 1:
        return None
    return match.value[0]


class NounMatcher:
    """Finds the names of categories in sentences.

    COCO's names are matched even if they are not among the categories, so that "hot dog" is never
    read as "dog".

    Args:
      categories: The categories that boxes can have.
    """

    def __init__(self, categories: Iterable[str]) -> None:
        self._categories = [
            (category, normalize_category(category), find_hypernym(category))
            for category in sorted(categories)
        ]
        names = (name for _, name, _ in self._categories)
        self._lemmas = {*COCO_NAMES, *_get_exact_synonyms(), *names}
        self._matcher = build_category_matcher(self._lemmas)
        self._nouns: dict[str, Noun] = {}

    def find_nouns(self, words: Sequence[str]) -> Iterator[tuple[int, int, Noun]]:
        """Finds the longest non-overlapping names.

        Args:
          words: A sentence's lower-case words.

        Yields:
          The start index, end index and noun of each name.
        """
        for match in self._matcher.find_all(words):
            text = " ".join(words[match.start : match.end])
            if text not in self._nouns:
                self._nouns[text] = self._resolve_noun(text, match.value)
            yield match.start, match.end, self._nouns[text]

    def _resolve_noun(self, text: str, listed_names: Sequence[str]) -> Noun:
        """Prefers exact categories: "bear" is a synonym of `teddy bear`, but does not denote it."""
        noun = parse_noun(text, self._lemmas)
        lemma = normalize_category(noun.lemma)
        if exact := [category for category, *names in self._categories if lemma in names]:
            return noun._replace(categories=tuple(exact))
        if lemma in COCO_NAMES:
            return noun
        inexact = (category for category, name, _ in self._categories if name in listed_names)
        return noun._replace(categories=tuple(inexact), is_exact=False)


@functools.cache
def _get_exact_synonyms() -> dict[str, str]:
    synonyms = load_word_lists()["synonyms"]
    return {synonym: name for name, text in synonyms.items() for synonym in split_list(text)}


_get_coco_matcher = functools.cache(lambda: build_category_matcher(COCO_NAMES))
