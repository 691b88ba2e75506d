"""Masks the events or objects of scenes."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from situated_jax.comprehension.scenes import Scenes
from situated_jax.xla import UNOPTIMISED, with_tuned_jit


@with_tuned_jit(UNOPTIMISED, static_argnames="null_id")
def mask_scenes(scenes: Scenes, null_id: int, event_mask: Any, object_mask: Any) -> Scenes:
    """Replaces events and objects with padding.

    Args:
      scenes: The scenes.
      null_id: `World.nothing`.
      event_mask: True for the events to remove; broadcast to [scenes, events].
      object_mask: True for the objects to remove; broadcast to [scenes, objects].

    Returns:
      The masked scenes.
    """
    null_event = jnp.array([null_id, 0, null_id])
    return scenes._replace(
        events=jnp.where(jnp.asarray(event_mask)[..., None], null_event, scenes.events),
        objects=jnp.where(object_mask, null_id, scenes.objects),
    )


def apply_scene_dropout(
    key: PRNGKeyArray, scenes: Scenes, null_id: int, scene_rate: Any, event_rate: Any
) -> Scenes:
    """Masks scenes and events at random, for one training epoch.

    Args:
      key: The random key.
      scenes: The training scenes.
      null_id: `World.nothing`.
      scene_rate: The probability that a scene is retained.
      event_rate: The probability that an event of a retained scene is depicted.

    Returns:
      The masked scenes.
    """
    is_retained = jax.random.bernoulli(key, jnp.float32(scene_rate), (len(scenes.words), 1))
    event_key = jax.random.fold_in(key, 1)
    is_depicted = jax.random.bernoulli(event_key, jnp.float32(event_rate), scenes.events.shape[:2])
    return mask_scenes(scenes, null_id, ~(is_retained & is_depicted), ~is_retained)
