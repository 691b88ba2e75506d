"""Matching the words of a sentence against the category names of its image."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from situated_jax.coco.names import Match
from situated_jax.coco.synonyms import build_category_matcher

NO_SLOT = -1


class Mention(NamedTuple):
    """A category name in a sentence."""

    start: int  # the index of the name's first word
    slot: int  # the category's index among the image's categories


class MentionFinder:
    """Finds category names, their plurals and their listed synonyms. The longest name wins.

    Args:
      categories: All the category names of a data set.
    """

    def __init__(self, categories: Iterable[str]) -> None:
        self._matcher = build_category_matcher(categories)

    def iter_first_mentions(
        self, words: Sequence[str], categories: Sequence[str]
    ) -> Iterator[Mention]:
        """Finds each category's first mention. This reads ahead, so it is for targets only.

        Args:
          words: The tokenized sentence.
          categories: The image's categories.

        Yields:
          The mentions, from left to right.
        """
        mentioned_slots = {NO_SLOT}
        for match in self._matcher.find_all(words):
            if (slot := _find_slot(match, categories)) not in mentioned_slots:
                mentioned_slots.add(slot)
                yield Mention(match.start, slot)

    def find_named_slots(self, words: Sequence[str], categories: Sequence[str]) -> list[int]:
        """Finds the names that end at each word, without reading ahead.

        Args:
          words: The tokenized sentence.
          categories: The image's categories.

        Returns:
          For each word, an index into `categories`, or `NO_SLOT`.
        """
        matches = (self._matcher.find_ending_at(words, end) for end in range(1, len(words) + 1))
        return [_find_slot(match, categories) if match else NO_SLOT for match in matches]

    def find_name_indices(self, words: Sequence[str], categories: Sequence[str]) -> set[int]:
        """Finds the words that are part of a name.

        Args:
          words: The tokenized sentence.
          categories: The image's categories. Names of other categories do not count.

        Returns:
          Indices into `words`.
        """
        matches = (m for m in self._matcher.find_all(words) if _find_slot(m, categories) != NO_SLOT)
        return {index for match in matches for index in range(match.start, match.end)}


def _find_slot(match: Match[list[str]], categories: Sequence[str]) -> int:
    """Returns the index in `categories` of the match's first category that is there."""
    return next((categories.index(name) for name in match.value if name in categories), NO_SLOT)
