"""The interface of the Flax modules in `NETWORKS`.

A module is constructed from a `Shape` and `nnx.Rngs`. It maps one row of `Scenes` to a tuple of
`Beliefs`. All of them are trained, and the first is its prediction.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from situated_jax.comprehension.belief.networks import get_module_class
from situated_jax.comprehension.predictions import Predictions, normalize_involvement
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import World
from situated_jax.nn import modules
from situated_jax.nn.params import Params
from situated_jax.xla import LIGHTLY_OPTIMISED, with_tuned_jit


class Shape(NamedTuple):
    """Determines a network's parameter shapes: its model name, world and hidden size."""

    model: str
    world: World
    hidden: int

    @property
    def module(self) -> Any:
        """The Flax class that is registered for `model`."""
        return get_module_class(self.model)


class Beliefs(NamedTuple):
    """The probability of each filler of each role, after each word."""

    agent: Float[Array, "words fillers"]
    action: Float[Array, "words actions"]
    patient: Float[Array, "words fillers"]


def compute_beliefs(shape: Shape, params: Params, scene: Scenes) -> tuple[Beliefs, ...]:
    """Applies a network to one trial.

    Args:
      shape: Identifies the module.
      params: Its parameters.
      scene: One row. Its events and objects are sorted first, because a sampled scene lists the
        described event first and its order would leak the label.

    Returns:
      The module's output.
    """
    events = scene.events[jnp.lexsort(scene.events.T[::-1])]
    unlabelled = Scenes(events, jnp.sort(scene.objects), scene.words, major=None)
    return modules.bind(shape.module, shape, params)(unlabelled)


@with_tuned_jit(LIGHTLY_OPTIMISED, static_argnames="shape")
def predict(shape: Shape, params: Params, scenes: Scenes) -> Predictions:
    """Applies a network to a batch of trials.

    Args:
      shape: Identifies the module.
      params: Its parameters.
      scenes: The trials.

    Returns:
      The most probable filler of each role, and the gaze proportions, after each word.
    """

    def predict_trial(scene: Scenes) -> Predictions:
        beliefs, *_ = compute_beliefs(shape, params, scene)
        events = jnp.stack([probabilities.argmax(axis=1) for probabilities in beliefs], axis=1)
        involvement = (beliefs.agent + beliefs.patient)[:, scene.objects]
        gaze = normalize_involvement(involvement, scene.objects != shape.world.nothing)
        return Predictions(events, gaze)

    return jax.vmap(predict_trial)(scenes)
