import jax
import numpy as np
import optax
import pytest
from flax import nnx

from situated_jax import view

SHAPE = view.Shape(words=9, embedding_size=4, lstm_size=6, slots=2)
TOKENS = np.array([[0, 0, 2, 3], [0, 4, 5, 6], [0, 0, 0, 7]])
LABELS = np.array([[1, 0, 1], [2, 1, 0], [0, 1, -1]])


def test_module_trains_in_an_nnx_loop_within_the_norm_constraint():
    model = view.View(SHAPE, nnx.Rngs(0))
    transformation = optax.chain(optax.adam(0.05), view.project_neurons())
    optimiser = nnx.Optimizer(model, transformation, wrt=nnx.Param)

    @nnx.jit
    def train_step(model, optimiser):
        optimiser.update(model, nnx.grad(lambda m: view.compute_loss(m(TOKENS), LABELS))(model))

    for _ in range(40):
        train_step(model, optimiser)
    predicted = jax.vmap(view.decode_jointly, (0, None))(model(TOKENS), np.ones(2, bool))
    scores = view.score_captions(predicted, LABELS)
    np.testing.assert_array_equal(scores, [[1, 1, 1], [1, 1, 1], [1, 1, np.nan]])
    for layer in model.mlp.values():
        assert np.linalg.norm(layer.kernel[...], axis=0).max() == pytest.approx(1, abs=1e-5)


def test_forward_is_causal_under_vmap_over_seeds():
    @jax.jit
    @jax.vmap
    def run_seed(key):
        params = view.init_params(SHAPE, key)
        return view.forward(SHAPE, params, TOKENS), view.forward(SHAPE, params, TOKENS[:, :3])

    full, prefix = run_seed(jax.random.split(jax.random.key(0), 2))
    assert full.hidden.shape == (2, 3, 4, 6)
    np.testing.assert_allclose(full.hidden[:, :, 2], prefix.sentences, atol=1e-6)
    np.testing.assert_array_equal(full.hidden[:, :, 3], full.sentences)
    np.testing.assert_array_equal(full.embeddings[0].any(axis=-1), TOKENS != 0)
    assert not np.allclose(full.outputs[0], full.outputs[1])
