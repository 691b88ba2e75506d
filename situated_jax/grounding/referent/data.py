"""Referring expressions and scenes, and their encoding as the network's inputs."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.coco.words import PAD, UNKNOWN, Vocabulary, tokenise
from situated_jax.grounding.batching import pad_rows
from situated_jax.grounding.mentions import MentionFinder
from situated_jax.grounding.referent.model import SceneInputs, WordInputs

NO_REFERENT = -1
NAME_WORD_COUNT = 2  # the last words of a category's name, which hold its head noun


class Scene(NamedTuple):
    """The objects of an image.

    Attributes:
      names: The category name of each box. Any names will do.
      boxes: Each box as x, y, width and height in fractions of the image, with y growing downwards.
    """

    names: Sequence[str]
    boxes: Float[np.ndarray, "boxes 4"]


class Expression(NamedTuple):
    """A labelled referring expression."""

    scene: Scene
    words: list[str]
    referent_index: int  # `NO_REFERENT` if the words are true of no box
    is_category_present: bool
    source: str  # the data set, by which scores are grouped


class Examples(NamedTuple):
    """Encoded expressions."""

    scenes: SceneInputs
    words: WordInputs
    referent_indices: Int[Any, " examples"]
    is_category_present: Bool[Any, " examples"]


class InputEncoder:
    """Converts scenes and words to arrays.

    Args:
      vocabulary: The listener's vocabulary.
      scenes: All the scenes that will be encoded, which determine the category names.
    """

    def __init__(self, vocabulary: Vocabulary, scenes: Sequence[Scene]) -> None:
        self._token_ids = vocabulary.token_ids
        self.mentions = MentionFinder({name for scene in scenes for name in scene.names})
        self._encode_name = functools.cache(self._encode_name_uncached)

    def encode(
        self, queries: Sequence[tuple[Scene, Sequence[str]]], word_count: int, box_count: int
    ) -> tuple[SceneInputs, WordInputs]:
        """Encodes a batch.

        Args:
          queries: Pairs of a scene and its tokenized expression.
          word_count: The padded length. Longer expressions are truncated.
          box_count: The padded number of boxes, which no scene may exceed.

        Returns:
          The scenes and the words, each with a leading batch axis.
        """
        boxes = np.zeros((len(queries), box_count, 4), np.float32)
        group_ids, name_ids, token_ids, named_indices = [], [], [], []
        for row, (scene, all_words) in enumerate(queries):
            words, categories = all_words[:word_count], list(dict.fromkeys(scene.names))
            boxes[row, : len(scene.names)] = scene.boxes
            group_ids.append([categories.index(name) + 1 for name in scene.names])
            name_ids.append([self._encode_name(name) for name in scene.names])
            token_ids.append([self._token_ids.get(word, UNKNOWN) for word in words])
            named_indices.append(self.mentions.find_named_slots(words, categories))
        boxes[..., 2:] += boxes[..., :2]
        scenes = SceneInputs(
            boxes.clip(-1, 2),
            pad_rows(group_ids, (box_count,), np.int32(0)),
            pad_rows(name_ids, (box_count, NAME_WORD_COUNT), np.int32(PAD)),
        )
        named_group_ids = pad_rows(named_indices, (word_count,), np.int32(-1)) + 1
        return scenes, WordInputs(
            pad_rows(token_ids, (word_count,), np.int32(PAD)), named_group_ids
        )

    def _encode_name_uncached(self, name: str) -> list[int]:
        token_ids = [self._token_ids.get(word, UNKNOWN) for word in tokenise(name)]
        return ([PAD] * NAME_WORD_COUNT + token_ids)[-NAME_WORD_COUNT:]


def encode_expressions(
    vocabulary: Vocabulary, expressions: Sequence[Expression], word_count: int, box_count: int
) -> Examples:
    """Encodes expressions for training.

    Args:
      vocabulary: The listener's vocabulary.
      expressions: The expressions.
      word_count: The padded length. Longer expressions are truncated.
      box_count: The padded number of boxes. A larger scene keeps its referent and largest boxes.

    Returns:
      The inputs and targets.
    """
    expressions = [_drop_smallest_boxes(expression, box_count) for expression in expressions]
    encoder = InputEncoder(vocabulary, [expression.scene for expression in expressions])
    queries = [(expression.scene, expression.words) for expression in expressions]
    return Examples(
        *encoder.encode(queries, word_count, box_count),
        np.array([expression.referent_index for expression in expressions], np.int32),
        np.array([expression.is_category_present for expression in expressions], bool),
    )


def _drop_smallest_boxes(expression: Expression, box_count: int) -> Expression:
    (names, boxes), referent_index = expression.scene, expression.referent_index
    if len(names) <= box_count:
        return expression
    priorities = np.where(
        np.arange(len(names)) == referent_index, np.inf, boxes[:, 2] * boxes[:, 3]
    )
    indices = np.argsort(-priorities, kind="stable")[:box_count]
    scene = Scene([names[index] for index in indices], boxes[indices])
    return expression._replace(scene=scene, referent_index=min(referent_index, 0))
