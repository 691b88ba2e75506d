"""Format detection and reading of annotated corpora, from files and directories."""

import collections
import dataclasses
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.io import documents, rows, workbooks
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.documents import FileType
from situated_jax.io.paths import PathLike, as_path, split_paths
from situated_jax.io.sources import Source, get_source_name, is_dataframe
from situated_jax.io.text import read_text
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import (
    brat,
    conll,
    frames,
    json_lines,
    label_studio,
    snacs,
    xml_corpus,
)
from situated_jax.sprl.relations import Sentence

log = logging.getLogger(__name__)

LIMIT_MB = 50
SUFFIXES = (".xml", ".jsonl", ".conllulex", ".conll", ".ann")
# In a directory, these are read only if it has no file with one of SUFFIXES.
GENERIC_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json")
MAX_SPLIT_WORD_WARNINGS = 5
_INSIDE_WORD = re.compile(r"(?<=[^\W_])[^\W_]")

type Paths = Source | Iterable[PathLike]


def read_annotations(paths: Paths) -> list[Annotation]:
    """Reads every non-empty text of a corpus, with all its labels.

    Dropped labels and spans that split a word are logged as warnings.

    Args:
      paths: A file or directory, a list or comma-separated string of them, or a DataFrame of the
        flat table.

    Returns:
      The annotations, in file order.
    """
    lines: list[Annotation] = []
    split_words: list[str] = []
    skipped = collections.Counter[str]()
    sources: list[Source] = [paths] if is_dataframe(paths) else [*_list_files(paths)]
    for source in sources:
        name, source_lines = get_source_name(source), _read_source(source, skipped)
        # A brat export may contain a file whose texts are all empty.
        if not source_lines and not name.endswith(".ann"):
            raise InputError(f"{name}: holds no text")
        split_words += (f"{name}: {message}" for message in _find_split_words(source_lines))
        lines += (
            _assign_document(line, name, is_only_file=len(sources) == 1) for line in source_lines
        )
    for description, count in skipped.items():
        if count:
            log.warning("Skipped %d %s.", count, description)
    for message in split_words[:MAX_SPLIT_WORD_WARNINGS]:
        log.warning("%s", message)
    if unlisted := len(split_words[MAX_SPLIT_WORD_WARNINGS:]):
        log.warning("%d more span(s) cut a word.", unlisted)
    return lines


def _read_source(source: Source, skipped: collections.Counter[str]) -> list[Annotation]:
    if is_dataframe(source) or workbooks.is_workbook(source):
        return _read_table(source, None, skipped)
    path, content = as_path(source), read_text(source, LIMIT_MB)
    suffix, start = documents.get_suffix(path), content[:10_000].lstrip()
    is_table = documents.detect_file_type(start.split("\n"), [frames.INDICATOR]) is FileType.TABLE
    if is_table or documents.FILE_TYPES.get(suffix) is FileType.TABLE:
        return _read_table(path, content, skipped)
    with error_context(path):
        if suffix == ".ann":
            return list(brat.parse(path, content, skipped))
        if start.startswith("<"):
            has_crlf = path.is_file() and b"\r\n" in path.read_bytes()
            return list(xml_corpus.parse(content, has_crlf, skipped))
        if start.startswith(conll.ITEM) or suffix == ".conll":
            return list(conll.parse(content, skipped))
        if start.startswith("#") or suffix == ".conllulex":
            return list(snacs.parse(content))
        if start.startswith("["):
            return list(label_studio.parse(content, skipped))
        return list(json_lines.parse(content, skipped))


def _read_table(
    source: Source, content: str | None, skipped: collections.Counter[str]
) -> list[Annotation]:
    from situated_jax.sprl.corpora import table  # deferred: it imports pandas

    name, errors = get_source_name(source), ErrorCollector()
    if is_dataframe(source):
        table_rows = list(rows.iter_dataframe_rows(source, table.REQUIRED_COLUMNS))
    elif content is None:
        table_rows = list(rows.iter_workbook_rows(source, table.REQUIRED_COLUMNS, errors))
    else:
        lines = [f"{line}\n" for line in content.split("\n")]
        table_rows = list(rows.iter_table_rows(name, lines, lines, table.REQUIRED_COLUMNS, errors))
    errors.raise_if_any()
    with error_context(name):
        return list(table.parse(iter(table_rows), skipped, is_file=not is_dataframe(source)))


def _find_split_words(lines: Sequence[Annotation]) -> Iterator[str]:
    for text_number, line in enumerate(lines, start=1):
        role_spans = (
            role_span for frame in frames.list_frames(line) for role_span in frame.role_spans
        )
        for role, (start, end) in dict.fromkeys(role_spans):
            if any(_INSIDE_WORD.match(line.text, edge) for edge in (start, end)):
                phrase, context = line.text[start:end], line.text[max(start - 15, 0) : end + 15]
                yield f"text {text_number}: the {role} {phrase!r} cuts a word, in {context!r}"


def _assign_document(line: Annotation, name: str, is_only_file: bool) -> Annotation:
    """Sets `document` from the line's fields, or else to the file's `name`."""
    keys = ("document", "file", "id") if is_only_file else ("document", "file")
    document = next((line.fields[key] for key in keys if key in line.fields), name)
    return dataclasses.replace(line, document=str(document))


def read_corpus(paths: Paths) -> list[Sentence]:
    """Reads a corpus as `read_annotations` does, and keeps only texts and relations.

    Args:
      paths: As for `read_annotations`.

    Returns:
      A sentence for each non-empty text.
    """
    return [Sentence(line.text, line.relations) for line in read_annotations(paths)]


def extract_triplets(lines: Sequence[Annotation]) -> list[Sentence]:
    """Returns the triplets of the lines whose relations are completely labelled."""
    complete_lines = [line for line in lines if Layer.RELATIONS in line.complete]
    if partial_count := len(lines) - len(complete_lines):
        log.warning("Skipped %d line(s) whose relations are not all labelled.", partial_count)
    if non_triplet_count := sum(
        len(line.relations) - len(line.triplets) for line in complete_lines
    ):
        log.warning(
            "Skipped %d relation(s) without an indicator or a trajector.", non_triplet_count
        )
    return [Sentence(line.text, line.triplets) for line in complete_lines]


def compute_corpus_checksum(paths: Paths) -> str:
    """Returns the SHA-256 of the files' texts, independent of encoding and line endings."""
    contents = [content for path in _list_files(paths) for content in _read_contents(path)]
    return compute_checksum(msgspec.json.encode(contents))


def _read_contents(path: Path) -> list[str]:
    if workbooks.is_workbook(path):
        return [sheet.text for sheet in workbooks.read_sheets(path, LIMIT_MB).values()]
    files = [path, brat.get_text_path(path)] if path.suffix.lower() == ".ann" else [path]
    return [read_text(file, LIMIT_MB) for file in files]


def _list_files(paths: Paths) -> list[Path]:
    if isinstance(paths, str | os.PathLike):
        paths = split_paths(os.fspath(paths))
    if not isinstance(paths, Iterable):
        raise InputError(f"expected a corpus's path, or a list of paths, not {paths!r:.50}")
    files = []
    for path in (as_path(raw_path) for raw_path in paths if raw_path != ""):
        files += _list_directory(path) if path.is_dir() else [path]
    return files


def _list_directory(directory: Path) -> list[Path]:
    children = sorted(directory.glob("[!.~]*"))
    corpus_files = [path for path in children if path.suffix.lower() in SUFFIXES]
    generic_files = [path for path in children if path.suffix.lower() in GENERIC_SUFFIXES]
    if corpus_files and generic_files:
        log.warning(
            "Skipped %d file(s) such as %s; name them to read them.",
            len(generic_files),
            generic_files[0],
        )
    if not corpus_files + generic_files:
        raise InputError(f"{directory}: holds no {', '.join(SUFFIXES + GENERIC_SUFFIXES)} file")
    return corpus_files or generic_files
