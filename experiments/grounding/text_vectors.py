"""python experiments/grounding/text_vectors.py OUTPUT SIZE [COCO]

Writes a vector for each word of the training captions, for `grounding train --embedding`: the first
SIZE principal components of a pretrained sentence encoder's vectors.
"""

import sys

import numpy as np

from situated_jax import coco, grounding
from situated_jax.coco.words import RESERVED
from situated_jax.grounding.config import DEFAULT_ENCODER
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.vector_files import write_vectors
from situated_jax.nn.pretrained.text_vectors import load_text_encoder


def main(output: str, size: str, coco_directory: str | None = None) -> None:
    path, config = validate_output_path(output), grounding.Config().resolved()
    captions = coco.read_captions(coco_directory, config.train_split)
    sentences = (coco.tokenise(text) for _, text in captions)
    words = coco.Vocabulary.from_sentences(sentences, config.vocabulary).words[len(RESERVED) :]
    vectors = load_text_encoder(DEFAULT_ENCODER)(words)
    vectors -= vectors.mean(axis=0)
    axes = np.linalg.svd(vectors, full_matrices=False).Vh[: int(size)]
    write_vectors(path, words, vectors @ axes.T)


if __name__ == "__main__":
    main(*sys.argv[1:])
