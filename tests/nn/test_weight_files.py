import json

import msgspec
import numpy as np
import pytest
import safetensors.numpy

from situated_jax import InputError
from situated_jax.nn.weight_files import FileFormat

FORMAT = FileFormat("test", version=1, written_by="situated test export")
WEIGHTS = {"layer": {"kernel": np.arange(1, 7, dtype=np.float32).reshape(2, 3)}}


class Header(msgspec.Struct):
    name: str
    threshold: float


HEADER = Header("café", 1e-7)


def read_content(path):
    header, weights = FORMAT.read(path, Header)
    return header, {name: layer["kernel"].tolist() for name, layer in weights.items()}


def test_every_corrupted_byte_is_rejected_or_harmless(tmp_path):
    FORMAT.write(path := tmp_path / "model.safetensors", HEADER, WEIGHTS)
    expected = HEADER, {"layer": [[1, 2, 3], [4, 5, 6]]}
    assert read_content(path) == expected
    content, rejected_count = path.read_bytes(), 0
    for index, byte in enumerate(content):
        path.write_bytes(content[:index] + bytes([byte ^ 1]) + content[index + 1 :])
        try:
            assert read_content(path) == expected
        except InputError:
            rejected_count += 1
    assert rejected_count >= len(content) - len("checksum")


def test_file_without_checksum_opens(tmp_path):
    header = json.dumps({"format": 1, "name": "old", "threshold": 0.5})
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({"layer/kernel": np.ones(1)}, path, {"test": header})
    assert read_content(path) == (Header("old", 0.5), {"layer": [1]})


def test_newer_format_is_rejected(tmp_path):
    FORMAT._replace(version=2).write(path := tmp_path / "model.safetensors", HEADER, WEIGHTS)
    with pytest.raises(InputError, match="format 2 needs a newer"):
        FORMAT.read(path, Header)
