"""A trained model in one safetensors file, with a JSON header and a checksum."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from situated_jax.errors import InputError
from situated_jax.io.checksums import combine_checksums, compute_checksum
from situated_jax.io.outputs import write_output
from situated_jax.io.paths import BUNDLED, PathLike, as_path
from situated_jax.nn.params import Params


class _Envelope(msgspec.Struct):
    format: int
    checksum: str | None = None  # absent from the files of 0.4.0


class FileFormat(NamedTuple):
    """One type of model file. Reading a file executes no code."""

    key: str  # the safetensors metadata key of the JSON header
    version: int
    written_by: str  # the command that writes such files, for error messages

    def locate(self, name: PathLike, bundled_path: Path) -> Path:
        """Returns the existing file at the path `name`, or `bundled_path` for "shipped"."""
        path = bundled_path if name == BUNDLED else as_path(name)
        if not path.is_file():
            raise InputError(f"{path}: no such file; `{self.written_by}` writes one")
        return path

    def serialize(self, header: msgspec.Struct, weights: Params) -> bytes:
        """Returns the content of a file that holds `header` and the pytree `weights`."""
        arrays = {
            jax.tree_util.keystr(keys, simple=True, separator="/"): np.ascontiguousarray(array)
            for keys, array in jax.tree.leaves_with_path(weights)
        }
        fields = {"format": self.version} | msgspec.to_builtins(header)
        text = msgspec.json.encode(fields | {"checksum": _hash_content(fields, arrays)}).decode()
        return safetensors.numpy.save(arrays, {self.key: text})

    def write(self, path: Path, header: msgspec.Struct, weights: Params) -> None:
        """Writes the file through the protected output writer."""
        write_output(path, self.serialize(header, weights))

    def read[T](self, path: Path, header_class: type[T]) -> tuple[T, Params]:
        """Returns the file's header and weights, after verifying their checksum."""
        try:
            with safetensors.safe_open(path, "np") as file:
                text = (file.metadata() or {}).get(self.key, "")
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            envelope = msgspec.json.decode(text, type=_Envelope)
            if envelope.format > self.version:
                raise InputError(f"{path}: format {envelope.format} needs a newer situated_jax")
            fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            fields.pop("checksum", None)
            if envelope.checksum is not None and envelope.checksum != _hash_content(fields, arrays):
                raise InputError(f"{path}: damaged, as its content does not match its checksum")
            header = msgspec.json.decode(msgspec.json.encode(fields), type=header_class)
            return header, _unflatten(arrays)
        except safetensors.SafetensorError, msgspec.DecodeError:
            raise InputError(f"{path}: damaged, or not written by `{self.written_by}`") from None


def _hash_content(fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    keys = sorted(arrays)
    specs = [(key, arrays[key].dtype.name, arrays[key].shape) for key in keys]
    array_checksums = (compute_checksum(arrays[key].tobytes()) for key in keys)
    header_checksum = compute_checksum(msgspec.json.encode([fields, specs]))
    return combine_checksums([header_checksum, *array_checksums])


def _unflatten(arrays: dict[str, np.ndarray]) -> Params:
    """Converts {"a/b": array} to {"a": {"b": array}}, without the import time of Flax."""
    tree: Params = {}
    for path, array in arrays.items():
        *parents, name = path.split("/")
        subtree = tree
        for parent in parents:
            subtree = subtree.setdefault(parent, {})
        subtree[name] = array
    return tree
