"""Semantic similarity and animacy, from a language model's hidden states."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.nn.pretrained.output_cache import CachedLanguageModel

CONTEXT = "Look at the"
# The fraction of the layers to apply. At this depth the last token represents a whole word of
# several tokens; in lower layers, similarity mostly reflects spelling.
LAYER_FRACTION = 0.35
# Fixed anchor words, so that an embedding does not depend on the rest of the trial table. Each
# class maps to its level in the animacy hierarchy.
ANIMACY_BY_ANCHORS = {
    "man woman boy girl child baby teacher farmer nurse soldier king waiter": 1.0,
    "dog cat horse cow rabbit monkey tiger bear bird fish snake spider": 0.5,
    "table lamp cup knife pencil phone clock coat shoe truck bridge guitar": 0.0,
    "tree flower grass apple potato bread soup rock river cloud star shell": 0.0,
}
INVERSE_TEMPERATURE = 20  # of the softmax over the anchor classes


class Embedding(NamedTuple):
    """The representation of a word or name."""

    vector: Float[np.ndarray, " size"]  # of unit length, so that a dot product is a cosine
    animacy: float


def embed_phrases(model: CachedLanguageModel, phrases: Iterable[str]) -> dict[str, Embedding]:
    """Embeds words or names in a neutral context.

    Args:
      model: The language model.
      phrases: The words and names, which may repeat.

    Returns:
      The embedding of each distinct phrase.
    """
    phrases, classes = list(dict.fromkeys(phrases)), [x.split() for x in ANIMACY_BY_ANCHORS]
    anchors = [word for words in classes for word in words]
    texts = [f"{CONTEXT} {phrase}" for phrase in anchors + phrases]
    states = model.compute_last_states(texts, LAYER_FRACTION)
    vectors = _normalize_rows(states - states[: len(anchors)].mean(axis=0))
    anchor_vectors, vectors = np.split(vectors, [len(anchors)])
    centroids = anchor_vectors.reshape(len(classes), -1, vectors.shape[1]).mean(axis=1)
    weights = np.exp(INVERSE_TEMPERATURE * vectors @ _normalize_rows(centroids).T)
    animacies = weights @ list(ANIMACY_BY_ANCHORS.values()) / weights.sum(axis=1)
    return dict(zip(phrases, map(Embedding, vectors, animacies.tolist(), strict=True), strict=True))


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
