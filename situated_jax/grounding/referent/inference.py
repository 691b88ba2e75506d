"""Running a trained referent listener, and its file format."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import msgspec
import numpy as np
from jaxtyping import Float

from situated_jax.coco.words import Vocabulary, tokenise
from situated_jax.errors import InputError
from situated_jax.grounding.referent import model
from situated_jax.grounding.referent.data import InputEncoder, Scene
from situated_jax.grounding.referent.generation import load_grammar
from situated_jax.grounding.referent.model import Architecture, ReferentNetwork
from situated_jax.grounding.referent.vocabulary import dequantize_vectors
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.paths import BUNDLED, PathLike
from situated_jax.nn import modules, weight_files
from situated_jax.nn.params import Params
from situated_jax.xla import LIGHTLY_OPTIMISED, configure_jax, with_tuned_jit

BUNDLED_FILE = Path(__file__).with_name("bundled.safetensors")
FILE_FORMAT = weight_files.FileFormat(
    "situated_jax.grounding", version=1, written_by="situated grounding export"
)
MAX_WORD_COUNT = 256
MAX_BOX_COUNT = 1024  # memory grows with its square
NEGATIONS = frozenset({"not", "isn"})  # as `tokenise` splits "isn't"
MAX_COORDINATE = 4  # in fractions of the image; larger values are pixels
MIN_PADDED_BOX_COUNT = 8
BOXES_PER_BATCH = 1024
PAIRS_PER_BATCH = 2**15


@dataclasses.dataclass(frozen=True)
class Assets:
    """What a listener needs besides its arrays.

    Attributes:
      architecture: The network's sizes.
      vocabulary: The words that have a vector.
      checked_words: The words whose truth conditions were trained, besides category names.
      encoder: The pretrained model that gave the vectors.
      encoder_checksum: The checksum of that model's files.
    """

    architecture: Architecture
    vocabulary: Vocabulary
    checked_words: tuple[str, ...]
    encoder: str
    encoder_checksum: str


class _Header(msgspec.Struct):
    assets: Assets


class Prediction(NamedTuple):
    """A listener's output for one expression.

    Attributes:
      words: The expression's words, in lower case.
      probabilities: After each word, the probability of each box being the referent, given that
        there is one.
      is_named: Whether a name of the box's category ends at each word.
      fit: The probability that the checked words are true of some box.
      presence: The probability that the scene has an object of the requested category.
      unchecked: The words that boxes cannot verify.
    """

    words: list[str]
    probabilities: Float[np.ndarray, "words boxes"]
    is_named: np.ndarray
    fit: float
    presence: float
    unchecked: list[str]


class ReferentListener:
    """A trained referent listener, as `load_referent` returns it.

    Args:
      assets: The architecture and vocabulary.
      weights: The network's "params", the int8 word "vectors", whether it has attention
        "feedback", and the calibration "temperature".
      description: Where the listener came from, for reports.
    """

    def __init__(self, assets: Assets, weights: Params, description: str = "") -> None:
        self.assets, self.weights, self.description = assets, weights, description
        params = jax.tree.map(lambda array: np.asarray(array, np.float32), weights["params"])
        self._params = jax.device_put(params)
        self._vectors = jax.device_put(dequantize_vectors(weights["vectors"]))
        self._checked_words = frozenset(assets.checked_words)
        self._pronouns = frozenset(tokenise(load_grammar()["pronouns"]))

    def predict(self, queries: Iterable[tuple[Scene, str]]) -> list[Prediction]:
        """Computes the probability of each box after each word. None depends on a later word.

        Args:
          queries: Pairs of a scene and an expression.

        Returns:
          A prediction for each query. Without words or boxes, its `fit` and `presence` are 0.

        Raises:
          InputError: A scene is malformed, or a query exceeds `MAX_WORD_COUNT` or `MAX_BOX_COUNT`.
        """
        return self.predict_tokenized([(scene, tokenise(text)) for scene, text in queries])

    def predict_tokenized(self, queries: Sequence[tuple[Scene, list[str]]]) -> list[Prediction]:
        """Runs `predict` on `queries` whose expressions are already split by `coco.tokenise`."""
        for scene, words in queries:
            validate_query(scene, words)
        encoder = InputEncoder(self.assets.vocabulary, [scene for scene, _ in queries])
        predictions: dict[int, Prediction] = {}
        for indices, batch_size, box_count in _iter_batches(queries):
            batch = [queries[index] for index in indices]
            results = self._predict_batch(encoder, batch, batch_size, box_count)
            predictions.update(zip(indices, results, strict=True))
        return [predictions[index] for index in range(len(queries))]

    def save(self, path: Path) -> None:
        """Writes the listener to `path`, for `load_referent`."""
        FILE_FORMAT.write(path, _Header(self.assets), self.weights)

    def _predict_batch(
        self,
        encoder: InputEncoder,
        queries: Sequence[tuple[Scene, list[str]]],
        batch_size: int,
        box_count: int,
    ) -> Iterator[Prediction]:
        word_count = max(1, *(len(words) for _, words in queries))
        empty_query: tuple[Scene, list[str]] = Scene([], np.zeros((0, 4))), []
        filler = [empty_query] * (batch_size - len(queries))
        scenes, word_inputs = encoder.encode([*queries, *filler], word_count, box_count)
        # Words are fed one at a time, so one compiled program serves every length.
        network = self.assets.architecture, self._params, self._vectors
        encoding, state = _start_batch(*network, scenes)
        has_feedback, steps = bool(self.weights["feedback"].item()), []
        for word in zip(*(array.T for array in word_inputs), strict=True):
            state, outputs = _step_batch(
                *network, has_feedback, encoding, state, model.WordInputs(*word)
            )
            steps.append(outputs)
        logits, *binary_logits = (np.stack(arrays, 1) for arrays in zip(*steps, strict=True))
        logits = logits.astype(float) / self.weights["temperature"].item()
        probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=2, keepdims=True))
        fits, presences = np.exp(-np.logaddexp(0, -np.array(binary_logits))).tolist()
        is_named = word_inputs.named_group_ids[..., None] == scenes.group_ids[:, None]
        for row, (scene, words) in enumerate(queries):
            cells = row, slice(len(words)), slice(len(scene.names))
            is_answerable = bool(words and len(scene.names))
            yield Prediction(
                words,
                probabilities[cells],
                is_named[cells],
                fits[row][len(words) - 1] * is_answerable,
                presences[row][len(words) - 1] * is_answerable,
                self._list_unchecked_words(encoder, scene, words),
            )

    def _list_unchecked_words(
        self, encoder: InputEncoder, scene: Scene, words: Sequence[str]
    ) -> list[str]:
        name_indices = encoder.mentions.find_name_indices(words, scene.names)
        checked_words = self._checked_words
        if len(set(scene.names)) > 1:
            # Truth conditions were trained within one category, which the head must then name,
            # without a negation as in "not the cup".
            if not name_indices:
                return list(dict.fromkeys(words))
            checked_words -= (self._pronouns | NEGATIONS).intersection(words[: min(name_indices)])
        other_words = (word for index, word in enumerate(words) if index not in name_indices)
        return [word for word in dict.fromkeys(other_words) if word not in checked_words]


def validate_query(scene: Scene, words: Sequence[str]) -> None:
    """Raises `InputError` if `scene` is malformed, or it or `words` exceeds its limit."""
    if len(words) > MAX_WORD_COUNT:
        raise InputError(f"the phrase has {len(words):,} words; the limit is {MAX_WORD_COUNT}")
    if len(scene.names) > MAX_BOX_COUNT:
        raise InputError(
            f"the image has {len(scene.names):,} boxes; the limit is {MAX_BOX_COUNT:,}"
        )
    if np.shape(scene.boxes) != (len(scene.names), 4):
        raise InputError(
            f"boxes: expected shape {len(scene.names), 4}, got {np.shape(scene.boxes)}"
        )

    if not np.abs(scene.boxes).max(initial=0) <= MAX_COORDINATE:
        raise InputError("boxes: expected finite x, y, width and height in fractions of the image")


def _iter_batches(
    queries: Sequence[tuple[Scene, list[str]]],
) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """Yields the indices of queries of similar size, with the padded batch size and box count."""
    indices_by_size = collections.defaultdict(list)
    for index in sorted(range(len(queries)), key=lambda index: -len(queries[index][1])):
        box_count = max(MIN_PADDED_BOX_COUNT, len(queries[index][0].names))
        indices_by_size[1 << (box_count - 1).bit_length()].append(index)
    for box_count, indices in indices_by_size.items():
        batch_size = max(1, min(BOXES_PER_BATCH // box_count, PAIRS_PER_BATCH // box_count**2))
        for batch in itertools.batched(indices, batch_size, strict=False):
            yield batch, batch_size, box_count


@with_tuned_jit(LIGHTLY_OPTIMISED, static_argnums=0)
def _start_batch(
    architecture: Architecture, params: Params, vectors: Any, scenes: model.SceneInputs
) -> tuple[model.SceneEncoding, model.State]:
    def start(scene: model.SceneInputs) -> tuple[model.SceneEncoding, model.State]:
        network = modules.bind(ReferentNetwork, architecture, params)
        encoding = network.encode_scene(vectors, scene)
        return encoding, network.init_state(encoding)

    return jax.vmap(start)(scenes)


@with_tuned_jit(LIGHTLY_OPTIMISED, static_argnums=0)
def _step_batch(
    architecture: Architecture, params: Params, vectors: Any, has_feedback: Any, *batch: Any
) -> tuple[model.State, model.Outputs]:
    def step(
        scene: model.SceneEncoding, state: model.State, word: model.WordInputs
    ) -> tuple[model.State, model.Outputs]:
        network = modules.bind(ReferentNetwork, architecture, params)
        return network.step(scene, has_feedback, state, network.encode_words(vectors, word))

    return jax.vmap(step)(*batch)


def load_referent(listener: PathLike | None = None) -> ReferentListener:
    """Loads a referent listener from a file.

    Args:
      listener: A file that `export` wrote. The default is the bundled listener.

    Returns:
      The listener.
    """
    configure_jax()
    path = FILE_FORMAT.locate(listener or BUNDLED, BUNDLED_FILE)
    header, weights = FILE_FORMAT.read(path, _Header)
    description = f"{listener or 'bundled'} (sha256 {compute_checksum(path)[:12]})"
    return ReferentListener(header.assets, weights, description)
