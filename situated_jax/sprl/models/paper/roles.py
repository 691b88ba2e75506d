"""The role model (section 6.2): an MLP that gives each word its roles."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from situated_jax.nn.optimization import TrainState
from situated_jax.runs import Learner
from situated_jax.runs.learner import Outcome
from situated_jax.sprl.config import Config
from situated_jax.sprl.evaluation import scoring
from situated_jax.sprl.models.paper import linear
from situated_jax.sprl.models.paper.data import Dataset, Words, build_feature_index, encode_words
from situated_jax.sprl.models.paper.f1_tuning import Output, maximise_f1
from situated_jax.sprl.models.paper.linear import Linear
from situated_jax.sprl.relations import ROLES
from situated_jax.xla import LIGHTLY_OPTIMISED, UNOPTIMISED, with_tuned_jit

HIDDEN_SIZE = 10
POSITIVE_WEIGHT = 2.0  # few words have a role, and with equal weights recall lags precision


class Params(NamedTuple):
    """The hidden layer and the outputs. Field names are checkpoint keys."""

    inward: Linear
    bias: Float[Array, " hidden"]
    outputs: Output  # one for each role


class Data(NamedTuple):
    words: Words
    vectors: Float[Any, "vocabulary size"]


def compute_hidden(
    params: Params, vectors: Array, words: Words, *dropout: Any
) -> Float[Array, "words hidden"]:
    """Applies the hidden layer.

    Args:
      params: The parameters.
      vectors: The embedding matrix.
      words: The encoded words.
      *dropout: Nothing, or a rate and a key.

    Returns:
      The activations.
    """
    preactivations = linear.sum_features(params.inward.features, words.features, *dropout)
    return jax.nn.sigmoid(
        preactivations + vectors[words.rows] @ params.inward.embedding + params.bias
    )


def compute_outputs(
    params: Params, vectors: Array, words: Words, *dropout: Any
) -> Float[Array, "words 3"]:
    """Applies the network.

    Args:
      params: The parameters.
      vectors: The embedding matrix.
      words: The encoded words.
      *dropout: Nothing, or a rate and a key.

    Returns:
      A score that is positive where a word has a role.
    """
    return (
        compute_hidden(params, vectors, words, *dropout) @ params.outputs.weights.T
        + params.outputs.bias
    )


def train_epoch(
    config: Config,
    data: Data,
    state: TrainState,
    key: PRNGKeyArray,
    epoch: Array,
    **hyperparameters: Array,
) -> tuple[TrainState, dict[str, Array]]:
    """Trains on the squared error. With `tune_f1`, the last epoch then tunes the outputs.

    Args:
      config: The resolved settings.
      data: The training words and the embedding matrix.
      state: The train state before the epoch.
      key: The epoch's random key.
      epoch: The epoch's number, from 1.
      **hyperparameters: The fields of `linear.Hyperparameters`.

    Returns:
      The new train state, and the mean training loss as a learning-curve point.
    """

    def compute_squared_error(params: Params, words: Words, key: PRNGKeyArray) -> Array:
        residuals = compute_outputs(params, data.vectors, words, config.dropout, key) - (
            2 * words.roles - 1
        )
        return (residuals**2 * jnp.where(words.roles, POSITIVE_WEIGHT, 1)).sum(axis=1)

    def tune_outputs(params: Params) -> Params:
        inputs = compute_hidden(params, data.vectors, data.words)
        tune = jax.vmap(maximise_f1, in_axes=(0, 0, None, 1))
        return params._replace(outputs=tune(*params.outputs, inputs, data.words.roles))

    optimizer = linear.make_optimizer(linear.Hyperparameters(**hyperparameters), config.epochs)
    state, loss = linear.run_epoch(optimizer, compute_squared_error, data.words, state, key)
    if config.tune_f1:
        params = lax.cond(epoch == config.epochs, tune_outputs, lambda same: same, state.params)
        state = state._replace(params=params)
    return state, {"training loss": loss}


def make_learner(config: Config, dataset: Dataset) -> Learner[Data, TrainState]:
    """Returns the learner that trains the role model on `dataset`, and scores it per word."""
    index = build_feature_index(dataset.train)
    rows, vectors = dataset.embedding
    train, test = (encode_words(lines, index, rows) for lines in (dataset.train, dataset.test))
    starts = np.cumsum([0] + [len(line.words) for line in dataset.test[:-1]])

    @with_tuned_jit(UNOPTIMISED)
    def init(key: PRNGKeyArray) -> TrainState:
        # The hidden layer starts at zero. Random output weights are enough to break its symmetry.
        weights = jax.random.normal(key, (len(ROLES), HIDDEN_SIZE)) * 0.5
        inward = linear.init_linear(len(index.names), vectors.shape[1], HIDDEN_SIZE)
        params = Params(
            inward, jnp.zeros(HIDDEN_SIZE), Output(weights, -1 - weights.sum(axis=1) / 2)
        )
        return linear.init_train_state(params)

    def score(state: TrainState, **_: float) -> Outcome:
        is_predicted = np.asarray(jax.jit(compute_outputs)(state.params, vectors, test)) > 0
        by_word = np.stack([is_predicted & test.roles, is_predicted, test.roles], axis=-1).astype(
            int
        )
        return scoring.build_outcome({"head": np.add.reduceat(by_word, starts)})

    return Learner(
        jax.device_put(Data(train, vectors)),
        init,
        functools.partial(train_epoch, config),
        score,
        epochs=config.epochs,
        assets={},
        cpu_options=LIGHTLY_OPTIMISED,
        renamed={"params": "0", "opt_state/1": "1"},
    )
