"""The inference network: adapters merged into the encoder's matrices, optionally in int8.

The embedding, one layer and the heads are compiled separately, so all layers share one program.
"""

import functools

import jax
import numpy as np
from jaxtyping import Array

from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import bert, int8, lora
from situated_jax.nn.pretrained.bert import Architecture
from situated_jax.nn.pretrained.bert_weights import PretrainedEncoder
from situated_jax.sprl.annotations import SCHEMES
from situated_jax.sprl.models.adapter.model import Outputs, apply_heads
from situated_jax.sprl.preprocessing import packing
from situated_jax.sprl.preprocessing.packing import PackedText
from situated_jax.sprl.preprocessing.windows import WindowSplitter
from situated_jax.xla import make_tuned_jit

CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# Quantization estimates the range of each activation on these sentences.
QUANTIZATION_SAMPLE = (
    "A woman in a red coat is standing in front of a low wall, with two dogs at her feet.",
    "brown hills and a grey sky in the background; a narrow river on the left",
    "We left Porto at 7:30, drove 120 km east along the valley, and stopped near an old bridge.",
    "Why isn't the kettle on the shelf above the sink?",
    "The committee's report (published in 2019) found that prices had hardly changed.",
    "There is a small mass behind the left kidney, but no fluid around it.",
    "I think they were very friendly, and I would certainly go back again!",
    "“Put it under the table,” she said, and walked out through the garden towards the road.",
    "The museum lies between the cathedral and the harbour, just north of the main square.",
    "After lunch he climbed over the fence and ran across a muddy field into the woods.",
    "Tourists sitting at wooden tables outside a café.",
    "It is not far from here.",
)


def merge(encoder: PretrainedEncoder, trained: Params) -> PretrainedEncoder:
    """Returns `encoder` with the adapters of `trained` in its matrices, and with its "heads"."""
    layers = {
        name: lora.merge(encoder.params[name], trained[name])
        for name in encoder.architecture.layer_names
    }
    heads = jax.tree.map(lambda array: np.asarray(array, np.float32), trained["heads"])
    return encoder._replace(params=encoder.params | layers | {"heads": heads})


def select_scheme(network: PretrainedEncoder, trained: Params, scheme: str) -> PretrainedEncoder:
    """Conditions a network on an annotation scheme, by adding its offsets to the output biases.

    Args:
      network: A result of `merge` or `quantize`.
      trained: The trained parameters, with "schemes".
      scheme: One of `SCHEMES`.

    Returns:
      The conditioned network.
    """
    params, offsets = dict(network.params), trained["schemes"][SCHEMES.index(scheme)]
    for name, offset in zip(network.architecture.layer_names, offsets, strict=True):
        norm = params[name]["norm"]
        params[name] = params[name] | {"norm": norm | {"bias": norm["bias"] + np.float32(offset)}}
    return network._replace(params=params)


def quantize(network: PretrainedEncoder) -> PretrainedEncoder:
    """Converts a result of `merge` to int8 layers and float16 token embeddings."""
    architecture, params = network.architecture, dict(network.params)
    tokens = {"embedding": params["embeddings"]["tokens"]["embedding"].astype(np.float16)}
    params["embeddings"] = params["embeddings"] | {"tokens": tokens}
    windows = WindowSplitter(network.tokenizer)(QUANTIZATION_SAMPLE)
    text = packing.build_text(windows, *packing.pack_windows(windows))
    states = _embed(architecture, params["embeddings"], text)
    for name in architecture.layer_names:
        params[name], states = int8.quantise(architecture, params[name], states, text.segment_ids)
    return network._replace(params=params)


def compute_probabilities(architecture: Architecture, params: Params, text: PackedText) -> Outputs:
    """Runs the inference network.

    Args:
      architecture: The encoder's sizes.
      params: The parameters of a result of `merge` or `quantize`.
      text: The input rows.

    Returns:
      The probabilities.
    """
    states = _embed(architecture, params["embeddings"], text)
    for name in architecture.layer_names:
        states = _compile_layer(architecture)(params[name], states, text.segment_ids)
    return _apply_heads(params["heads"], states)


@functools.partial(jax.jit, static_argnames="architecture")
def _embed(architecture: Architecture, params: Params, text: PackedText) -> Array:
    return bert.embed(architecture, params, text.tokens, text.positions)


@functools.cache
def _compile_layer(architecture: Architecture) -> jax.stages.Wrapped:
    def apply_layer(params: Params, states: Array, segment_ids: Array) -> Array:
        implementation = int8 if params["query"]["kernel"].dtype == np.int8 else bert
        return implementation.apply_layer(architecture, params, states, segment_ids)

    return make_tuned_jit(apply_layer, CPU_OPTIONS)


@jax.jit
def _apply_heads(params: Params, states: Array) -> Outputs:
    words, types, pairs = apply_heads(params, states)
    return Outputs(jax.nn.sigmoid(words), jax.nn.softmax(types), jax.nn.sigmoid(pairs))
