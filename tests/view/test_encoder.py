import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from situated_jax.view import sentence_encoder

from references import padded_lstm

WORDS, SIZE, UNITS, STEPS, BATCH = 400, 5, 6, 12, 40
RNG = np.random.default_rng(0)
WEIGHTS = sentence_encoder.Weights(
    *(
        jnp.asarray(RNG.normal(scale=0.5, size=shape), jnp.float32)
        for shape in ((WORDS, SIZE), (SIZE, 4 * UNITS), (UNITS, 4 * UNITS), (4 * UNITS,))
    )
)
PROBE = RNG.normal(size=(BATCH, UNITS)).astype(np.float32)


@functools.partial(jax.jit, static_argnames=("encode", "options"))
def compute_outputs_and_gradients(encode, tokens, options=()):
    with jax.default_matmul_precision("highest"):
        outputs, pull_back = jax.vjp(lambda weights: encode(weights, tokens, *options), WEIGHTS)
        return outputs, pull_back(PROBE)


def sample_captions(shortest, longest, words=WORDS):
    rng = np.random.default_rng(0)
    lengths = rng.integers(shortest, longest + 1, (BATCH, 1))
    return rng.integers(1, words, (BATCH, STEPS)) * (np.arange(STEPS) >= STEPS - lengths)


assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=2e-5)


def encode_final_state(weights, tokens):
    final, _ = sentence_encoder.encode(weights, tokens)
    return final.hidden


@pytest.mark.parametrize("words", [2, 4, WORDS])  # one word only; many repeats; few
@pytest.mark.parametrize(
    ("shortest", "longest"), [(0, 0), (1, 1), (0, 5), (7, 7), (9, 12), (12, 12)]
)
def test_outputs_and_gradients_equal_reference(shortest, longest, words):
    tokens = sample_captions(shortest, longest, words)
    expected = compute_outputs_and_gradients(padded_lstm.encode, tokens)
    bucket_length = 7 if longest <= 7 else STEPS
    actual = compute_outputs_and_gradients(
        sentence_encoder.encode_for_training, tokens, (bucket_length, "float32")
    )
    jax.tree.map(assert_close, actual, expected)
    jax.tree.map(assert_close, compute_outputs_and_gradients(encode_final_state, tokens), expected)


def test_bfloat16_error_is_bounded():
    tokens = sample_captions(3, STEPS)
    expected = compute_outputs_and_gradients(padded_lstm.encode, tokens)
    actual = compute_outputs_and_gradients(
        sentence_encoder.encode_for_training, tokens, (STEPS, "bfloat16")
    )
    for array, exact in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert array.dtype == np.float32
        assert 1e-4 < np.linalg.norm(array - exact) / np.linalg.norm(exact) < 2e-2
