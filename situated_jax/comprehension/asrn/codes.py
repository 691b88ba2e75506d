"""Encodes scenes as the networks' input vectors, and decodes their output vectors.

A scene vector is the self-organising map's units followed by the autoassociator's.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from situated_jax.comprehension.asrn import autoassociator
from situated_jax.comprehension.asrn.autoassociator import Autoassociator
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import Events, World
from situated_jax.xla import LIGHTLY_OPTIMISED, make_tuned_jit

ACTIVE_UNIT_COUNT = 3


class Codes(NamedTuple):
    """The words' features, the objects' codes on the map, and the event encoder.

    Arrays over objects end with a zero row for `null_id`. The field names are checkpoint keys.
    """

    object_features: Float[Array, "fillers object_features"]
    action_features: Float[Array, "actions action_features"]
    objects: Float[Array, "fillers map_units"]
    events: Autoassociator

    @property
    def null_id(self) -> int:
        """The id that stands for no object: `World.nothing`."""
        return self.objects.shape[0] - 1

    @property
    def map_size(self) -> int:
        """The number of object units, which come first in a scene vector."""
        return self.objects.shape[1]

    @property
    def size(self) -> int:
        """The length of a scene vector."""
        return self.map_size + self.events.encoder.shape[1]


def learn_codes(world: World, train_events: Events, seed: int = 0) -> Codes:
    """Trains the scene encoding. It runs on the host, outside any JAX transformation.

    Args:
      world: The map is trained on all its objects.
      train_events: The autoassociator's training set.
      seed: Seeds both.

    Returns:
      The trained encoding.
    """
    # A local import, so that `listen` does not wait for SciPy.
    from situated_jax.comprehension.asrn import som

    features = world.object_features[:-1]
    object_codes = som.encode_objects(som.train_map(features, seed), features, ACTIVE_UNIT_COUNT)
    objects, actions = jax.device_put((world.object_features, world.action_features))
    rng = np.random.default_rng(seed)
    params = autoassociator.init_params(rng, 2 * objects.shape[1] + actions.shape[1])
    batches = rng.choice(train_events, (autoassociator.STEP_COUNT, autoassociator.BATCH_SIZE))
    train = functools.partial(
        autoassociator.train, get_features=functools.partial(_get_features, objects, actions)
    )
    padded = jax.device_put(np.pad(object_codes, ((0, 1), (0, 0))))
    return Codes(
        objects, actions, padded, make_tuned_jit(train, LIGHTLY_OPTIMISED)(params, batches)
    )


def _get_features(objects: Array, actions: Array, events: Int[Array, "*batch 3"]) -> Array:
    features = objects[events[..., 0]], actions[events[..., 1]], objects[events[..., 2]]
    return jnp.concatenate(features, axis=-1)


def encode_scene(
    codes: Codes, events: Int[ArrayLike, "events 3"], objects: Int[ArrayLike, " objects"]
) -> Float[Array, " scene"]:
    """Encodes one scene.

    Args:
      codes: The encoding.
      events: The depicted events. Their codes are summed and scaled into [0, 1].
      objects: The visible objects. Their codes are combined by an elementwise maximum.

    Returns:
      The scene vector.
    """
    events = jnp.asarray(events)
    features = _get_features(codes.object_features, codes.action_features, events)
    is_present = events[:, :1] != codes.null_id
    total = (autoassociator.encode(codes.events, features) * is_present).sum(axis=0)
    return jnp.concatenate([codes.objects[objects].max(axis=0), total / total.max(initial=1)])


def encode_scenes(codes: Codes, scenes: Scenes) -> Float[Array, "scenes scene"]:
    """Returns the scene vector of each row of `scenes`."""
    return jax.vmap(encode_scene, in_axes=(None, 0, 0))(codes, scenes.events, scenes.objects)


def encode_target(codes: Codes, event: Int[ArrayLike, " 3"]) -> Float[Array, " scene"]:
    """Returns the target output for `event`: the vector of a scene with only that event."""
    event = jnp.asarray(event)
    return encode_scene(codes, event[None], event[::2])


def _find_nearest(vector: Float[Array, " size"], candidates: Float[Array, "count size"]) -> Array:
    return jnp.argmin((candidates**2).sum(axis=1) - 2 * candidates @ vector)


def decode_event(codes: Codes, output: Float[Array, " scene"]) -> Int[Array, " 3"]:
    """Returns the agent, action and patient of the entire lexicon that are nearest to `output`."""
    features = autoassociator.decode(codes.events, output[codes.map_size :])
    width = codes.object_features.shape[1]
    return jnp.stack(
        [
            _find_nearest(features[:width], codes.object_features[:-1]),
            _find_nearest(features[width:-width], codes.action_features),
            _find_nearest(features[-width:], codes.object_features),
        ]
    )


def decode_objects(codes: Codes, output: Float[Array, " scene"]) -> Int[Array, " 2"]:
    """Returns the object pair nearest to `output`, sorted. A single object ends in `null_id`."""
    first, second = np.triu_indices(codes.null_id + 1, k=1)
    # A pair's code is max(a, b) = a + b - min(a, b). Up to a constant, its squared distance from
    # the output is therefore a term for each object minus a term for their overlap. Each term is
    # zero outside an object's active units, so only those are read.
    values, units = jax.lax.top_k(codes.objects, min(ACTIVE_UNIT_COUNT, codes.map_size))
    overlap = jnp.minimum(values[:, None], codes.objects[:, units].swapaxes(0, 1))
    unit_outputs = output[units]
    object_terms = (values * (values - 2 * unit_outputs)).sum(axis=1)
    overlap_terms = (overlap * (overlap - 2 * unit_outputs[:, None])).sum(axis=2)
    distances = object_terms[:, None] + object_terms - overlap_terms
    return jnp.stack([first, second], axis=1)[distances[first, second].argmin()]
