"""Batched prediction of relations and motions with the adapter model."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from situated_jax.nn.pretrained.bert_weights import PretrainedEncoder
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.models.adapter import merged
from situated_jax.sprl.models.adapter.decoding import Decoder, calibrate
from situated_jax.sprl.models.adapter.model import Outputs
from situated_jax.sprl.preprocessing import packing
from situated_jax.sprl.preprocessing.windows import WIDTH, Window, WindowSplitter
from situated_jax.sprl.relations import Motion, Relation

BATCH_ROWS = 8
THREAD_COUNT = 2  # one thread's forward pass overlaps the other's decoding

type WindowLabels = tuple[list[Relation], list[Motion]]


class _Batch(NamedTuple):
    """The windows of one forward pass, with their offsets in its rows."""

    window_indices: list[int]
    offsets: list[int]


def _plan_batches(windows: Sequence[Window]) -> list[_Batch]:
    """Groups packed rows into batches. Remaining rows that fill under half a batch run singly."""
    offsets, row_count = packing.pack_windows(windows)
    batched_token_count = round(row_count / BATCH_ROWS) * BATCH_ROWS * WIDTH
    batches: dict[int, _Batch] = collections.defaultdict(lambda: _Batch([], []))
    for index, offset in enumerate(offsets):
        offset_in_batch = offset % (BATCH_ROWS * WIDTH if offset < batched_token_count else WIDTH)
        batch = batches[offset - offset_in_batch]
        batch.window_indices.append(index)
        batch.offsets.append(offset_in_batch)
    return list(batches.values())


def collect_annotations(
    lines: Sequence[str], windows: Sequence[Window], labels: Mapping[int, WindowLabels]
) -> list[Annotation]:
    """Merges the labels of each line's windows.

    Args:
      lines: The texts.
      windows: Their windows.
      labels: The labels of each window, by its index.

    Returns:
      An annotation for each line.
    """
    relations: list[list[Relation]] = [[] for _ in lines]
    motions: list[list[Motion]] = [[] for _ in lines]
    for index, window in enumerate(windows):
        window_relations, window_motions = labels[index]
        relations[window.line_index] += window_relations
        motions[window.line_index] += window_motions
    return [
        Annotation(text, tuple(relations[index]), tuple(motions[index]), Layer.ALL)
        for index, text in enumerate(lines)
    ]


class Predictor:
    """Maps texts to annotations."""

    def __init__(
        self,
        network: PretrainedEncoder,
        calibration: Sequence[float] | np.ndarray,
        threshold: float,
        has_types: bool = True,
    ) -> None:
        """Moves the network to the device.

        Args:
          network: A result of `merged.merge` or `merged.quantize`.
          calibration: A result of `calibration.fit`.
          threshold: The minimum calibrated confidence of a returned relation.
          has_types: Whether the network was trained on relation types. If not, `type` is None.
        """
        self._forward = functools.partial(
            merged.compute_probabilities, network.architecture, jax.device_put(network.params)
        )
        self.split = WindowSplitter(network.tokenizer)
        self._calibration = np.asarray(calibration, float).tolist()
        self._threshold = threshold
        self._has_types = has_types

    def __call__(self, lines: Sequence[str]) -> list[Annotation]:
        windows = self.split(lines)

        def label_batch(batch: _Batch) -> dict[int, WindowLabels]:
            batch_windows = [windows[index] for index in batch.window_indices]
            row_count = 1 if max(batch.offsets) < WIDTH else BATCH_ROWS
            text = packing.build_text(batch_windows, batch.offsets, row_count)
            outputs = jax.device_get(self._forward(text))
            return {
                index: self.decode(
                    lines[windows[index].line_index], windows[index], outputs, offset
                )
                for index, offset in zip(*batch, strict=True)
            }

        labels: dict[int, WindowLabels] = {}
        with ThreadPoolExecutor(THREAD_COUNT) as executor:
            for batch_labels in executor.map(label_batch, _plan_batches(windows)):
                labels |= batch_labels
        return collect_annotations(lines, windows, labels)

    def decode(self, line: str, window: Window, outputs: Outputs, offset: int) -> WindowLabels:
        """Decodes `window` of `line`, which is at `offset` in the rows of `outputs`."""
        row, tokens = offset // WIDTH, offset % WIDTH + window.first_tokens
        pairs = outputs.pairs[row][np.ix_(tokens, tokens)]
        word_outputs = Outputs(outputs.words[row, tokens], outputs.types[row, tokens], pairs)
        decoder = Decoder(line, window, word_outputs)
        relations = self._filter_relations(decoder.decode_relations())
        return list(relations), list(decoder.decode_motions())

    def _filter_relations(self, candidates: Iterator[Relation]) -> Iterator[Relation]:
        for relation in candidates:
            confidence = calibrate(self._calibration, relation.confidence or 0)
            if confidence >= self._threshold:
                relation_type = relation.type if self._has_types else None
                yield relation._replace(type=relation_type, confidence=confidence)
