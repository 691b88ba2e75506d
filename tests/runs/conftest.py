import pytest

from situated_jax.runs import scheduling


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    """Trains runs in parallel, even in a worker that has one core."""
    monkeypatch.setattr(scheduling, "get_core_count", lambda: 2)
