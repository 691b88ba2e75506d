"""Builds and installs gensim on Python 3.14: python -m situated_jax.view.install_gensim

PyPI has no wheel of gensim for Python 3.14, and the C files in its source archive were generated
for older Pythons. Once they are deleted, Cython generates them again. This takes about a minute,
and needs a C and a C++ compiler.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

VERSION = "4.4.0"
# The archive lacks the source of `fastss`, which only the search by edit distance imports.
LINES_TO_DROP = {
    "setup.py": "gensim.similarities.fastss",
    "gensim/similarities/__init__.py": "from .levenshtein import",
}


def patch_source(source: Path) -> None:
    """Edits gensim's unpacked source so that it builds."""
    for generated in [*source.rglob("*.c"), *source.rglob("*.cpp")]:
        generated.unlink()
    for name, pattern in LINES_TO_DROP.items():
        lines = (source / name).read_bytes().splitlines(keepends=True)
        retained = [line for line in lines if pattern.encode() not in line]
        (source / name).write_bytes(b"".join(retained))


def _run_pip(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        _run_pip(
            "download",
            "--no-deps",
            "--no-binary=gensim",
            "-d",
            temporary_directory,
            f"gensim=={VERSION}",
        )
        source = Path(temporary_directory, f"gensim-{VERSION}")
        shutil.unpack_archive(f"{source}.tar.gz", temporary_directory)
        patch_source(source)
        _run_pip("install", str(source))


if __name__ == "__main__":
    main()
