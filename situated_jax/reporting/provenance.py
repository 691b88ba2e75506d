"""The version, command, settings and models that produced a report."""

import contextlib
import contextvars
import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from situated_jax import __version__
from situated_jax.settings import Settings

_COMMAND = contextvars.ContextVar("command", default="(called from Python)")


class Provenance(NamedTuple):
    """The footer of every page. It has no timestamp, so that a rerun writes the same bytes.

    Attributes:
      version: The name and version of this package.
      command: The command line.
      settings: The resolved settings, formatted.
      models: A description of each model, by its role, such as "labeller".
    """

    version: str
    command: str
    settings: Mapping[str, str]
    models: Mapping[str, str]


@contextlib.contextmanager
def record_command(arguments: Iterable[str]) -> Iterator[None]:
    """Makes `situated ARGUMENTS` the command of each `Provenance` collected inside the block."""
    token = _COMMAND.set(shlex.join(["situated", *arguments]))
    try:
        yield
    finally:
        _COMMAND.reset(token)


def collect_provenance(
    settings: Mapping[str, Any] | Settings, models: Mapping[str, str]
) -> Provenance:
    """Collects the provenance of a result of the current command.

    Args:
      settings: The resolved settings. Those that are None are omitted.
      models: A description of each model, by its role, such as `{"labeller": "bundled"}`.

    Returns:
      The arguments, with this package's version and the command line of `record_command`.
    """
    values = dataclasses.asdict(settings) if isinstance(settings, Settings) else settings
    formatted = {name: str(value) for name, value in values.items() if value is not None}
    return Provenance(f"situated_jax {__version__}", _COMMAND.get(), formatted, dict(models))
