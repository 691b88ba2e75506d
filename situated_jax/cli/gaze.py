"""`situated gaze predict`, `analyze`, `fit` and `power`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from situated_jax import gaze
from situated_jax.cli import settings_flags
from situated_jax.cli.command import Command
from situated_jax.errors import InputError
from situated_jax.gaze.analysis.config import AnalyzeConfig
from situated_jax.gaze.config import PredictConfig
from situated_jax.gaze.fitting.config import FitConfig
from situated_jax.gaze.planning.config import PowerConfig
from situated_jax.settings import Settings


def _make_command(
    summary: str,
    config_class: type[Settings],
    function_name: str,
    report_name: str,
    required_flags: Sequence[str],
) -> Command:
    """Builds a command. The function and its report class are names, so that they load lazily."""

    def define_flags(values: flags.FlagValues) -> None:
        flags.DEFINE_string("trials", None, "CSV or Excel, with a row for each trial.", values)
        flags.DEFINE_string("out", None, "The output directory.", values)
        settings_flags.define_settings(values, config_class, {})

    def run(values: flags.FlagValues, _: list[str]) -> None:
        if missing := [f"--{name}" for name in required_flags if not values[name].value]:
            raise InputError(f"give {' and '.join(missing)}")
        settings = dataclasses.asdict(settings_flags.parse_settings(values, config_class))
        paths = [values.trials, *map(settings.get, ("people", "linking", "names", "pool"))]
        # The files of an input directory are checked on saving, when they are known.
        inputs = [path for path in paths if path and not Path(path).is_dir()]
        getattr(gaze, report_name).validate_directory(values.out, inputs)
        report = getattr(gaze, function_name)(trials=values.trials, **settings)
        report.save(values.out)
        print(report)

    return Command(summary, define_flags, run)


COMMANDS = {
    "gaze predict": _make_command(
        "Predict eye movements for a sheet of trials, and flag weak items.",
        PredictConfig,
        "predict",
        "Prediction",
        ("trials", "out"),
    ),
    "gaze analyze": _make_command(
        "Test effects in recordings: curves, windows, clusters and divergence points.",
        AnalyzeConfig,
        "analyze",
        "Analysis",
        ("people", "out"),
    ),
    "gaze fit": _make_command(
        "Fit the model to recordings, and compare predicted with observed effects.",
        FitConfig,
        "fit",
        "Fit",
        ("trials", "people", "out"),
    ),
    "gaze power": _make_command(
        "Find how many participants an experiment needs.", PowerConfig, "power", "Power", ("out",)
    ),
}
