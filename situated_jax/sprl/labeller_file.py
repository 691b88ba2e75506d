"""The labeller file: safetensors, with the model's name and assets in its header."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from situated_jax.errors import InputError
from situated_jax.io.atomic import write_bytes_atomically
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.paths import PathLike
from situated_jax.nn import weight_files
from situated_jax.nn.params import Params
from situated_jax.sprl.config import FAST

BUNDLED_FILE = Path(__file__).parent / "bundled" / "default.safetensors"
FAST_FILE = BUNDLED_FILE.with_name("fast.safetensors")
# Version 2 adds an adapter's optional weights "params/schemes" and "scheme_calibration".
FORMAT = weight_files.FileFormat("situated_jax.sprl", version=2, written_by="situated sprl export")


class StoredLabeller(NamedTuple):
    """Everything that labelling needs, except an adapter's pretrained encoder."""

    model: str
    assets: object  # decoded JSON
    weights: Params

    def convert_assets[T](self, assets_class: type[T]) -> T:
        """Returns the assets as an instance of `assets_class`."""
        try:
            return msgspec.convert(self.assets, assets_class)
        except msgspec.ValidationError as error:
            raise InputError(f"the labeller is damaged ({error})") from None


class _Header(msgspec.Struct):
    model: str
    assets: object


def locate_labeller(name: PathLike) -> Path:
    """Returns the existing file for a value of --labeller: a path, "shipped" or "fast"."""
    return FAST_FILE if name == FAST else FORMAT.locate(name, BUNDLED_FILE)


def write_labeller(labeller: StoredLabeller, path: Path) -> None:
    """Writes `labeller` through the protected output writer."""
    FORMAT.write(path, _Header(labeller.model, labeller.assets), labeller.weights)


def write_unprotected(labeller: StoredLabeller, path: Path) -> None:
    """Writes `labeller` atomically, into a cache or another directory that a program owns."""
    content = FORMAT.serialize(_Header(labeller.model, labeller.assets), labeller.weights)
    write_bytes_atomically(path, content)


def read_labeller(name: PathLike) -> StoredLabeller:
    """Reads the file that `locate_labeller` returns for `name`, and verifies its checksum."""
    header, weights = FORMAT.read(locate_labeller(name), _Header)
    return StoredLabeller(header.model, header.assets, weights)


def read_adapter(name: PathLike) -> StoredLabeller:
    """Reads a labeller to continue training from, which must be an adapter."""
    labeller = read_labeller(name)
    if labeller.model != "adapter":
        raise InputError(
            f"{name}: holds the {labeller.model} model; only an adapter trains further"
        )
    return labeller


def compute_adapter_checksum(name: PathLike) -> str:
    """Returns the SHA-256 of an adapter's file, after validating the file."""
    read_adapter(name)
    return compute_checksum(locate_labeller(name))
