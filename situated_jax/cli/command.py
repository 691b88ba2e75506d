"""Commands, and their absl flags."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from situated_jax.errors import InputError, format_suggestion
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.paths import as_path
from situated_jax.io.text import read_text

HELP_WIDTH = 96

OUTPUT_FLAGS = ("out", "html")


class RunsFailedError(Exception):
    """Some runs diverged. The command has finished, but must not exit with status 0."""


class Command(NamedTuple):
    """One command of the `situated` program.

    Attributes:
      summary: A sentence for its help.
      define: Adds its flags to an empty set of flags.
      run: Runs it on its parsed flags and operands. It imports the library lazily, so that help
        and flag errors do not import JAX.
      operands: As the usage line shows them, or empty if it takes none.
    """

    summary: str
    define: Callable[[flags.FlagValues], None]
    run: Callable[[flags.FlagValues, list[str]], None]
    operands: str = ""


def parse_arguments(
    command: Command, arguments: Sequence[str]
) -> tuple[flags.FlagValues, list[str]]:
    """Parses the arguments that follow a command's name.

    Returns:
      The flags and the operands.
    """
    values = flags.FlagValues()
    command.define(values)
    flagfiles: list[Path] = []
    try:
        operands = values(["situated", *_expand_flagfiles(arguments, flagfiles)])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = format_suggestion(f"--{error.flagname}", [f"--{name}" for name in values])
        raise InputError(f"unknown flag --{error.flagname}{hint}") from None
    except flags.Error as error:
        raise InputError(str(error)) from None
    if operands and not command.operands:
        raise InputError(f"unexpected argument {operands[0]!r}; write flags as --name=value")
    # A command checks its outputs against its own inputs, but never sees its flag files.
    for output in (values[name].value for name in OUTPUT_FLAGS if flagfiles and name in values):
        if output and as_path(output).is_file():
            validate_output_path(output, flagfiles)
    return values, operands


def _expand_flagfiles(
    arguments: Iterable[str], visited_paths: list[Path], include_stack: Sequence[Path] = ()
) -> Iterator[str]:
    """Expands --flagfile as absl does, but with a size limit and in Windows encodings too.

    Each file's path is appended to `visited_paths`.
    """
    words = iter(arguments)
    for word in words:
        name, _, raw_path = word.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield word
            continue
        path = as_path(raw_path if "=" in word else next(words, ""))
        if path in include_stack:
            raise InputError(f"{path}: this --flagfile includes itself")
        lines = map(str.strip, read_text(path, limit_mb=1).splitlines())
        flag_lines = (line for line in lines if line and not line.startswith(("#", "//")))
        visited_paths.append(path)
        yield from _expand_flagfiles(flag_lines, visited_paths, [*include_stack, path])


def format_help(name: str, command: Command) -> str:
    """Formats the text of `--help`. Adjacent flags with the same help text share it."""
    values = flags.FlagValues()
    command.define(values)
    lines = [f"usage: situated {name} [flags] {command.operands}".strip(), "", command.summary, ""]
    for text, group in itertools.groupby(
        (values[flag_name] for flag_name in values), lambda flag: flag.help
    ):
        lines.append(flags.text_wrap(" ".join(map(_format_flag, group)), HELP_WIDTH, " " * 2))
        lines.append(flags.text_wrap(text, HELP_WIDTH, " " * 6))
    return "\n".join([*lines, "  --flagfile=FILE", "      Read flags from a file, one per line."])


def _format_flag(flag: flags.Flag[Any]) -> str:
    return f"--{flag.name}={flag.default_unparsed}" if flag.default else f"--{flag.name}"
