"""Parsing `--sbatch` into the parameters of submitit's Slurm executor."""

import logging
import re
import shlex
from typing import Any

from situated_jax.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_CORE_COUNT = 2  # for each job, by default
# These two tables follow sbatch's manual. submitit writes options in their long form only.
LONG_NAMES = {
    "A": "account", "a": "array", "B": "extra-node-info", "b": "begin", "C": "constraint",
    "c": "cpus-per-task", "D": "chdir", "d": "dependency", "e": "error", "F": "nodefile",
    "G": "gpus", "H": "hold", "i": "input", "J": "job-name", "k": "no-kill", "L": "licenses",
    "M": "clusters", "m": "distribution", "N": "nodes", "n": "ntasks", "O": "overcommit",
    "o": "output", "p": "partition", "Q": "quiet", "q": "qos", "S": "core-spec",
    "s": "oversubscribe", "t": "time", "v": "verbose", "W": "wait", "w": "nodelist",
    "x": "exclude",
}  # fmt: skip
SWITCHES = {
    "contiguous", "exclusive", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill",
    "no-requeue", "overcommit", "oversubscribe", "parsable", "propagate", "quiet", "reboot",
    "requeue", "spread-job", "test-only", "use-min-nodes", "verbose", "wait",
}  # fmt: skip
UNSUPPORTED_OPTIONS = {
    "time": "give the time limit as --minutes",
    "signal": "signal is set for you, so that a job is requeued before its time limit",
    **dict.fromkeys(
        ("parsable", "quiet", "test-only", "wait", "wrap"),
        "parsable, quiet, test-only, wait and wrap would prevent monitoring the jobs",
    ),
}
SYNTAX_ERROR = "--sbatch: expected options such as '-p gpu --gres=gpu:1' or 'partition=gpu'"


def parse_executor_parameters(text: str) -> dict[str, Any]:
    """Parses sbatch options.

    Args:
      text: Options as sbatch takes them, such as `-p gpu --mem 8G`, or as `partition=gpu mem=8G`.

    Returns:
      The keyword arguments of `SlurmExecutor.update_parameters`.

    Raises:
      InputError: The text is malformed, or an option would break the jobs.
    """
    options = _parse_options(text)
    for name, value in options.items():
        if name in UNSUPPORTED_OPTIONS:
            raise InputError(f"--sbatch: {UNSUPPORTED_OPTIONS[name]}")
        if name in ("nodes", "ntasks", "ntasks-per-node") and value != "1":
            raise InputError(
                f"--sbatch: {name} must be 1, as each job is one process; "
                "a smaller --runs_per_job spreads the runs over more nodes"
            )
    parameters: dict[str, Any] = {}
    if "array" in options:
        parameters["array_parallelism"] = _parse_array_limit(str(options.pop("array")))
    if "cpus-per-gpu" not in options:  # sbatch takes only one of the two
        parameters["cpus_per_task"] = options.pop("cpus-per-task", DEFAULT_CORE_COUNT)
    # With submitit's own spelling, so that an option replaces its default.
    additional = {name.replace("-", "_"): value for name, value in options.items()}
    return parameters | {"additional_parameters": additional}


def _parse_options(text: str) -> dict[str, str | bool]:
    """Returns each option's value by its long name, with True for a switch."""
    if not text.isprintable():  # each becomes a line of a script, and must add no other
        raise InputError(SYNTAX_ERROR)
    try:
        words = shlex.split(text)
        if len(words) == 1 and text[0] in "'\"":  # a flag file keeps the quotes around its value
            words = shlex.split(words[0])
    except ValueError:
        raise InputError(SYNTAX_ERROR) from None

    options: dict[str, str | bool] = {}
    while words:
        name, value = _split_option(words.pop(0))
        if value is None and name not in SWITCHES:
            if not words or words[0].startswith("-"):
                raise InputError(f"--sbatch: {name} needs a value")
            value = words.pop(0)
        options[name] = value or True
    return options


def _split_option(word: str) -> tuple[str, str | None]:
    """Returns the long name and value of `-p`, `-pgpu`, `--partition=gpu` or `partition=gpu`."""
    long = re.fullmatch(r"(--)?(?P<name>[a-z][\w-]+)(=(?P<value>.+))?", word)
    if long := long or re.fullmatch(r"-(?P<name>[a-z][\w-]+)=(?P<value>.+)", word):
        return long["name"].replace("_", "-"), long["value"]
    short = re.fullmatch(r"-(?P<letter>\w)=?(?P<value>.+)?", word)
    if short and short["letter"] in LONG_NAMES:
        return LONG_NAMES[short["letter"]], short["value"]
    raise InputError(f"{SYNTAX_ERROR}, not {word!r}")


def _parse_array_limit(array: str) -> int:
    """Returns the maximum number of parallel jobs in a value such as `%4` or `0-15%4`."""
    match = re.fullmatch(r"(?P<indexes>[\d,:-]*)%(?P<limit>[1-9]\d*)", array)
    if not match:
        raise InputError(
            f"--sbatch: array={array}: the sweep sets the array's size; "
            "give array=%4 to run at most four jobs at once"
        )
    if match["indexes"]:
        log.warning("The sweep sets the array's size, so %s is ignored.", match["indexes"])
    return int(match["limit"])
