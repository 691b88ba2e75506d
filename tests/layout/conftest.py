import pytest

from situated_jax import layout


@pytest.fixture(scope="session")
def model():
    return layout.load()
