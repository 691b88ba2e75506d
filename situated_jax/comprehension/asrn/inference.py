"""The forward pass of one of the paper's networks on independent trials."""

from typing import Any, NamedTuple, Self

import jax
from jaxtyping import Array, ArrayLike, Float, Int

from situated_jax.comprehension.asrn.autoassociator import Autoassociator
from situated_jax.comprehension.asrn.codes import Codes, decode_event, encode_scenes
from situated_jax.comprehension.asrn.model import (
    Activations,
    Architecture,
    Weights,
    process_sentence,
)
from situated_jax.comprehension.predictions import Predictions, normalize_involvement
from situated_jax.comprehension.scenes import Scenes
from situated_jax.xla import LIGHTLY_OPTIMISED, with_tuned_jit


class Network(NamedTuple):
    """A complete network, as a pytree of JAX arrays. Calling it on `Scenes` gives `Predictions`.

    Attributes:
      architecture: The gate, γ and reset flag.
      codes: The scene encoding.
      weights: The trainable parameters.
      initial_activations: The state before each trial; after training, that at its last word.
    """

    architecture: Architecture
    codes: Codes
    weights: Weights
    initial_activations: Activations

    @classmethod
    def from_checkpoint(cls, architecture: Architecture, state: dict[str, Any]) -> Self:
        """Builds a network from a checkpoint's `state`, which is nested dicts."""
        online = state["online"]
        arrays = jax.device_put((state["codes"], online["weights"], online["activity"]))
        codes, weights, activations = arrays
        codes = Codes(**codes | {"events": Autoassociator(**codes["events"])})
        return cls(architecture, codes, Weights(**weights), Activations(**activations))

    def __call__(self, scenes: Scenes) -> Predictions:
        return _predict(self, scenes)


def forward(
    network: Network, words: Int[ArrayLike, " words"], scene: Float[ArrayLike, " scene"]
) -> Activations:
    """Runs one trial from `network.initial_activations`.

    Args:
      network: The network.
      words: The sentence's token ids, padded with -1.
      scene: A row of `encode_scenes`.

    Returns:
      Every layer after each word, with a leading axis of words. Padding repeats the last word.
    """
    architecture, _, weights, initial = network
    return process_sentence(architecture, weights, initial, words, scene)[1]


@with_tuned_jit(LIGHTLY_OPTIMISED)
def compute_activations(network: Network, scenes: Scenes) -> Activations:
    """Encodes `scenes` and maps `forward` over them. Each layer has axes [scenes, words, units]."""
    encoded = encode_scenes(network.codes, scenes)
    return jax.vmap(forward, (None, 0, 0))(network, scenes.words, encoded)


@jax.jit
def _predict(network: Network, scenes: Scenes) -> Predictions:
    """An object's involvement is the output at its winning unit of the map."""
    codes = network.codes

    def decode_output(output: Array, objects: Array) -> Predictions:
        involvement = output[codes.objects.argmax(axis=1)[objects]]
        gaze = normalize_involvement(involvement, objects != codes.null_id)
        return Predictions(decode_event(codes, output), gaze)

    outputs = compute_activations(network, scenes).output
    return jax.vmap(jax.vmap(decode_output, (0, None)))(outputs, scenes.objects)
