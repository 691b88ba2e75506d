"""Writing of annotations, in any format that `reader` reads back."""

import contextlib
import gzip
import io
import logging
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TextIO

from situated_jax.errors import InputError
from situated_jax.io import documents
from situated_jax.io.output_directory import OutputDirectory
from situated_jax.io.outputs import Inputs, open_output, validate_output_path
from situated_jax.io.paths import PathLike, as_path
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.config import FORMATS
from situated_jax.sprl.corpora import brat, conll, json_lines, label_studio

log = logging.getLogger(__name__)

SUFFIX_FORMATS = {".csv": "table", ".tsv": "table", ".xlsx": "table", ".conll": "conll"}
FORMAT_ALIASES = {"csv": "table", "json": "jsonl", "labelstudio": "label-studio"}


def write_annotations(
    lines: Iterable[Annotation],
    out: PathLike | None,
    format: str | None = None,
    inputs: Inputs = (),
) -> None:
    """Writes annotations atomically. An existing file is replaced only if it is an unedited output.

    Args:
      lines: The annotations, which are consumed lazily.
      out: The output file, or the directory for brat. None is standard output.
      format: One of `FORMATS`; by default the one that the suffix of `out` implies, or JSON Lines.
      inputs: Files that `out` must not replace.
    """
    inputs = list(inputs)
    format = resolve_format(out, format, inputs)
    if format != "jsonl":
        lines = _filter_representable(lines)
    if out is None:
        _write_text(lines, sys.stdout, format, suffix="")
    elif format == "brat":
        _write_brat(lines, as_path(out), inputs)
    else:
        with open_output(out, inputs) as temporary_path:
            _write_file(lines, temporary_path, format, as_path(out))
    if format == "label-studio":
        log.info("In Label Studio, use this labelling interface:\n%s", label_studio.CONFIG.strip())


def resolve_format(out: PathLike | None, format: str | None, inputs: Inputs) -> str:
    """Validates an output before any labelling.

    Args:
      out: As for `write_annotations`.
      format: As for `write_annotations`.
      inputs: As for `write_annotations`.

    Returns:
      The member of `FORMATS` to write.
    """
    suffix = "" if out is None else documents.get_suffix(as_path(out))
    implied = SUFFIX_FORMATS.get(suffix)
    name = str(format or implied or "jsonl").lower().replace("_", "-")
    name = FORMAT_ALIASES.get(name, name)
    if name not in FORMATS:
        raise InputError(f"--format={format}: choose from {', '.join(FORMATS)}")
    if implied not in (None, name):
        raise InputError(f"{out}: its suffix implies --format={implied}, not {name}")
    if name == "brat":
        if not out:
            raise InputError("--format=brat writes a directory; name it with --out")
        _open_brat_directory(as_path(out), inputs)
    elif out is not None:
        if suffix == ".xlsx" and _is_gzipped(as_path(out)):
            raise InputError(f"{out}: a workbook is already compressed; remove the .gz")
        validate_output_path(out, inputs)
    return name


def _filter_representable(lines: Iterable[Annotation]) -> Iterator[Annotation]:
    """Drops partly labelled lines, which some corpora have and only JSON Lines can hold."""
    partial_count = headless_count = 0
    for line in lines:
        if Layer.RELATIONS in line.complete:
            headless_count += sum(relation.indicator is None for relation in line.relations)
            yield line
        else:
            partial_count += 1
    if partial_count or headless_count:
        message = "Skipped %d partly labelled line(s), and %d relation(s) without an indicator."
        log.warning(message, partial_count, headless_count)


def _open_brat_directory(path: Path, inputs: Inputs) -> OutputDirectory:
    """Validates that every document in `path` is an unedited output."""
    names = [brat.CONFIGURATION, *_list_brat_files(path)]
    return OutputDirectory(path, names, inputs, command="sprl label")


def _list_brat_files(directory: Path) -> set[str]:
    return {path.name for path in directory.glob("[!.]*") if path.suffix in (".ann", ".txt")}


def _write_brat(lines: Iterable[Annotation], path: Path, inputs: Inputs) -> None:
    with _open_brat_directory(path, inputs).stage() as staging_directory:
        brat.write(lines, staging_directory)
        # The reader takes every document of a directory, so two exports must not be mixed.
        if stale_names := _list_brat_files(path) - _list_brat_files(staging_directory):
            raise InputError(
                f"{path}: holds another export, such as {min(stale_names)}; choose another --out"
            )


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _write_file(lines: Iterable[Annotation], path: Path, format: str, final_path: Path) -> None:
    """Writes the temporary file `path`, in the container that `final_path` implies."""
    suffix = documents.get_suffix(final_path)
    if suffix == ".xlsx":
        from situated_jax.sprl.corpora import table_writer  # deferred: it imports pandas

        table_writer.write_workbook(lines, path)
        return
    encoding = "utf-8-sig" if format == "table" else "utf-8"  # Excel needs the byte order mark
    with contextlib.ExitStack() as stack:
        stream: IO[bytes] | gzip.GzipFile = stack.enter_context(path.open("wb"))
        if _is_gzipped(final_path):
            # Without a name and a time in the header, equal content gives equal bytes.
            stream = stack.enter_context(gzip.GzipFile("", "wb", fileobj=stream, mtime=0))
        file = stack.enter_context(io.TextIOWrapper(stream, encoding, "replace", newline=""))
        _write_text(lines, file, format, suffix)


def _write_text(lines: Iterable[Annotation], file: TextIO, format: str, suffix: str) -> None:
    if format == "table":
        from situated_jax.sprl.corpora import table_writer

        table_writer.write(lines, file, "\t" if suffix == ".tsv" else ",")
    else:
        writers = {"jsonl": json_lines, "conll": conll, "label-studio": label_studio}
        writers[format].write(lines, file)
