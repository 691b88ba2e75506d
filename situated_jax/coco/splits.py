"""A split's tokenised captions with their images, for the models that learn from both."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from situated_jax.coco.annotations import Instances, read_captions, read_instances
from situated_jax.coco.schema import ImageId
from situated_jax.coco.words import tokenise
from situated_jax.errors import InputError
from situated_jax.io.paths import NO_FILE, PathLike

log = logging.getLogger(__name__)

TEST_FRACTION = 0.1  # of the images, where there is no test split


class Caption(NamedTuple):
    image_id: ImageId
    words: list[str]


class Split(NamedTuple):
    captions: list[Caption]  # sorted, so that a file's order does not matter
    instances: Instances


def read_split(coco: PathLike | None, split: str) -> Split:
    """Returns a split's images, and its non-empty captions whose image has a box."""
    texts = read_captions(coco, split)
    instances = read_instances(coco, split)
    boxed = {image_id for image_id, image in instances.images.items() if image.boxes}
    captions = [
        Caption(image_id, words)
        for image_id, text in texts
        if image_id in boxed and (words := tokenise(text))
    ]
    if not captions:
        raise InputError(f"{split}: no caption belongs to an image with a box; do the ids match?")
    uncaptioned = len(instances.images.keys() - {image_id for image_id, _ in texts})
    if len(captions) < len(texts) or uncaptioned:
        log.info(
            "%s: skipped %d caption(s) with no words or no box, and %d image(s) with no caption.",
            split,
            len(texts) - len(captions),
            uncaptioned,
        )
    return Split(
        sorted(captions, key=lambda element: (str(element.image_id), element.words)), instances
    )


def read_splits(coco: PathLike | None, train: str, test: str) -> tuple[Split, Split]:
    """Reads the training and test splits.

    Args:
      coco: A directory, a zip, or None for the official download.
      train: The training split's name.
      test: The test split's name, or "none" to hold out `TEST_FRACTION` of the training images.
    """
    if test == NO_FILE:
        captions, instances = read_split(coco, train)
        retained, held_out = split_by_image(captions, TEST_FRACTION)
        return Split(retained, instances), Split(held_out, instances)
    if train == test:
        log.warning("Scores on the training split are no test; --test_split=none holds some out.")
    return read_split(coco, train), read_split(coco, test)


def split_by_image(
    captions: Sequence[Caption], fraction: float
) -> tuple[list[Caption], list[Caption]]:
    """Returns the retained captions, and those of a fixed random `fraction` of the images."""
    images = sorted({caption.image_id for caption in captions}, key=str)
    if len(images) < 2:
        raise InputError("--train_split: too few images to hold some out")
    count = max(1, round(len(images) * fraction))
    held_out = {
        images[element] for element in np.random.default_rng(0).permutation(len(images))[:count]
    }
    return (
        [caption for caption in captions if caption.image_id not in held_out],
        [caption for caption in captions if caption.image_id in held_out],
    )
