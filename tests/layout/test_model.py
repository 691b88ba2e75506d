"""The mixture density, the size regression and data augmentation."""

import numpy as np
import pytest
from scipy import stats

from situated_jax.layout import embeddings, examples
from situated_jax.layout.examples import Example
from situated_jax.layout.model import Mixture
from situated_jax.layout.pairs import Triplet


def test_equivalents_are_converse_and_mirror_images():
    cat, dog = [0.1, 0.2, 0.2, 0.3], [0.5, 0.1, 0.4, 0.3]
    mirrored_cat, mirrored_dog = [0.7, 0.2, 0.2, 0.3], [0.1, 0.1, 0.4, 0.3]
    example = Example(Triplet("left of", "cat", "dog"), np.array([cat, dog]), True)
    augmented = examples.add_equivalents([example])
    assert {row.triplet: row.boxes.round(6).tolist() for row in augmented} == {
        ("left of", "cat", "dog"): [cat, dog],
        ("right of", "dog", "cat"): [dog, cat],
        ("right of", "cat", "dog"): [mirrored_cat, mirrored_dog],
        ("left of", "dog", "cat"): [mirrored_dog, mirrored_cat],
    }


def test_generated_labels_follow_geometry():
    generated = examples.generate_clear_examples(["above"], ["cat"], 200, np.random.default_rng(0))
    positives = np.array([row.boxes for row in generated if row.label])
    assert 10 < len(positives) < len(generated)
    assert (positives[:, 0, 1] + positives[:, 0, 3] < positives[:, 1, 1]).all()


def test_mixture_density_matches_scipy():
    rng = np.random.default_rng(0)
    weights, means, stds = [0.3, 0.7], rng.normal(size=(2, 4)), 0.5 + rng.random((2, 4))
    point = [0.3, 0.45, np.log(0.4), np.log(0.5)]
    expected = sum(
        weight * stats.multivariate_normal(mean, std**2).pdf(point)
        for weight, mean, std in zip(weights, means, stds, strict=True)
    )
    mixture = Mixture(np.log(weights), means, stds)
    actual = mixture.compute_log_density(np.array([0.1, 0.2, 0.4, 0.5]))
    assert actual == pytest.approx(np.log(expected), rel=1e-4)


def test_size_regression_is_transitive():
    pairs, log_ratios = np.array([[0, 1], [2, 1]] * 500), np.array([1.0, -2.0] * 500)
    log_areas = embeddings.fit_sizes(np.zeros((3, 4)), pairs, log_ratios)["log_areas"]
    assert log_areas[0] - log_areas[2] == pytest.approx(3, abs=0.02)
