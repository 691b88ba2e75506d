"""Captions and their images' targets as arrays, split by image."""

import functools
import logging
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from situated_jax.coco import splits
from situated_jax.coco.annotations import Instances
from situated_jax.coco.schema import ImageId
from situated_jax.coco.splits import Caption
from situated_jax.coco.words import UNKNOWN, Vocabulary
from situated_jax.view.config import Config
from situated_jax.view.spatial import RELATIONS, compute_target

log = logging.getLogger(__name__)

MAX_WORDS = 30
ABSENT = -1  # the second object of `alone`
UNSEEN = -2  # a category that training lacks, which no prediction can match
OFFICIAL_IDS = set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}

type Slots = tuple[str | None, ...]  # the category at each output, if any


class Examples(NamedTuple):
    tokens: Int[Any, "*captions words"]
    labels: Int[Any, "*captions 3"]  # relation, first slot, second slot


class Corpus(NamedTuple):
    vocabulary: Vocabulary
    slots: Slots
    train: Examples
    validation: Examples
    test: Examples
    test_sentences: list[list[str]]


def read_corpus(config: Config) -> Corpus:
    """Reads the COCO splits of `config`, holding out some training images for validation."""
    train_split, test_split = splits.read_splits(config.coco, config.train_split, config.test_split)
    train_captions, held_out = splits.split_by_image(train_split.captions, config.validation)
    vocabulary = Vocabulary.from_sentences(
        (caption.words for caption in train_captions), config.vocabulary
    )
    slots = _assign_slots(train_split.instances)
    train = _encode(train_captions, train_split.instances, vocabulary, slots)
    validation = _encode(held_out, train_split.instances, vocabulary, slots)
    test = _encode(test_split.captions, test_split.instances, vocabulary, slots)
    log.info(
        "Captions: %d to train, %d to validate, %d to test. Unknown test words: %d.",
        len(train.tokens),
        len(validation.tokens),
        len(test.tokens),
        (test.tokens == UNKNOWN).sum(),
    )
    if unseen := (test.labels == UNSEEN).sum():
        log.warning(
            "%d test object(s) have categories absent from training, and count as errors.", unseen
        )
    test_sentences = [caption.words for caption in test_split.captions]
    return Corpus(vocabulary, slots, train, validation, test, test_sentences)


def _assign_slots(instances: Instances) -> Slots:
    """Returns COCO's 91 ids as slots, as in the paper, or else the categories in use, in order."""
    images, categories = instances
    used = {box.category for image in images.values() for box in image.boxes}
    # A sample of COCO uses only some of its categories, but lists them all.
    lists_coco = categories.keys() >= OFFICIAL_IDS and categories[90] == "toothbrush"
    if used == OFFICIAL_IDS or (lists_coco and used <= OFFICIAL_IDS):
        ids = range(max(OFFICIAL_IDS) + 1)
        return tuple(
            categories[category_id] if category_id in OFFICIAL_IDS else None for category_id in ids
        )
    return tuple(dict.fromkeys(categories[category_id] for category_id in sorted(used)))


def _encode(
    captions: list[Caption], instances: Instances, vocabulary: Vocabulary, slots: Slots
) -> Examples:
    slot_by_name = {name: index for index, name in enumerate(slots)} | {None: ABSENT}

    @functools.cache
    def get_labels(image_id: ImageId) -> tuple[int, int, int]:
        target = compute_target(instances.images[image_id], instances.categories)
        assert target, "a split holds only the captions of images with a box"
        return (
            RELATIONS.index(target.relation),
            slot_by_name.get(target.first, UNSEEN),
            slot_by_name.get(target.second, UNSEEN),
        )

    tokens = vocabulary.encode([caption.words for caption in captions], MAX_WORDS)
    return Examples(
        tokens, np.array([get_labels(caption.image_id) for caption in captions], np.int32)
    )
