"""Dispatches the command line, and reports errors without a traceback."""

import gc
import logging
import os
import sys
from collections.abc import Sequence

from situated_jax import __version__
from situated_jax.cli import (
    comprehension,
    examples,
    gaze,
    grounding,
    interrupts,
    layout,
    report,
    sprl,
    view,
)
from situated_jax.cli.command import RunsFailedError, format_help, parse_arguments
from situated_jax.errors import InputError, format_suggestion
from situated_jax.reporting.provenance import record_command

COMMANDS = (
    examples.COMMANDS
    | gaze.COMMANDS
    | comprehension.COMMANDS
    | view.COMMANDS
    | sprl.COMMANDS
    | layout.COMMANDS
    | grounding.COMMANDS
    | report.COMMANDS
)
HELP_FLAGS = {"-h", "-help", "--help", "--helpshort", "--helpfull"}
GC_THRESHOLD = 50_000  # imports and readers allocate millions of objects, but little garbage


def main() -> None:
    """Runs the `situated` program."""
    logger = logging.getLogger("situated_jax")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    gc.set_threshold(GC_THRESHOLD)
    try:
        with interrupts.handle_signals():
            status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = _report_interrupt()
    gc.freeze()  # saves half a second of garbage collection at exit
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs a command line.

    Returns:
      The exit status: 0, 1 for a system error, 2 for invalid input, 3 if runs diverged, 130 for an
      interrupt, or 141 for a closed pipe.
    """
    try:
        with record_command(arguments):
            _dispatch(list(arguments))
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has exited
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, RunsFailedError, OSError) as error:
        for line in str(error).splitlines():
            print("situated:", line, file=sys.stderr)
        if isinstance(error, InputError):
            return 2
        return 3 if isinstance(error, RunsFailedError) else 1
    except MemoryError:
        print("situated: out of memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _report_interrupt()
    return 0


def _report_interrupt() -> int:
    print("situated: interrupted; training resumes if run again", file=sys.stderr)
    return 130


def _dispatch(arguments: list[str]) -> None:
    for name, command in COMMANDS.items():
        words = name.split()
        if arguments[: len(words)] == words:
            if HELP_FLAGS & set(arguments):
                print(format_help(name, command))
            else:
                command.run(*parse_arguments(command, arguments[len(words) :]))
            return
    # No command matches, so list those of the named package, or all of them.
    command_name = " ".join(word for word in arguments[:2] if word not in HELP_FLAGS)
    matching_names = [name for name in COMMANDS if command_name in ("", name.split()[0])]
    if command_name == "--version":
        print(__version__)
    elif matching_names:
        print("usage: situated COMMAND [flags]    (COMMAND --help lists its flags)\n")
        print("\n".join(f"  {name:22}{COMMANDS[name].summary}" for name in matching_names))
    else:
        raise InputError(
            f"no command {command_name!r}{format_suggestion(command_name, COMMANDS, cutoff=0)}"
        )
