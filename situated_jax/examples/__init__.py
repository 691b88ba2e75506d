"""The input files of the manual's examples. All are fictional and model-written."""

from pathlib import Path

from situated_jax.io.output_directory import OutputDirectory
from situated_jax.io.paths import PathLike

FILES = Path(__file__).parent / "files"


def copy(out: PathLike = "examples") -> list[Path]:
    """Copies the files into the directory `out`, unless a copy was edited. Returns their paths."""
    originals = sorted(FILES.iterdir())
    directory = OutputDirectory(out, [path.name for path in originals], command="examples")
    for original in originals:
        directory.write(original.name, original.read_bytes())
    return [directory.get_path(path.name) for path in originals]
