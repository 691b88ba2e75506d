"""Label Studio's JSON: tasks with predictions to import, and the annotations that it exports.

Each indicator, trigger and phrase is a region, and each role is a link between two regions.
"""

import collections
import itertools
import json
import statistics
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import msgspec

from situated_jax import __version__
from situated_jax.errors import ErrorCollector, InputError
from situated_jax.io.records import rename_conflicting_fields
from situated_jax.io.rows import parse_json
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.corpora import frames, span_graph
from situated_jax.sprl.corpora.frames import INDICATOR, Frame
from situated_jax.sprl.corpora.span_graph import Link, Node
from situated_jax.sprl.relations import Span

# The project's labelling interface, whose names the tasks use.
CONFIG = """\
<View>
  <Labels name="label" toName="text">
    <Label value="indicator"/> <Label value="trigger"/> <Label value="phrase"/>
  </Labels>
  <Text name="text" value="$text" granularity="word"/>
  <Relations choice="multiple">
    <Relation value="trajector"/> <Relation value="landmark"/> <Relation value="measure"/>
    <Relation value="mover"/> <Relation value="source"/> <Relation value="path"/>
    <Relation value="goal"/> <Relation value="signals"/>
  </Relations>
  <Choices name="negated" toName="text" perRegion="true"><Choice value="negated"/></Choices>
  <Choices name="type" toName="text" perRegion="true" showInline="true">
    <Choice value="region"/> <Choice value="direction"/> <Choice value="distance"/>
  </Choices>
</View>
"""
FIELDS = ("text", "labelled")


def write(lines: Iterable[Annotation], file: TextIO) -> None:
    """Writes a JSON list with a task for each text that is not blank."""
    file.write("[")
    for index, line in enumerate(line for line in lines if line.text.strip()):
        file.write(("," if index else "") + "\n" + json.dumps(_build_task(line), default=str))
    file.write("\n]\n")


def _build_task(line: Annotation) -> dict[str, Any]:
    text = frames.replace_carriage_returns(line.text)
    data = rename_conflicting_fields(line.fields, FIELDS)
    data |= {"text": text, "labelled": frames.format_layers(line.complete)}
    prediction: dict[str, Any] = {"model_version": f"situated_jax {__version__}"}
    if confidences := [relation.confidence for relation in line.relations if relation.confidence]:
        prediction["score"] = round(statistics.fmean(confidences), 3)
    prediction["result"] = _build_results(text, _merge_frames(frames.list_frames(line)))
    return {"data": data, "predictions": [prediction]}


def _merge_frames(line_frames: list[Frame]) -> Iterator[Frame]:
    """Merges an indicator's frames if they pair every trajector with every landmark."""
    groups = collections.defaultdict(list)
    for frame in line_frames:
        if frame.head_role == INDICATOR:
            groups[frame.head, frame.negated, frame.type, *frame.get_spans("measure")].append(frame)
    for group in groups.values():
        fillers = list(dict.fromkeys(filler for frame in group for filler in frame.fillers))
        merged = group[0]._replace(fillers=fillers)
        pairs = {(*item.get_spans("trajector"), *item.get_spans("landmark")) for item in group}
        all_pairs = itertools.product(
            *filter(None, map(merged.get_spans, ("trajector", "landmark")))
        )
        yield from [merged] if pairs == set(all_pairs) else group
    yield from (frame for frame in line_frames if frame.head_role != INDICATOR)


def _build_results(text: str, line_frames: Iterable[Frame]) -> list[dict[str, Any]]:
    def build_region(identifier: str, span: Span, control: str, choice: str) -> dict[str, Any]:
        result_type = "labels" if control == "label" else "choices"
        value = {
            "start": span[0],
            "end": span[1],
            "text": text[slice(*span)],
            result_type: [choice],
        }
        names = {"from_name": control, "to_name": "text"}
        return {"id": identifier, **names, "type": result_type, "value": value}

    regions, phrases = [], dict[Span, str]()
    edges = collections.defaultdict(list)
    for frame_number, frame in enumerate(line_frames, start=1):
        head = f"{frame.head_role}{frame_number}"
        choices = {
            "label": frame.head_role,
            "negated": frame.negated and "negated",
            "type": frame.type,
        }
        regions += [
            build_region(head, frame.head, name, value) for name, value in choices.items() if value
        ]
        for role, span in frame.fillers:
            edges[head, phrases.setdefault(span, f"phrase{len(phrases) + 1}")].append(role)
    regions += [build_region(node_id, span, "label", "phrase") for span, node_id in phrases.items()]
    return regions + [
        {"from_id": head, "to_id": to, "type": "relation", "direction": "right", "labels": roles}
        for (head, to), roles in edges.items()
    ]


class _Value(msgspec.Struct):
    start: int | None = None
    end: int | None = None
    text: object = None
    labels: list[str] = []
    choices: list[str] = []


class _Result(msgspec.Struct):
    type: str
    id: str = ""
    from_name: str = ""
    value: _Value = msgspec.field(default_factory=_Value)
    from_id: str = ""
    to_id: str = ""
    labels: list[str] | None = None


class _Completion(msgspec.Struct):
    result: list[_Result]
    was_cancelled: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    id: object = None
    annotations: list[_Completion] = []
    predictions: list[_Completion | int] = []  # an export may give only their ids


def parse(content: str, skipped: collections.Counter[str]) -> Iterator[Annotation]:
    """Yields each task's last annotation, or its prediction if the file has no annotations."""
    try:
        tasks = msgspec.convert(parse_json(content), list[_Task])
    except msgspec.ValidationError as error:
        raise InputError(
            f"not a list of Label Studio tasks; export as JSON, not JSON-MIN ({error})"
        ) from None
    is_annotated = any(task.annotations for task in tasks)
    errors = ErrorCollector()
    # An export is in display order, and ids are in import order.
    if all(isinstance(task.id, int) for task in tasks):
        tasks.sort(key=lambda task: task.id)  # type: ignore[arg-type, return-value]
    for task_number, task in enumerate(tasks, start=1):
        candidates = task.annotations if is_annotated else task.predictions
        completions = [
            completion
            for completion in candidates
            if isinstance(completion, _Completion) and not completion.was_cancelled
        ]
        skipped["task(s) without an annotation"] += not completions
        skipped["earlier annotation(s) of a task"] += len(completions[:-1])
        with errors.catch(f"task {task.id or task_number}"):
            if (
                completions
                and (line := _build_annotation(task.data, completions[-1].result, skipped)).text
            ):
                yield line
    errors.raise_if_any()


def _build_annotation(
    data: dict[str, Any], results: list[_Result], skipped: collections.Counter[str]
) -> Annotation:
    text, labelled = data.get("text"), data.get("labelled")
    if not isinstance(text, str):
        raise InputError('its data has no "text"')
    regions = {result.id: result.value for result in results if result.type == "labels"}
    spans = _parse_spans(text, regions)
    choices = {
        (result.id, result.from_name): result.value.choices[0]
        for result in results
        if result.value.choices
    }
    nodes = {
        node_id: Node(
            spans[node_id],
            region.labels,
            negated=(node_id, "negated") in choices or None,
            type=choices.get((node_id, "type")),
        )
        for node_id, region in regions.items()
    }
    links = [
        Link(result.from_id, result.to_id, result.labels or [])
        for result in results
        if result.type == "relation"
    ]
    task_frames = span_graph.build_frames(text, nodes, links)
    fields = {name: value for name, value in data.items() if name not in FIELDS}
    layers = frames.parse_layers(labelled if isinstance(labelled, str) else None)
    return frames.build_annotation(text, task_frames, layers, fields, skipped).strip()


def _parse_spans(text: str, regions: dict[str, _Value]) -> dict[str, Span]:
    """Returns the spans by id. Label Studio counts characters or UTF-16 units, by its version."""
    try:
        return {node_id: _parse_span(text, region, {}) for node_id, region in regions.items()}
    except InputError:
        offsets = span_graph.index_utf16(text)
        return {node_id: _parse_span(text, region, offsets) for node_id, region in regions.items()}


def _parse_span(text: str, region: _Value, offsets: dict[int, int]) -> Span:
    if region.start is None or region.end is None:
        raise InputError("a region has no start or no end")
    span = offsets.get(region.start, region.start), offsets.get(region.end, region.end)
    if isinstance(region.text, str):
        # Label Studio writes a line break inside a region as a backslash and an n.
        is_literal = region.text == text[slice(*span)]
        phrase = region.text if is_literal else region.text.replace("\\n", "\n")
        frames.validate_phrase(text, span, phrase)
    return span
