"""Packed training batches for the adapter model."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int, UInt8

from situated_jax.sprl.annotations import SCHEMES, Annotation, Layer
from situated_jax.sprl.models.adapter import generation
from situated_jax.sprl.models.adapter.model import INDICATOR, MOTION, WORD_TASK_COUNT
from situated_jax.sprl.models.adapter.targets import POSITIVE, UNKNOWN, Targets, build_targets
from situated_jax.sprl.preprocessing import packing
from situated_jax.sprl.preprocessing.augmentation import Augmenter
from situated_jax.sprl.preprocessing.packing import PackedText
from situated_jax.sprl.preprocessing.windows import WIDTH, Window, WindowSplitter
from situated_jax.sprl.relations import Sentence

BATCH_ROWS = 8  # about 25 sentences
NEGATIVE_SAMPLING_RATE = 0.6  # per epoch, of the sentences with no indicator and no motion


class Example(NamedTuple):
    """A window with its targets, and their annotation scheme: "" is the default convention."""

    window: Window
    targets: Targets
    scheme: str


class Batch(NamedTuple):
    """Targets at each word's first token. Pair targets are packed, with one bit per role."""

    text: PackedText
    schemes: Bool[Any, "*rows width schemes"]
    words: Int[Any, "*rows width tasks"]
    types: Int[Any, "*rows width"]
    pair_is_labelled: UInt8[Any, "*rows triggers fillers 1"]
    pair_is_positive: UInt8[Any, "*rows triggers fillers 1"]


class EpochSampler:
    """Samples versions of an epoch: the corpus with new augmented and generated sentences."""

    def __init__(
        self,
        splitter: WindowSplitter,
        lines: Sequence[Annotation],
        generated_count: int,
        swap_rate: float,
        learn_schemes: bool = False,
    ) -> None:
        """Converts the corpus to examples.

        Args:
          splitter: Splits lines into the encoder's windows.
          lines: The training corpus.
          generated_count: The number of generated sentences in each version.
          swap_rate: Each version has a copy of the lines that label only relations, such as
            captions, in which locations and trajectors are swapped with this probability.
          learn_schemes: Whether to add a copy of each line that has a `scheme`, conditioned on it.
            In that copy, the words that the scheme excludes are negatives and are not masked.
        """
        self._splitter = splitter
        self._generated_count, self._swap_rate = generated_count, swap_rate
        self._examples = self._build_examples(lines)
        if learn_schemes:
            unmasked = [dataclasses.replace(line, undecided=()) for line in lines if line.scheme]
            self._examples += self._build_examples(unmasked, is_conditioned=True)
        self._captions = [Sentence(line.text, line.triplets) for line in lines if _can_swap(line)]
        self._augment = Augmenter(self._captions)

    def sample(self, rng: np.random.Generator) -> Batch:
        """Returns the batches of one version, stacked along a first axis of steps."""
        captions = self._captions if self._swap_rate else []
        added = [Annotation(*self._augment(line, self._swap_rate, rng)) for line in captions]
        added += generation.generate(self._generated_count, rng)
        sampled = [
            example
            for example in self._examples
            if _has_trigger(example) or rng.random() < NEGATIVE_SAMPLING_RATE
        ]
        return _build_batches(sampled + self._build_examples(added), rng)

    def _build_examples(
        self, lines: Sequence[Annotation], is_conditioned: bool = False
    ) -> list[Example]:
        windows = self._splitter([line.text for line in lines])
        pairs = ((lines[window.line_index], window) for window in windows)
        return [
            Example(window, build_targets(line, window), line.scheme if is_conditioned else "")
            for line, window in pairs
        ]


def _can_swap(line: Annotation) -> bool:
    """Returns whether `line` has only the labels that a swap preserves: triplets and types."""
    has_other_labels = any(
        relation.negated or relation.measure or not relation.is_triplet
        for relation in line.relations
    )
    return line.complete == Layer.RELATIONS and not has_other_labels


def _has_trigger(example: Example) -> bool:
    return bool((example.targets.words[:, [INDICATOR, MOTION]] == POSITIVE).any())


def _build_batches(examples: list[Example], rng: np.random.Generator) -> Batch:
    """Packs `examples` into rows, and assigns the rows to batches at random."""
    examples = [examples[index] for index in rng.permutation(len(examples))]
    windows = [example.window for example in examples]
    offsets, row_count = packing.pack_windows(windows)
    schemes = np.zeros((row_count, WIDTH, len(SCHEMES)), bool)
    words = np.full((row_count, WIDTH, WORD_TASK_COUNT), UNKNOWN, np.int8)
    types = np.full((row_count, WIDTH), UNKNOWN, np.int8)
    is_labelled, is_positive = np.zeros((2, row_count, WIDTH, WIDTH, 1), np.uint8)
    for (window, targets, scheme), offset in zip(examples, offsets, strict=True):
        row, column = divmod(offset, WIDTH)
        tokens = column + window.first_tokens
        if scheme:
            schemes[row, column : column + len(window.tokens), SCHEMES.index(scheme)] = True
        words[row, tokens], types[row, tokens] = targets.words, targets.types
        is_labelled[row][np.ix_(tokens, tokens)] = np.packbits(targets.pairs != UNKNOWN, axis=-1)
        is_positive[row][np.ix_(tokens, tokens)] = np.packbits(targets.pairs == POSITIVE, axis=-1)
    text = packing.build_text(windows, offsets, row_count)
    rows = Batch(text, schemes, words, types, is_labelled, is_positive)
    # np.resize repeats the first rows to fill the last batch.
    order = np.resize(rng.permutation(row_count), (math.ceil(row_count / BATCH_ROWS), BATCH_ROWS))
    return jax.tree.map(lambda array: array[order], rows)
