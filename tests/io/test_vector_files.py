import logging

import numpy as np
import pytest

from situated_jax import InputError
from situated_jax.io.vector_files import read_vectors, write_vectors

WORDS = ["cat", "café", "猫"]
MATRIX = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
NAMES = ["v.txt", "v.txt.gz", "v.bin", "v.bin.gz"]


@pytest.mark.parametrize("name", NAMES)
def test_round_trip_after_rename(tmp_path, name):
    write_vectors(tmp_path / name, WORDS, MATRIX)
    words, vectors = zip(*read_vectors((tmp_path / name).rename(tmp_path / "other")), strict=True)
    assert (list(words), np.stack(vectors).tolist()) == (WORDS, MATRIX.tolist())


@pytest.mark.parametrize("name", NAMES)
def test_gensim_interoperability(gensim, tmp_path, name):
    write_vectors(path := str(tmp_path / name), WORDS, MATRIX)
    reference = gensim.KeyedVectors.load_word2vec_format(path, binary=".bin" in name)
    assert (reference.index_to_key, reference.vectors.tolist()) == (WORDS, MATRIX.tolist())
    reference.save_word2vec_format(path, binary=".bin" in name)
    assert dict(read_vectors(path))["猫"].tolist() == MATRIX[2].tolist()


@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_invalid_utf8_word_is_skipped(tmp_path, caplog, name):
    write_vectors(path := tmp_path / name, WORDS, MATRIX)
    path.write_bytes(path.read_bytes().replace("猫".encode(), "猫".encode()[:2]))
    with caplog.at_level(logging.INFO):
        assert list(dict(read_vectors(path))) == ["cat", "café"]
    assert "skipped 1 words" in caplog.text


def test_truncated_binary_raises(tmp_path):
    write_vectors(path := tmp_path / "v.bin", WORDS, MATRIX)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match="declares 3 words, and it has 2"):
        list(read_vectors(path))
