"""The referent listener as a `runs.Learner`: its data, training, calibration and scores."""

import collections
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from situated_jax.grounding.config import Config
from situated_jax.grounding.referent import evaluate, generation, train
from situated_jax.grounding.referent.corpus import Corpus, read_corpus
from situated_jax.grounding.referent.inference import Assets, ReferentListener
from situated_jax.grounding.referent.model import Architecture
from situated_jax.grounding.referent.vocabulary import WordTable, build_word_table
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained.text_vectors import load_text_encoder
from situated_jax.runs import Learner, Outcome
from situated_jax.xla import UNOPTIMISED, with_tuned_jit


class PreparedData(NamedTuple):
    """The data that conditions with equal `corpus.DATA_SETTINGS` share."""

    corpus: Corpus
    table: WordTable
    encoder_checksum: str
    training_data: train.TrainingData


class State(NamedTuple):
    """A run's state. The field names are checkpoint keys."""

    train: TrainState
    has_feedback: Any  # a hyperparameter, which the exported listener needs


def prepare_data(config: Config) -> PreparedData:
    """Reads the expressions of `config`, embeds their words, and generates further expressions."""
    corpus = read_corpus(config)
    encoder = load_text_encoder(config.encoder)
    table = build_word_table(corpus.train, encoder.list_words(), encoder)
    training_data = train.build_training_data(table, corpus.train, config.generated)
    return PreparedData(corpus, table, encoder.checksum, training_data)


def build_learner(config: Config, prepared: PreparedData) -> Learner[train.TrainingData, State]:
    """Builds the learner of one condition.

    Args:
      config: The condition's resolved settings.
      prepared: The output of `prepare_data`.

    Returns:
      The learner, which keeps the last epoch and calibrates it on the validation images.
    """
    corpus, table = prepared.corpus, prepared.table
    vector_size = table.quantized_vectors.shape[1]
    architecture = Architecture(vector_size, table.trained_word_count, config.hidden)
    checked_words = tuple(generation.list_grammar_words()) if config.generated else ()
    assets = Assets(
        architecture, table.vocabulary, checked_words, config.encoder, prepared.encoder_checksum
    )

    def train_epoch(
        data: train.TrainingData, state: State, key: PRNGKeyArray, _: Any, **batched: Any
    ) -> tuple[State, dict[str, Array]]:
        hyperparameters = train.Hyperparameters(**batched)
        next_state, loss = train.train_epoch(
            architecture, config.epochs, hyperparameters, data, state.train, key
        )
        return State(next_state, jnp.bool(hyperparameters.feedback)), {"training loss": loss}

    def export_weights(state: State) -> Params:
        weights = {
            "params": jax.tree.map(lambda array: np.asarray(array, np.float16), state.train.params),
            "vectors": table.quantized_vectors,
            "feedback": np.asarray(state.has_feedback),
            "temperature": np.ones((), np.float32),
        }
        temperature = evaluate.fit_temperature(ReferentListener(assets, weights), corpus.validation)
        return weights | {"temperature": np.asarray(temperature, np.float32)}

    return Learner(
        prepared.training_data,
        init=functools.partial(_init_state, architecture),
        train_epoch=train_epoch,
        score=lambda state, **_: _score_run(
            ReferentListener(assets, export_weights(state)), corpus
        ),
        epochs=config.epochs,
        assets=assets,
        cpu_options=train.CPU_OPTIONS,
        export=export_weights,
    )


@with_tuned_jit(UNOPTIMISED, static_argnames="architecture")
def _init_state(architecture: Architecture, key: PRNGKeyArray) -> State:
    return State(train.init_train_state(architecture, key), jnp.bool(True))


def _score_run(listener: ReferentListener, corpus: Corpus) -> Outcome:
    """Scores each `source` of the test and validation splits, as in "test refcoco/accuracy"."""
    groups = collections.defaultdict(list)
    for split, expressions in (("test", corpus.test), ("validation", corpus.validation)):
        for expression in evaluate.select_answerable(expressions):
            groups[f"{split} {expression.source}".strip()].append(expression)
    scores = {
        f"{name}/{metric}": value
        for name, expressions in groups.items()
        for metric, value in evaluate.score_listener(listener, expressions).items()
    }
    details = {
        "counts": {name: len(expressions) for name, expressions in groups.items()},
        "baselines": {name: evaluate.score_baselines(group) for name, group in groups.items()},
    }
    return Outcome(scores, details)
