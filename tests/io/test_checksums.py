import hashlib
import io

import pytest

from situated_jax import InputError
from situated_jax.io.checksums import combine_checksums, compute_checksum

ABC_SHA256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180-2


def test_checksum_of_each_source_type(tmp_path):
    (path := tmp_path / "a").write_bytes(b"abc")
    assert set(map(compute_checksum, [b"abc", path, str(path), io.BytesIO(b"abc")])) == {ABC_SHA256}
    with pytest.raises(InputError, match="b: No such file"):
        compute_checksum(tmp_path / "b")


def test_combined_checksum_hashes_binary_digests():
    expected = hashlib.sha256(hashlib.sha256(b"a").digest() + hashlib.sha256(b"b").digest())
    assert combine_checksums(map(compute_checksum, [b"a", b"b"])) == expected.hexdigest()
