"""python experiments/grounding/sample_mentions.py COCO

Prints 200 random mentions of val2017, in capitals, to estimate the precision of the synonym list.
"""

import itertools
import sys
from collections.abc import Iterator

import numpy as np

from situated_jax.coco import splits
from situated_jax.grounding.caption.scenes import build_scene
from situated_jax.grounding.mentions import MentionFinder

SAMPLE_SIZE = 200


def iter_mention_lines(coco_directory: str) -> Iterator[str]:
    captions, instances = splits.read_split(coco_directory, "val2017")
    mentions = MentionFinder(set(instances.categories.values()))
    for index in np.random.default_rng(0).permutation(len(captions)):
        image_id, words = captions[index]
        categories = build_scene(instances.images[image_id], instances.categories).categories
        for start, slot in mentions.iter_first_mentions(words, categories):
            annotated = [*words[:start], words[start].upper(), *words[start + 1 :]]
            yield f"{categories[slot]:16}{' '.join(annotated)}"


def main(coco_directory: str) -> None:
    print(*itertools.islice(iter_mention_lines(coco_directory), SAMPLE_SIZE), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
