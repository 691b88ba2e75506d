import numpy as np
import pytest
from flax import nnx

from situated_jax.nn.recurrent import GRU


@pytest.mark.parametrize("batch_shape", [(), (3,)])
def test_step_matches_flax_cell(batch_shape):
    rng = np.random.default_rng(0)
    gru, reference = GRU(3, 4, nnx.Rngs(0)), nnx.GRUCell(3, 4, rngs=nnx.Rngs(1))
    gru.inward.bias[...] = rng.normal(size=12).astype(np.float32)
    reference.dense_i, reference.dense_h = gru.inward, gru.recurrent
    state, inputs = (rng.random((*batch_shape, size), np.float32) for size in (4, 3))
    expected, _ = reference(state, inputs)
    np.testing.assert_allclose(gru.step(state, gru.project(inputs)), expected, atol=1e-6)
