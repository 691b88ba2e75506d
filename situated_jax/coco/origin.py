"""Finding the annotations that a run was trained on, from any working directory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from situated_jax.coco.source import compute_checksum
from situated_jax.errors import InputError
from situated_jax.io.paths import PathLike, as_path


def resolve_path(coco: PathLike | None) -> str | None:
    """Returns the absolute path of a `coco` setting, or None for the official download."""
    return None if coco is None else str(as_path(coco).resolve())


def list_candidate_paths(recorded: str | None, setting: str | None, workdir: Path) -> list[Path]:
    """Returns the existing paths that may hold a run's annotations, the likeliest first.

    Args:
      recorded: The result of `resolve_path` at training time, if the run has it.
      setting: The run's `coco` setting. A relative path is tried from the working directory and
        from each parent of `workdir`.
      workdir: The run directory.
    """
    if setting is None:
        return []
    paths = [Path(recorded)] if recorded else []
    paths += [
        directory / as_path(setting) for directory in (Path.cwd(), *workdir.resolve().parents)
    ]
    return [path for path in dict.fromkeys(paths) if path.exists()]


def find_annotations(
    recorded: str | None, settings: Mapping[str, Any], trained_checksum: str, workdir: Path
) -> Path | None:
    """Returns the directory or zip of a run's annotations, or None for the official download.

    The recorded path is trusted. Any other must have the training data's checksum.

    Args:
      recorded: As for `list_candidate_paths`.
      settings: The run's settings.
      trained_checksum: The annotations' checksum at training time.
      workdir: The run directory.
    """
    setting = settings["coco"]
    if setting is None:
        return None
    trusted_path = Path(recorded) if recorded else as_path(setting)
    splits = [settings["train_split"], settings["test_split"]]
    for path in list_candidate_paths(recorded, setting, workdir):
        if path == trusted_path or _has_checksum(path, splits, trained_checksum):
            return path
    raise InputError(
        f"{workdir}: cannot find {trusted_path}, the annotations that it was trained on; "
        "name them with --coco"
    )


def _has_checksum(path: Path, splits: list[str], expected: str) -> bool:
    try:
        return compute_checksum(path, splits) == expected
    except InputError:  # an unrelated file or directory
        return False
