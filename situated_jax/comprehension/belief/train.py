"""Trains one of `NETWORKS` to predict the complete event at every word."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from situated_jax.comprehension import beliefs, evaluate
from situated_jax.comprehension.beliefs import Shape
from situated_jax.comprehension.config import Config
from situated_jax.comprehension.data.masking import apply_scene_dropout
from situated_jax.comprehension.evaluate import Data, EventMask
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import World
from situated_jax.comprehension.world.grammar import NO_WORD
from situated_jax.nn import modules, optimization
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params
from situated_jax.runs import Learner, Outcome
from situated_jax.xla import LIGHTLY_OPTIMISED, UNOPTIMISED, with_tuned_jit

BATCH_SIZE = 64
WEIGHT_DECAY = 0.05


def build_optimiser(learning_rate: Any, step_count: int) -> optax.GradientTransformation:
    """Returns AdamW with gradient clipping and cosine decay to zero over `step_count` steps."""
    schedule = optax.cosine_decay_schedule(learning_rate, step_count)
    adamw = optax.adamw(schedule, weight_decay=WEIGHT_DECAY)
    return optax.chain(optax.clip_by_global_norm(1), adamw)


def compute_loss(shape: Shape, params: Params, scene: Scenes) -> Array:
    """Computes one trial's loss.

    Args:
      shape: Identifies the module.
      params: Its parameters.
      scene: One row of `Scenes`.

    Returns:
      The cross-entropy, summed over roles and `Beliefs` and averaged over words.
    """
    cross_entropy = sum(
        -jnp.log(probabilities[:, filler] + 1e-12)
        for output in beliefs.compute_beliefs(shape, params, scene)
        for probabilities, filler in zip(output, scene.major, strict=True)
    )
    return jnp.mean(cross_entropy, where=scene.words != NO_WORD)


@with_tuned_jit(UNOPTIMISED, static_argnames="shape")
def init_state(shape: Shape, key: PRNGKeyArray) -> TrainState:
    """Returns the untrained state for `key`."""
    # The optimiser's initial state depends on neither its learning rate nor its step count.
    optimiser = build_optimiser(learning_rate=0, step_count=1)
    return optimization.init_train_state(optimiser, modules.init_params(shape.module, shape, key))


def compute_mean_scores(
    shape: Shape, params: Params, possible: EventMask, scenes: Scenes
) -> dict[str, Array]:
    """Scores a network.

    Args:
      shape: Identifies the module.
      params: Its parameters.
      possible: `World.possible`.
      scenes: The trials.

    Returns:
      Each metric's mean.
    """
    events = beliefs.predict(shape, params, scenes).events
    return evaluate.score_events(possible, scenes, events)


def build_learner(config: Config, world: World, data: Data) -> Learner[Data, TrainState]:
    """Defines the training and scoring of one run.

    Args:
      config: A resolved config whose model is one of `NETWORKS`.
      world: The world.
      data: The training and held-out scenes.

    Returns:
      The learner.
    """
    shape = Shape(config.model, world, config.hidden)
    scene_count = len(data.train.words)
    step_count = math.ceil(scene_count / BATCH_SIZE)
    curve_metrics = evaluate.list_curve_metrics(data)

    def train_epoch(
        config: Config, data: Data, state: TrainState, key: PRNGKeyArray, epoch: Any
    ) -> tuple[TrainState, dict[str, Array]]:
        order_key, dropout_key = jax.random.split(key)
        batches = optimization.sample_batch_indices(order_key, scene_count, step_count, BATCH_SIZE)
        scenes = apply_scene_dropout(
            dropout_key, data.train, world.nothing, config.scene_rate, config.event_rate
        )
        optimiser = build_optimiser(config.learning_rate, config.epochs * step_count)

        def compute_batch_loss(params: Params, indices: Array) -> Array:
            compute_losses = jax.vmap(functools.partial(compute_loss, shape, params))
            return compute_losses(scenes.select(indices)).mean()

        state, mean_loss = optimization.train_steps(optimiser, compute_batch_loss, state, batches)
        score_scenes = functools.partial(compute_mean_scores, shape, state.params)
        curves = evaluate.compute_curve_point(score_scenes, data, curve_metrics)
        return state, curves | {"training loss": mean_loss}

    def score_state(state: TrainState, **hyperparameters: Any) -> Outcome:
        score_scenes = functools.partial(compute_mean_scores, shape, state.params)
        return evaluate.score_held_out(score_scenes, data)

    return Learner(
        data,
        functools.partial(init_state, shape),
        config.bind(train_epoch),
        score_state,
        epochs=config.epochs,
        assets=world,
        cpu_options=LIGHTLY_OPTIMISED,
        renamed={"opt_state": "moments"},
        can_vmap_score=True,
    )
