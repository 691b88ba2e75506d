"""Reading a referent listener from a run directory, and writing it as one file."""

from pathlib import Path
from typing import Any

from situated_jax.errors import InputError
from situated_jax.grounding.config import KIND, REFERENT, WORKDIR, Config
from situated_jax.grounding.referent.inference import BUNDLED_FILE, Assets, ReferentListener
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.paths import PathLike
from situated_jax.runs import RunFolder
from situated_jax.settings import validate_selection


def load_run(
    workdir: PathLike | None = None,
    *,
    seed: int | None = None,
    epoch: int | None = None,
    **settings: Any,
) -> ReferentListener:
    """Loads a referent listener from a run directory.

    Args:
      workdir: The run directory. The default is that of `train`.
      seed: The seed to load. The default is the first.
      epoch: An epoch that `keep_every` kept. The default is the finished model.
      **settings: Settings such as `feedback` that select one of several conditions.

    Returns:
      The listener.
    """
    directory = RunFolder.open(workdir or WORKDIR, KIND)
    selection = {"model": REFERENT} | validate_selection(Config, settings)
    if selection["model"] != REFERENT:
        raise InputError(f"--model={selection['model']}: only --model={REFERENT} can be exported")
    run = directory.select(selection, seed)
    assets = directory.read_assets(run.condition, Assets)
    return ReferentListener(assets, directory.load_state(run, epoch))


def export(workdir: PathLike | None = None, *, out: PathLike, **selection: Any) -> Path:
    """Writes a trained referent listener as one file, for `load_referent` and `--listener`.

    Args:
      workdir: The run directory. The default is that of `train`.
      out: The file to write.
      **selection: `seed`, `epoch`, and settings that select one of several conditions.

    Returns:
      The path of the file.
    """
    path = validate_output_path(out, inputs=[BUNDLED_FILE])
    load_run(workdir, **selection).save(path)
    return path
