"""A condition's training, validation and test examples."""

import logging
from typing import NamedTuple

import numpy as np

from situated_jax.coco import splits
from situated_jax.coco.annotations import Instances
from situated_jax.coco.splits import Caption
from situated_jax.coco.words import PAD, RESERVED, UNKNOWN, Vocabulary
from situated_jax.errors import InputError
from situated_jax.grounding.caption import data
from situated_jax.grounding.caption.data import NO_MENTION, Examples, Lexicon
from situated_jax.grounding.caption.scenes import build_scene
from situated_jax.grounding.config import Config
from situated_jax.grounding.mentions import MentionFinder

log = logging.getLogger(__name__)

DATA_SETTINGS = ("coco", "train_split", "test_split", "vocabulary", "validation")
MAX_TRAINING_WORD_COUNT = 20
MAX_TEST_WORD_COUNT = 64


class Corpus(NamedTuple):
    """The captions that have at least one target.

    Attributes:
      lexicon: The vocabularies of the training captions.
      train: The training examples.
      validation: The examples of held-out training images.
      test: The test examples.
      image_quantiles: For each training caption, its image's rank in a random order, from 0 to 1.
        A threshold on it selects a fraction of the images.
      coverage: The proportions of the test split in which a category name is found.
    """

    lexicon: Lexicon
    train: Examples
    validation: Examples
    test: Examples
    image_quantiles: np.ndarray
    coverage: dict[str, float]


def read_corpus(config: Config) -> Corpus:
    """Reads and encodes the COCO splits that `config` names."""
    train_split, test_split = splits.read_splits(config.coco, config.train_split, config.test_split)
    captions, held_out = splits.split_by_image(train_split.captions, config.validation)
    categories = sorted(set(train_split.instances.categories.values()))
    lexicon = Lexicon(
        Vocabulary.from_sentences((caption.words for caption in captions), config.vocabulary),
        Vocabulary.from_sentences([categories], len(RESERVED) + len(categories)),
    )
    train = _encode_captions(lexicon, train_split.instances, captions, MAX_TRAINING_WORD_COUNT)
    validation = _encode_captions(lexicon, train_split.instances, held_out, MAX_TRAINING_WORD_COUNT)
    test = _encode_captions(lexicon, test_split.instances, test_split.captions, MAX_TEST_WORD_COUNT)

    masks = [data.compute_targets(part).distances.any(axis=1) for part in (train, validation, test)]
    train_mask, validation_mask, test_mask = masks
    for name, mask in (("train_split", train_mask), ("test_split", test_mask)):
        if not mask.any():
            raise InputError(
                f"--{name}={getattr(config, name)}: no caption names one of two or more "
                "categories in its image; do the captions use the categories' names?"
            )
    log.info(
        "Captions with a target: %s to train, %s to validate, %s to test. Unknown test words: %d.",
        *(f"{mask.sum()} of {len(mask)}" for mask in masks),
        (test.inputs.token_ids == UNKNOWN).sum(),
    )
    return Corpus(
        lexicon,
        train.select(train_mask),
        validation.select(validation_mask),
        test.select(test_mask),
        _sample_image_quantiles(captions)[train_mask],
        _compute_coverage(test),
    )


def _encode_captions(
    lexicon: Lexicon, instances: Instances, captions: list[Caption], max_word_count: int
) -> Examples:
    images, categories = instances.images, instances.categories
    image_ids = {caption.image_id for caption in captions}
    scenes = {image_id: build_scene(images[image_id], categories) for image_id in image_ids}
    trials = [(scenes[image_id], words) for image_id, words in captions]
    return data.build_examples(
        lexicon, MentionFinder({*categories.values()}), trials, max_word_count
    )


def _sample_image_quantiles(captions: list[Caption]) -> np.ndarray:
    ids, indices = np.unique([str(caption.image_id) for caption in captions], return_inverse=True)
    return np.random.default_rng(0).permutation(len(ids))[indices] / len(ids)


def _compute_coverage(examples: Examples) -> dict[str, float]:
    is_mentioned = examples.mention_indices < NO_MENTION
    is_present = examples.inputs.category_ids != PAD
    return {
        "captions with a mention": float(is_mentioned.any(axis=1).mean()),
        "categories mentioned": float(is_mentioned[is_present].mean()),
    }
