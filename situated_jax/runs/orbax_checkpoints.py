"""Reading the Orbax checkpoints of formats 1 and 2, each of which holds one run.

Only a failed checksum proves damage. Any other error may have another cause, such as a lack of
memory or another version of Orbax, and leaves the checkpoint as it is.
"""

import contextlib
import threading
import zlib
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
import orbax.checkpoint as ocp

from situated_jax.errors import InputError
from situated_jax.runs.checkpoint_format import DamagedCheckpointError
from situated_jax.runs.progress import Progress
from situated_jax.runs.run import Run

CHECKSUMS_NAME = "checksums.json"  # format 2: the CRC-32 of each of Orbax's files
_ORBAX_LOCK = threading.Lock()  # Orbax numbers its operations with process-wide counters


def read_orbax_checkpoint(path: Path, run: Run) -> Progress:
    """Reads and verifies the checkpoint of `run`, whose state is nested dicts and lists."""
    _verify_files(path)
    try:
        state, metadata = _restore(path.absolute())
        points, seconds = metadata["curves"], metadata["seconds"]
    except MemoryError, PermissionError:
        raise
    except Exception as error:  # Orbax reports most causes as a bare Exception
        raise InputError(
            f"{path}: this checkpoint cannot be read ({_format_root_cause(error)}), and is left "
            "as it is; try again or, if you know it to be damaged, delete it"
        ) from error
    # Format 1 may have a checksum of the arrays. It is a sum, so that their order is irrelevant.
    checksum = sum(zlib.crc32(np.ascontiguousarray(leaf).data) for leaf in jax.tree.leaves(state))
    if metadata.get("checksum", checksum) != checksum:
        raise DamagedCheckpointError(path)
    metrics = dict.fromkeys(metric for point in points for metric in point)
    curves = {name: np.array([[point.get(name, np.nan) for point in points]]) for name in metrics}
    stacked_state = jax.tree.map(lambda leaf: np.asarray(leaf)[None], state)
    return Progress((run,), len(points), stacked_state, curves, np.array([seconds], float))


def _restore(path: Path) -> tuple[Any, dict[str, Any]]:
    """Returns the state and the custom metadata, without waiting for any other host."""
    host = jax.process_index()
    options = ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=options)
    with (
        _ORBAX_LOCK,
        contextlib.closing(ocp.Checkpointer(handler, multiprocessing_options=options)) as reader,
    ):
        return reader.restore(path), reader.metadata(path).custom_metadata


def _verify_files(path: Path) -> None:
    try:
        listing = (path / CHECKSUMS_NAME).read_bytes()
    except FileNotFoundError:
        return
    try:
        expected = msgspec.json.decode(listing, type=dict[str, int])
        actual = {name: zlib.crc32((path / name).read_bytes()) for name in expected}
    except msgspec.DecodeError, UnicodeDecodeError, FileNotFoundError:
        raise DamagedCheckpointError(path) from None
    if actual != expected:
        raise DamagedCheckpointError(path)


def _format_root_cause(error: BaseException) -> str:
    """Omits the source locations that TensorStore appends."""
    while error.__cause__:
        error = error.__cause__
    return str(error).partition(" [")[0].partition("\n")[0][:300] or type(error).__name__
