"""The structured model (section 6.3): one linear model that predicts whole triplets."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from situated_jax.errors import InputError
from situated_jax.nn.batches import apply_in_batches
from situated_jax.nn.optimization import TrainState
from situated_jax.runs import Learner
from situated_jax.runs.learner import Outcome
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.config import Config
from situated_jax.sprl.evaluation import scoring
from situated_jax.sprl.models.paper import candidates, decoding, linear, phrases
from situated_jax.sprl.models.paper.candidates import MAX_ARGUMENTS, Candidate, Examples
from situated_jax.sprl.models.paper.data import Dataset, Line, parse_lines
from situated_jax.sprl.models.paper.decoding import Parts
from situated_jax.sprl.models.paper.features import FeatureIndex
from situated_jax.sprl.models.paper.linear import Linear
from situated_jax.sprl.relations import Relation, Sentence
from situated_jax.xla import LIGHTLY_OPTIMISED, UNOPTIMISED, with_tuned_jit

INDICATOR, TRAJECTOR, LANDMARK, IMPLICIT = range(OUTPUTS := 4)
BATCH_SIZE = 256


@dataclasses.dataclass(frozen=True)
class Assets:
    """The stored metadata. `rows` maps each word to its row of `Model.words`."""

    index: FeatureIndex
    rows: dict[str, int]
    indicators: phrases.IndicatorPhrases


class Model(NamedTuple):
    """The inference weights. `words` holds each word vector's precomputed contribution."""

    features: Float[Array, "feature_rows outputs"]
    words: Float[Array, "vocabulary outputs"]


class State(NamedTuple):
    train: TrainState
    model: Model


class Data(NamedTuple):
    examples: Examples
    gold: Parts
    vectors: Float[Any, "vocabulary size"]


def score_parts(table: Array, lexical: Array, examples: Examples, *dropout: Any) -> Parts:
    """Scores the parts of each candidate's structures.

    Args:
      table: The feature weights.
      lexical: The word vectors' contribution to each word's scores.
      examples: The encoded candidates.
      *dropout: Nothing, or a rate and a key.

    Returns:
      The scores.
    """
    words = linear.sum_features(table, examples.word_features, *dropout) + lexical
    arguments = words[:, 1:] + linear.sum_features(table, examples.pair_features, *dropout)
    landmarks = jnp.column_stack([arguments[..., LANDMARK], words[:, 0, IMPLICIT]])
    return Parts(words[:, 0, INDICATOR], arguments[..., TRAJECTOR], landmarks)


def train_epoch(
    config: Config,
    data: Data,
    state: State,
    key: PRNGKeyArray,
    epoch: Array,
    **hyperparameters: Array,
) -> tuple[State, dict[str, Array]]:
    """Trains on the structured hinge loss.

    Args:
      config: The resolved settings.
      data: The encoded candidates, their gold structures and the embedding matrix.
      state: The state before the epoch.
      key: The epoch's random key.
      epoch: The epoch's number, which is unused.
      **hyperparameters: The fields of `linear.Hyperparameters`.

    Returns:
      The new state, and the mean training loss as a learning-curve point.
    """

    def compute_hinge_losses(
        params: Linear, batch: tuple[Examples, Parts], key: PRNGKeyArray
    ) -> Array:
        examples, gold = batch
        lexical = data.vectors[examples.rows] @ params.embedding
        scores = score_parts(params.features, lexical, examples, config.dropout, key)
        return jax.vmap(decoding.compute_hinge_loss)(scores, examples.is_argument, gold)

    optimizer = linear.make_optimizer(linear.Hyperparameters(**hyperparameters), config.epochs)
    train, loss = linear.run_epoch(
        optimizer, compute_hinge_losses, (data.examples, data.gold), state.train, key
    )
    model = Model(train.params.features, data.vectors @ train.params.embedding)
    return State(train, model), {"training loss": loss}


@with_tuned_jit(LIGHTLY_OPTIMISED)
def _decode(model: Model, examples: Examples) -> Parts:
    scores = score_parts(model.features, model.words[examples.rows], examples)
    return jax.vmap(decoding.decode)(scores, examples.is_argument)


def list_candidates(assets: Assets, lines: Sequence[Line]) -> list[Candidate]:
    """Returns every candidate indicator of `lines`, in order."""
    forms = frozenset(assets.indicators)
    return [candidate for line in lines for candidate in candidates.find_candidates(line, forms)]


def make_line_predictor(
    assets: Assets, lines: Sequence[Line]
) -> Callable[[Model], list[list[Relation]]]:
    """Encodes `lines` once, and returns a function from a model to each line's relations."""
    line_candidates = list_candidates(assets, lines)
    examples = candidates.encode(line_candidates, assets.index, assets.rows)

    def predict(model: Model) -> list[list[Relation]]:
        relations: dict[Line, list[Relation]] = {line: [] for line in lines}
        if line_candidates:
            decoded = apply_in_batches(functools.partial(_decode, model), examples, [BATCH_SIZE])
            for row in np.flatnonzero(decoded.indicator):
                parts = Parts(*(array[row] for array in decoded))
                relations[line_candidates[row].line] += _build_relations(
                    assets, line_candidates[row], parts
                )
        return list(relations.values())

    return predict


def make_text_predictor(
    assets: Assets, weights: Any
) -> Callable[[Sequence[str]], list[Annotation]]:
    """Returns the function that labels texts, given the stored fields of a `Model`."""
    model = jax.device_put(Model(**weights))

    def predict(texts: Sequence[str]) -> list[Annotation]:
        relations = make_line_predictor(
            assets, parse_lines([Sentence(text, ()) for text in texts])
        )(model)
        return [
            Annotation(text, tuple(line_relations))
            for text, line_relations in zip(texts, relations, strict=True)
        ]

    return predict


def _build_relations(assets: Assets, candidate: Candidate, parts: Parts) -> list[Relation]:
    words = candidate.line.words
    slot = parts.landmarks.argmax()
    trajectors = sorted(candidate.arguments[index] for index in np.flatnonzero(parts.trajectors))
    landmarks = [] if slot == MAX_ARGUMENTS else [candidate.arguments[slot]]
    indicator = phrases.expand_indicator(
        words, candidate.indicator, assets.indicators, trajectors + landmarks
    )
    landmark = phrases.expand_noun_phrase(words, landmarks[0]) if landmarks else None
    return [
        Relation(indicator, phrases.expand_noun_phrase(words, index), landmark)
        for index in trajectors
    ]


def make_learner(config: Config, dataset: Dataset) -> Learner[Data, State]:
    """Returns the learner that trains the structured model on `dataset` and scores it."""
    rows, vectors = dataset.embedding
    assets = Assets(FeatureIndex(()), rows, phrases.collect_indicators(dataset.train))
    train_candidates = list_candidates(assets, dataset.train)
    labelled = [
        (candidate, gold)
        for candidate in train_candidates
        if (gold := candidates.build_gold_structure(candidate))
    ]
    if not any(gold.indicator for _, gold in labelled):
        raise InputError("--train: no relation has a noun phrase or pronoun as its trajector")
    train_candidates, structures = map(list, zip(*labelled, strict=True))
    names = [row for line in dataset.train for row in line.features]
    index = FeatureIndex.from_rows(
        names + [pair for candidate in train_candidates for pair in candidate.pairs]
    )
    assets = copy.replace(assets, index=index)
    gold = Parts(*map(np.stack, zip(*structures, strict=True)))
    predict = make_line_predictor(assets, dataset.test)
    parses = [line.words for line in dataset.test]

    @with_tuned_jit(UNOPTIMISED)
    def init(_: PRNGKeyArray) -> State:
        params = linear.init_linear(len(index.names), vectors.shape[1], OUTPUTS)
        model = Model(params.features, jnp.zeros((len(vectors), OUTPUTS)))
        return State(linear.init_train_state(params), model)

    def score(state: State, **_: float) -> Outcome:
        return scoring.score_triplets(predict(state.model), dataset.test, parses)

    return Learner(
        jax.device_put(Data(candidates.encode(train_candidates, index, rows), gold, vectors)),
        init,
        functools.partial(train_epoch, config),
        score,
        epochs=config.epochs,
        assets=assets,
        cpu_options=LIGHTLY_OPTIMISED,
        renamed={"train/params": "params", "train/opt_state/1": "moments"},
    )
