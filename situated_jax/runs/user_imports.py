"""Importing the user's code that registers a model, in this process and in the jobs it launches."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

from situated_jax.errors import InputError
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.paths import PathLike, as_path


class UserImport(NamedTuple):
    """An import that another process can repeat."""

    target: str  # an absolute path, or a module name
    search_directory: str  # it is appended to `sys.path`


_completed_imports: list[UserImport] = []


def import_code(target: PathLike) -> None:
    """Imports a file or module once, as `--import` does. Jobs launched later import it too.

    The file's directory, or for a module the working directory, is appended to `sys.path`.

    Args:
      target: The path of a .py file, or a module name.

    Raises:
      InputError: It does not exist, or it raised an exception.
    """
    path = as_path(target)
    if path.suffix == ".py":
        if not path.is_file():
            raise InputError(f"--import={target}: no such file")
        user_import = UserImport(str(path.resolve()), str(path.resolve().parent))
    elif all(map(str.isidentifier, str(target).split("."))):
        user_import = UserImport(str(target), str(Path.cwd()))
    else:
        raise InputError(f"--import={target}: expected a .py file or a module name")
    try:
        run_import(user_import)
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.name == "<module>" and Path(frame.filename).stem in str(target)
        ]
        location = f"line {frames[-1].lineno}: " if frames else ""
        error_type = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"--import={target}: {location}{error_type}{error}") from error


def list_imports() -> tuple[UserImport, ...]:
    """Returns the imports that this process has completed, in order."""
    return tuple(_completed_imports)


def run_import(user_import: UserImport) -> None:
    """Performs an import, unless this process has already done so."""
    if user_import in _completed_imports:
        return
    if user_import.search_directory not in sys.path:
        sys.path.append(user_import.search_directory)
    importlib.invalidate_caches()
    if user_import.target.endswith(".py"):
        _import_file(Path(user_import.target))
    else:
        importlib.import_module(user_import.target)
    _completed_imports.append(user_import)


def _import_file(path: Path) -> None:
    """Imports a file by its own name, or by a unique one if that is another module's."""
    spec = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if spec and spec.origin and Path(spec.origin).resolve() == path:
        importlib.import_module(path.stem)
        return
    name = f"user_code_{compute_checksum(bytes(path))[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader  # as it is a .py file
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
