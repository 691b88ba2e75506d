"""Flags for a config's settings: to train a model, or to select one from a run directory."""

import dataclasses
from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

from absl import flags

from situated_jax.cli.command import Command, RunsFailedError
from situated_jax.errors import InputError
from situated_jax.runs.launch import Launch
from situated_jax.settings import (
    Settings,
    expand_sweep,
    get_sweepable_names,
    get_value_type,
    validate_selection,
)

SELECTION_HELP = "Selects one value of a setting that the run directory sweeps."


def define_settings(
    values: flags.FlagValues, config_class: type[Settings], defaults: Mapping[str, Any]
) -> None:
    """Defines a string flag for each setting. The config class converts and validates them.

    Args:
      values: The flags to add to.
      config_class: The settings.
      defaults: Overrides of their defaults.
    """
    for field in dataclasses.fields(config_class):
        if field.init:
            default = defaults.get(field.name, field.default)
            _define_string_flag(values, field, default, _format_help(**field.metadata))


def _format_help(
    help: str, default: Any, choices: Collection[str], by_model: Mapping[str, Any], **_: Any
) -> str:
    model_defaults = [
        f"for {model}, {value}" for model, value in by_model.items() if value is not None
    ]
    ignoring_models = [model for model, value in by_model.items() if value is None]
    sentences = [help]
    if choices:
        sentences.append(f"One of: {', '.join(choices)}.")
    if by_model:
        sentences.append(f"By default {'; '.join([str(default), *model_defaults])}.")
    if ignoring_models:
        sentences.append(f"Not for {' or '.join(ignoring_models)}.")
    return " ".join(sentences)


def _define_string_flag(
    values: flags.FlagValues, field: dataclasses.Field[Any], default: Any, help_text: str
) -> None:
    # A boolean flag needs no value, but still accepts a list such as `--reset=true,false`.
    is_switch = get_value_type(field) is bool
    default_text = None
    if default is not None:
        default_text = str(default).lower() if is_switch else str(default)
    parser, serializer = flags.ArgumentParser[str](), flags.ArgumentSerializer[str]()
    values[field.name] = flags.Flag(
        parser, serializer, field.name, default_text, help_text, boolean=is_switch
    )


def define_train_flags(
    values: flags.FlagValues, config_class: type[Settings], **defaults: Any
) -> None:
    """Defines the flags of a `train` command: the config's settings and the launch options."""
    define_settings(values, config_class, defaults)
    define_settings(values, Launch, defaults)


def make_train_command(
    package: ModuleType,
    config_class: type[Settings],
    summary: str,
    **defaults: Any,
) -> Command:
    """Creates a package's `train` command.

    Args:
      package: The module with the `train` function.
      config_class: Its config.
      summary: A sentence for the command's help.
      **defaults: Overrides of the defaults of the settings and launch options.

    Returns:
      The command.
    """

    def run(values: flags.FlagValues, _: list[str]) -> None:
        config, arguments = parse_train_arguments(values, config_class)
        print_report(package.train(config, **arguments))

    summary += " Comma-separated values sweep a setting."
    return Command(
        summary, lambda values: define_train_flags(values, config_class, **defaults), run
    )


def print_report(report: Any) -> None:
    """Prints a report's tables, and raises `RunsFailedError` if any run diverged."""
    print(report)
    if report.failures:
        raise RunsFailedError(f"{report.failures} run(s) diverged; the report lists them")


def parse_settings[ConfigT: Settings](
    values: flags.FlagValues, config_class: type[ConfigT]
) -> ConfigT:
    """Builds a config from the flags of a command that has no sweep."""
    return config_class(
        **{field.name: values[field.name].value for field in dataclasses.fields(config_class)}
    )


def parse_train_arguments[ConfigT: Settings](
    values: flags.FlagValues, config_class: type[ConfigT]
) -> tuple[ConfigT, dict[str, Any]]:
    """Returns the config and the keyword arguments of a package's `train`."""
    overrides, sweep = {}, {}
    for field in dataclasses.fields(config_class):
        text = values[field.name].value if field.init else None
        if text is not None and "," in text and field.metadata["sweepable"]:
            sweep[field.name] = text.split(",")
        elif text is not None:
            overrides[field.name] = text
    config = config_class(**overrides)
    expand_sweep(config, sweep)  # validates the sweep before JAX is imported
    return config, dataclasses.asdict(parse_settings(values, Launch)) | {"sweep": sweep}


def define_load_flags(values: flags.FlagValues, config_class: type[Settings], workdir: str) -> None:
    """Defines the flags that select one trained model from a run directory.

    Args:
      values: The flags to add to.
      config_class: The model's config.
      workdir: The default run directory.
    """
    flags.DEFINE_string("workdir", workdir, "The run directory.", values)
    flags.DEFINE_integer("seed", None, "The seed to use; by default the first.", flag_values=values)
    epoch_help = "An epoch that --keep_every retained; by default the last."
    flags.DEFINE_integer("epoch", None, epoch_help, flag_values=values)
    for field in dataclasses.fields(config_class):
        if field.metadata.get("sweepable"):
            _define_string_flag(values, field, None, SELECTION_HELP)


def parse_load_arguments(values: flags.FlagValues, config_class: type[Settings]) -> dict[str, Any]:
    """Returns the keyword arguments of a package's `load`."""
    selection = {
        name: values[name].value
        for name in get_sweepable_names(config_class)
        if values[name].present
    }
    arguments = {"workdir": values.workdir, "seed": values.seed}
    if values.epoch is not None:
        arguments["epoch"] = values.epoch
    return validate_selection(config_class, selection) | arguments


def define_load_or_bundled_flags(
    values: flags.FlagValues, config_class: type[Settings], workdir: str
) -> None:
    """Defines the flags of `define_load_flags`, for a command that defaults to a bundled model.

    Args:
      values: The flags to add to.
      config_class: The model's config.
      workdir: The run directory that the package's `train` writes by default.
    """
    define_load_flags(values, config_class, workdir)
    values.set_default("workdir", None)
    values[
        "workdir"
    ].help = f"A run directory, such as {workdir}, to use instead of the bundled model."


def make_export_command(
    package: ModuleType, config_class: type[Settings], summary: str, workdir: str
) -> Command:
    """Creates the `export` command of a package that has a bundled model.

    Args:
      package: The module with the `export` function.
      config_class: Its config.
      summary: A sentence for the command's help.
      workdir: The run directory that the package's `train` writes by default.

    Returns:
      The command.
    """

    def define(values: flags.FlagValues) -> None:
        flags.DEFINE_string("out", None, "The file to write.", values)
        define_load_or_bundled_flags(values, config_class, workdir)

    def run(values: flags.FlagValues, _: list[str]) -> None:
        if not values.out:
            raise InputError("name the file to write with --out")
        print(package.export(out=values.out, **parse_load_arguments(values, config_class)))

    return Command(summary, define, run)
