"""Batched prediction of relations with the encoder model."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from situated_jax.nn.batches import apply_in_batches
from situated_jax.nn.params import Params
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.models.encoder.model import (
    BEGINS,
    CONTINUES,
    LEFTWARDS,
    OUTSIDE,
    TAG_COUNT,
    Shape,
    Tagger,
)
from situated_jax.sprl.models.encoder.queries import Query, build_queries
from situated_jax.sprl.preprocessing import packing
from situated_jax.sprl.preprocessing.packing import PackedText
from situated_jax.sprl.preprocessing.windows import Window, WindowSplitter
from situated_jax.sprl.relations import TYPES, Relation, Span

BATCH_ROWS = 8
CHUNK_SIZE = 512  # windows whose hidden states are in memory at once
BEGIN_THRESHOLD = 0.3  # the minimum probability with which a word begins a span


@dataclasses.dataclass(frozen=True)
class Assets:
    """The stored metadata. `rows` maps each word to its row in the vectors of --embedding."""

    shape: Shape
    tokenizer: str
    rows: dict[str, int]
    knows_types: bool


class Phrase(NamedTuple):
    """An inclusive range of a window's words."""

    first: int
    last: int
    probability: float

    def get_span(self, window: Window) -> Span:
        """Returns its character offsets."""
        return int(window.spans[self.first, 0]), int(window.spans[self.last, 1])


@functools.partial(jax.jit, static_argnames="shape")
def _encode(shape: Shape, params: Params, *text: Any) -> Any:
    states, logits = Tagger(shape, params).encode(PackedText(*text))
    return states, jax.nn.softmax(logits)


@functools.partial(jax.jit, static_argnames="shape")
def _tag_arguments(shape: Shape, params: Params, *queries: Any) -> Any:
    return jax.tree.map(jax.nn.softmax, Tagger(shape, params).tag_arguments(*queries))


def _apply_flattened(network: Callable[..., Any], *rows: np.ndarray) -> list[np.ndarray]:
    """Applies `network` in batches, and merges each output's axes of rows and tokens."""
    outputs = apply_in_batches(lambda batch: network(*batch), rows, [BATCH_ROWS])
    return [array.reshape(-1, *array.shape[2:]) for array in outputs]


def decode_phrases(tags: Float[np.ndarray, "words tags"], direction: int = 1) -> list[Phrase]:
    """Decodes BIO probabilities, in which spans continue in `direction`: 1 or `LEFTWARDS`."""
    if tags[:, BEGINS].max(initial=0) <= BEGIN_THRESHOLD:
        return []
    phrases: list[Phrase] = []
    for word, tag in list(enumerate(tags.tolist()))[::direction]:
        if phrases and phrases[-1].last == word - direction and tag[CONTINUES] == max(tag):
            phrases[-1] = phrases[-1]._replace(last=word)
        elif tag[BEGINS] > BEGIN_THRESHOLD:
            phrases.append(Phrase(word, word, 1 - tag[OUTSIDE]))
    return [
        Phrase(min(start, end), max(start, end), probability)
        for start, end, probability in phrases[::direction]
    ]


class Predictor:
    """Maps texts to annotations, with the relations whose confidence is at least `threshold`."""

    def __init__(self, assets: Assets, params: Params, threshold: float) -> None:
        self._assets = assets
        self._params = jax.device_put(params)
        self._threshold = threshold
        self._split = WindowSplitter(assets.tokenizer, assets.rows)

    def __call__(self, lines: Sequence[str]) -> list[Annotation]:
        relations: list[list[Relation]] = [[] for _ in lines]
        windows = self._split(lines)
        for start in range(0, len(windows), CHUNK_SIZE):
            for line_index, relation in self._predict(windows[start : start + CHUNK_SIZE]):
                relations[line_index].append(relation)
        return [Annotation(text, tuple(relations[index])) for index, text in enumerate(lines)]

    def _predict(self, windows: list[Window]) -> Iterator[tuple[int, Relation]]:
        network = self._assets.shape, self._params
        text_offsets, row_count = packing.pack_windows(windows)
        text = packing.build_text(windows, text_offsets, row_count)
        states, tags = _apply_flattened(functools.partial(_encode, *network), *text)
        indicators = [
            (index, indicator)
            for index, (window, offset) in enumerate(zip(windows, text_offsets, strict=True))
            for indicator in decode_phrases(tags[offset + window.first_tokens])
            if window.is_central[indicator.first] and indicator.probability >= self._threshold
        ]
        if not indicators:
            return
        offsets, row_count = packing.pack_windows([windows[index] for index, _ in indicators])
        queries = [Query(index, phrase.first, phrase.last) for index, phrase in indicators]
        sources, anchors, distances, segment_ids = build_queries(
            windows, text_offsets, queries, offsets, row_count
        )
        arguments, types = _apply_flattened(
            functools.partial(_tag_arguments, *network),
            states[sources],
            states[anchors],
            distances,
            segment_ids,
        )
        for (index, indicator), offset in zip(indicators, offsets, strict=True):
            window = windows[index]
            tokens = offset + window.first_tokens
            type_index = types[tokens[indicator.first]].argmax()
            relation_type = TYPES[type_index] if self._assets.knows_types else None
            for spans, confidence in _decode_triplets(window, indicator, arguments[tokens]):
                if confidence >= self._threshold:
                    yield window.line_index, Relation(*spans, relation_type, round(confidence, 3))


def _decode_triplets(
    window: Window, indicator: Phrase, tags: Float[np.ndarray, "words 2 tags"]
) -> Iterator[tuple[tuple[Span, Span, Span | None], float]]:
    """Pairs each trajector with each landmark, or with an implicit one if none exceeds 0.5."""
    tags[indicator.first : indicator.last + 1] = np.arange(TAG_COUNT) == OUTSIDE
    landmarks: list[tuple[Span | None, float]] = [
        (phrase.get_span(window), phrase.probability)
        for phrase in decode_phrases(tags[:, 1], LEFTWARDS)
        if phrase.probability > 0.5
    ]
    for trajector in decode_phrases(tags[:, 0], LEFTWARDS):
        for landmark, probability in landmarks or [(None, 1 - float(tags[:, 1, BEGINS].max()))]:
            confidence = indicator.probability * trajector.probability * probability
            yield (indicator.get_span(window), trajector.get_span(window), landmark), confidence
