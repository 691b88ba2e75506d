"""`situated comprehension ...`"""

from typing import Any

from absl import flags

from situated_jax import comprehension
from situated_jax.cli import command, listening, settings_flags
from situated_jax.cli.imports import with_import_flag
from situated_jax.comprehension.asrn.gates import MODELS
from situated_jax.comprehension.config import SEEDS, WORKDIR, Config, GazeConfig
from situated_jax.errors import InputError


def _define_listen_flags(values: flags.FlagValues) -> None:
    scene = "Such as 'boy chases dog; girl walks; house'. It is optional."
    listening.define_flags(values, "scene", scene, example="boy chases dog")
    settings_flags.define_load_flags(values, Config, WORKDIR)


def _run_listen(values: flags.FlagValues, _: list[str]) -> None:
    listening.validate_flags(values, "scene")
    load_arguments = settings_flags.parse_load_arguments(values, Config)
    listening.print_trials(
        values, comprehension.load(**load_arguments), values.scene or "", _format_cells
    )


def _format_cells(step: dict[str, Any]) -> list[tuple[str, str]]:
    event = " ".join(filter(None, step["event"].values()))
    return [("understood as", event), *((name, f"{x:.2f}") for name, x in step["gaze"].items())]


def _define_gaze_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "trials", None, "CSV or Excel, with the columns scene and sentence.", values
    )
    flags.DEFINE_string(
        "out", None, "The CSV file to write; the plot is a PNG of the same name.", values
    )
    settings_flags.define_settings(values, GazeConfig, {})
    settings_flags.define_load_flags(values, Config, WORKDIR)
    values["seed"].help = "One participant's seed; by default all seeds."


def _run_gaze(values: flags.FlagValues, _: list[str]) -> None:
    if not (values.trials and values.out):
        raise InputError("--trials and --out are required")
    config = settings_flags.parse_settings(values, GazeConfig)
    load_arguments = settings_flags.parse_load_arguments(values, Config)
    from situated_jax.comprehension.gaze import validate_gaze_paths  # Imports JAX.

    validate_gaze_paths(values.out, [values.trials, config.people])
    gaze = comprehension.simulate_gaze(values.trials, config, **load_arguments)
    gaze.save(values.out)
    print(gaze)


def _define_world_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("world", None, "A world file; by default the built-in world.", values)
    flags.DEFINE_string("trials", None, "Print a draft world for this CSV or Excel file.", values)
    flags.DEFINE_string("areas", None, "Its columns of objects, if it has no `scene`.", values)
    flags.DEFINE_string("out", None, "Write the draft to this file, and do not print it.", values)


def _run_world(values: flags.FlagValues, files: list[str]) -> None:
    paths = [*files, values.world] if values.world else files
    if len(paths) > 1:
        raise InputError(f"expected one world file, got {len(paths)}")
    if (paths and values.trials) or ((values.areas or values.out) and not values.trials):
        raise InputError("pass either a world file, or --trials with its --areas and --out")
    if not values.trials:
        print(comprehension.summarise_world(*paths))
        return
    draft = comprehension.draft_world(values.trials, values.areas, values.out)
    if values.out is None:
        print(draft, end="")


_MODEL_COMMANDS = {
    "comprehension train": settings_flags.make_train_command(
        comprehension,
        Config,
        "Train the attention networks.",
        workdir=WORKDIR,
        seeds=SEEDS,
        model=",".join(MODELS),
    ),
    "comprehension listen": command.Command(
        "Show a trained network's event and gaze after each word.",
        _define_listen_flags,
        _run_listen,
    ),
    "comprehension gaze": command.Command(
        "Simulate an eye-tracking experiment, with seeds as participants.",
        _define_gaze_flags,
        _run_gaze,
    ),
}
COMMANDS = {name: with_import_flag(value) for name, value in _MODEL_COMMANDS.items()} | {
    "comprehension world": command.Command(
        "Validate and summarise a world, or draft one from trials.",
        _define_world_flags,
        _run_world,
        "[FILE]",
    ),
}
