"""Documents to label, and their lazily computed labels."""

import copy
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from situated_jax.io import tables, workbooks
from situated_jax.io.documents import get_suffix
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.records import SAMPLE_LENGTH, Reader, Record, Records, Sources
from situated_jax.io.text import read_blocks
from situated_jax.reporting.provenance import Provenance
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.corpora import json_lines
from situated_jax.sprl.highlighting import Highlighted

if TYPE_CHECKING:
    import pandas as pd

CORPUS_SUFFIXES = (".xml", ".conllulex", ".conll")
OUTPUT_FIELDS = ("relations", "trajector")  # in an input directory, they mark an earlier output
# By suffix: the header of a flat label table, and the first task of a Label Studio file.
_LABEL_FILE_PATTERNS = {
    **dict.fromkeys(
        (".csv", ".tsv", ".xlsx"), r"(?i)(?=.*\btext\b)(?=.*\btrajector\b).*\bindicator\b"
    ),
    ".json": r'(?s)\s*\[(?=.*"data"\s*:).*"(?:predictions|annotations)"\s*:',
}

type _Texts = list[tuple[str, Mapping[str, Any]]]


def read_documents(
    sources: Sources, *, text: str | None = None, unit: str | None = None
) -> Records:
    """Validates documents, for lazy reading. A file of labels gives each of its texts once.

    Args:
      sources: A DataFrame, or one or more files and directories.
      text: The field with a record's text; by default `text`, `sentence` or `caption`.
      unit: "line" or "paragraph", for plain text; by default inferred for each file.

    Returns:
      The texts with their records' fields.
    """
    readers: dict[str, Reader] = dict.fromkeys(CORPUS_SUFFIXES, _read_corpus_texts)
    if text is None:
        readers |= dict.fromkeys(_LABEL_FILE_PATTERNS, _read_texts_if_labelled)
    return Records(sources, text=text, unit=unit, readers=readers, output_fields=OUTPUT_FIELDS)


def _read_corpus_texts(path: PathLike) -> _Texts:
    from situated_jax.sprl.corpora import reader  # deferred, for a faster start on plain text

    return [(line.text, line.fields) for line in reader.read_annotations([path])]


def _read_texts_if_labelled(path: PathLike) -> _Texts | None:
    if not as_path(path).is_file():  # a pipe cannot be read twice
        return None
    if workbooks.is_workbook(path):
        samples = [sheet.text for sheet in workbooks.read_sheets(path, tables.LIMIT_MB).values()]
    else:
        samples = [next(read_blocks(path), "")]
    pattern = _LABEL_FILE_PATTERNS[get_suffix(path)]
    is_labelled = any(re.match(pattern, sample[:SAMPLE_LENGTH]) for sample in samples)
    return _read_corpus_texts(path) if is_labelled else None


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Labelled:
    """Labelled documents. Iteration yields what `sprl label` prints; each use runs the model."""

    records: Records
    annotate: Callable[[Iterable[str]], Iterator[Annotation]]
    progress: bool = True
    provenance: Provenance | None = None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(json_lines.as_json, self.annotations())

    def annotations(self) -> Iterator[Annotation]:
        """Yields an `Annotation` for each record, with the record's `fields`."""
        for record, line in self.records.map_texts(self.annotate, self.progress):
            yield copy.replace(line, fields=_get_other_fields(record))

    def table(self) -> pd.DataFrame:
        """Returns the flat table, with a row for each relation and each motion."""
        from situated_jax.sprl.corpora import table_writer

        return table_writer.to_dataframe(self.annotations())

    def save(self, out: PathLike | None, format: str | None = None) -> None:
        """Writes the labels.

        Args:
          out: As for --out. None is standard output.
          format: As for --format.
        """
        from situated_jax.sprl.corpora import writer

        writer.write_annotations(self.annotations(), out, format, inputs=self.records.files)

    def show(self) -> Highlighted:
        """Returns the texts with their roles highlighted, for a notebook cell."""
        return Highlighted(list(self), self.provenance)

    def save_page(self, out: PathLike) -> None:
        """Writes the highlighted texts to the HTML file `out`, as --html does."""
        Highlighted(self, self.provenance).save(out, self.records.files)


def _get_other_fields(record: Record) -> dict[str, Any]:
    """Returns the record's fields, without "text" if that is the labelled field."""
    fields = dict(record.fields)
    if (fields.get("text") or "") == record.text:
        fields.pop("text", None)
    return fields
