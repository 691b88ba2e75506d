"""Scoring many texts with a causal language model, each distinct prefix once."""

import math
import sys
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Array, Float
from tqdm.auto import tqdm

from situated_jax.errors import InputError
from situated_jax.nn.pretrained import hub, llama, llama_weights, prefix_tree
from situated_jax.nn.pretrained.prefix_tree import PrefixTree, Tokens
from situated_jax.nn.pretrained.tokenizer import Tokenizer

CHUNK_SIZE = 384  # at most; enough tokens for fast matrix products, with little masked attention
CHUNK_STEP = 64  # chunk sizes are multiples of this, to limit recompilation
PATH_STEP = 32  # the key-value cache's length is a multiple of this, to limit recompilation


class LanguageModel:
    """A Llama, Qwen2 or Qwen3 model. Every text is scored as the start of a document."""

    def __init__(self, name: str) -> None:
        """Loads the directory or Hugging Face repository `name`, downloading it once."""
        directory = hub.locate(name)
        self._model = llama_weights.load(directory)
        self._tokenizer = Tokenizer(hub.read_tokenizer(directory))

    def tokens(self, text: str) -> Tokens:
        """Returns the start token, followed by the tokens of `text`."""
        tokens = (self._model.start_token, *self._tokenizer.encode(text))
        if max(tokens) >= len(self._model.embedding):
            raise InputError(f"the tokenizer's ids exceed the model's vocabulary for {text[:50]!r}")
        return tokens

    def compute_log_probabilities(self, texts: Sequence[str]) -> Float[np.ndarray, " texts"]:
        """Returns the log probability that a document begins with each text.

        A continuation's log probability is the difference between the texts with and without it.
        """
        tree, ends = self._build_tree(texts)
        # A leaf's probability comes from its parent's state, so leaves need no forward pass.
        has_children = np.isin(np.arange(len(tree.tokens)), tree.parents)
        if not has_children.any():
            return np.zeros(len(texts))
        inner, new_indices = prefix_tree.select_subtree(tree, has_children)
        children = 1 + np.argsort(tree.parents[1:], kind="stable")
        parents = new_indices[tree.parents[children]]
        output, totals = np.asarray(self._model.output), np.zeros(len(tree.tokens))
        for nodes, states in self._iter_states(inner, len(self._model.layers)):
            states, normalisers = jax.device_get(
                _read_out(states, self._model.final_norm, self._model.output, self._model.epsilon)
            )
            child_slice = slice(*np.searchsorted(parents, [nodes.start, nodes.stop]))
            rows, predicted = parents[child_slice] - nodes.start, tree.tokens[children[child_slice]]
            logits = np.vecdot(states[rows], output[predicted].astype(np.float32))
            totals[children[child_slice]] = logits - normalisers[rows]
        for node in range(1, len(totals)):  # a parent comes before its children
            totals[node] += totals[tree.parents[node]]
        return totals[ends]

    def compute_last_states(
        self, texts: Sequence[str], depth: float
    ) -> Float[np.ndarray, "texts size"]:
        """Returns each text's last hidden state, after the fraction `depth` of the layers."""
        tree, ends = self._build_tree(texts)
        layers = math.ceil(depth * len(self._model.layers))
        return np.concatenate([states for _, states in self._iter_states(tree, layers)])[ends]

    def _build_tree(self, texts: Sequence[str]) -> tuple[PrefixTree, list[int]]:
        """Returns the trie of the texts' tokens, and each text's last node."""
        tokens = {text: self.tokens(text) for text in dict.fromkeys(texts)}
        tree, last_node = prefix_tree.build(tokens.values())
        return tree, [last_node[tokens[text]] for text in texts]

    def _iter_states(self, tree: PrefixTree, layer_count: int) -> Iterator[tuple[range, Array]]:
        """Yields each chunk's nodes, with their states after `layer_count` layers."""
        model, head_size = self._model, 2 * len(self._model.frequencies)
        path_length = PATH_STEP * math.ceil((tree.depths.max() + 1) / PATH_STEP)
        shape = len(model.layers[0].key) // head_size, path_length, head_size
        empty = jax.device_put(np.zeros(shape, np.float32))
        # Chunks of equal size minimize padding, and one size is compiled.
        chunk_count = math.ceil(len(tree.tokens) / CHUNK_SIZE)
        chunk_size = CHUNK_STEP * math.ceil(len(tree.tokens) / chunk_count / CHUNK_STEP)
        chunk_size = min(chunk_size, CHUNK_SIZE)
        paths = [llama.KeysAndValues(empty, empty)] * layer_count
        for chunk in tqdm(
            prefix_tree.iter_chunks(tree, chunk_size, path_length),
            desc="Language model",
            total=chunk_count,
            delay=5,
            mininterval=0.2 if sys.stderr.isatty() else 30,
        ):
            states = _embed(model.embedding, chunk.tokens)
            angles = chunk.positions[:, None].astype(np.float32) * model.frequencies
            inputs = jax.device_put((angles, chunk.is_visible, chunk.next_path))
            # Not `lax.scan`, which on a CPU copies each layer's weights out of their stack.
            for index, layer in enumerate(model.layers[:layer_count]):
                states, paths[index] = _apply_layer(
                    layer, states, paths[index], model.epsilon, *inputs
                )
            yield chunk.nodes, states


@jax.jit
def _embed(embedding: Array, tokens: Array) -> Array:
    return embedding[tokens].astype(np.float32)


@jax.jit
def _apply_layer(
    layer: llama.Layer,
    states: Array,
    path: llama.KeysAndValues,
    epsilon: float,
    angles: Array,
    is_visible: Array,
    next_path: Array,
) -> tuple[Array, llama.KeysAndValues]:
    states, cache = llama.apply_layer(layer, states, angles, path, is_visible, epsilon)
    return states, jax.tree.map(lambda array: array[:, next_path], cache)


@jax.jit
def _read_out(states: Array, scale: Array, output: Array, epsilon: float) -> tuple[Array, Array]:
    states = llama.apply_rms_norm(states, scale, epsilon)
    return states, llama.compute_log_normaliser(states, output)
