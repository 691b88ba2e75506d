"""Captions and their scenes as arrays, and the prediction targets after each word."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.coco.words import PAD, UNKNOWN, Vocabulary
from situated_jax.grounding.batching import pad_rows
from situated_jax.grounding.caption.scenes import GEOMETRY_SIZE, Scene
from situated_jax.grounding.mentions import NO_SLOT, MentionFinder

NO_MENTION = 10_000  # the mention index of a category that is never mentioned
MASK_PENALTY = np.float32(1e12)  # subtracted from the score of a slot that is not a candidate

type Trial = tuple[Scene, list[str]]  # a scene and a tokenized sentence


class Inputs(NamedTuple):
    """The network's inputs. Words and slots are padded at the end."""

    token_ids: Int[Any, "*captions words"]
    named_slots: Int[Any, "*captions words"]  # the slot whose name ends at each word, or `NO_SLOT`
    category_ids: Int[Any, "*captions slots"]
    geometry: Float[Any, "*captions slots geometry"]

    def select(
        self, rows: Any, word_count: int | None = None, slot_count: int | None = None
    ) -> Inputs:
        """Returns the captions at `rows`, truncated to `word_count` and `slot_count`."""
        return Inputs(
            self.token_ids[rows, :word_count],
            self.named_slots[rows, :word_count],
            self.category_ids[rows, :slot_count],
            self.geometry[rows, :slot_count],
        )


class Examples(NamedTuple):
    """Inputs with their labels."""

    inputs: Inputs
    mention_indices: Int[Any, "*captions slots"]  # of each slot's first mention, or `NO_MENTION`

    def select(
        self, rows: Any, word_count: int | None = None, slot_count: int | None = None
    ) -> Examples:
        """Returns the captions at `rows`, truncated to `word_count` and `slot_count`."""
        inputs = self.inputs.select(rows, word_count, slot_count)
        return Examples(inputs, self.mention_indices[rows, :slot_count])


class Targets(NamedTuple):
    """After each word, the candidate slots and the one that is mentioned next."""

    is_candidate: Bool[Any, "captions words slots"]  # in the image, and not yet mentioned
    next_slots: Int[Any, "captions words"]
    distances: Int[Any, "captions words"]  # in words to that mention; 0 where there is no target

    def is_correct(self, scores: Float[Any, "*captions slots"]) -> Bool[Any, "captions words"]:
        """Returns whether the candidate with the highest of `scores` is mentioned next."""
        return (scores - MASK_PENALTY * ~self.is_candidate).argmax(axis=2) == self.next_slots


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """A listener's vocabularies of words and of categories."""

    words: Vocabulary
    categories: Vocabulary

    def encode(
        self, trials: Sequence[Trial], mentions: MentionFinder, word_count: int, slot_count: int
    ) -> Inputs:
        """Encodes trials as the network's inputs.

        Args:
          trials: The scenes and sentences.
          mentions: The finder of the data set's category names.
          word_count: The padded length. Longer sentences are truncated.
          slot_count: The padded number of slots.

        Returns:
          The inputs, with a leading axis of trials.
        """
        token_ids, named_slots, category_ids = [], [], []
        for scene, sentence in trials:
            words = sentence[:word_count]
            token_ids.append([self.words.token_ids.get(word, UNKNOWN) for word in words])
            named_slots.append(mentions.find_named_slots(words, scene.categories))
            category_ids.append(
                [self.categories.token_ids.get(name, UNKNOWN) for name in scene.categories]
            )
        geometry = [scene.geometry for scene, _ in trials]
        return Inputs(
            pad_rows(token_ids, (word_count,), np.int32(PAD)),
            pad_rows(named_slots, (word_count,), np.int32(NO_SLOT)),
            pad_rows(category_ids, (slot_count,), np.int32(PAD)),
            pad_rows(geometry, (slot_count, GEOMETRY_SIZE), np.float32(0)),
        )


def build_examples(
    lexicon: Lexicon, mentions: MentionFinder, trials: Sequence[Trial], max_word_count: int
) -> Examples:
    """Encodes trials with their labels.

    Args:
      lexicon: The vocabularies.
      mentions: The finder of the data set's category names.
      trials: The scenes and sentences.
      max_word_count: Later words are dropped.

    Returns:
      The examples, with a leading axis of trials.
    """
    word_count = min(max(len(sentence) for _, sentence in trials), max_word_count)
    slot_count = max(len(scene.categories) for scene, _ in trials)
    mention_indices = np.full((len(trials), slot_count), NO_MENTION, np.int32)
    for row, (scene, sentence) in enumerate(trials):
        for start, slot in mentions.iter_first_mentions(sentence, scene.categories):
            if start <= word_count:
                mention_indices[row, slot] = start
    return Examples(lexicon.encode(trials, mentions, word_count, slot_count), mention_indices)


def compute_targets(examples: Examples) -> Targets:
    """Finds the targets of `examples`: a word has one if a mention follows and 2+ slots remain.

    It masks by arithmetic and not with `where`, so that it takes NumPy and JAX arrays alike.
    """
    word_indices = np.arange(examples.inputs.token_ids.shape[1], dtype=np.int32)[:, None]
    distances = examples.mention_indices[:, None] - word_indices
    is_candidate = (distances > 0) & (examples.inputs.category_ids != PAD)[:, None]
    distances += np.int32(2 * NO_MENTION) * ~is_candidate  # so that the nearest is a candidate
    min_distances = distances.min(axis=2)
    has_target = (min_distances < NO_MENTION / 2) & (is_candidate.sum(axis=2) > 1)
    return Targets(is_candidate, distances.argmin(axis=2), min_distances * has_target)
