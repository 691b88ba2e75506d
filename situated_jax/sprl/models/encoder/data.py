"""Packed training batches for the encoder model."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from situated_jax.sprl.models.encoder.model import BEGINS, CONTINUES, LEFTWARDS, OUTSIDE
from situated_jax.sprl.models.encoder.queries import PackedQueries, Query, build_queries
from situated_jax.sprl.preprocessing import packing
from situated_jax.sprl.preprocessing.packing import PackedText, Packing
from situated_jax.sprl.preprocessing.windows import Window, WindowSplitter
from situated_jax.sprl.relations import TYPES, Relation, Sentence, Span

IGNORED_LABEL = -1
TEXT_ROWS = 4
OPEN_BATCH_COUNT = 4  # an example joins one of this many latest batches, or starts a new one


class Indicator(NamedTuple):
    """An indicator's word range, and its targets for each token of the window."""

    first_word: int
    last_word: int
    trajectors: np.ndarray
    landmarks: np.ndarray
    type: np.ndarray


class Example(NamedTuple):
    """A window, the indicator tag of each token, and each indicator's targets."""

    window: Window
    tags: np.ndarray
    indicators: Sequence[Indicator]


class Batch(NamedTuple):
    """The inputs and targets of one update."""

    text: PackedText
    queries: PackedQueries
    indicators: Int[Any, "*text_rows width"]
    arguments: Int[Any, "*query_rows width 2"]
    types: Int[Any, "*query_rows width"]


def build_examples(splitter: WindowSplitter, sentences: Sequence[Sentence]) -> list[Example]:
    """Returns an example for each window of `sentences`."""
    windows = splitter([sentence.text for sentence in sentences])
    return [_build_example(window, sentences[window.line_index].relations) for window in windows]


def _tag_spans(window: Window, spans: Iterable[Span | None], direction: int = 1) -> np.ndarray:
    """Returns a BIO tag for each word's first token, and `IGNORED_LABEL` for other tokens."""
    tags = np.full(len(window.tokens), IGNORED_LABEL)
    tags[window.first_tokens] = OUTSIDE
    for span in filter(None, spans):
        tokens = window.first_tokens[window.find_words(span)][::direction]
        tags[tokens] = CONTINUES
        tags[tokens[:1]] = BEGINS
    return tags


def _build_example(window: Window, relations: Sequence[Relation]) -> Example:
    indicator_spans = [relation.indicator for relation in relations]
    indicators = []
    for span in sorted(set(filter(None, indicator_spans))):
        words = window.find_words(span)
        if len(words) and window.is_central[words[0]]:
            group = [relation for relation in relations if relation.indicator == span]
            types = np.full(len(window.tokens), IGNORED_LABEL)
            if group[0].type:
                types[window.first_tokens[words[0]]] = TYPES.index(group[0].type)
            trajectors = _tag_spans(window, (relation.trajector for relation in group), LEFTWARDS)
            landmarks = _tag_spans(window, (relation.landmark for relation in group), LEFTWARDS)
            indicators.append(Indicator(words[0], words[-1], trajectors, landmarks, types))
    return Example(window, _tag_spans(window, indicator_spans), indicators)


def count_query_rows(examples: Sequence[Example]) -> int:
    """Returns the query rows per batch: `TEXT_ROWS` times the mean indicator count of a window."""
    lengths = np.array([len(example.window.tokens) for example in examples])
    mean_count = np.average([len(example.indicators) for example in examples], weights=lengths)
    return max(2, math.ceil(TEXT_ROWS * mean_count))


def build_batches(examples: Iterable[Example], query_rows: int) -> Batch:
    """Groups `examples`, roughly in order, into stacked batches of `query_rows` query rows."""
    groups: list[list[Example]] = []
    for example in _split_indicators(examples, query_rows):
        for group in groups[-OPEN_BATCH_COUNT:]:
            text, queries = _pack_group([*group, example])
            if text.row_count <= TEXT_ROWS and queries.row_count <= query_rows:
                group.append(example)
                break
        else:
            groups.append([example])
    batches = (_build_batch(group, query_rows) for group in groups)
    return jax.tree.map(lambda *arrays: np.stack(arrays), *batches)


def _split_indicators(examples: Iterable[Example], max_count: int) -> Iterator[Example]:
    """Repeats each window that has over `max_count` indicators, with a slice of them per copy."""
    for example in examples:
        for start in range(0, len(example.indicators) or 1, max_count):
            yield example._replace(indicators=example.indicators[start : start + max_count])


def _pack_group(group: Sequence[Example]) -> tuple[Packing, Packing]:
    """Packs the windows, and their copies for each indicator."""
    return (
        packing.pack([len(example.tags) for example in group]),
        packing.pack([len(example.tags) for example in group for _ in example.indicators]),
    )


def _build_batch(group: Sequence[Example], query_rows: int) -> Batch:
    text_offsets, offsets = (result.offsets for result in _pack_group(group))
    windows = [example.window for example in group]
    indicators = [indicator for example in group for indicator in example.indicators]
    queries = [
        Query(index, indicator.first_word, indicator.last_word)
        for index, example in enumerate(group)
        for indicator in example.indicators
    ]

    def fill_targets(name: str) -> np.ndarray:
        targets = [getattr(indicator, name) for indicator in indicators]
        return packing.fill_rows(targets, offsets, query_rows, IGNORED_LABEL)

    tags = [example.tags for example in group]
    return Batch(
        packing.build_text(windows, text_offsets, TEXT_ROWS),
        build_queries(windows, text_offsets, queries, offsets, query_rows),
        packing.fill_rows(tags, text_offsets, TEXT_ROWS, IGNORED_LABEL),
        np.stack([fill_targets("trajectors"), fill_targets("landmarks")], axis=-1),
        fill_targets("type"),
    )
