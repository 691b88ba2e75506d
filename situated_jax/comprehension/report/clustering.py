"""Quantifies Figure 6: how the hidden layer groups words."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.spatial.distance import pdist, squareform

from situated_jax.comprehension.asrn.inference import Network, compute_activations
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import World
from situated_jax.comprehension.world.grammar import NO_WORD

AGENT_NOUN, OTHER_NOUN, VERB, FUNCTION_WORD = range(4)


class WordVectors(NamedTuple):
    """The mean hidden activations at each word that occurs in some scenes."""

    word_ids: Int[np.ndarray, " words"]
    vectors: Float[np.ndarray, "words hidden"]


def compute_word_vectors(network: Network, scenes: Scenes) -> WordVectors:
    """Averages the hidden layer of `network` over each word's occurrences in `scenes`."""
    hidden, words = np.asarray(compute_activations(network, scenes).hidden), scenes.words
    word_ids = np.setdiff1d(words, NO_WORD)
    return WordVectors(word_ids, np.stack([hidden[words == i].mean(axis=0) for i in word_ids]))


def classify_words(world: World) -> Int[np.ndarray, " vocabulary"]:
    """Returns each word's class: a noun that can be an agent, another noun, a verb, or neither."""
    classes = np.full(len(world.words), FUNCTION_WORD)
    classes[: world.nothing] = np.where(world.possible.any(axis=(1, 2)), AGENT_NOUN, OTHER_NOUN)
    classes[world.nothing : world.nothing + len(world.actions)] = VERB
    return classes


def compute_silhouette(
    vectors: Float[np.ndarray, "words hidden"], classes: Int[np.ndarray, " words"]
) -> float:
    """Returns the mean silhouette coefficient, by Euclidean distance. It needs two classes.

    scikit-learn has the same function, but importing it would add a second to every `train`.
    """
    is_member = classes[:, None] == np.unique(classes)
    other_counts = is_member.sum(axis=0) - is_member  # excludes the word itself
    mean_distances = squareform(pdist(vectors)) @ is_member / other_counts.clip(1)
    within = mean_distances[is_member]
    nearest = np.where(is_member, np.inf, mean_distances).min(axis=1)
    coefficients = (nearest - within) / np.maximum(nearest, within).clip(1e-12)
    return float(np.mean(coefficients * (other_counts[is_member] > 0)))


def score_clustering(world: World, word_vectors: WordVectors) -> dict[str, float]:
    """Scores the organisation of `word_vectors`.

    Returns:
      `silhouette`: the separation of the classes of `classify_words`, from -1 to 1.
      `feature correlation`: over pairs of nouns, Spearman's correlation between their hidden
      distance and their feature distance. It is omitted if either distance is constant.
    """
    word_ids, vectors = word_vectors
    scores = {"silhouette": compute_silhouette(vectors, classify_words(world)[word_ids])}
    is_noun = word_ids < world.nothing
    features = world.object_features[word_ids[is_noun]]
    distances = pd.DataFrame({"hidden": pdist(vectors[is_noun]), "features": pdist(features)})
    if (distances.nunique() > 1).all():
        scores["feature correlation"] = float(distances.corr("spearman").to_numpy()[0, 1])
    return scores
