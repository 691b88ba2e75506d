"""The flags and the output that the two `listen` commands share."""

from collections.abc import Callable
from typing import Any

from absl import flags

from situated_jax.cli import streams
from situated_jax.errors import InputError

type ColumnFormatter = Callable[
    [dict[str, Any]], list[tuple[str, str]]
]  # a word's (column name, value) pairs


def define_flags(values: flags.FlagValues, scene: str, scene_help: str, example: str) -> None:
    """Defines the flags of a `listen` command.

    Args:
      values: The flags to add to.
      scene: The name of the flag that gives the scene.
      scene_help: Its help text.
      example: An example sentence.
    """
    flags.DEFINE_string(scene, None, scene_help, values)
    flags.DEFINE_string("sentence", None, f"Such as '{example}'.", values)
    flags.DEFINE_string(
        "trials", None, f"CSV or Excel, with the columns {scene} and sentence.", values
    )
    flags.DEFINE_bool("json", False, "Print a line of JSON for each trial, not a table.", values)


def validate_flags(values: flags.FlagValues, scene: str) -> None:
    """Requires either --sentence or --trials, and the flag `scene` only with --sentence."""
    has_file, has_sentence = values.trials is not None, values.sentence is not None
    if has_file == has_sentence or (has_file and values[scene].value):
        raise InputError(f"give either --sentence with its --{scene}, or --trials")


def print_trials(
    values: flags.FlagValues,
    listener: Any,
    scene: str,
    format_columns: ColumnFormatter,
    **read_options: Any,
) -> None:
    """Prints the listener's output for each trial, as tables or as JSON Lines.

    Args:
      values: The parsed flags.
      listener: A trained model, with `listen` and `listen_to_file`.
      scene: The scene of `--sentence`.
      format_columns: Returns the columns of a word's row in a table.
      **read_options: Further arguments of `listen_to_file`.
    """
    if values.trials is None:
        trials = [listener.listen(scene, values.sentence)]
    else:
        trials = listener.listen_to_file(values.trials, **read_options)
    if values.json:
        streams.print_json_lines(trials)
    else:
        for trial in trials:
            print(_as_table(trial, format_columns), end="\n\n")


def _as_table(trial: dict[str, Any], format_columns: ColumnFormatter) -> str:
    heading = [f"{column}: {cell}" for column, cell in trial.items() if column != "words"]
    steps = [[("word", step["word"]), *format_columns(step)] for step in trial["words"]] or [
        [("word", "")]
    ]
    header = [name for name, _ in steps[0]]
    rows = [header, *([value for _, value in step] for step in steps)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join(heading + lines)
