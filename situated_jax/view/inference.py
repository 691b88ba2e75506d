"""Using a trained VIEW: predictions, sentence vectors and word vectors."""

import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from situated_jax.coco import origin
from situated_jax.coco.source import iter_annotation_files
from situated_jax.coco.words import RESERVED, Vocabulary, tokenise
from situated_jax.io.paths import PathLike
from situated_jax.io.records import Records, Sources, merge_record_fields
from situated_jax.io.text import iter_chunks, validate_texts
from situated_jax.nn.modules import Params
from situated_jax.runs import RunFolder
from situated_jax.runs.run_directory import Run
from situated_jax.settings import validate_selection
from situated_jax.view import batch_inference, decoding
from situated_jax.view.batch_inference import Decoder, Inferred
from situated_jax.view.config import KIND, OUTPUT_FIELDS, WORKDIR, Config
from situated_jax.view.data import ABSENT, MAX_WORDS, Slots
from situated_jax.view.model import Shape
from situated_jax.view.spatial import RELATIONS, Target
from situated_jax.view.vectors import WordVectors

log = logging.getLogger(__name__)

CHUNK_SIZE = 2048  # captions
MAX_PREDICTION_WORDS = 10 * MAX_WORDS


@dataclasses.dataclass(frozen=True)
class Assets:
    """The stored data that inference needs besides the parameters."""

    shape: Shape
    vocabulary: Vocabulary
    slots: Slots
    coco: str | None = None  # the absolute path of the training annotations, where it is known

    @property
    def is_category(self) -> np.ndarray:
        """The mask of the slots that represent a category."""
        return np.array([name is not None for name in self.slots])


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Predictor:
    """A trained VIEW model, as returned by `load`."""

    assets: Assets
    params: Params
    coco_paths: Sequence[Path] = ()  # candidate locations of the training annotations

    @property
    def shape(self) -> Shape:
        """The network's sizes, for `view.forward`."""
        return self.assets.shape

    @property
    def vectors(self) -> WordVectors:
        """The word vectors, without the entries for padding and unknown words."""
        words = self.assets.vocabulary.words[len(RESERVED) :]
        matrix = np.asarray(self.params["embedding"])[len(RESERVED) :]
        sources = [
            path for coco_path in self.coco_paths for path in iter_annotation_files(coco_path)
        ]
        return WordVectors(words, matrix, sources)

    def predict(self, captions: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Lazily yields `{"relation", "first", "second"}` for each caption.

        The two objects are never the same category. For `alone`, `second` is the likeliest other
        category, or None if the model has no other. All three are None if the caption has no word
        in the vocabulary, or more than `MAX_PREDICTION_WORDS` words.
        """
        slots, token_ids = self.assets.slots, self.assets.vocabulary.token_ids
        for sentences, inferred in self._run_in_chunks(captions):
            for words, labels in zip(sentences, inferred.labels.tolist(), strict=True):
                relation, first, second = labels
                if len(words) > MAX_PREDICTION_WORDS or token_ids.keys().isdisjoint(words):
                    yield dict.fromkeys(Target._fields)
                else:
                    second_name = None if second == ABSENT else slots[second]
                    yield {
                        "relation": RELATIONS[relation],
                        "first": slots[first],
                        "second": second_name,
                    }

    def predict_documents(
        self, sources: Sources, *, text: str | None = None, unit: str | None = None
    ) -> Iterator[dict[str, Any]]:
        """Runs `predict` on the texts of files or a DataFrame, keeping each record's fields."""
        return merge_record_fields(
            Records(sources, text=text, unit=unit, output_fields=OUTPUT_FIELDS).map_texts(
                self.predict
            )
        )

    def embed(self, captions: Iterable[str]) -> Float[np.ndarray, "captions units"]:
        """Returns each caption's last LSTM output, or NaN if it exceeds `MAX_PREDICTION_WORDS`."""
        chunks = [np.empty((0, self.assets.shape.lstm_size), np.float32)]
        for sentences, inferred in self._run_in_chunks(captions):
            is_too_long = np.array([[len(words) > MAX_PREDICTION_WORDS] for words in sentences])
            chunks.append(np.where(is_too_long, np.nan, inferred.vectors))
        return np.concatenate(chunks)

    def encode(self, captions: Iterable[str]) -> Int[np.ndarray, "captions words"]:
        """Returns the token ids of `captions`, padded in front, as the input of `view.forward`."""
        sentences = list(map(tokenise, validate_texts(captions, "caption")))
        length = _get_padded_length(max(map(len, sentences), default=0))
        return self.assets.vocabulary.encode(sentences, length)

    def run(
        self, sentences: Sequence[Sequence[str]], decode: Decoder = decoding.decode_jointly
    ) -> Inferred:
        """Returns the sentence vectors and labels of one or more tokenised captions."""
        assets = self.assets
        infer = functools.partial(
            batch_inference.infer, assets.shape, self.params, assets.is_category, decode=decode
        )
        lengths = np.array(
            [_get_padded_length(min(len(words), MAX_PREDICTION_WORDS)) for words in sentences]
        )
        groups = []
        for length in np.unique(lengths).tolist():
            group = list(itertools.compress(sentences, lengths == length))
            groups.append(infer(assets.vocabulary.encode(group, length)))
        order = np.argsort(np.argsort(lengths, kind="stable"))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[order], *groups)

    def _run_in_chunks(self, captions: Iterable[str]) -> Iterator[tuple[list[list[str]], Inferred]]:
        token_ids = self.assets.vocabulary.token_ids
        unknown_count = too_long_count = 0
        for lines in iter_chunks(validate_texts(captions, "caption"), CHUNK_SIZE):
            sentences = list(map(tokenise, lines))
            unknown_count += sum(word not in token_ids for words in sentences for word in words)
            too_long_count += sum(len(words) > MAX_PREDICTION_WORDS for words in sentences)
            yield sentences, self.run(sentences)
        if unknown_count or too_long_count:
            log.warning(
                "%d out-of-vocabulary word(s); %d caption(s) of over %d words have no result.",
                unknown_count,
                too_long_count,
                MAX_PREDICTION_WORDS,
            )


def _get_padded_length(word_count: int) -> int:
    """Rounds up to a multiple of `MAX_WORDS`, so that the padding is as long as in training."""
    return MAX_WORDS * max(1, math.ceil(word_count / MAX_WORDS))


def load(
    workdir: PathLike = WORKDIR,
    *,
    seed: int | None = None,
    epoch: int | None = None,
    **settings: Any,
) -> Predictor:
    """Loads a trained model.

    Args:
      workdir: The run directory.
      seed: The seed to load; by default the first.
      epoch: An epoch that `keep_every` retained; by default the best on validation data.
      **settings: Select one condition of a sweep, as in `objective="mse"`.

    Returns:
      The model.
    """
    directory = RunFolder.open(workdir, KIND)
    return restore(directory, directory.select(validate_selection(Config, settings), seed), epoch)


def restore(directory: RunFolder, run: Run, epoch: int | None = None) -> Predictor:
    """Restores a run's averaged parameters.

    Args:
      directory: The run directory.
      run: One of its runs.
      epoch: A retained epoch, or None for the best.
    """
    state = directory.load_state(run, epoch)
    params = state["best"]["params"] if epoch is None else state["average"]
    assets = directory.read_assets(run.condition, Assets)
    coco_setting = directory.get_settings(run.condition)["coco"]
    coco_paths = origin.list_candidate_paths(assets.coco, coco_setting, directory.path)
    return Predictor(assets, jax.device_put(params), coco_paths)
