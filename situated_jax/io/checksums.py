"""SHA-256 checksums of bytes and files."""

import hashlib
import io
from collections.abc import Iterable
from typing import IO

from situated_jax.errors import InputError
from situated_jax.io.paths import PathLike, as_path

_BLOCK_BYTES = 2**20


def compute_checksum(source: bytes | memoryview | PathLike | IO[bytes] | io.BufferedIOBase) -> str:
    """Computes a SHA-256 checksum.

    Args:
      source: Bytes, the path of a file, or an open binary file, which is read to its end.

    Returns:
      The digest in hexadecimal.

    Raises:
      InputError: `source` is a path that cannot be read.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return hashlib.sha256(source).hexdigest()
    if hasattr(source, "read"):
        digest = hashlib.sha256()
        while block := source.read(_BLOCK_BYTES):
            digest.update(block)
        return digest.hexdigest()
    try:
        with as_path(source).open("rb") as file:
            return compute_checksum(file)
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None


def combine_checksums(checksums: Iterable[str]) -> str:
    """Returns the checksum of the concatenated binary digests, which depends on their order."""
    return compute_checksum(bytes.fromhex("".join(checksums)))
