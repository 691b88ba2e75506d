"""Loading and saving a trained model."""

from pathlib import Path

import msgspec

from situated_jax.io.paths import PathLike
from situated_jax.layout.pairs import Assets, PairModel
from situated_jax.nn import weight_files
from situated_jax.runs.run_directory import Run, RunFolder

BUNDLED_PATH = Path(__file__).with_name("shipped.safetensors")
FORMAT = weight_files.FileFormat(
    "situated_jax.layout", version=1, written_by="situated layout export"
)


class _Header(msgspec.Struct):
    assets: Assets


def load_run(directory: RunFolder, run: Run, epoch: int | None = None) -> PairModel:
    """Loads the model of a finished run.

    Args:
      directory: The run directory.
      run: One of its runs.
      epoch: An epoch whose checkpoint was kept, or None for the last.

    Returns:
      The trained networks.
    """
    assets = directory.read_assets(run.condition, Assets)
    return PairModel(assets, directory.load_state(run, epoch))


def write_model(model: PairModel, path: Path) -> None:
    """Writes a model as one safetensors file, through the protected output writer.

    Args:
      model: The trained networks.
      path: The output file.
    """
    FORMAT.write(path, _Header(model.assets), model.weights)


def read_model(path: PathLike) -> PairModel:
    """Reads a file of `write_model`.

    Args:
      path: The file, or "shipped" for the bundled model.

    Returns:
      The trained networks.
    """
    header, weights = FORMAT.read(FORMAT.locate(path, BUNDLED_PATH), _Header)
    return PairModel(header.assets, weights)
