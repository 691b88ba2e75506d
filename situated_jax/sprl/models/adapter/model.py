"""The adapter network, which scores every word and every pair of words in one forward pass."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from situated_jax.nn.dropout import Dropout, drop
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import bert, lora
from situated_jax.nn.pretrained.bert import Architecture
from situated_jax.sprl.annotations import SCHEMES
from situated_jax.sprl.preprocessing.packing import PackedText
from situated_jax.sprl.relations import MOTION_ROLES, TYPES

# The binary tasks of the word classifier. The last two predict whether a word continues the
# previous word's noun phrase, and whether it continues its indicator or signal.
INDICATOR, MOTION, SIGNAL, NEGATED, JOINS_PHRASE, JOINS_INDICATOR = range(WORD_TASK_COUNT := 6)
PAIR_ROLES = ("trajector", "landmark", "measure", *MOTION_ROLES)
HIDDEN_SIZE = 256
ROLE_SIZE = 64
DISTANCE_EDGES = (1, 2, 3, 4, 5, 7, 10, 14, 20, 30)  # in tokens, on either side
DISTANCE_BUCKET_COUNT = 2 * len(DISTANCE_EDGES) + 1
# Constant logit offsets towards the majority class, which speed up early training.
WORD_PRIOR, PAIR_PRIOR = -2.0, -4.0


class Outputs(NamedTuple):
    """Logits or probabilities. A word's outputs are those of its first token."""

    words: Float[Any, "*rows width tasks"]
    types: Float[Any, "*rows width types"]
    pairs: Float[Any, "*rows triggers fillers roles"]


def _init_heads(size: int, key: PRNGKeyArray) -> Params:
    role_count = len(PAIR_ROLES)
    shapes = {
        "word_hidden": (size, HIDDEN_SIZE),
        "trigger_hidden": (size, HIDDEN_SIZE),
        "filler_hidden": (size, HIDDEN_SIZE),
        "query": (HIDDEN_SIZE, role_count * ROLE_SIZE),
        "key": (HIDDEN_SIZE, role_count * ROLE_SIZE),
    }
    initializer, keys = jax.nn.initializers.lecun_normal(), jax.random.split(key, len(shapes))
    kernels = {name: initializer(key, shapes[name]) for name, key in zip(shapes, keys, strict=True)}
    kernels["word"] = jnp.zeros((HIDDEN_SIZE, WORD_TASK_COUNT + len(TYPES)))
    kernels["distance"] = jnp.zeros((HIDDEN_SIZE, role_count * DISTANCE_BUCKET_COUNT))
    return {
        name: {"kernel": kernel, "bias": jnp.zeros(kernel.shape[1])}
        for name, kernel in kernels.items()
    }


def apply_heads(
    params: Params, states: Float[Array, "rows width size"], dropout: Dropout | None = None
) -> Outputs:
    """Applies the word classifier, and the biaffine pair classifier with its distance term.

    Args:
      params: The "heads" of `init`.
      states: The encoder's output.
      dropout: Applied to the hidden layers.

    Returns:
      The logits.
    """
    row_count, width, _ = states.shape

    def apply_hidden(name: str, site: int) -> Array:
        return drop(jax.nn.gelu(bert.apply_dense(params[name], states)), dropout, site)

    def project_by_role(name: str, inputs: Array) -> Array:
        outputs = bert.apply_dense(params[name], inputs)
        return outputs.reshape(row_count, width, len(PAIR_ROLES), -1)

    word_logits = bert.apply_dense(params["word"], apply_hidden("word_hidden", 0))
    triggers, fillers = apply_hidden("trigger_hidden", 1), apply_hidden("filler_hidden", 2)
    queries, keys = project_by_role("query", triggers), project_by_role("key", fillers)
    pairs = jnp.einsum("btrd,bfrd->btfr", queries, keys) / ROLE_SIZE**0.5
    distance_weights = project_by_role("distance", triggers)
    pairs += jnp.einsum("btrd,tfd->btfr", distance_weights, encode_distances(width))
    words, types = jnp.split(word_logits, [WORD_TASK_COUNT], axis=-1)
    return Outputs(words + WORD_PRIOR, types, pairs + PAIR_PRIOR)


def encode_distances(width: int) -> Float[np.ndarray, "width width buckets"]:
    """Returns the signed distance between each pair of a row's tokens, as a one-hot bucket."""
    offsets = np.arange(width) - np.arange(width)[:, None]
    buckets = np.sign(offsets) * np.searchsorted(DISTANCE_EDGES, abs(offsets), side="right")
    return np.eye(DISTANCE_BUCKET_COUNT, dtype=np.float32)[buckets + len(DISTANCE_EDGES)]


def freeze(architecture: Architecture, encoder_params: Params) -> Params:
    """Converts a pretrained encoder's parameters to the frozen form that `apply` takes."""
    layers = {name: lora.freeze(encoder_params[name]) for name in architecture.layer_names}
    return encoder_params | layers


def init(architecture: Architecture, frozen: Params, rank: int, key: PRNGKeyArray) -> Params:
    """Initializes the trainable parameters.

    Args:
      architecture: The encoder's sizes.
      frozen: The encoder's parameters.
      rank: The rank of each adapter.
      key: The random key.

    Returns:
      The "heads", and under each layer's name an adapter for each of its matrices.
    """
    heads_key, *layer_keys = jax.random.split(key, 1 + architecture.layers)
    params = {"heads": _init_heads(architecture.size, heads_key)}
    for name, layer_key in zip(architecture.layer_names, layer_keys, strict=True):
        params[name] = lora.init(frozen[name], rank, layer_key)
    return params


def init_schemes(architecture: Architecture) -> Params:
    """Returns the optional parameter "schemes": an offset to each layer's output, per scheme."""
    return {"schemes": jnp.zeros((len(SCHEMES), architecture.layers, architecture.size))}


def apply(
    architecture: Architecture,
    frozen: Params,
    params: Params,
    text: PackedText,
    dropout: Dropout | None = None,
    schemes: Bool[Array, "rows width schemes"] | None = None,
) -> Outputs:
    """Runs the encoder with its adapters, and then the heads.

    Args:
      architecture: The encoder's sizes.
      frozen: The result of `freeze`.
      params: The result of `init`, optionally with that of `init_schemes`.
      text: The input rows.
      dropout: Applied during training.
      schemes: Each token's annotation scheme, one-hot. All zeros is the default convention.

    Returns:
      The logits.
    """
    states = bert.embed(architecture, frozen["embeddings"], text.tokens, text.positions)
    states = drop(states, dropout, architecture.layers)
    for index, name in enumerate(architecture.layer_names):
        layer, layer_dropout = (
            lora.attach(frozen[name], params[name]),
            dropout and dropout.at(index),
        )
        states = bert.apply_layer(
            architecture, layer, states, text.segment_ids, layer_dropout, linear=lora.apply_linear
        )
        if schemes is not None and "schemes" in params:
            states += schemes @ params["schemes"][:, index]
    return apply_heads(params["heads"], states, dropout and dropout.at(architecture.layers + 1))
