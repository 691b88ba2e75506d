import functools

import jax
import numpy as np
import pytest

from situated_jax.nn.pretrained import bert, int8

ARCHITECTURE = bert.Architecture(1, 1, size=128, inner_size=256, heads=2, layers=1, epsilon=1e-5)
SENTENCES = np.arange(256).reshape(4, 64) // 16
apply_layer = jax.jit(functools.partial(int8.apply_layer, ARCHITECTURE))


def sample_states(seed):
    """Returns states with RoBERTa's outliers: one unit has a large mean, one a large variance."""
    states = np.random.default_rng(seed).standard_normal((4, 64, 128), np.float32)
    states[..., 0] += 50
    states[..., 1] *= 30
    return states


@pytest.fixture(scope="module")
def exact():
    rng = np.random.default_rng(0)
    shapes = dict.fromkeys(("query", "key", "value", "attended"), (128, 128))
    shapes |= {"widen": (128, 256), "narrow": (256, 128)}
    layer = {
        name: {"kernel": rng.normal(0, 0.1, shape), "bias": rng.normal(0, 0.1, shape[1])}
        for name, shape in shapes.items()
    }
    for name in int8.PROJECTIONS:
        layer[name]["kernel"][:2] /= 30
    layer["widen"]["kernel"][:, 0] = 0  # a column with no range
    norm = {"scale": np.ones(128), "bias": np.zeros(128)}
    return jax.tree.map(np.float32, layer | {"attended_norm": norm, "norm": norm})


@pytest.fixture(scope="module")
def quantised(exact):
    return int8.quantise(ARCHITECTURE, exact, sample_states(1), SENTENCES)[0]


def test_linear_is_accurate_with_outlier_units(exact, quantised):
    inputs = sample_states(2).reshape(-1, 128)
    expected = inputs @ exact["value"]["kernel"] + exact["value"]["bias"]
    errors = jax.jit(int8.apply_linear)(quantised["value"], inputs) - expected
    assert quantised["value"]["kernel"].dtype == np.int8
    assert np.mean(np.square(errors)) ** 0.5 < 0.015 * expected.std()


def test_products_equal_with_and_without_vnni(quantised, monkeypatch):
    inputs, outputs = sample_states(2).reshape(-1, 128), []
    for has_vnni in (True, False):
        monkeypatch.setattr(int8, "_has_vnni", lambda result=has_vnni: result)
        outputs.append(jax.jit(functools.partial(int8.apply_linear, quantised["value"]))(inputs))
    np.testing.assert_allclose(*outputs, atol=1e-5)


def test_layer_approximates_float32(exact, quantised):
    _, expected = int8.quantise(ARCHITECTURE, exact, sample_states(2), SENTENCES)
    errors = np.subtract(apply_layer(quantised, sample_states(2), SENTENCES), expected)[..., 2:]
    assert np.mean(errors**2) ** 0.5 < 0.03 * np.std(np.asarray(expected)[..., 2:])


@pytest.mark.parametrize("shift", [1, 7, 33])
def test_output_is_independent_of_packing(quantised, shift):
    sentence, outputs = sample_states(2)[0, :23], []
    for offset in (0, shift):
        rows, segment_ids = sample_states(3 + offset), np.zeros_like(SENTENCES)
        rows[0, offset : offset + 23], segment_ids[0, offset : offset + 23] = sentence, 1
        outputs.append(
            np.asarray(apply_layer(quantised, rows, segment_ids))[0, offset : offset + 23]
        )
    np.testing.assert_array_equal(*outputs)
