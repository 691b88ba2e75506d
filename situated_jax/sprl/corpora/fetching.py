"""Download of the public corpora from the repositories that publish them."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from situated_jax.errors import InputError
from situated_jax.io import downloads
from situated_jax.io.outputs import validate_output_path, write_output
from situated_jax.io.paths import PathLike, as_path
from situated_jax.sprl.config import CORPORA, FETCH_DIRECTORY

HOST = "https://github.com"
_NAME = r"([^/\\:]+)"  # one path component, so that no name escapes the output directory


class Subset(NamedTuple):
    """Files of a repository. Each output name is the groups of `pattern`, joined with "_"."""

    directory: str
    repository: str
    commit: str  # pins the content; GitHub's zip bytes are not stable, so there is no checksum
    pattern: str


_SEMEVAL = "kolomiyets/sprl2013", "429a7efb1c4ee02f8f6804a5fbc38b43747f6c29"
_STREUSLE = "nert-nlp/streusle", "9eb4fa9"
SUBSETS = (
    Subset("iapr/train", *_SEMEVAL, rf"IAPR TC-12/train/{_NAME}\.xml"),
    Subset("iapr/gold", *_SEMEVAL, rf"IAPR TC-12/gold/{_NAME}\.xml"),
    Subset("confluence/train", *_SEMEVAL, rf"ConfluenceProject/train/{_NAME}\.xml"),
    Subset("confluence/gold", *_SEMEVAL, rf"ConfluenceProject/gold/{_NAME}\.xml"),
    Subset(
        "spaceeval/train",
        "jd-coderepos/SpatialRelEx",
        "2522e62",
        rf"src/main/resources/space-eval/(?:[^/]+/)*?(?:(ANC|CP|RFC)/(?:[^/]+/)*)?{_NAME}\.xml",
    ),
    Subset(
        "spaceeval/gold",
        "aclevine/ISO-space",
        "b842917",
        rf"modified_classifier/data/gold/(CP|RFC)/{_NAME}\.xml",
    ),
    Subset("snacs/train", *_STREUSLE, r"(?:dev/)?(streusle\.ud_dev)\.conllulex"),
    Subset("snacs/gold", *_STREUSLE, r"(?:test/)?(streusle\.ud_test)\.conllulex"),
    Subset(
        "snacs/train",
        "nert-nlp/English-Little-Prince-SNACS",
        "c39ebbc",
        r"(en_lpp_full)\.conllulex",
    ),
)


def fetch(out: PathLike = FETCH_DIRECTORY, corpora: Sequence[str] = CORPORA) -> list[Path]:
    """Downloads corpora. An existing file is never replaced.

    Args:
      out: The output directory. Each corpus gets train/ and gold/ subdirectories.
      corpora: Names from `CORPORA`.

    Returns:
      The subdirectories that hold the files.
    """
    out = as_path(out)
    corpora = list(corpora) if isinstance(corpora, list | tuple) else [str(corpora)]
    if not corpora or not all(name in CORPORA for name in corpora):
        raise InputError(f"--corpora: choose from {', '.join(CORPORA)}")
    files = {
        out / subset.directory / name: content
        for subset in SUBSETS
        if subset.directory.partition("/")[0] in corpora
        for name, content in _download(subset).items()
    }
    missing_files = {path: content for path, content in files.items() if not path.exists()}
    for path, content in files.items():
        if path in missing_files:
            validate_output_path(path)
        elif not path.is_file() or path.read_bytes() != content:
            raise InputError(f"{path}: differs from the corpus, and is kept; choose another --out")
    for path, content in missing_files.items():
        write_output(path, content)
    return sorted({path.parent for path in files})


def _download(subset: Subset) -> dict[str, bytes]:
    """Returns the content of the subset's files, by name."""
    url = f"{HOST}/{subset.repository}/archive/{subset.commit}.zip"
    archive_path = downloads.fetch_file(url, None, "try again")
    files = {}
    try:
        with zipfile.ZipFile(archive_path) as archive:
            for member in archive.namelist():
                if match := re.fullmatch(f"[^/]+/{subset.pattern}", member):
                    name = "_".join(filter(None, match.groups())) + Path(member).suffix
                    files[name] = archive.read(member)
    except zipfile.BadZipFile:
        files = {}
    if not files:
        archive_path.unlink()
        raise InputError(
            f"{url}: the download lacks {subset.directory}; try again, or other --corpora"
        )
    return files
