import numpy as np
import pytest
from jaxtyping import Array, Float

from situated_jax.nn.pretrained import llama


def test_inconsistent_axes_fail():
    with pytest.raises(AssertionError, match="output of compute_log_normaliser is not Float"):
        llama.compute_log_normaliser(np.ones((2, 3)), np.ones((5, 4)))


def test_incorrect_result_shape_fails():
    def sum_rows(matrix: Float[Array, "rows columns"]) -> Float[Array, " rows"]:
        return matrix.sum(axis=0)

    with pytest.raises(AssertionError, match="return of"):
        sum_rows(np.ones((2, 3)))
