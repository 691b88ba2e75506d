import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import f1_score, mutual_info_score

from situated_jax import sprl
from situated_jax.sprl.evaluation import gains
from situated_jax.sprl.models.paper import decoding, f1_tuning, information, selection
from situated_jax.sprl.models.paper.decoding import Parts


def test_mutual_information_matches_sklearn():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 4))
    binary = np.c_[
        values[:, :3] + rng.normal(size=(300, 3)) > 1, np.zeros(300), np.ones(300)
    ].astype(int)
    binned = information.discretise(values)
    for actual, columns in (
        (information.compute_binary_mutual_information(binned, sparse.csr_array(binary)), binary),
        (information.compute_mutual_information(binned, binned), binned),
    ):
        expected = [[mutual_info_score(a, b) for b in columns.T] for a in binned.T]
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def make_planted_problem(seed):
    """The target is six bits. Dimensions 0-2 show three; 3-5 show three that the originals have."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=(2000, 6))
    candidates = np.c_[bits, np.zeros((2000, 24))] + rng.normal(scale=0.2, size=(2000, 30))
    return candidates, bits[:, 3:], bits @ 2 ** np.arange(6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_selection_skips_redundant_dimensions(seed, form):
    candidates, originals, target = make_planted_problem(seed)
    assert sprl.select_features(candidates, form(originals), target, 3, seed).tolist() == [0, 1, 2]


def test_merit_matches_equations_19_to_21():
    candidates, originals, target = make_planted_problem(0)
    binned, selected = information.discretise(candidates).T, [0, 3, 4, 9]
    relevance = np.mean([mutual_info_score(binned[i], target) for i in selected])
    others = [*binned[selected], *originals.T]
    redundancy = sum(mutual_info_score(binned[i], other) for i in selected for other in others) / (
        4**2 + 4 * 3
    )
    measured = selection.measure_information(candidates, originals, target)
    assert selection.compute_merit(measured, np.isin(np.arange(30), selected)) == pytest.approx(
        relevance - redundancy
    )


def test_genetic_search_finds_optimum():
    choices = np.array(
        [np.isin(np.arange(14), indices) for indices in itertools.combinations(range(14), 5)]
    )
    differences = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        shared = rng.random((14, 14))
        problem = selection.Information(rng.random(14) / 5, shared + shared.T, rng.random(14), 2)
        merit = selection.compute_merit(problem, selection.search_genetic(problem, 5, rng))
        assert merit == pytest.approx(selection.compute_merit(problem, choices).max())
        differences.append(
            merit - selection.compute_merit(problem, selection.search_greedy(problem, 5))
        )
    assert min(differences) > -1e-12
    assert max(differences) > 1e-3


def test_f1_gradient_matches_equations_34_to_39():
    rng = np.random.default_rng(0)
    x, positive, w, b = rng.normal(size=(40, 3)), rng.random(40) < 0.3, rng.normal(size=3), 0.2
    xp, xn = (np.c_[x, np.ones(40)][side] for side in (positive, ~positive))  # the bias comes last
    tp_tanh, tn_tanh = np.tanh(xp @ [*w, b]), np.tanh(xn @ [*w, b])
    tp, tn = (1 + tp_tanh).sum() / 2, (1 - tn_tanh).sum() / 2
    d_tp, d_tn = (1 - tp_tanh**2) @ xp / 2, -(1 - tn_tanh**2) @ xn / 2
    f1 = 2 * tp / (40 + tp - tn)
    expected = 2 * f1 * (2 * d_tp / (40 + tp - tn) + 2 * tp * (tn - tp - 40) ** -2 * (d_tn - d_tp))
    for penalty in (0, 3):
        actual = jax.grad(f1_tuning.compute_objective)(f1_tuning.Output(w, b), x, positive, penalty)
        np.testing.assert_allclose(np.append(*actual), expected + penalty * d_tp / 40, rtol=1e-3)


def test_f1_tuning_improves_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3))
    positive = x[:, 0] + rng.normal(size=4000) > 2
    *w, b = np.linalg.lstsq(np.c_[x, np.ones(4000)][:2000], 2 * positive[:2000] - 1)[0]
    tuned = sprl.maximise_f1(np.array(w), b, x[:2000], positive[:2000])
    before, after = (
        f1_score(positive[2000:], x[2000:] @ np.array(u) + v > 0) for u, v in ((w, b), tuned)
    )
    assert after > before + 0.2


def enumerate_structures(is_argument):
    count, real = len(is_argument), np.flatnonzero(is_argument)
    yield np.zeros(2 * count + 2)
    for landmark, size in itertools.product([*real, count], range(1, count + 1)):
        for trajectors in itertools.combinations(set(real) - {landmark}, size):
            yield np.r_[1, np.isin(np.arange(count), trajectors), np.arange(count + 1) == landmark]


decode, hinge = jax.jit(decoding.decode), jax.jit(decoding.compute_hinge_loss)


@given(st.integers(0, 10_000), st.integers(0, 4))
def test_decoding_and_hinge_match_brute_force(seed, arguments):
    rng, is_argument = np.random.default_rng(seed), np.arange(4) < arguments
    scores, structures = rng.normal(size=10), np.array(list(enumerate_structures(is_argument)))
    gold = rng.choice(structures)

    def to_parts(flat):
        return Parts(flat[0], flat[1:5], flat[5:])

    assert (
        np.hstack(decode(to_parts(scores), is_argument))
        == structures[(structures @ scores).argmax()]
    ).all()
    costs = (structures > gold).sum(axis=1) + decoding.MISS_COST * (structures < gold).sum(axis=1)
    expected = (structures @ scores + costs).max() - gold @ scores
    assert hinge(to_parts(scores), is_argument, to_parts(gold > 0)) == pytest.approx(
        expected, abs=1e-5
    )


def test_paired_bootstrap_width():
    rng = np.random.default_rng(0)
    before = rng.random(2000) < 0.5
    after = before | (rng.random(2000) < 0.1)

    def resample(is_correct):  # one prediction and one gold triplet a line, so F1 is the accuracy
        return gains.resample(
            np.tile(np.c_[is_correct, np.ones((2000, 2))][None, :, None], (2, 1, 4, 1))
        )

    mean, low, high = gains.compute_gain(resample(after), resample(before))
    changes = after.astype(int) - before
    assert mean == pytest.approx(changes.mean())
    assert high - low == pytest.approx(2 * 1.96 * changes.std() / 2000**0.5, rel=0.1)
