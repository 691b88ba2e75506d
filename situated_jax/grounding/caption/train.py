"""Training the caption listener on the next mention after every word."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from situated_jax.coco import origin
from situated_jax.coco.words import PAD, UNKNOWN
from situated_jax.errors import InputError
from situated_jax.grounding import batching
from situated_jax.grounding.caption import evaluate, model
from situated_jax.grounding.caption.corpus import Corpus
from situated_jax.grounding.caption.data import Examples, compute_targets
from situated_jax.grounding.caption.inference import Assets
from situated_jax.grounding.caption.model import Architecture
from situated_jax.grounding.config import Config
from situated_jax.io import embeddings
from situated_jax.io.paths import NO_FILE
from situated_jax.nn import modules, optimization
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params
from situated_jax.runs import Learner, early_stopping
from situated_jax.xla import LIGHTLY_OPTIMISED, UNOPTIMISED, make_tuned_jit

DEFAULT_WORD_SIZE = 64  # without an embedding file
BATCH_SIZE = 256
MIN_STEPS_PER_EPOCH = 40  # so that a small data set is trained far enough
MAX_PASSES_PER_EPOCH = 4  # over a small data set, to fill the batches of those steps
WEIGHT_DECAY = 0.1
EARLIER_WORD_WEIGHT = 0.3  # in the loss, where the word just before a mention has weight 1
STRATUM_LIMITS = ((5, 4), (10, 7), (math.inf, math.inf))  # words and slots
LATER_EPOCH_BONUS = 1e-7  # breaks ties between epochs in favor of the later one


class Hyperparameters(NamedTuple):
    """The settings that may be traced, so that one program trains all their values."""

    learning_rate: Any
    word_dropout: Any


class TrainingData(NamedTuple):
    """The arrays that all runs share."""

    strata: list[Examples]
    validation: Examples


class State(NamedTuple):
    """A run's state. The field names are checkpoint keys."""

    train: TrainState
    best: early_stopping.Best


def build_learner(config: Config, corpus: Corpus) -> Learner[TrainingData, State]:
    """Builds the learner of one condition.

    Args:
      config: The condition's resolved settings.
      corpus: Its examples.

    Returns:
      The learner, which keeps the epoch with the best validation accuracy.
    """
    lexicon = corpus.lexicon
    train = corpus.train.select(corpus.image_quantiles < config.train_fraction)
    if not len(train.mention_indices):
        raise InputError(f"--train_fraction={config.train_fraction} leaves no caption to train on")
    rows, matrix = embeddings.load_embedding(config.embedding, lexicon.words.token_ids)
    vectors = matrix[[rows.get(word, embeddings.UNKNOWN_INDEX) for word in lexicon.words.words]]
    word_size = DEFAULT_WORD_SIZE if config.embedding == NO_FILE else vectors.shape[1]
    category_count = len(lexicon.categories.words)
    architecture = Architecture(
        config.model, len(vectors), word_size, category_count, config.hidden
    )
    return Learner(
        TrainingData(_split_into_strata(train), corpus.validation),
        init=functools.partial(_init_state, architecture, vectors),
        train_epoch=functools.partial(_train_epoch, architecture, config.epochs),
        score=lambda state, **_: evaluate.score_run(architecture, state.best.params, train, corpus),
        epochs=config.epochs,
        assets=Assets(architecture, lexicon, origin.resolve_path(config.coco)),
        cpu_options=LIGHTLY_OPTIMISED,
        renamed={"train/params": "params", "train/opt_state": "moments"},
        export=lambda state: state.best.params,
    )


def _split_into_strata(examples: Examples) -> list[Examples]:
    """Groups the captions by size. Every step samples each group, so its batch is unbiased."""
    has_target = compute_targets(examples).distances > 0
    word_counts = has_target.shape[1] - has_target[:, ::-1].argmax(axis=1)  # to the last target
    slot_counts = (examples.inputs.category_ids != PAD).sum(axis=1)
    strata = batching.iter_strata(word_counts, slot_counts, STRATUM_LIMITS)
    return [examples.select(*stratum) for stratum in strata]


def _make_optimizer(learning_rate: Any, step_count: int) -> optax.GradientTransformation:
    """Returns AdamW on clipped gradients, with a rate that decays to zero over `step_count`."""
    rate = optax.linear_schedule(learning_rate, 0, step_count)
    return optax.chain(optax.clip_by_global_norm(1), optax.adamw(rate, weight_decay=WEIGHT_DECAY))


def _init_state(architecture: Architecture, vectors: np.ndarray, key: PRNGKeyArray) -> State:
    """Initializes word embeddings from `vectors`, or randomly where a row of it is zero."""
    init_params = make_tuned_jit(modules.init_params, UNOPTIMISED, static_argnums=(0, 1))
    params = init_params(model.get_network_class(architecture), architecture, key)
    has_vector = vectors.any(axis=1, keepdims=True)
    scaled = vectors * architecture.word_size**0.5  # from unit length to unit variance
    params["words"]["embedding"] = np.where(has_vector, scaled, params["words"]["embedding"])
    # The optimizer's state depends on neither of its arguments.
    opt_state = make_tuned_jit(_make_optimizer(0, step_count=1).init, UNOPTIMISED)(params)
    return State(TrainState(params, opt_state), early_stopping.init_best(params))


def _compute_loss(architecture: Architecture, params: Params, batch: Examples) -> Float[Array, ""]:
    """Sums the weighted cross-entropy of the next mention over words and captions.

    Slots that were already named are not masked, so the network has to learn to exclude them.
    """
    targets = compute_targets(batch)
    log_probs = model.predict_batch(architecture, params, batch.inputs)
    weights = (targets.distances == 1) + EARLIER_WORD_WEIGHT * (targets.distances > 1)
    labels = jax.nn.one_hot(targets.next_slots, log_probs.shape[2])
    return -(weights[..., None] * labels * log_probs).sum()


def _drop_words(examples: Examples, rate: Any, key: PRNGKeyArray) -> Examples:
    inputs = examples.inputs
    is_dropped = jax.random.uniform(key, inputs.token_ids.shape) < rate
    token_ids = jnp.where(is_dropped, UNKNOWN, inputs.token_ids)
    return examples._replace(inputs=inputs._replace(token_ids=token_ids))


def _train_epoch(
    architecture: Architecture,
    epoch_count: int,
    data: TrainingData,
    state: State,
    key: PRNGKeyArray,
    epoch: Any,
    **batched: Any,
) -> tuple[State, dict[str, Array]]:
    """Implements `Learner.train_epoch`. `batched` holds the `Hyperparameters`."""
    hyperparameters = Hyperparameters(**batched)
    counts = [len(stratum.mention_indices) for stratum in data.strata]
    step_count = max(MIN_STEPS_PER_EPOCH, sum(counts) // BATCH_SIZE)
    pass_count = max(1, min(step_count * BATCH_SIZE / sum(counts), MAX_PASSES_PER_EPOCH))
    sizes = [math.ceil(count / step_count * pass_count) for count in counts]
    dropout_key, *order_keys = jax.random.split(key, len(counts) + 1)
    batch_indices = [
        optimization.sample_batch_indices(order_key, count, step_count, size)
        for order_key, count, size in zip(order_keys, counts, sizes, strict=True)
    ]

    def compute_batch_loss(params: Params, indices: list[Array], key: PRNGKeyArray) -> Array:
        total = jnp.float32(0)
        for stratum, rows in zip(data.strata, indices, strict=True):
            key, word_key = jax.random.split(key)
            batch = _drop_words(stratum.select(rows), hyperparameters.word_dropout, word_key)
            total += _compute_loss(architecture, params, batch)
        return total / sum(sizes)

    optimizer = _make_optimizer(hyperparameters.learning_rate, epoch_count * step_count)
    dropout_keys = jax.random.split(dropout_key, step_count)
    train, mean_loss = optimization.train_steps(
        optimizer, compute_batch_loss, state.train, batch_indices, dropout_keys
    )
    curves = {"training loss": mean_loss}
    if len(data.validation.mention_indices):
        targets = compute_targets(data.validation)
        log_probs = model.predict_batch(architecture, train.params, data.validation.inputs)
        score = jnp.mean(targets.is_correct(log_probs), where=targets.distances == 1)
        curves["validation accuracy"] = score
    else:  # without validation data, the last epoch is the best
        score = jnp.float32(epoch)
    best = early_stopping.update_best(state.best, train.params, score + LATER_EPOCH_BONUS * epoch)
    return State(train, best), curves
