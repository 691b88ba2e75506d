"""Imports of optional dependencies."""

import importlib
import shlex
import sys
from types import ModuleType

from situated_jax.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports `module`, or raises `InputError` with the command that installs `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        command = f"{shlex.quote(sys.executable)} -m pip install 'situated_jax[{extra}]'"
        raise InputError(f"this needs {module.partition('.')[0]}; run: {command}") from None
