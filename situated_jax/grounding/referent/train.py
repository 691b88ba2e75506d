"""Training the referent listener on the referent after every word."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from situated_jax.coco.words import PAD, UNKNOWN, Vocabulary
from situated_jax.grounding import batching
from situated_jax.grounding.referent import data, generation
from situated_jax.grounding.referent.data import NO_REFERENT, Examples, Expression
from situated_jax.grounding.referent.model import (
    Architecture,
    Outputs,
    ReferentNetwork,
    SceneInputs,
    WordInputs,
)
from situated_jax.grounding.referent.vocabulary import WordTable, dequantize_vectors
from situated_jax.nn import modules, optimization
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params
from situated_jax.xla import LIGHTLY_OPTIMISED

HUMAN_BATCH_SIZE = 104
GENERATED_RATIO = 1.4  # generated expressions per human one, in a batch
MIN_STEPS_PER_EPOCH = 20
STRATUM_LIMITS = ((4, 8), (6, 16), (12, 8), (14, 16))  # words and boxes
WARMUP_FRACTION = 0.03
EARLIER_WORD_WEIGHT = 0.2  # in the loss, where the last word has weight 1
FIT_LOSS_WEIGHT = 0.5
NAME_MASKING_RATE = 0.05  # of examples without exact name matches, which must use the vectors
BOX_JITTER = 0.03  # as a fraction of the box's size
FRAME_JITTER = 0.03  # as a fraction of the image's size
NOUN_COUNT = 2000
CPU_OPTIONS = LIGHTLY_OPTIMISED | {"xla_cpu_prefer_vector_width": 512}
# Without "left" or "right", these words imply a reading direction, which a mirror would reverse.
_READING_ORDER_WORD = re.compile(r"first|second|third|fourth|last|clock|oclock|east|west|\d+\w*")
_SIDE = re.compile(r"^(left|right)")


class Hyperparameters(NamedTuple):
    """The settings that may be traced, so that one program trains all their values."""

    learning_rate: Any
    word_dropout: Any
    dropout: Any
    weight_decay: Any
    feedback: Any


class Stratum(NamedTuple):
    """The examples of one padded size."""

    human: Examples
    generated: Examples


class TrainingData(NamedTuple):
    """The arrays that all runs share."""

    strata: list[Stratum]
    vectors: Float[Any, "words vector"]
    mirrored_token_ids: Int[Any, " words"]
    implies_reading_order: Bool[Any, " words"]


def build_training_data(
    table: WordTable, expressions: Sequence[Expression], generated_count: int
) -> TrainingData:
    """Generates further expressions, and encodes all in strata.

    Args:
      table: The word table.
      expressions: The human training expressions.
      generated_count: The number of expressions to generate.

    Returns:
      The data for `train_epoch`.
    """
    words = table.vocabulary.words
    scenes = list({id(expression.scene): expression.scene for expression in expressions}.values())
    rare_words = words[table.trained_word_count :]
    nouns = [*rare_words[:: len(rare_words) // NOUN_COUNT + 1]]
    nouns += [f"{noun}zq" for noun in ("", *nouns[::4])]  # out of the vocabulary
    generated = generation.generate_expressions(scenes, nouns, generated_count)
    max_word_count, max_box_count = STRATUM_LIMITS[-1]
    # A truncated description would be labelled with a referent that it does not identify.
    generated = [expression for expression in generated if len(expression.words) <= max_word_count]
    examples = data.encode_expressions(
        table.vocabulary, [*expressions, *generated], max_word_count, max_box_count
    )
    is_human = np.arange(len(examples.referent_indices)) < len(expressions)
    word_counts = (examples.words.token_ids != PAD).sum(axis=1)
    box_counts = (examples.scenes.group_ids > 0).sum(axis=1)
    strata = [
        Stratum(*(_crop(examples, mask & origin, *sizes) for origin in (is_human, ~is_human)))
        for mask, *sizes in batching.iter_strata(word_counts, box_counts, STRATUM_LIMITS)
    ]
    return TrainingData(
        strata,
        dequantize_vectors(table.quantized_vectors),
        _mirror_vocabulary(table.vocabulary),
        np.array([bool(_READING_ORDER_WORD.fullmatch(word)) for word in words]),
    )


def _crop(examples: Examples, mask: np.ndarray, word_count: int, box_count: int) -> Examples:
    scenes, words, *targets = jax.tree.map(lambda array: array[mask], examples)
    return Examples(
        SceneInputs(*(array[:, :box_count] for array in scenes)),
        WordInputs(*(array[:, :word_count] for array in words)),
        *targets,
    )


def _mirror_vocabulary(vocabulary: Vocabulary) -> Int[np.ndarray, " words"]:
    """Maps each token id to that of its mirror image, such as "leftmost" to "rightmost"."""
    token_ids = np.arange(len(vocabulary.words), dtype=np.int32)
    for token_id, word in enumerate(vocabulary.words):
        if match := _SIDE.match(word):
            side = "right" if match[1] == "left" else "left"
            fallback_id = vocabulary.token_ids[side]
            token_ids[token_id] = vocabulary.token_ids.get(_SIDE.sub(side, word), fallback_id)
    return token_ids


def augment_example(
    training_data: TrainingData, word_dropout: Any, example: Examples, key: PRNGKeyArray
) -> Examples:
    """Randomly mirrors one example, jitters its boxes, and masks words and name matches.

    Args:
      training_data: The source of the mirrored vocabulary.
      word_dropout: The probability of replacing a word by the unknown word. It spares the words of
        generated expressions, which are too dense to survive it.
      example: One example, without a batch axis.
      key: The random key.

    Returns:
      An example with the same targets.
    """
    (boxes, *scene_ids), (token_ids, named_group_ids) = example.scenes, example.words
    choice_key, word_key, box_key = jax.random.split(key, 3)
    mirror_draw, masking_draw, *frame_draws = jax.random.uniform(choice_key, (6,))
    mirrored_ids = training_data.mirrored_token_ids[token_ids]
    has_side = (mirrored_ids != token_ids).any()
    can_mirror = has_side | ~training_data.implies_reading_order[token_ids].any()
    is_mirrored = can_mirror & (mirror_draw < 0.5)
    token_ids = jnp.where(is_mirrored, mirrored_ids, token_ids)
    left, top, right, bottom = boxes.T
    boxes = jnp.where(is_mirrored, jnp.stack([1 - right, top, 1 - left, bottom], axis=1), boxes)

    sizes = jnp.tile(boxes[:, 2:] - boxes[:, :2], 2)
    boxes += BOX_JITTER * sizes * jax.random.uniform(box_key, boxes.shape, minval=-1)
    origin, growth = FRAME_JITTER * (2 * jnp.array(frame_draws).reshape(2, 2) - 1)
    boxes = (jnp.tile(origin, 2) + boxes * jnp.tile(1 + growth - origin, 2)).clip(0, 1)

    is_dropped = (jax.random.uniform(word_key, token_ids.shape) < word_dropout) & (token_ids != PAD)
    has_vectors = (token_ids != UNKNOWN).all()
    is_masked = has_vectors & (masking_draw < NAME_MASKING_RATE)
    words = WordInputs(
        jnp.where(is_dropped, UNKNOWN, token_ids), jnp.where(is_masked, 0, named_group_ids)
    )
    return example._replace(scenes=SceneInputs(boxes, *scene_ids), words=words)


def compute_loss(outputs: Outputs, example: Examples) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """Computes one example's cross-entropies.

    Args:
      outputs: The network's `Outputs` after every word.
      example: One example, without a batch axis.

    Returns:
      The referent's loss, weighted over the words, and the last word's fit and presence loss.
    """
    is_word = example.words.token_ids != PAD
    is_last = jnp.arange(len(is_word)) == is_word.sum() - 1
    weights = jnp.where(is_last, 1, EARLIER_WORD_WEIGHT * is_word)
    targets = jax.nn.one_hot(example.referent_indices, outputs.logits.shape[1])
    referent_loss = -(weights[:, None] * targets * jax.nn.log_softmax(outputs.logits)).sum()
    binary_losses = optax.sigmoid_binary_cross_entropy(
        jnp.stack([outputs.fit_logit, outputs.presence_logit], axis=1),
        jnp.stack([example.referent_indices != NO_REFERENT, example.is_category_present]),
    )
    return referent_loss, (is_last[:, None] * binary_losses).sum()


def _make_optimizer(
    learning_rate: Any, weight_decay: Any, step_count: int
) -> optax.GradientTransformation:
    """Returns Muon for the weight matrices and AdamW for the rest, with warmup and linear decay."""

    def get_rate(step: Array) -> Array:
        progress = (step + 1) / (step_count + 1)
        return learning_rate * jnp.minimum(progress / WARMUP_FRACTION, 1) * (1 - progress)

    def mark_matrices(params: Params) -> Any:
        dimensions = optax.contrib.MuonDimensionNumbers()
        return jax.tree.map_with_path(
            lambda path, _: dimensions if path[-1].key == "kernel" else None, params
        )

    muon = optax.contrib.muon(
        get_rate,
        weight_decay=weight_decay,
        adam_weight_decay=weight_decay,
        muon_weight_dimension_numbers=mark_matrices,
        consistent_rms=0.2,
    )
    return optax.chain(optax.clip_by_global_norm(1), muon)


def init_train_state(architecture: Architecture, key: PRNGKeyArray) -> TrainState:
    """Returns the initial parameters and optimizer state of `architecture` for `key`."""
    params = modules.init_params(ReferentNetwork, architecture, key)
    # The optimizer's state depends on none of its arguments.
    return optimization.init_train_state(_make_optimizer(0, 0, step_count=1), params)


def train_epoch(
    architecture: Architecture,
    epoch_count: int,
    hyperparameters: Hyperparameters,
    training_data: TrainingData,
    state: TrainState,
    key: PRNGKeyArray,
) -> tuple[TrainState, Float[Array, ""]]:
    """Trains on every human expression once, and on a sample of the generated ones.

    Args:
      architecture: The network's sizes.
      epoch_count: The length of the learning-rate schedule.
      hyperparameters: The run's settings.
      training_data: The output of `build_training_data`.
      state: The parameters and optimizer state.
      key: The epoch's random key.

    Returns:
      The new state, and the mean loss.
    """
    counts = np.array([[len(part.referent_indices) for part in s] for s in training_data.strata])
    step_count = max(MIN_STEPS_PER_EPOCH, counts[:, 0].sum() // HUMAN_BATCH_SIZE)
    batch_sizes = min(HUMAN_BATCH_SIZE, counts[:, 0].sum()) * np.array([1, GENERATED_RATIO])
    sizes = np.ceil(batch_sizes * counts / counts.sum(axis=0).clip(1)).astype(int)
    step_key, order_key = jax.random.split(key)
    order_keys = jax.random.split(order_key, counts.shape)
    batch_indices = [
        [
            optimization.sample_batch_indices(order_keys[row, column], count, step_count, size)
            for column, (count, size) in enumerate(zip(counts[row], sizes[row], strict=True))
        ]
        for row in range(len(counts))
    ]

    def compute_example_loss(
        params: Params, example: Examples, is_human: Array, key: PRNGKeyArray
    ) -> Array:
        augmentation_key, dropout_key = jax.random.split(key)
        word_dropout = is_human * hyperparameters.word_dropout
        example = augment_example(training_data, word_dropout, example, augmentation_key)
        outputs = modules.bind(ReferentNetwork, architecture, params)(
            training_data.vectors,
            hyperparameters.feedback,
            example.scenes,
            example.words,
            dropout=(is_human * hyperparameters.dropout, dropout_key),
        )
        referent_loss, fit_loss = compute_loss(outputs, example)
        return referent_loss + FIT_LOSS_WEIGHT * fit_loss

    def compute_batch_loss(params: Params, indices: list[list[Array]], key: PRNGKeyArray) -> Array:
        total = jnp.float32(0)
        for row, (stratum, stratum_indices) in enumerate(
            zip(training_data.strata, indices, strict=True)
        ):
            batch = jax.tree.map(functools.partial(_gather_rows, stratum_indices), *stratum)
            is_human = np.arange(sizes[row].sum()) < sizes[row, 0]
            keys = jax.random.split(jax.random.fold_in(key, row), len(is_human))
            losses = jax.vmap(compute_example_loss, (None, 0, 0, 0))(params, batch, is_human, keys)
            total += losses.sum()
        return total / sizes.sum()

    optimizer = _make_optimizer(
        hyperparameters.learning_rate, hyperparameters.weight_decay, epoch_count * step_count
    )
    step_keys = jax.random.split(step_key, step_count)
    return optimization.train_steps(optimizer, compute_batch_loss, state, batch_indices, step_keys)


def _gather_rows(indices: Sequence[Array], *arrays: Array) -> Array:
    pairs = zip(arrays, indices, strict=True)
    return jnp.concatenate([array[rows] if len(rows) else array for array, rows in pairs])
