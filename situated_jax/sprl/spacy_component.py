"""The spaCy component `spatial_roles`.

spaCy imports this module for every pipeline, so it imports no model until a text is labelled.

Each label is stored in `Doc.user_data` under a key in the form of a span extension, with offsets
relative to that key. `Span.as_doc` and `Doc.from_docs` shift such keys, so labels follow
their text.
"""

import functools
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span

from situated_jax import sprl
from situated_jax.io.checksums import compute_checksum
from situated_jax.sprl.relations import MOTION_ROLES, ROLES

NAME = "spatial_roles"
BATCH_SIZE = 256
LABELLER_FILE = "labeller.safetensors"  # in the component's directory of a saved pipeline
_EXTENSION_PREFIX = "._."  # of spaCy's keys (prefix, name, start, end)
_HEAD_ROLES = {"relations": "indicator", "motions": "trigger"}

type Label = dict[str, Any]  # a relation or a motion


class SpatialRoles:
    """Sets `doc._.spatial_relations` and `doc._.motions`. It needs no other component."""

    def __init__(self, **load_arguments: Any) -> None:
        """Takes the arguments with which `sprl.load` loads the labeller on first use.

        Loading is lazy because `spacy.load` calls `from_disk` only after the constructor, when the
        paths in the saved config may not exist.
        """
        self._load_arguments = load_arguments
        self._labeller: sprl.Labeller | None = None

    @property
    def labeller(self) -> sprl.Labeller:
        """The labeller, loaded if necessary."""
        if self._labeller is None:
            self._labeller = sprl.load(**self._load_arguments)
        return self._labeller

    def __call__(self, doc: Doc) -> Doc:
        (labelled,) = self.pipe([doc])
        return labelled

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = BATCH_SIZE) -> Iterator[Doc]:
        """Labels `docs` in batches of `batch_size`."""
        for batch in itertools.batched(docs, batch_size, strict=False):
            results = self.labeller.label([doc.text for doc in batch])
            for doc, result in zip(batch, results, strict=True):
                _set_json(doc, result)
                yield doc

    def to_disk(self, path: Path, exclude: Iterable[str] = ()) -> None:
        """Copies the labeller's weights into the directory `path`, for `Language.to_disk`."""
        from situated_jax.sprl import labeller_file
        from situated_jax.sprl.inference import read_model

        settings = self._load_arguments.copy()
        for name in self._get_runtime_arguments():
            del settings[name]
        names = "workdir", "labeller", "seed", "epoch"
        workdir, labeller, seed, epoch = (settings.pop(name, None) for name in names)
        model = read_model(workdir, labeller, seed, epoch, settings)
        Path(path).mkdir(parents=True, exist_ok=True)
        labeller_file.write_unprotected(model, Path(path, LABELLER_FILE))

    def from_disk(self, path: Path, exclude: Iterable[str] = ()) -> Self:
        """Uses the copy that `to_disk` wrote. A pipeline saved by release 0.4.0 has none."""
        if (file := Path(path, LABELLER_FILE).absolute()).exists():
            self._load_arguments = self._get_runtime_arguments() | {"labeller": file}
            self._labeller = None
        return self

    def _get_runtime_arguments(self) -> dict[str, Any]:
        """Returns the arguments of `sprl.load` that do not select the weights."""
        names = ["threshold", "scheme"] + (
            [] if self._load_arguments.get("workdir") else ["encoder"]
        )
        return {name: value for name, value in self._load_arguments.items() if name in names}


@Language.factory(
    NAME,
    default_config={"labeller": None, "workdir": None, "threshold": None, "settings": {}},
    assigns=["doc._.spatial_relations", "doc._.motions", "doc._.spatial_roles"],
)
def make_spatial_roles(
    nlp: Language,
    name: str,
    labeller: str | None,
    workdir: str | None,
    threshold: float | None,
    settings: dict[str, Any],
) -> SpatialRoles:
    """Creates the component.

    Args:
      nlp: The pipeline.
      name: The component's name in the pipeline.
      labeller: As for `sprl.load`.
      workdir: As for `sprl.load`.
      threshold: As for `sprl.load`.
      settings: Any other arguments of `sprl.load`.

    Returns:
      The component.
    """
    return SpatialRoles(workdir=workdir, labeller=labeller, threshold=threshold, **settings)


class _SerializableSpan(Span):
    """A span that `Doc.to_json` and spaCy's JSON writer, srsly, accept."""

    def toDict(self) -> dict[str, int]:
        return {"start": self.start_char, "end": self.end_char}


def _map_spans(label: Label, transform: Callable[[Any], Any]) -> Label:
    singles = [role for role in (*ROLES, "measure", "trigger") if label.get(role) is not None]
    lists = [role for role in MOTION_ROLES if role in label]
    return (
        label
        | {role: transform(label[role]) for role in singles}
        | {role: list(map(transform, label[role])) for role in lists}
    )


def _shift_spans(label: Label, shift: int) -> Label:
    return _map_spans(label, lambda span: [span[0] + shift, span[1] + shift])


def _to_offsets(span: Any) -> list[int]:
    if isinstance(span, Span):
        return [span.start_char, span.end_char]
    return [span["start"], span["end"]] if isinstance(span, dict) else list(span)


def _get_user_data(doc: Doc) -> dict[Any, Any]:
    """Returns `doc.user_data`, whose tuple keys spaCy's stubs do not declare."""
    return doc.user_data


def _list_keys(doc: Doc, field: str) -> list[Any]:
    keys = (key for key in _get_user_data(doc) if isinstance(key, tuple) and len(key) == 4)
    return [key for key in keys if str(key[1]).startswith(f"{NAME}/{field}")]


def _set_labels(field: str, doc: Doc, labels: list[Label] | None) -> None:
    for key in _list_keys(doc, field):
        del doc.user_data[key]
    if labels is None:
        return
    _get_user_data(doc)[_EXTENSION_PREFIX, f"{NAME}/{field}", 0, None] = (
        ""  # marks `field` as labelled
    )
    text = doc.text
    for index, label in enumerate(_map_spans(label, _to_offsets) for label in labels):
        edges: list[int] = []
        _map_spans(label, edges.extend)
        start, end = min(edges), max(edges)
        value = json.dumps([index, text[start:end], _shift_spans(label, -start)])
        # The checksum keeps the keys of different labels apart when documents are merged.
        name = f"{NAME}/{field}/{compute_checksum(value.encode())[:16]}"
        _get_user_data(doc)[_EXTENSION_PREFIX, name, start, end] = value


def _get_offset_labels(field: str, doc: Doc) -> list[Label] | None:
    """Returns the labels whose text is in `doc`. `Span.as_doc` also copies those outside it."""
    if not (keys := _list_keys(doc, field)):
        return doc.user_data.get(NAME, {}).get(field)  # where release 0.4.0 stored them
    text, entries = doc.text, []
    for key in keys:
        _, _, start, end = key
        if end is not None and start >= 0:
            index, covered_text, relative_label = json.loads(doc.user_data[key])
            if text[start:end] == covered_text:
                label = _shift_spans(relative_label, start)
                entries.append((label[_HEAD_ROLES[field]], index, label))
    return [label for *_, label in sorted(entries, key=lambda entry: entry[:2])]


def _get_span_labels(field: str, doc: Doc) -> list[Label] | None:
    def make_span(offsets: list[int]) -> Span:
        span = doc.char_span(offsets[0], offsets[1], alignment_mode="expand")
        assert span is not None
        return _SerializableSpan(doc, span.start, span.end)

    labels = _get_offset_labels(field, doc)
    return None if labels is None else [_map_spans(label, make_span) for label in labels]


def _get_json(doc: Doc) -> dict[str, list[Label] | None]:
    return {field: _get_offset_labels(field, doc) for field in _HEAD_ROLES}


def _set_json(doc: Doc, result: dict[str, Any]) -> None:
    for field in _HEAD_ROLES:
        _set_labels(field, doc, result.get(field))


Doc.set_extension(NAME, getter=_get_json, setter=_set_json, force=True)
for _extension, _field in (("spatial_relations", "relations"), ("motions", "motions")):
    Doc.set_extension(
        _extension,
        getter=functools.partial(_get_span_labels, _field),
        setter=functools.partial(_set_labels, _field),
        force=True,
    )
