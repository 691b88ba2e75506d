"""Format 3 of a checkpoint: one safetensors file, in which every tensor has a row for each run.

The tensors are `state/PATH`, `curves/METRIC`, `seconds` and `seeds`. Each row has its own checksum,
so that one run of a large batch is read and verified without the others. Only a failed checksum or
an invalid header proves damage; any other error leaves the file as it is.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import ml_dtypes  # noqa: F401, as it registers bfloat16 with NumPy
import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from situated_jax.errors import InputError
from situated_jax.io.atomic import replace_atomically
from situated_jax.io.checksums import combine_checksums, compute_checksum

type Placement = Literal["cpu", "accelerator"]


class Header(msgspec.Struct, frozen=True):
    """The metadata of a checkpoint.

    Attributes:
      structure: The state as nested dicts and lists, with a tensor's name at each leaf.
      metrics: The names of the learning curves, in order.
      placement: Where `--seed_axis=auto` chose to train, if there was a choice.
      format: The version of this file format.
    """

    structure: Any
    metrics: list[str]
    placement: Placement | None
    format: int = 3


class DamagedCheckpointError(InputError):
    """A checkpoint's bytes differ from those that were written."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: this checkpoint is damaged; delete it and train again")


def write_checkpoint(path: Path, header: Header, tensors: Mapping[str, np.ndarray]) -> None:
    """Writes a checkpoint atomically.

    Args:
      path: The file.
      header: Its metadata.
      tensors: Arrays with a leading axis of runs, including `seeds`.

    Raises:
      OSError: The file cannot be written.
    """
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    encoded_header = msgspec.json.encode(header).decode()
    checksums = " ".join(_compute_row_checksums(encoded_header, tensors))
    with replace_atomically(path) as temporary_path:
        temporary_path.touch()
        default_mode = temporary_path.stat().st_mode
        try:
            metadata = {"header": encoded_header, "checksums": checksums}
            safetensors.numpy.save_file(tensors, temporary_path, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"{path}: cannot be written ({error})") from error
        temporary_path.chmod(default_mode)  # safetensors ignores the umask


def read_checkpoint(path: Path, rows: Sequence[int]) -> tuple[Header, dict[str, np.ndarray]]:
    """Reads and verifies the given rows, which must be in ascending order."""
    span, offsets = slice(rows[0], rows[-1] + 1), np.subtract(rows, rows[0])
    with _open_checkpoint(path) as (file, header):
        encoded_header, checksums = file.metadata()["header"], file.metadata()["checksums"].split()
        if len(checksums) < span.stop:
            raise DamagedCheckpointError(path)
        tensors = {name: file.get_slice(name)[span] for name in file.offset_keys()}
    if len(rows) < span.stop - span.start:
        tensors = {name: tensor[offsets] for name, tensor in tensors.items()}
    if _compute_row_checksums(encoded_header, tensors) != [checksums[row] for row in rows]:
        raise DamagedCheckpointError(path)
    return header, tensors


def read_summary(path: Path) -> tuple[Header, dict[str, np.ndarray]]:
    """Reads the header and each run's curves by metric, without verifying the checksums."""
    with _open_checkpoint(path) as (file, header):
        return header, {metric: file.get_tensor(f"curves/{metric}") for metric in header.metrics}


@contextlib.contextmanager
def _open_checkpoint(path: Path) -> Iterator[tuple[Any, Header]]:
    path.open("rb").close()  # safetensors reports every failure to open as a missing file
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if not metadata.keys() >= {"header", "checksums"}:
                raise DamagedCheckpointError(path)
            yield file, msgspec.json.decode(metadata["header"], type=Header)
    except safetensors.SafetensorError, msgspec.DecodeError:
        raise DamagedCheckpointError(path) from None


def _compute_row_checksums(encoded_header: str, tensors: Mapping[str, np.ndarray]) -> list[str]:
    names = sorted(tensors)
    specs = [(name, tensors[name].dtype.name, tensors[name].shape[1:]) for name in names]
    header_checksum = compute_checksum(msgspec.json.encode([encoded_header, specs]))
    row_count = len(tensors[names[0]])
    row_bytes = [tensors[name].reshape(row_count, -1).view(np.uint8) for name in names]
    return [
        combine_checksums(
            [header_checksum, *(compute_checksum(rows[row].data) for rows in row_bytes)]
        )
        for row in range(row_count)
    ]
