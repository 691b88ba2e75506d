"""brat's standoff format, in which each relation and each motion is an event.

A directory holds pairs of files: NAME.txt, with a text on each line, and NAME.ann.
"""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from situated_jax.errors import ErrorCollector, InputError
from situated_jax.io.text import read_lines, read_text
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import frames, standoff
from situated_jax.sprl.corpora.frames import INDICATOR, TRIGGER, Frame
from situated_jax.sprl.relations import MOTION_ROLES, TYPES, Span

CONFIGURATION = "annotation.conf"
TEXTS_PER_FILE = 50  # brat is slow to render long documents
EVENTS = {INDICATOR: "Relation", TRIGGER: "Motion"}
_HEAD_ROLES = {name: kind for kind, name in EVENTS.items()}
_TEXT_BOUND = re.compile(r"\S+ (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)\t(.*)")


def write(lines: Iterable[Annotation], directory: Path) -> None:
    """Fills an empty directory. The files are numbered, because they are read in name order."""
    layers = Layer.RELATIONS
    documents = (
        (name, batch)
        for name, group in itertools.groupby(lines, _get_document_name)
        for batch in itertools.batched(group, TEXTS_PER_FILE, strict=False)
    )
    for file_number, (name, batch) in enumerate(documents, start=1):
        text = "".join(frames.replace_line_breaks(line.text) + "\n" for line in batch)
        for suffix, content in ((".txt", text), (".ann", "".join(_format_entries(text, batch)))):
            path = directory / f"{file_number:07d}_{name}{suffix}"
            path.write_text(content, encoding="utf-8", errors="replace", newline="")
        for line in batch:
            layers |= line.complete
    (directory / CONFIGURATION).write_text(_format_configuration(layers), encoding="utf-8")


def _get_document_name(line: Annotation) -> str:
    """Returns a name in the characters that brat allows."""
    name = line.fields.get("id", PurePath(str(line.fields.get("file", "text"))).stem)
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(name))[:60]


def _format_entries(text: str, lines: Sequence[Annotation]) -> Iterator[str]:
    span_ids: dict[tuple[str, Span], str] = {}
    attribute_ids, event_numbers = itertools.count(1), itertools.count(1)
    entries, offset = [], 0

    def get_span_id(name: str, span: Span) -> str:
        key = name, (span[0] + offset, span[1] + offset)
        return span_ids.setdefault(key, f"T{len(span_ids) + 1}")

    for line in lines:
        for frame in frames.list_frames(line):
            event_number, name = next(event_numbers), EVENTS[frame.head_role]
            arguments = [f"{name}:{get_span_id(name, frame.head)}"] + [
                f"{role.title()}{'' if count == 1 else count}:{get_span_id('Phrase', span)}"
                for role in frames.ROLES_BY_HEAD[frame.head_role]
                for count, span in enumerate(frame.get_spans(role), start=1)
            ]
            entries.append(f"E{event_number}\t{' '.join(arguments)}\n")
            if frame.negated:
                entries.append(f"A{next(attribute_ids)}\tNegated E{event_number}\n")
            if frame.type:
                entries.append(f"A{next(attribute_ids)}\tType E{event_number} {frame.type}\n")
            if frame.confidence is not None:
                note = f"confidence {frame.confidence:.2f}"
                entries.append(f"#{event_number}\tAnnotatorNotes E{event_number}\t{note}\n")
        offset += len(line.text) + 1
    for (name, (start, end)), identifier in span_ids.items():
        yield f"{identifier}\t{name} {start} {end}\t{text[start:end]}\n"
    yield from entries


def _format_configuration(layers: Layer) -> str:
    """Returns annotation.conf. It offers only `layers`, which `_read_layers` reads back."""
    measure = ", Measure?:Phrase" if Layer.MEASURES in layers else ""
    events = [f"Relation\tTrajector+:Phrase, Landmark*:Phrase{measure}"]
    if Layer.MOTIONS in layers:
        events.append("Motion\t" + ", ".join(f"{role.title()}*:Phrase" for role in MOTION_ROLES))
    sections = {
        "entities": ["Phrase"],
        "relations": ["<OVERLAP>\tArg1:<ANY>, Arg2:<ANY>, <OVL-TYPE>:<ANY>"],
        "events": events,
        "attributes": ["Negated\tArg:<EVENT>", f"Type\tArg:Relation, Value:{'|'.join(TYPES)}"],
    }
    return "\n".join("\n".join([f"[{name}]", *rows, ""]) for name, rows in sections.items())


def get_text_path(path: Path) -> Path:
    """Returns the path of the text that a .ann file indexes."""
    return path.with_suffix(".txt")


def parse(path: Path, content: str, skipped: collections.Counter[str]) -> Iterator[Annotation]:
    """Parses a .ann file together with its text file.

    Args:
      path: The .ann file.
      content: Its text.
      skipped: Counts the labels that are dropped, by description.

    Yields:
      Each non-empty line of the text with its labels.
    """
    with read_lines(get_text_path(path), keep_ends=True) as lines:
        text = "".join(lines)
    entries = [line.partition("\t") for line in content.split("\n") if line.strip()]
    by_id = {identifier: rest for identifier, _, rest in entries}
    try:
        spans = _parse_spans(text, by_id)
    except InputError:
        if "\r\n" not in text:
            raise
        text = text.replace("\r\n", "\n")  # the line endings were converted after annotation
        spans = _parse_spans(text, by_id)
    document_frames = _parse_frames(text, by_id, spans, skipped)
    if not document_frames:
        labels = (by_id[identifier].split()[0] for identifier in spans)
        frames.validate_labels(labels, ("Phrase", *_HEAD_ROLES))
    document = frames.build_annotation(
        text, document_frames, _read_layers(path.parent), {}, skipped
    )
    fields = {"document": re.sub(r"^\d{7}_", "", path.stem)}
    for line in standoff.split_lines(document, skipped):
        yield dataclasses.replace(line, fields=fields)


def _read_layers(directory: Path) -> Layer:
    if not (directory / CONFIGURATION).is_file():
        return Layer.ALL
    configuration = read_text(directory / CONFIGURATION, limit_mb=1)
    layers = Layer.RELATIONS
    layers |= Layer.MEASURES if "Measure" in configuration else Layer.NONE
    return layers | (Layer.MOTIONS if "Motion" in configuration else Layer.NONE)


def _parse_spans(text: str, by_id: dict[str, str]) -> dict[str, Span]:
    """Returns the text-bound spans by id. A discontinuous span becomes its convex hull."""
    spans, errors = {}, ErrorCollector()
    for identifier in (key for key in by_id if key.startswith("T")):
        with errors.catch(identifier[:20]):
            if not (entry := _TEXT_BOUND.fullmatch(by_id[identifier])):
                raise InputError("expected a tab, its type, start and end, a tab, and its words")
            edges = list(map(int, re.findall(r"\d+", entry[1])))
            spans[identifier] = min(edges), max(edges)
            if len(edges) == 2:
                frames.validate_phrase(text, spans[identifier], entry[2])
    errors.raise_if_any()
    return spans


def _parse_frames(
    text: str, by_id: dict[str, str], spans: dict[str, Span], skipped: collections.Counter[str]
) -> list[Frame]:
    attributes: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for identifier, entry in by_id.items():
        if identifier.startswith(("A", "M")):
            name, target, value, *_ = [*entry.split(), "", "", ""]
            attributes[target][name] = value
    skipped["brat link(s) that are not events"] += sum(key[:1] == "R" for key in by_id)
    event_frames, errors = [], ErrorCollector()
    for identifier in (key for key in by_id if key.startswith("E")):
        parts = [argument.partition(":") for argument in by_id[identifier].split()]
        if not parts or parts[0][0] not in _HEAD_ROLES:
            skipped["event(s) other than Relation and Motion"] += 1
            continue
        with errors.catch(identifier[:20]):
            if missing := [target for _, _, target in parts if target not in spans]:
                raise InputError(f"{missing[0][:20]!r} names no span of the text")
            (name, _, head), *roles = parts
            fillers = [(role.rstrip("0123456789").lower(), spans[to]) for role, _, to in roles]
            event_attributes = attributes[identifier]
            negated = True if "Negated" in event_attributes else None
            frame = Frame(
                _HEAD_ROLES[name], spans[head], fillers, negated, event_attributes.get("Type")
            )
            event_frames.append(frames.validate_frame(text, frame))
    errors.raise_if_any()
    return event_frames
