"""The reader of the flat label table, which users may have corrected in a spreadsheet.

Users edit a role's words and not its offsets. The words therefore take precedence, and offsets only
select among several occurrences.
"""

import collections
import dataclasses
import difflib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from situated_jax.errors import ErrorCollector, InputError
from situated_jax.io import numbers
from situated_jax.io.rows import Rows
from situated_jax.io.spreadsheets import unescape_formula
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import frames
from situated_jax.sprl.corpora.frames import INDICATOR, TRIGGER, Frame
from situated_jax.sprl.relations import Span, is_overlapping

MIN_EDIT_SIMILARITY = 0.85  # of two texts with one item number; above it, one row was edited
SPAN_SUFFIX = "_span"
PHRASE_SEPARATOR = " | "
# Motion columns are prefixed, because users' records often have a "source" or "path" field.
ROLE_COLUMNS = {
    **{role: role for role in ("trajector", INDICATOR, "landmark", "measure", "mover")},
    TRIGGER: "motion",
    **{role: f"motion_{role}" for role in ("source", "path", "goal", "signals")},
}
_COLUMN_LAYERS = dict.fromkeys(ROLE_COLUMNS.values(), Layer.MOTIONS)
_COLUMN_LAYERS |= dict.fromkeys(("trajector", INDICATOR, "landmark"), Layer.RELATIONS)
_COLUMN_LAYERS |= {"measure": Layer.MEASURES}
# The columns in order. A table has a column only if it labels that column's layer.
COLUMNS = {
    **dict.fromkeys(("item", "text", "trajector", INDICATOR, "landmark"), Layer.RELATIONS),
    **dict.fromkeys(("measure", "negated"), Layer.MEASURES),
    **dict.fromkeys(("predicate", "type", "confidence"), Layer.RELATIONS),
    **_COLUMN_LAYERS,
    **{column + SPAN_SUFFIX: layer for column, layer in _COLUMN_LAYERS.items()},
}
REQUIRED_COLUMNS = (["text"], [INDICATOR], ["trajector"])
TRUE_VALUES = ("true", "yes", "y", "x", "1", "negated", "wahr", "vrai", "verdadero")
FALSE_VALUES = ("", "false", "no", "n", "0", "falsch", "faux", "falso")


@dataclasses.dataclass
class _Item:
    number: str
    text: str
    fields: dict[str, Any]
    rows: list[tuple[str, dict[str, str]]] = dataclasses.field(default_factory=list)


def parse(rows: Rows, skipped: collections.Counter[str], is_file: bool) -> Iterator[Annotation]:
    """Parses the rows of a flat table.

    Args:
      rows: Each row with its location.
      skipped: Counts the labels that are dropped, by description.
      is_file: Whether the rows are from a file, in which formulas are escaped.

    Yields:
      Each text with the labels of its rows.
    """
    errors = ErrorCollector()
    for item in _group_items(rows, is_file):
        item_frames: list[Frame] = []
        for location, cells in item.rows:
            with errors.catch(location):
                if not _has_text(item, cells["text"]):
                    raise InputError(
                        f"item {item.number} has another text on an earlier row; "
                        "make the texts equal, or give this row a new item number"
                    )
                item_frames += _parse_frames(item.text, cells)
        header = item.rows[0][1]
        layers = Layer.RELATIONS
        layers |= Layer.MEASURES if "measure" in header else Layer.NONE
        layers |= Layer.MOTIONS if ROLE_COLUMNS[TRIGGER] in header else Layer.NONE
        if item.text.strip():
            yield frames.build_annotation(
                item.text, item_frames, layers, item.fields, skipped
            ).strip()
    errors.raise_if_any()


def _group_items(rows: Rows, is_file: bool) -> list[_Item]:
    """Groups rows by item number and text. A row with neither belongs to the row above.

    Concatenated tables reuse item numbers, so one number may have several unrelated texts.
    """
    items: list[_Item] = []
    items_by_number: dict[str, list[_Item]] = collections.defaultdict(list)
    item = None
    for location, row in rows:
        if is_file:
            row = {name: unescape_formula(cell) for name, cell in row.items()}
        cells = {
            name.lower(): "" if cell is None else numbers.format_cell(cell)
            for name, cell in row.items()
            if name.lower() in COLUMNS
        }
        number, text = cells.get("item", "").strip(), cells["text"]
        if number:
            item = _find_item(items_by_number[number], text)
        if item is None or not (number or _has_text(item, text)):
            fields = {name: cell for name, cell in row.items() if name.lower() not in COLUMNS}
            item = _Item(number, text, fields)
            items_by_number[number].append(item)
            items.append(item)
        item.text = item.text or text
        item.rows.append((location, cells))
    # Users sort rows, for example by confidence. Unique numbers restore the original order.
    if all(item.number.isdecimal() and len(items_by_number[item.number]) == 1 for item in items):
        items.sort(key=lambda item: (len(item.number), item.number))
    return items


def _has_text(item: _Item, text: str) -> bool:
    return not item.text or text.split() in ([], item.text.split())


def _find_item(items: Sequence[_Item], text: str) -> _Item | None:
    """Returns the last of `items` with this text, or else one of which `text` is an edit."""

    def is_edit(item: _Item) -> bool:
        matcher = difflib.SequenceMatcher(None, item.text[:1000], text[:1000], autojunk=False)
        return matcher.ratio() > MIN_EDIT_SIMILARITY

    exact_matches = (item for item in reversed(items) if _has_text(item, text))
    return next(itertools.chain(exact_matches, filter(is_edit, items)), None)


def _parse_frames(text: str, cells: Mapping[str, str]) -> Iterator[Frame]:
    for head_role, roles in frames.ROLES_BY_HEAD.items():
        candidates = [
            (role, occurrences)
            for role in (head_role, *roles)
            for occurrences in _iter_candidate_spans(text, cells, ROLE_COLUMNS[role])
        ]
        if not candidates:
            continue
        if [role for role, _ in candidates].count(head_role) != 1:
            raise InputError(
                f"needs one {ROLE_COLUMNS[head_role]}; to drop a label, empty all its cells"
            )
        (_, head), *fillers = _select_nearest_spans(text, candidates)
        frame = Frame(
            head_role,
            head,
            fillers,
            _parse_negated(cells),
            cells.get("type"),
            _parse_confidence(cells),
        )
        yield frames.validate_frame(text, frame)


def _iter_candidate_spans(text: str, cells: Mapping[str, str], column: str) -> Iterator[list[Span]]:
    """Yields each phrase's stated span if that is valid, or else all its occurrences."""
    cell = " ".join(cells.get(column, "").split())
    stated = re.findall(r"(\d{1,12})\D+(\d{1,12})", cells.get(column + SPAN_SUFFIX, ""))
    spans = [(int(start), int(end)) for start, end in stated]
    covered = [" ".join(text[start:end].split()) for start, end in spans]
    if cell == PHRASE_SEPARATOR.join(covered):
        yield from ([span] for span in spans)
        return
    for phrase in filter(None, map(str.strip, cell.split(PHRASE_SEPARATOR.strip()))):
        if phrase in covered:
            yield [spans[covered.index(phrase)]]
            continue
        occurrences = _find_occurrences(text, phrase)
        if not occurrences:
            raise InputError(f"the {column} {phrase[:60]!r} is not in the text, as whole words")
        # A phrase that was only lengthened or shortened overlaps its stated span.
        yield [
            occurrence
            for occurrence in occurrences
            if any(is_overlapping(occurrence, span) for span in spans)
        ] or occurrences


def _find_occurrences(text: str, phrase: str) -> list[Span]:
    """Ignores case, spacing and the form of apostrophes, which spreadsheets autocorrect."""
    words = (re.sub("['’]", "['’]", re.escape(word)) for word in phrase.split())
    pattern = r"(?<![^\W_])" + r"\s+".join(words) + r"(?![^\W_])"
    return [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)]


def _select_nearest_spans(
    text: str, candidates: Sequence[tuple[str, list[Span]]]
) -> list[tuple[str, Span]]:
    """Selects the occurrences that minimize the distance from the roles to their head."""
    (head_role, heads), *roles = candidates

    def measure_distance(one: Span, other: Span) -> int:
        is_inside = is_overlapping(one, other)
        return len(text) if is_inside else max(one[0] - other[1], other[0] - one[1])

    choices = []
    for head in heads:
        nearest = [
            (role, min(spans, key=lambda span: measure_distance(span, head)))
            for role, spans in roles
        ]
        choices.append(
            (
                sum(measure_distance(span, head) for _, span in nearest),
                [(head_role, head), *nearest],
            )
        )
    choices.sort()
    if len(choices) > 1 and choices[0][0] == choices[1][0]:
        first, second = (list(role_spans[0][1]) for _, role_spans in choices[:2])
        raise InputError(
            f"the {ROLE_COLUMNS[head_role]} {text[slice(*first)]!r} could be at {first} "
            f"or at {second}; "
            f"put one under {ROLE_COLUMNS[head_role]}{SPAN_SUFFIX}"
        )
    return choices[0][1]


def _parse_negated(cells: Mapping[str, str]) -> bool | None:
    if "negated" not in cells:
        return None
    cell = cells["negated"].strip().lower()
    if cell not in TRUE_VALUES + FALSE_VALUES:
        raise InputError(f"negated is true or false, not {cell[:30]!r}")
    return cell in TRUE_VALUES


def _parse_confidence(cells: Mapping[str, str]) -> float | None:
    cell = cells.get("confidence", "").strip().replace(",", ".")
    return float(cell) if re.fullmatch(r"0?\.\d+|[01](\.0*)?", cell) else None
