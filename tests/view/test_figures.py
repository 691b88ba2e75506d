import itertools
import types

import numpy as np

from situated_jax.view import WordVectors, figures


def test_word_labels_do_not_overlap():
    words = [f"object{index}" for index in range(figures.MAX_PLOTTED_WORDS)]
    vectors = WordVectors(words, np.random.default_rng(0).standard_t(3, (len(words), 2)))
    model = types.SimpleNamespace(vectors=vectors, assets=types.SimpleNamespace(slots=words))
    figure = figures.plot_object_words(model)
    figure.draw_without_rendering()
    labels = figure.axes[0].texts
    assert sorted(label.get_text() for label in labels) == sorted(words)
    extents = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))


def test_confusion_rows_are_normalised_by_true_class():
    counts = [[0, 0, 1], [1, 0, 1], [1, 1, 3]]  # true class, predicted class, count
    panel = figures.plot_confusions([counts] * 3, ["cat", "dog"]).axes[1]
    assert [label.get_text() for label in panel.get_yticklabels()] == ["dog", "cat"]
    np.testing.assert_array_equal(panel.images[0].get_array(), [[0.75, 0.25], [0, 1]])
