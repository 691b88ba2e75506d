import contextlib
import sqlite3

import numpy as np
import platformdirs
import pytest

from situated_jax.nn.pretrained import output_cache
from situated_jax.nn.pretrained.language_model import LanguageModel

TEXTS = ["the boy will eat", "she saw the cake", "the boy will eat"]


@pytest.fixture
def cache_path(tmp_path, monkeypatch):
    monkeypatch.delenv(output_cache.PATH_VARIABLE, raising=False)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path)
    return tmp_path / "language_model.sqlite"


@pytest.fixture
def is_cache_hit(toy_language_model, cache_path):
    """Checks a new instance's outputs, and returns whether it left the model unloaded."""
    reference = LanguageModel(str(toy_language_model))

    def run(texts=TEXTS, depth=0.5):
        cached = output_cache.CachedLanguageModel(str(toy_language_model))
        scores = reference.compute_log_probabilities(texts)
        np.testing.assert_allclose(cached.compute_log_probabilities(texts), scores, atol=1e-4)
        states = reference.compute_last_states(texts, depth)
        np.testing.assert_allclose(cached.compute_last_states(texts, depth), states, atol=1e-4)
        return "model" not in vars(cached)

    return run


def test_only_new_inputs_load_model(is_cache_hit, cache_path):
    assert [is_cache_hit(), is_cache_hit(), is_cache_hit(TEXTS[1:])] == [False, True, True]
    assert not is_cache_hit([*TEXTS, "look at"])
    assert not is_cache_hit(depth=1.0)
    assert b"cake" not in cache_path.read_bytes()


def test_damaged_entry_is_recomputed(is_cache_hit, cache_path):
    is_cache_hit()
    with contextlib.closing(sqlite3.connect(cache_path)) as database, database:
        database.execute("UPDATE outputs SET value = zeroblob(length(value))")
    assert [is_cache_hit(), is_cache_hit()] == [False, True]


def test_damaged_database_is_rebuilt(is_cache_hit, cache_path):
    cache_path.write_bytes(b"damaged" * 1000)
    assert [is_cache_hit(), is_cache_hit()] == [False, True]


def test_empty_variable_disables_cache(is_cache_hit, cache_path, monkeypatch):
    monkeypatch.setenv(output_cache.PATH_VARIABLE, "")
    assert [is_cache_hit(), is_cache_hit(), cache_path.exists()] == [False, False, False]
