"""Parsing of user-supplied paths."""

import os
from pathlib import Path

from situated_jax.errors import InputError

type PathLike = str | os.PathLike[str]
NO_FILE = "none"  # a setting's value for no file, so that a sweep can list it among paths
BUNDLED = "shipped"  # a model flag's value for the model that is bundled with the package


def as_path(raw_path: PathLike) -> Path:
    """Converts `raw_path` to a `Path`, and expands `~`.

    Raises:
      InputError: `raw_path` is not a path, such as None or a number.
    """
    text = os.fspath(raw_path) if isinstance(raw_path, os.PathLike) else raw_path
    if not isinstance(text, str) or "\0" in text:
        first_line = repr(raw_path).partition("\n")[0]
        raise InputError(f"expected a path, not {first_line:.50}")
    return Path(os.path.expanduser(text))  # noqa: PTH111, as pathlib raises on "~unknown-user"


def split_paths(text: str) -> list[str]:
    """Splits comma-separated paths, except at a comma in the name of an existing file."""
    paths, segments = [], text.split(",")
    while segments:
        prefixes = (",".join(segments[:count]).strip() for count in range(len(segments), 1, -1))
        existing = (prefix for prefix in prefixes if as_path(prefix).exists())
        paths.append(next(existing, segments[0].strip()))
        segments = segments[paths[-1].count(",") + 1 :]
    return [path for path in paths if path]
