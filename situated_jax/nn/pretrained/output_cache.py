"""A disk cache of a language model's outputs by text, so that a rerun need not load the model."""

import contextlib
import functools
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import platformdirs
from jaxtyping import Float

from situated_jax import __version__
from situated_jax.io.checksums import compute_checksum
from situated_jax.nn.pretrained import hub
from situated_jax.nn.pretrained.language_model import LanguageModel

log = logging.getLogger(__name__)

PATH_VARIABLE = "SITUATED_LANGUAGE_MODEL_CACHE"  # the database file; an empty value disables it
MAX_CACHE_BYTES = 2**28  # a larger database is emptied


class CachedLanguageModel:
    """A `LanguageModel` that is loaded only for texts that are not in the cache.

    A key is a hash of the package version, the model's checksum and the text, so the cache holds
    no text. An entry that does not match its checksum is recomputed.
    """

    def __init__(self, name: str) -> None:
        """Locates the directory or Hugging Face repository `name`, downloading it once."""
        self._name = name
        self._key_prefix = f"{__version__} {hub.compute_checksum(hub.locate(name))}"

    @functools.cached_property
    def model(self) -> LanguageModel:
        """The model itself, which is loaded on first use."""
        return LanguageModel(self._name)

    def compute_log_probabilities(self, texts: Sequence[str]) -> Float[np.ndarray, " texts"]:
        """Returns `LanguageModel.compute_log_probabilities` of `texts`."""
        outputs = self._lookup(
            "score", texts, lambda new: self.model.compute_log_probabilities(new)
        )
        return outputs[:, 0]

    def compute_last_states(
        self, texts: Sequence[str], depth: float
    ) -> Float[np.ndarray, "texts size"]:
        """Returns `LanguageModel.compute_last_states` of `texts` at `depth`."""
        return self._lookup(
            f"{depth}", texts, lambda new: self.model.compute_last_states(new, depth)
        )

    def _lookup(
        self, output_name: str, texts: Sequence[str], compute: Callable[[list[str]], np.ndarray]
    ) -> np.ndarray:
        keys = {
            text: compute_checksum(f"{self._key_prefix} {output_name} {text}".encode())
            for text in dict.fromkeys(texts)
        }
        entries = _read_entries(list(keys.values()))
        if missing_texts := [text for text, key in keys.items() if key not in entries]:
            rows = zip(missing_texts, compute(missing_texts).astype("<f8"), strict=True)
            new_entries = {keys[text]: row.tobytes() for text, row in rows}
            _write_entries(new_entries)
            entries |= new_entries
        content = b"".join(entries[keys[text]] for text in texts)
        return np.frombuffer(content, "<f8").reshape(len(texts), -1)


def _read_entries(keys: Sequence[str]) -> dict[str, bytes]:
    entries = {}
    with _open_database() as database:
        for key in keys:
            row = database.execute(
                "SELECT value, checksum FROM outputs WHERE key = ?", [key]
            ).fetchone()
            if row and isinstance(row[0], bytes) and row[1] == _compute_entry_checksum(key, row[0]):
                entries[key] = row[0]
    return entries


def _write_entries(entries: Mapping[str, bytes]) -> None:
    rows = ((key, value, _compute_entry_checksum(key, value)) for key, value in entries.items())
    with _open_database() as database, database:
        database.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)", rows)


def _compute_entry_checksum(key: str, value: bytes) -> str:
    return compute_checksum(key.encode() + value)[:16]


@contextlib.contextmanager
def _open_database() -> Iterator[sqlite3.Connection]:
    """Yields the cache, or an empty one if it is unusable. A database error only ends the block."""
    default = platformdirs.user_cache_path("situated_jax") / "language_model.sqlite"
    path = os.environ.get(PATH_VARIABLE, str(default))
    try:
        database = _connect(path)
    except (OSError, sqlite3.Error) as error:
        _discard_if_corrupt(path, error)
        database = _connect("")
    try:
        with contextlib.closing(database):
            yield database
    except sqlite3.Error as error:
        _discard_if_corrupt(path, error)


def _connect(path: str) -> sqlite3.Connection:
    if path:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path or ":memory:")
    try:
        database.execute(
            "CREATE TABLE IF NOT EXISTS outputs (key TEXT PRIMARY KEY, value, checksum)"
        )
        if path and Path(path).stat().st_size > MAX_CACHE_BYTES:
            database.executescript("DELETE FROM outputs; VACUUM")
    except sqlite3.Error:
        database.close()
        raise
    return database


def _discard_if_corrupt(path: str, error: Exception) -> None:
    log.warning("%s: the language model's cache is not used (%s).", path, error)
    is_corrupt = type(error) is sqlite3.DatabaseError  # its subclasses are for locks and full disks
    if (
        is_corrupt and PATH_VARIABLE not in os.environ
    ):  # a file that the user named is never removed
        with contextlib.suppress(OSError):
            Path(path).unlink()
