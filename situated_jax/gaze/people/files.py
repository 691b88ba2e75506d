"""Opens a source of recordings, which may be a directory, as tables with a common header."""

import functools
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from situated_jax.errors import InputError
from situated_jax.gaze.people import eyelink
from situated_jax.gaze.people.batches import Table, open_table
from situated_jax.gaze.people.columns import FILE_COLUMN, TOBII_AREA, normalize_name
from situated_jax.io.documents import get_suffix, iter_files
from situated_jax.io.paths import as_path
from situated_jax.io.sources import Source, is_dataframe

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx")

type HeaderNames = Mapping[str, Sequence[str]]


def open_tables(source: Source, names: HeaderNames) -> list[Table]:
    """Opens a DataFrame, a file, or the files under a directory.

    Args:
      source: The recordings.
      names: The normalized names that the participant and time columns may have.

    Returns:
      Tables that all have the same header. In a directory, a file without a participant column
      is one participant, who is named by its relative path.
    """
    if is_dataframe(source):
        return [open_table(source, names)]
    path = as_path(source)
    if not path.is_dir():
        if get_suffix(path) == ".edf":
            raise InputError(f"{source}: convert it to .asc with SR Research's edf2asc")
        if get_suffix(path) != eyelink.SUFFIX:
            return [open_table(source, names)]
    directory, paths = (path, _list_files(path)) if path.is_dir() else (path.parent, [path])
    headers, constants = [], []
    for file_path in paths:
        header = _open_file(file_path, names).header
        relative_path = file_path.relative_to(directory).as_posix()
        values = {FILE_COLUMN: relative_path}
        if set(names["participant"]).isdisjoint(map(normalize_name, header)):
            stem = relative_path.removesuffix(".gz").rpartition(".")[0]
            values[names["participant"][0]] = stem
        headers.append(header)
        constants.append(values)
    if named_count := sum(len(values) > 1 for values in constants):
        log.info("%s: %d participant(s) are named by their files.", source, named_count)
    all_names = itertools.chain(*headers, *constants)
    header = list({name.casefold(): name for name in all_names}.values())
    return [
        Table(path, header, functools.partial(_read_file, path, names, header, values), values)
        for path, values in zip(paths, constants, strict=True)
    ]


def _list_files(directory: Path) -> list[Path]:
    """Returns the .asc files under `directory` or, if there are none, its tables."""
    suffixes = [eyelink.SUFFIX, *TABLE_SUFFIXES]
    paths = list(map(as_path, iter_files([directory], suffixes, output_fields=())))
    asc_paths = [path for path in paths if get_suffix(path) == eyelink.SUFFIX]
    if 0 < len(asc_paths) < len(paths):
        log.warning("%s: only the %d %s files are read.", directory, len(asc_paths), eyelink.SUFFIX)
    return asc_paths or paths


def _open_file(path: Path, names: HeaderNames) -> Table:
    if get_suffix(path) == eyelink.SUFFIX:
        return eyelink.open_asc(path)
    return open_table(path, {"time": names["time"]})


def _read_file(
    path: Path,
    names: HeaderNames,
    header: Sequence[str],
    constants: Mapping[str, str],
    indices: Sequence[int],
) -> Iterator[pl.DataFrame]:
    """Opens `path` again, so that one file is open at a time, and aligns it with `header`."""
    table = _open_file(path, names)
    file_names = [name.casefold() for name in table.header]
    file_indices, columns = set(), {}
    for index in indices:
        name = header[index]
        if file_names.count(name.casefold()) > 1:
            raise InputError(f"{path}: has several columns {name!r}; rename one")
        if name.casefold() in file_names:
            file_index = file_names.index(name.casefold())
            file_indices.add(file_index)
            columns[str(index)] = pl.col(str(file_index))
        elif name in constants or TOBII_AREA.fullmatch(name):  # those differ by stimulus list
            columns[str(index)] = pl.lit(constants.get(name), pl.String)
        else:
            raise InputError(f"{path}: has no column {name!r}, which other files have")
    for batch in table.read(sorted(file_indices)):
        yield batch.select("line", **columns)
