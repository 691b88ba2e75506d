"""python benchmarks/selection.py TRAIN TEST EMBEDDING

The mutual-information matrix against scikit-learn's, and the two searches.
"""

import sys
import time

import harness
import numpy as np
from sklearn.metrics import mutual_info_score

from situated_jax.sprl import Config
from situated_jax.sprl.corpora import reader, splits
from situated_jax.sprl.models.paper import data, information, selection

SAMPLED_CELLS = 2000  # scikit-learn takes one pair at a time, and the whole matrix would take long


def main(config):
    dataset = data.DatasetCache(*map(reader.extract_triplets, splits.read_corpora(config)))(config)
    index = data.build_feature_index(dataset.train)
    words = data.encode_words(dataset.train, index, dataset.embedding.rows)
    vectors, originals = (
        dataset.embedding.matrix[words.rows],
        data.build_binary_matrix(words, index),
    )
    binned = information.discretise(vectors)
    matrix = information.compute_binary_mutual_information(binned, originals)
    seconds = harness.measure_best_seconds(
        lambda: information.compute_binary_mutual_information(binned, originals)
    )

    rng = np.random.default_rng(0)
    dense = originals.T.astype(np.int8).toarray()
    columns = binned.T.copy()
    cells = rng.integers(matrix.shape, size=(SAMPLED_CELLS, 2))
    start = time.perf_counter()
    expected = [mutual_info_score(columns[row], dense[column]) for row, column in cells]
    baseline_seconds = (time.perf_counter() - start) * matrix.size / SAMPLED_CELLS
    print(
        f"{matrix.shape}: {seconds:.2f} s, scikit-learn {baseline_seconds:,.0f} s by extrapolation"
    )
    print(f"largest difference {np.abs(matrix[*cells.T] - expected).max():.0e}")

    measured = selection.measure_information(vectors, originals, words.roles @ [1, 2, 4])
    searches = {
        "greedy": selection.search_greedy(measured, 100),
        "genetic": selection.search_genetic(measured, 100, rng),
    }
    for name, selected in searches.items():
        print(f"{name} merit {selection.compute_merit(measured, selected):.6f}")


if __name__ == "__main__":
    settings = Config(train=sys.argv[1], test=sys.argv[2], embedding=sys.argv[3])
    main(settings)
