"""Scores one of the paper's networks on the metrics of its Table I."""

import functools
import math

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from situated_jax.comprehension.asrn.codes import (
    Codes,
    decode_event,
    decode_objects,
    encode_scenes,
    encode_target,
)
from situated_jax.comprehension.asrn.inference import Network
from situated_jax.comprehension.asrn.model import Activations, process_sentence
from situated_jax.comprehension.evaluate import (
    EventMask,
    average_scores,
    find_scored_positions,
    score_predictions,
)
from situated_jax.comprehension.scenes import Scenes
from situated_jax.errors import InputError
from situated_jax.xla import LIGHTLY_OPTIMISED, with_tuned_jit

MAX_BATCH_SIZE = 50
# Decoding compares every pair of objects, so a large world uses smaller batches.
MAX_PAIRS_PER_BATCH = 5_000_000

# Chosen by profiling. The default fusions pass each small product to a threaded library, and the
# default copy analysis duplicates the weights at every word.
CPU_OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_cpu_prefer_vector_width": 512,
}


def score_outputs(
    codes: Codes, possible: EventMask, event: Array, words: Array, outputs: Array
) -> dict[str, Array]:
    """Decodes and scores one trial.

    Args:
      codes: The scene encoding.
      possible: `World.possible`.
      event: The described event.
      words: The sentence.
      outputs: The output layer after each word.

    Returns:
      The result of `score_predictions`, and `cos`.
    """
    outputs = outputs[find_scored_positions(codes.null_id, event, words)]
    events = jax.vmap(decode_event, (None, 0))(codes, outputs)
    objects = jax.vmap(decode_objects, (None, 0))(codes, outputs)
    cosine = optax.cosine_similarity(outputs[-1], encode_target(codes, event))
    return score_predictions(possible, event, words, events, objects) | {"cos": cosine}


@with_tuned_jit(CPU_OPTIONS | LIGHTLY_OPTIMISED)
def score_trials(network: Network, possible: EventMask, scenes: Scenes) -> dict[str, Array]:
    """Scores each trial. The hidden state carries over between trials, as in training.

    Args:
      network: The network.
      possible: `World.possible`.
      scenes: The trials, with their described events.

    Returns:
      An array over trials for each metric. Patient metrics are NaN for intransitive sentences.
    """
    if scenes.major is None:
        raise InputError("scenes.major is None; read labelled scenes with `read_scenes`")
    architecture, codes, weights, initial = network

    def process_trial(last: Activations, trial: tuple[Array, Array]) -> tuple[Activations, Array]:
        last, activations = process_sentence(architecture, weights, last, *trial)
        return last, activations.output

    def score_batch(last: Activations, indices: Array) -> tuple[Activations, dict[str, Array]]:
        batch = scenes.select(indices)
        last, outputs = lax.scan(process_trial, last, (batch.words, encode_scenes(codes, batch)))
        score_trial = functools.partial(score_outputs, codes, possible)
        return last, jax.vmap(score_trial)(batch.major, batch.words, outputs)

    trial_count = len(scenes.words)
    batch_size = max(1, min(MAX_BATCH_SIZE, MAX_PAIRS_PER_BATCH // len(possible) ** 2))
    batches = jnp.resize(jnp.arange(trial_count), (math.ceil(trial_count / batch_size), batch_size))
    _, scores = lax.scan(score_batch, initial, batches)
    return jax.tree.map(lambda values: values.ravel()[:trial_count], scores)


@with_tuned_jit(CPU_OPTIONS | LIGHTLY_OPTIMISED)
def compute_mean_scores(network: Network, possible: EventMask, scenes: Scenes) -> dict[str, Array]:
    """Averages `score_trials`.

    Args:
      network: The network.
      possible: `World.possible`.
      scenes: The trials.

    Returns:
      Each metric's mean over the trials to which it applies.
    """
    return average_scores(score_trials(network, possible, scenes), scenes, len(possible))
