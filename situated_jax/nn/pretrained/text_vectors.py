"""Vectors for words and short phrases, from a pretrained sentence encoder."""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from situated_jax.nn.batches import apply_in_batches
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import bert, bert_weights, hub
from situated_jax.nn.pretrained.tokenizer import Tokenizer

MAX_TOKEN_COUNT = 10  # a longer phrase keeps its last tokens, since a noun phrase ends in its noun
SINGLE_WORD_TOKEN_COUNT = 3  # with the two special tokens
BATCH_SIZE = 8
BULK_BATCH_SIZE = 128
MIN_BULK_COUNT = 1024  # phrases, which repay the compilation of further shapes
PADDING_ID = -1


class TextEncoder:
    """Mean-pools an encoder's last states over a phrase's tokens, and scales them to unit length.

    Args:
      directory: The pretrained model's files.
    """

    def __init__(self, directory: Path) -> None:
        encoder = bert_weights.load(directory)
        self.checksum = hub.compute_checksum(directory)
        self._tokenizer_json = encoder.tokenizer
        self._tokenizer = Tokenizer(encoder.tokenizer)
        params = jax.device_put(encoder.params)
        self._encode = functools.partial(_encode_batch, encoder.architecture, params)

    def __call__(self, phrases: Sequence[str]) -> Float[np.ndarray, "phrases size"]:
        """Returns a vector for each of `phrases`."""
        start_id, end_id = self._tokenizer.get_special_tokens()
        token_ids = np.full((len(phrases), MAX_TOKEN_COUNT), PADDING_ID, np.int32)
        for row, phrase in zip(token_ids, phrases, strict=True):
            ids = [start_id, *self._tokenizer.encode(phrase)[2 - MAX_TOKEN_COUNT :], end_id]
            row[: len(ids)] = ids
        if len(phrases) < MIN_BULK_COUNT:
            vectors = apply_in_batches(self._encode, token_ids, [BATCH_SIZE])
        else:
            is_short = token_ids[:, SINGLE_WORD_TOKEN_COUNT] == PADDING_ID
            groups = token_ids[~is_short], token_ids[is_short, :SINGLE_WORD_TOKEN_COUNT]
            vectors = np.vstack(
                [
                    apply_in_batches(self._encode, ids, [BULK_BATCH_SIZE])
                    for ids in groups
                    if len(ids)
                ]
            )
            vectors[np.argsort(is_short, kind="stable")] = vectors.copy()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def list_words(self) -> list[str]:
        """Returns the tokenizer's lower-case whole words by token id, which follows frequency."""
        model = json.loads(self._tokenizer_json)["model"]
        vocabulary = model["vocab"]
        if isinstance(vocabulary, dict):
            tokens = sorted(vocabulary, key=vocabulary.__getitem__)
        else:  # a unigram model's list of tokens and scores
            tokens = [token for token, _ in vocabulary]
        word_start = "" if model.get("continuing_subword_prefix") else "[Ġ▁]"
        matches = (re.fullmatch(f"{word_start}([a-z]+)", token) for token in tokens)
        return [match[1] for match in matches if match]


def load_text_encoder(encoder: str) -> TextEncoder:
    """Loads `encoder`, a directory or a name on the Hub. The last two encoders are cached."""
    return _load_cached(bert_weights.locate(encoder))


_load_cached = functools.lru_cache(maxsize=2)(TextEncoder)


@functools.partial(jax.jit, static_argnames="architecture")
def _encode_batch(
    architecture: bert.Architecture, params: Params, token_ids: Int[Array, "phrases tokens"]
) -> Float[Array, "phrases size"]:
    is_token = token_ids != PADDING_ID
    positions = jnp.broadcast_to(jnp.arange(token_ids.shape[1]), token_ids.shape)
    states = bert.embed(architecture, params["embeddings"], token_ids.clip(0), positions)
    for name in architecture.layer_names:
        states = bert.apply_layer(architecture, params[name], states, is_token.astype(jnp.int32))
    return states.mean(axis=1, where=is_token[..., None])
