import itertools

import jax
import numpy as np
import pytest

from situated_jax.view import decoding, evaluate
from situated_jax.view.data import ABSENT

IS_CATEGORY = np.array([False, True, True, False, True, True])
CATEGORIES = np.flatnonzero(IS_CATEGORY)


def decode_all(decode, outputs, is_category=IS_CATEGORY):
    return np.asarray(jax.jit(jax.vmap(decode, (0, None)))(outputs, is_category))


def decode_exhaustively(outputs):
    """Scores every target that can occur. `alone` gets the best second output for free."""
    relation, first, second = np.split(outputs, [3, 3 + len(IS_CATEGORY)])
    scores = {}
    for one in CATEGORIES:
        best_second = max((other for other in CATEGORIES if other != one), key=second.__getitem__)
        scores[0, one, best_second] = relation[0] + first[one] + second[CATEGORIES].max()
    for relation_index, (one, other) in itertools.product(
        (1, 2), itertools.permutations(CATEGORIES, 2)
    ):
        scores[relation_index, one, other] = relation[relation_index] + first[one] + second[other]
    return max(scores, key=scores.get)


@pytest.fixture(scope="module")
def outputs():
    return np.random.default_rng(0).normal(size=(500, 3 + 2 * len(IS_CATEGORY))).astype(np.float32)


def test_joint_decoding_equals_exhaustive_search(outputs):
    expected = [decode_exhaustively(row.astype(float)) for row in outputs]
    np.testing.assert_array_equal(decode_all(decoding.decode_jointly, outputs), expected)


@pytest.mark.parametrize("decimals", [7, 0])  # integers tie often
def test_decodings_differ_only_on_repeated_category(outputs, decimals):
    joint = decode_all(decoding.decode_jointly, outputs.round(decimals))
    separate = decode_all(decoding.decode_separately, outputs.round(decimals))
    is_repeated = separate[:, 1] == separate[:, 2]
    assert 50 < is_repeated.sum() < 450
    np.testing.assert_array_equal((joint != separate).any(axis=1), is_repeated)
    assert (joint[:, 1] != joint[:, 2]).all()
    assert IS_CATEGORY[joint[:, 1:]].all()


def test_single_category_decodes_to_alone(outputs):
    joint = decode_all(decoding.decode_jointly, outputs, np.arange(6) == 4)
    assert {tuple(row) for row in joint} == {(0, 4, ABSENT)}


def test_absent_second_object_is_not_scored():
    labels = np.array([[0, 1, ABSENT], [1, 2, 3], [1, -2, 3]])
    predicted = np.array([[0, 1, 5], [1, 2, 3], [2, 0, 0]])
    scores = evaluate.compute_accuracies(predicted, labels, evaluate.select_metrics(labels))
    assert scores == pytest.approx({"relation": 2 / 3, "first": 2 / 3, "second": 1 / 2})
    assert evaluate.select_metrics(labels[:1]) == ("relation", "first")
