"""Locating a pretrained model, in a directory or on the Hugging Face Hub, and reading its files."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401, as the import registers bfloat16 with NumPy
import msgspec
import numpy as np
import safetensors
from huggingface_hub import constants

from situated_jax.errors import InputError
from situated_jax.io import checksums
from situated_jax.io.paths import as_path
from situated_jax.io.text import read_text

WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
DOWNLOADED = ["config.json", "tokenizer.json", WEIGHTS, SHARD_INDEX, "model-*-of-*.safetensors"]
MAX_TIMEOUT_SECONDS = 86_400
FLOAT_DTYPES = ("BF16", "F16", "F32", "F64")  # other dtypes are quantised, and need scales


class Pin(NamedTuple):
    """The repository commit that the documented results use, and its `compute_checksum`."""

    revision: str
    checksum: str


PINS = {
    "FacebookAI/roberta-base": Pin(
        "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
        "06413cb066afd8a20776a686c02fcf7ac490f65f8e28b1b72144d0ae15d1797f",
    ),
    "HuggingFaceTB/SmolLM2-135M": Pin(
        "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
        "d85fb73bb707f69f5c458da512b2cd1f54395679b946ee398b057d82d314101e",
    ),
    "sentence-transformers/all-MiniLM-L6-v2": Pin(
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        "0147dd92681809c0954171a67837492ba20d4d34a546188d327e4ed1c3fd67e1",
    ),
}


class _ShardIndex(msgspec.Struct):
    weight_map: dict[str, str]


def locate(name: str) -> Path:
    """Returns the directory `name`, or else that of the Hub repository, downloading it once.

    A model in the Hub's cache is used with no network call.
    """
    directory = as_path(name)
    if not directory.is_dir():
        directory = _find_in_cache(name) or _download(name)
    if missing := _list_missing_files(directory):
        raise InputError(f"{name}: has no {missing[0]}")
    return directory


def _list_files(directory: Path) -> list[str]:
    return ["config.json", "tokenizer.json", *_list_weight_files(directory)]


def _list_weight_files(directory: Path) -> list[str]:
    index = directory / SHARD_INDEX
    if (directory / WEIGHTS).is_file() or not index.is_file():
        return [WEIGHTS]
    try:
        shards = msgspec.json.decode(read_text(index, limit_mb=10), type=_ShardIndex).weight_map
    except msgspec.DecodeError as error:
        raise InputError(f"{index}: {error}") from None
    return sorted(set(shards.values()))


def _list_missing_files(directory: Path) -> list[str]:
    return [name for name in _list_files(directory) if not (directory / name).is_file()]


def _find_in_cache(repository: str) -> Path | None:
    """Reads the cache's documented layout, since importing the Hub's client takes half a second."""
    cache = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    if repository in PINS:
        revision = PINS[repository].revision
    elif (main := cache / "refs" / "main").is_file():
        revision = main.read_text().strip()
    else:
        return None
    directory = cache / "snapshots" / revision
    return None if _list_missing_files(directory) else directory


def _download(repository: str) -> Path:
    from unittest import mock

    from huggingface_hub import errors, snapshot_download

    # httpcore2 overflows on a timeout above 2**31 ms. The Hub's client prefers these environment
    # settings to its arguments, so they are clipped for the duration of the download.
    timeouts: dict[str, Any] = {
        name: min(getattr(constants, name), MAX_TIMEOUT_SECONDS)
        for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
    }
    revision = PINS[repository].revision if repository in PINS else None
    try:
        with mock.patch.multiple(constants, **timeouts):
            return Path(snapshot_download(repository, revision=revision, allow_patterns=DOWNLOADED))
    except errors.GatedRepoError:
        raise InputError(f"{repository}: the repository is gated; run `hf auth login`") from None
    except errors.RepositoryNotFoundError, errors.HFValidationError:
        raise InputError(
            f"{repository}: no such directory, and Hugging Face has no such public model"
        ) from None
    except Exception as error:  # the Hub, its HTTP client and the file system share no base class
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"{repository}: not in the cache, and the download from Hugging Face failed "
            f"({reason}); check the connection, and try again"
        ) from None


def compute_checksum(directory: Path) -> str:
    """Returns the SHA-256 of the model's configuration, tokenizer and weights.

    A pinned model's is not computed here, since `open_weights` verifies it.
    """
    return _get_pinned_checksum(directory) or _hash_files(directory)


def _get_pinned_checksum(directory: Path) -> str | None:
    return dict(PINS.values()).get(directory.name)


def _hash_files(directory: Path) -> str:
    paths = (directory / name for name in _list_files(directory))
    return checksums.combine_checksums(map(checksums.compute_checksum, paths))


def _verify_pinned_checksum(directory: Path) -> None:
    if (expected := _get_pinned_checksum(directory)) and _hash_files(directory) != expected:
        raise InputError(
            f"{directory}: the model's files have the wrong checksum; "
            f"delete {directory.parents[1]} to download them again"
        )


def read_tokenizer(directory: Path) -> str:
    """Returns the text of tokenizer.json."""
    return read_text(directory / "tokenizer.json", limit_mb=100)


@dataclasses.dataclass(frozen=True)
class WeightReader:
    """Reads arrays from a model's open safetensors files."""

    directory: Path
    locations: dict[str, tuple[Any, str]]  # each array's file, and its key in that file

    def __contains__(self, name: str) -> bool:
        return name in self.locations

    def read(self, name: str, keep_bfloat16: bool = False) -> np.ndarray:
        """Returns the array `name` in float32, or in its stored bfloat16 if `keep_bfloat16`."""
        if name not in self:
            raise InputError(f"{self.directory}: the model has no weights {name!r}")
        file, key = self.locations[name]
        if (dtype := file.get_slice(key).get_dtype()) not in FLOAT_DTYPES:
            raise InputError(
                f"{self.directory}: {key!r} has dtype {dtype}; quantised models are not supported"
            )
        array = file.get_tensor(key)
        return array if keep_bfloat16 and dtype == "BF16" else array.astype(np.float32, copy=False)


@contextlib.contextmanager
def open_weights(directory: Path, rename: Callable[[str], str] = str) -> Iterator[WeightReader]:
    """Yields a reader of the model's arrays, by their names after `rename`.

    A pinned model's checksum is verified in a second thread, and a mismatch is raised on exit.
    """
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(pool.submit(_verify_pinned_checksum, directory).result)
        locations: dict[str, tuple[Any, str]] = {}
        try:
            for shard in _list_weight_files(directory):
                file = stack.enter_context(safetensors.safe_open(directory / shard, "np"))
                locations |= {rename(key): (file, key) for key in file.keys()}  # noqa: SIM118
            yield WeightReader(directory, locations)
        except safetensors.SafetensorError as error:
            raise InputError(f"{directory}: the model's weights cannot be read ({error})") from None
