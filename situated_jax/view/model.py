"""The network of Figure 3: embedding, LSTM and MLP."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from situated_jax.nn import modules
from situated_jax.nn.params import Params
from situated_jax.view import sentence_encoder
from situated_jax.view.config import Config
from situated_jax.view.projection import project_neurons
from situated_jax.view.spatial import RELATIONS

MLP_SIZES = (250, 200)
EMBEDDING_RANGE = 0.05  # word vectors are initialised uniformly within ± this value
GATE_BIASES = (0.0, 1.0, 0.0, 0.0)  # input, forget, candidate, output


class Shape(NamedTuple):
    """The network's static sizes."""

    words: int
    embedding_size: int
    lstm_size: int
    slots: int  # the outputs for each of the two objects
    activation: str = "tanh"

    @classmethod
    def from_config(cls, config: Config, words: int, slots: int) -> Shape:
        """Returns the shape of `config` for a corpus with these vocabulary and slot counts."""
        return cls(words, config.embedding_size, config.lstm_size, slots, config.activation)


class Activations(NamedTuple):
    """The activations of every layer, for a batch of captions."""

    embeddings: Float[Array, "batch words size"]
    cell: Float[Array, "batch words units"]
    hidden: Float[Array, "batch words units"]
    sentences: Float[Array, "batch units"]  # the last hidden state
    mlp_hidden: tuple[Array, ...]
    outputs: Float[Array, "batch outputs"]  # before the sigmoid


def _sample_uniform_matrices(key: PRNGKeyArray, shapes: Sequence[tuple[int, int]]) -> list[Array]:
    """Samples matrices from U(-1, 1) in one call, since each call is slow to compile."""
    *ends, total = itertools.accumulate(map(math.prod, shapes))
    chunks = jnp.split(jax.random.uniform(key, (total,), minval=-1), ends)
    return list(map(jnp.reshape, chunks, shapes, strict=True))


def _scale_glorot(uniform: Float[Array, "inputs outputs"]) -> Float[Array, "inputs outputs"]:
    """Scales U(-1, 1) samples to the initialisation of Glorot & Bengio (2010)."""
    return uniform * math.sqrt(6 / sum(uniform.shape))


class View(nnx.Module):
    """VIEW as a Flax module. Its attribute names are checkpoint keys."""

    def __init__(self, shape: Shape, rngs: nnx.Rngs) -> None:
        units = shape.lstm_size
        layer_sizes = itertools.pairwise([units, *MLP_SIZES, len(RELATIONS) + 2 * shape.slots])
        gate_sizes = [(shape.embedding_size, 4 * units), (units, 4 * units)]
        embedding, *matrices = _sample_uniform_matrices(
            rngs.params(), [(shape.words, shape.embedding_size), *gate_sizes, *layer_sizes]
        )
        input_kernel, recurrent, *kernels = map(_scale_glorot, matrices)
        self.embedding = nnx.Param(EMBEDDING_RANGE * embedding)
        self.inward = nnx.Param(input_kernel)
        self.recurrent = nnx.Param(recurrent)
        self.bias = nnx.Param(jnp.repeat(jnp.array(GATE_BIASES), units))
        self.mlp = nnx.Dict(
            {
                f"layer{index}": nnx.Linear(
                    *kernel.shape, kernel_init=nnx.initializers.constant(kernel), rngs=rngs
                )
                for index, kernel in enumerate(kernels, start=1)
            }
        )
        self.activation = jnp.tanh if shape.activation == "tanh" else jax.nn.sigmoid

    def __call__(self, tokens: Int[Array, "batch words"]) -> Float[Array, "batch outputs"]:
        """Returns the outputs of eq. 8, before the sigmoid, for captions padded in front."""
        return self.compute_activations(tokens).outputs

    def compute_activations(self, tokens: Int[Array, "batch words"]) -> Activations:
        """Returns every layer's activations for captions padded in front."""
        weights = self.encoder_weights
        final, states = sentence_encoder.encode(weights, tokens)
        *mlp_hidden, outputs = self.apply_mlp(final.hidden)
        embeddings = sentence_encoder.embed_words(weights, tokens)
        return Activations(embeddings, *states, final.hidden, tuple(mlp_hidden), outputs)

    @property
    def encoder_weights(self) -> sentence_encoder.Weights:
        """The parameters of the embedding and the LSTM."""
        return sentence_encoder.Weights(
            embedding=self.embedding[...],
            input_kernel=self.inward[...],
            recurrent_kernel=self.recurrent[...],
            bias=self.bias[...],
        )

    def apply_mlp(self, sentences: Float[Array, "batch units"]) -> list[Array]:
        """Returns the output of each MLP layer (eq. 8). The last is before the sigmoid."""
        *hidden_layers, output_layer = self.mlp.values()
        activations = [sentences]
        for layer in hidden_layers:
            activations.append(self.activation(layer(activations[-1])))
        return [*activations[1:], output_layer(activations[-1])]


def init_params(shape: Shape, key: PRNGKeyArray) -> Params:
    """Returns initial parameters that satisfy the norm constraint of eq. 10."""
    params = modules.init_params(View, shape, key)
    corrections, _ = project_neurons().update(optax.tree.zeros_like(params), (), params)
    return optax.apply_updates(params, corrections)


def forward(shape: Shape, params: Params, tokens: Int[Array, "batch words"]) -> Activations:
    """Runs the network as a pure function.

    Args:
      shape: The network's sizes, which are static under `jit`.
      params: From `init_params`, or a loaded model's `params`.
      tokens: Token ids padded in front, as from `Vocabulary.encode`.

    Returns:
      Every layer's activations. Under `jit`, those that are not used cost nothing.
    """
    return modules.bind(View, shape, params).compute_activations(jnp.asarray(tokens))
