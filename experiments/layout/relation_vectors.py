"""python experiments/layout/relation_vectors.py [DIRECTORY]

Writes the bundled model's vectors for spatial words as DIRECTORY/relations.txt, for
`sprl train --embedding`. A word's vector is the mean over the relations whose phrases contain it.
DIRECTORY/relations_shuffled.txt is a control with the same vectors, permuted.
"""

import collections
import sys
from pathlib import Path

import numpy as np

from situated_jax import layout
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.vector_files import write_vectors
from situated_jax.layout.model import CLASSIFIER_KEY
from situated_jax.sprl.predicates import get_predicate

STOP_WORDS = {"the", "a", "of", "as"}


def main(directory: str = "runs") -> None:
    model = layout.load().pairs
    params = model.weights[CLASSIFIER_KEY]
    # A relation's bias in the first hidden layer, and its output weights.
    vectors = np.hstack([params["relation"]["kernel"], params["output"]["kernel"]])
    by_relation = dict(zip(model.assets.vocabulary.relations, vectors, strict=True))
    by_word = collections.defaultdict(list)
    for name, vector in by_relation.items():
        for word in {word for phrase in get_predicate(name).phrases for word in phrase.split()}:
            by_word[word].append(vector)
    words = sorted(by_word.keys() - STOP_WORDS)
    # A word that is itself a relation, such as "on", keeps that relation's vector.
    matrix = np.array([by_relation.get(word, np.mean(by_word[word], axis=0)) for word in words])
    write_vectors(validate_output_path(Path(directory, "relations.txt")), words, matrix)
    shuffled = np.random.default_rng(0).permutation(matrix)
    write_vectors(validate_output_path(Path(directory, "relations_shuffled.txt")), words, shuffled)


if __name__ == "__main__":
    main(*sys.argv[1:])
