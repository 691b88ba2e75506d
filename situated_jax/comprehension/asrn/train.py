"""The `Learner` of the paper's networks."""

import functools
from typing import Any, NamedTuple

from jaxtyping import Array, PRNGKeyArray

from situated_jax.comprehension import evaluate
from situated_jax.comprehension.asrn import bptt, derivatives, model, stream
from situated_jax.comprehension.asrn.codes import Codes
from situated_jax.comprehension.asrn.evaluate import CPU_OPTIONS, compute_mean_scores
from situated_jax.comprehension.asrn.gates import GATES
from situated_jax.comprehension.asrn.inference import Network
from situated_jax.comprehension.asrn.model import Architecture
from situated_jax.comprehension.config import BUILT_IN_MODELS, Config
from situated_jax.comprehension.evaluate import Data
from situated_jax.comprehension.world.definition import World
from situated_jax.runs import Learner, Outcome
from situated_jax.xla import UNOPTIMISED, with_tuned_jit


class LearnerState(NamedTuple):
    """The content of a checkpoint. The field names are its keys."""

    online: bptt.TrainState
    codes: Codes

    def to_network(self, architecture: Architecture) -> Network:
        """Returns the network at this point of training."""
        return Network(architecture, self.codes, self.online.weights, self.online.activity)


def build_architecture(config: Config) -> Architecture:
    """Returns the architecture of a resolved `config`. γ is 0 for a gate that ignores it."""
    gamma = 0.0 if config.gamma is None else config.gamma
    return Architecture(GATES[config.model], gamma, config.reset)


def init_state(config: Config, world: World, codes: Codes, key: PRNGKeyArray) -> LearnerState:
    """Builds an untrained state.

    Args:
      config: A resolved config.
      world: Determines the vocabulary size.
      codes: The scene encoding.
      key: Samples the weights.

    Returns:
      The state before the first epoch.
    """
    gate, vocabulary_size = GATES[config.model], len(world.words)
    weights = model.init_weights(
        key, gate, vocabulary_size, codes.size, config.hidden, config.init_scale
    )
    return LearnerState(bptt.init_train_state(gate, weights, config.window), codes)


def build_learner(config: Config, world: World, data: Data, codes: Codes) -> Learner[Data, Any]:
    """Defines the training and scoring of one run.

    Args:
      config: A resolved config whose model is one of `GATES`.
      world: The world.
      data: The training and held-out scenes.
      codes: The scene encoding.

    Returns:
      The learner.
    """
    if config.model not in BUILT_IN_MODELS:
        derivatives.validate_gate(GATES[config.model], codes.size)
    word_count = stream.count_words(data.train)
    curve_metrics = evaluate.list_curve_metrics(data)

    def train_epoch(
        config: Config, data: Data, state: LearnerState, key: PRNGKeyArray, epoch: Any
    ) -> tuple[LearnerState, dict[str, Array]]:
        architecture = build_architecture(config)
        words = stream.sample_stream(
            key, state.codes, data.train, config.scene_rate, config.event_rate, word_count
        )
        online, error = stream.train_stream(architecture, state.online, words, config.learning_rate)
        state = state._replace(online=online)
        score_scenes = functools.partial(compute_mean_scores, state.to_network(architecture))
        curves = evaluate.compute_curve_point(score_scenes, data, curve_metrics)
        return state, curves | {"training error": error}

    def score_state(config: Config, state: LearnerState) -> Outcome:
        network = state.to_network(build_architecture(config))
        return evaluate.score_held_out(functools.partial(compute_mean_scores, network), data)

    return Learner(
        data,
        with_tuned_jit(UNOPTIMISED)(functools.partial(init_state, config, world, codes)),
        config.bind(train_epoch),
        config.bind(score_state),
        epochs=config.epochs,
        assets=world,
        cpu_options=CPU_OPTIONS,
        can_vmap_score=True,
        can_continue=True,
    )
