"""CoNLL's columns for semantic roles: a word on each line, and a column for each frame.

A text begins with a comment that holds it exactly, and each of its sentences is a block:

    # item = {"id": "a1", "text": "Bo is not in Oslo"}
    # labelled = relations measures motions
    # text = Bo is not in Oslo
    1   Bo      0   2   B-trajector
    2   is      3   5   O
    3   not     6   9   O
    4   in      10  12  B-indicator|region|negated
    5   Oslo    13  17  B-landmark
"""

import bisect
import collections
import dataclasses
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.io.records import rename_conflicting_fields
from situated_jax.io.rows import parse_json
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.corpora import frames
from situated_jax.sprl.corpora.frames import Frame
from situated_jax.sprl.preprocessing.sentences import WORD, split_sentences
from situated_jax.sprl.relations import TYPES, Span

ITEM = "# item = "
LABELLED = "# labelled = "
_WORD_LINE = re.compile(r"\d+\s+(\S+)\s+(\d{1,12})\s+(\d{1,12})((?:\s+\S+)*)")


def write(lines: Iterable[Annotation], file: TextIO) -> None:
    """Writes each text that is not blank."""
    for line in (line for line in lines if line.text.strip()):
        item = rename_conflicting_fields(line.fields, ["text"]) | {"text": line.text}
        file.write(f"{ITEM}{json.dumps(item, default=str)}\n")
        file.write(f"{LABELLED}{frames.format_layers(line.complete)}\n")
        for words, sentence_frames in _split_blocks(line):
            file.write(f"# text = {' '.join(line.text[words[0][0] : words[-1][1]].split())}\n")
            for word_number, (start, end) in enumerate(words, start=1):
                tags = [_format_tag(frame, (start, end)) for frame in sentence_frames]
                print(word_number, line.text[start:end], start, end, *tags, sep="\t", file=file)
            file.write("\n")


def _split_blocks(line: Annotation) -> Iterator[tuple[list[Span], list[Frame]]]:
    """Yields the words and frames of each sentence. Sentences that share a frame are joined."""

    line_frames = frames.list_frames(line)
    edges = [[edge for _, span in frame.role_spans for edge in span] for frame in line_frames]
    starts = [start for start, _ in split_sentences(line.text)]
    for frame_edges in edges:
        del starts[
            bisect.bisect(starts, min(frame_edges)) : bisect.bisect_left(starts, max(frame_edges))
        ]
    by_sentence = collections.defaultdict(list)
    for frame in line_frames:
        by_sentence[bisect.bisect(starts, frame.head[0])].append(frame)
    # A word is also split where a span begins or ends inside it, as "on" does in "_on_".
    words = (edge for word in WORD.finditer(line.text) for edge in word.span())
    segments = itertools.pairwise(sorted({*words, *itertools.chain(*edges)}))
    tokens = (span for span in segments if not line.text[span[0]].isspace())
    for sentence_index, group in itertools.groupby(
        tokens, lambda span: bisect.bisect(starts, span[0])
    ):
        yield list(group), by_sentence[sentence_index]


def _format_tag(frame: Frame, word: Span) -> str:
    labels = [
        f"{'B' if word[0] == start else 'I'}-{role}"
        for role, (start, end) in frame.role_spans
        if start <= word[0] < end
    ]
    if word[0] == frame.head[0]:
        labels += filter(None, [frame.type, "negated" if frame.negated else None])
    return "|".join(labels) or "O"


class _Word(NamedTuple):
    line: int
    span: Span
    tags: list[str]


@dataclasses.dataclass
class _Item:
    text: str
    fields: dict[str, Any]
    labelled: str | None = None
    sentences: list[list[_Word]] = dataclasses.field(default_factory=lambda: [[]])


def parse(content: str, skipped: collections.Counter[str]) -> Iterator[Annotation]:
    """Yields each text of the file."""
    errors = ErrorCollector()
    for item in _parse_items(content):
        item_frames = []
        for words in filter(None, item.sentences):
            with errors.catch():
                item_frames += _parse_frames(item.text, words)
        layers = frames.parse_layers(item.labelled)
        yield frames.build_annotation(item.text, item_frames, layers, item.fields, skipped).strip()
    errors.raise_if_any()


def _parse_items(content: str) -> list[_Item]:
    items: list[_Item] = []
    for line_number, line in enumerate(map(str.strip, content.split("\n")), start=1):
        with error_context(f"line {line_number}"):
            if line.startswith(ITEM):
                fields = parse_json(line.removeprefix(ITEM))
                if not (isinstance(fields, dict) and isinstance(fields.get("text"), str)):
                    raise InputError('an item needs its "text"')
                items.append(_Item(fields.pop("text"), fields))
            elif not items:
                if line and not line.startswith("#"):
                    raise InputError(f"expected `{ITEM}…` first, as `sprl label` writes CoNLL")
            elif line.startswith(LABELLED):
                items[-1].labelled = line.removeprefix(LABELLED)
            elif not line:
                items[-1].sentences.append([])
            elif not line.startswith("#"):
                items[-1].sentences[-1].append(_parse_word(items[-1].text, line_number, line))
    return items


def _parse_word(text: str, line_number: int, line: str) -> _Word:
    if not (cells := _WORD_LINE.fullmatch(line)):
        raise InputError("expected a word's number, form, start and end, and then its tags")
    span = int(cells[2]), int(cells[3])
    frames.validate_phrase(text, span, cells[1])
    return _Word(line_number, span, cells[4].split())


def _parse_frames(text: str, words: Sequence[_Word]) -> list[Frame]:
    column_count = len(words[0].tags)
    if mismatch := next((word for word in words if len(word.tags) != column_count), None):
        reason = f"has {len(mismatch.tags)} tag(s), and its sentence's first word {column_count}"
        raise InputError(f"line {mismatch.line}: {reason}")
    return [frame for column in range(column_count) if (frame := _parse_frame(text, words, column))]


def _parse_frame(text: str, words: Sequence[_Word], column: int) -> Frame | None:
    """Parses one column. Returns None if all its tags are O."""
    role_spans: list[tuple[str, Span]] = []
    attributes: set[str] = set()
    open_roles: dict[str, int] = {}  # the index in role_spans of each role's open phrase
    for word in words:
        continuing, open_roles = open_roles, {}
        for tag in word.tags[column].split("|"):
            role = tag[2:].lower()
            if tag.startswith("I-") and role in continuing:
                open_roles[role] = continuing[role]
                role_spans[open_roles[role]] = (
                    role,
                    (role_spans[open_roles[role]][1][0], word.span[1]),
                )
            elif tag.startswith(("B-", "I-")):
                open_roles[role] = len(role_spans)
                role_spans.append((role, word.span))
            elif tag in ("O", "_", "negated", *TYPES):
                attributes.add(tag)
            else:
                raise InputError(f"line {word.line}: {tag[:30]!r} is not a valid tag")
    if not role_spans:
        return None
    with error_context(f"line {words[0].line}: column {column + 5} of this sentence"):
        heads = [role_span for role_span in role_spans if role_span[0] in frames.ROLES_BY_HEAD]
        if len(heads) != 1:
            raise InputError("needs one indicator, or one trigger")
        fillers = [role_span for role_span in role_spans if role_span not in heads]
        relation_type = next((name for name in TYPES if name in attributes), None)
        return frames.validate_frame(
            text, Frame(*heads[0], fillers, "negated" in attributes or None, relation_type)
        )
