"""Users' texts with their identifying fields: lines, paragraphs, and table and JSON records."""

import collections
import contextlib
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from situated_jax.errors import ErrorCollector, InputError
from situated_jax.io import documents, paragraphs, rows, workbooks
from situated_jax.io.cells import strip_cell
from situated_jax.io.documents import FileType
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.sources import Source, get_source_name, is_dataframe
from situated_jax.io.text import MAX_LINE, STANDARD_INPUT, Lines, open_binary, read_lines

log = logging.getLogger(__name__)

TEXT_FIELDS = ("text", "sentence", "caption")
SAMPLE_LENGTH = 100_000  # the characters from which a file's type and unit are inferred
PROGRESS_DELAY_SECONDS = 1
INPUT_PREFIX = "input_"  # prepended to a field whose name the output reserves

type Sources = Source | Iterable[PathLike]
type Reader = Callable[[PathLike], Iterable[tuple[str, Mapping[str, Any]]] | None]


class Record(NamedTuple):
    text: str
    fields: dict[str, Any]  # copied to the output
    location: str  # for error messages


class Records:
    """The texts of some files, read lazily.

    The constructor validates every file, so that all errors are reported before any computation.
    A pipe can be read only once, and is validated during iteration.

    Attributes:
      files: The sources, with directories expanded.
    """

    def __init__(
        self,
        sources: Sources,
        *,
        text: str | None = None,
        unit: str | None = None,
        default_text_fields: Sequence[str] = TEXT_FIELDS,
        required: Sequence[str] = (),
        readers: Mapping[str, Reader] | None = None,
        output_fields: Collection[str] = (),
    ) -> None:
        """Finds and validates the files.

        Args:
          sources: A DataFrame, or files and directories. "-" is standard input.
          text: The field with a record's text; by default the first of `default_text_fields`.
          unit: "line" or "paragraph", for plain text; by default inferred for each file.
          default_text_fields: The accepted names of the text field.
          required: Other fields that every record must have. No file is then plain text.
          readers: By suffix, a function that returns a file's texts and their fields, or None to
            defer to the default readers.
          output_fields: Fields that only the caller's own output has. In a directory, a file with
            one of them is skipped as an earlier output.
        """
        if unit is not None and unit not in paragraphs.UNITS:
            raise InputError(f"--unit={unit}: choose from {', '.join(paragraphs.UNITS)}")
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise InputError(f"--text names a field, such as --text=caption, not {text!r:.50}")
        self._text = text and text.strip()
        self._text_fields = [self._text] if self._text else default_text_fields
        self._unit = unit
        self._required = required
        self._readers = readers or {}
        self._schema = rows.Schema(
            [self._text_fields, *([field] for field in required)],
            hint="name the text column with --text",
        )
        self._pipe_lines: Lines | None = None
        self.files, self._has_multiple_files = self._find_files(sources, output_fields)
        self._lengths = self._validate_files()

    def __iter__(self) -> Iterator[Record]:
        for source, length in zip(self.files, self._lengths, strict=True):
            if length == 0:  # such as the file to which a shell redirects this command's output
                continue
            errors = ErrorCollector()
            for record in self._read_source(source, errors):
                errors.raise_if_any()
                yield record
            errors.raise_if_any()

    def map_texts[T](
        self, function: Callable[[Iterable[str]], Iterable[T]], progress: bool = True
    ) -> Iterator[tuple[Record, T]]:
        """Streams the texts through `function`.

        Args:
          function: Yields one result for each text, in order.
          progress: Whether to show a progress bar if standard error is a terminal.

        Yields:
          Each record with its result.
        """
        from tqdm.auto import tqdm

        texts = _TextStream(self)
        with tqdm(
            total=None if None in self._lengths else sum(filter(None, self._lengths)),
            unit=" characters",
            unit_scale=True,
            delay=PROGRESS_DELAY_SECONDS,
            leave=False,
            disable=None if progress else True,  # None disables it without a terminal
        ) as progress_bar:
            for result in function(texts):
                record = texts.pending_records.popleft()
                progress_bar.update(len(record.text) + 1)
                yield record, result

    def can_block(self) -> bool:
        """Returns whether the next record has yet to be written to the pipe."""
        return self._pipe_lines is not None and self._pipe_lines.can_block()

    def _find_files(
        self, sources: Sources, output_fields: Collection[str]
    ) -> tuple[list[Source], bool]:
        if is_dataframe(sources):
            return [sources], False
        is_single = isinstance(sources, str | os.PathLike) or not isinstance(sources, Iterable)
        paths: list[Any] = [sources] if is_single else list(sources)  # type: ignore[arg-type]
        if not paths:
            raise InputError("name at least one file")
        suffixes = documents.FILE_TYPES | dict(self._readers)
        files = list(documents.iter_files(paths, suffixes, output_fields))
        return [*files], len(paths) > 1 or files != paths

    def _validate_files(self) -> list[int | None]:
        """Returns the total length of each file's texts, or None for a pipe."""
        errors = ErrorCollector()
        lengths: list[int | None] = []
        for source in self.files:
            if _is_pipe(source):
                lengths.append(None)
                continue
            with errors.catch(), _suppress_logging():
                records = self._read_source(source, errors)
                lengths.append(sum(len(record.text) + 1 for record in records))
        errors.raise_if_any()
        return lengths

    def _read_source(self, source: Source, errors: ErrorCollector) -> Iterator[Record]:
        name = "standard input" if _is_standard_input(source) else get_source_name(source)
        if is_dataframe(source):
            yield from self._make_records(
                name, rows.iter_dataframe_rows(source, self._schema), errors
            )
            return
        suffix = documents.get_suffix(source)
        if suffix in documents.UNSUPPORTED_SUFFIXES:
            raise InputError(f"{name}: save it as plain text, CSV or JSON Lines")
        if suffix in self._readers and (texts := self._readers[suffix](source)) is not None:
            file_field = {"file": name} if self._has_multiple_files else {}
            yield from (Record(text, file_field | dict(fields), name) for text, fields in texts)
        elif not _is_pipe(source) and workbooks.is_workbook(source):
            table_rows = self._strip_cells(rows.iter_workbook_rows(source, self._schema, errors))
            yield from self._make_records(name, table_rows, errors)
        elif suffix == ".json" and not _is_pipe(source) and _is_json_array(source):
            yield from self._make_records(name, rows.iter_json_array(source, errors), errors)
        else:
            with read_lines(source, keep_ends=True) as lines:
                self._pipe_lines = lines if _is_pipe(source) else None
                yield from self._read_lines(name, suffix, lines, errors)
                self._pipe_lines = None

    def _read_lines(
        self, name: str, suffix: str, lines: Lines, errors: ErrorCollector
    ) -> Iterator[Record]:
        sample = lines.read_ahead(SAMPLE_LENGTH)
        file_type = documents.FILE_TYPES.get(suffix, FileType.TEXT)
        if file_type is FileType.TEXT and self._unit is None:
            file_type = documents.detect_file_type(sample, self._text_fields)
        needs_fields = self._required or (self._text and not self._has_multiple_files)
        if file_type is FileType.TEXT and needs_fields:
            file_type = FileType.TABLE
        if file_type is FileType.JSON:
            return self._make_records(name, rows.iter_json_lines(name, lines, errors), errors)
        if file_type is FileType.TABLE and sample:
            table_rows = rows.iter_table_rows(name, sample, lines, self._schema, errors)
            return self._make_records(name, self._strip_cells(table_rows), errors)
        return self._read_passages(name, lines, self._unit or self._infer_unit(name, sample))

    def _infer_unit(self, name: str, sample: Sequence[str]) -> str:
        unit = paragraphs.infer_unit(sample)
        if unit is None and self._pipe_lines is None:
            raise InputError(
                f"{name}: could be one text per line, or wrapped prose; "
                "give --unit=line or --unit=paragraph"
            )
        if unit is None:  # an error would lose the data already read from the pipe
            log.warning("%s: read by line; for wrapped prose, give --unit=paragraph.", name)
        elif unit == "paragraph" and not self._has_multiple_files:
            log.info("%s: wrapped prose, so read by paragraph (--unit).", name)
        return unit or "line"

    def _read_passages(self, name: str, lines: Lines, unit: str) -> Iterator[Record]:
        is_paragraph = unit == "paragraph"
        iter_passages = paragraphs.iter_paragraphs if is_paragraph else paragraphs.iter_lines
        for text, line_number, offset in iter_passages(lines):
            fields: dict[str, Any] = {}
            # The lines of a single file need no fields, since each has one line of output.
            if is_paragraph or self._has_multiple_files:
                fields = {"file": name, "line": line_number, "offset": offset, "text": text}
            yield Record(text, fields, f"{name}: line {line_number}")

    def _make_records(
        self, name: str, source_rows: rows.Rows, errors: ErrorCollector
    ) -> Iterator[Record]:
        for location, fields in source_rows:
            try:
                text = self._get_text(fields)
            except InputError as error:
                errors.add(f"{name}: {location}", error)
                continue
            if self._has_multiple_files:
                fields = {"file": name} | fields
            yield Record(text, fields, f"{name}: {location}")

    def _get_text(self, fields: Mapping[str, Any]) -> str:
        if missing_fields := [field for field in self._required if field not in fields]:
            raise InputError(f"has no field {missing_fields[0]!r}")
        spellings = {key.lower(): key for key in fields} | {key: key for key in fields}
        keys = (spellings.get(name) or spellings.get(name.lower()) for name in self._text_fields)
        if (key := next(filter(None, keys), None)) is None:
            names = f"{' or '.join(map(repr, self._text_fields))}, only {', '.join(fields):.200}"
            raise InputError(f"has no field {names}; name the text field with --text")
        if not isinstance(text := fields[key], str | None):
            raise InputError(f"{key!r} must be text, not {text!r:.40}")
        if text and len(text) > MAX_LINE:
            raise InputError(f"{key!r} is over {MAX_LINE:,} characters long; split it")
        return text or ""

    def _strip_cells(self, table_rows: rows.Rows) -> rows.Rows:
        """Strips every cell but the text, whose character offsets must not change."""
        for location, cells in table_rows:
            yield location, {
                name: cell if name in self._text_fields else strip_cell(cell)
                for name, cell in cells.items()
            }  # fmt: skip


class _TextStream:
    """The texts of `records`. Each record stays queued until its result is consumed."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self.pending_records: collections.deque[Record] = collections.deque()

    def __iter__(self) -> Iterator[str]:
        for record in self._records:
            self.pending_records.append(record)
            yield record.text

    def can_block(self) -> bool:
        return self._records.can_block()


def rename_conflicting_fields(
    fields: Mapping[str, Any], reserved_names: Collection[str]
) -> dict[str, Any]:
    """Returns `fields` with `INPUT_PREFIX` prepended to each key in `reserved_names`."""

    def make_unique_name(name: str) -> str:
        while name in reserved_names or name in fields:
            name = INPUT_PREFIX + name
        return name

    return {
        make_unique_name(name) if name in reserved_names else name: value
        for name, value in fields.items()
    }


def merge_record_fields(
    results: Iterable[tuple[Record, dict[str, Any]]],
) -> Iterator[dict[str, Any]]:
    """Prepends each record's fields to its result."""
    return (rename_conflicting_fields(record.fields, result) | result for record, result in results)


@contextlib.contextmanager
def _suppress_logging() -> Iterator[None]:
    """Sets the log level to ERROR for the validation pass, to avoid duplicate warnings."""
    logger = logging.getLogger("situated_jax")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _is_standard_input(source: Source) -> bool:
    return isinstance(source, str) and source == STANDARD_INPUT


def _is_pipe(source: Source) -> bool:
    if is_dataframe(source):
        return False
    path = as_path(source)
    return _is_standard_input(source) or (path.exists() and not path.is_file())


def _is_json_array(path: PathLike) -> bool:
    with open_binary(path) as file:
        return file.read(100).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"[")
