"""The referent listener's network: a causal, gated recurrence over words and boxes.

A word GRU reads each word with a summary of the attended boxes. Its state multiplies each box's
features, as the sigma-pi gate of A-SRN does, and the gated features drive a small GRU per box. A
softmax over the boxes gives the attention, which is fed back at the next word.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from situated_jax.coco.words import UNKNOWN
from situated_jax.grounding.referent import geometry
from situated_jax.nn.attention import MASKED_SCORE
from situated_jax.nn.recurrent import GRU

WORD_SIZE = 96
NAME_SIZE = 32
PAIR_HIDDEN_SIZE = 40
PAIR_SIZE = 24
MATCH_FEATURE_COUNT = 5

LAST_NAMED_BIAS = 4.0  # on the landmark logits of the most recently named category


class Architecture(NamedTuple):
    """The static sizes of a listener."""

    vector_size: int  # of the frozen word vectors
    trained_word_count: int  # the most frequent words, which also have a trained embedding
    hidden_size: int  # of the word GRU; the box GRU has half as many units


class SceneInputs(NamedTuple):
    """A scene's boxes, padded with zeros at the end."""

    boxes: Float[Any, "*batch boxes 4"]  # left, top, right, bottom, in fractions of the image
    group_ids: Int[Any, "*batch boxes"]  # from 1, equal for the boxes of one category
    name_ids: Int[Any, "*batch boxes name_words"]  # the token ids of the category's name


class WordInputs(NamedTuple):
    """One word or a sequence of words, padded with zeros at the end."""

    token_ids: Int[Any, "*words"]
    named_group_ids: Int[Any, "*words"]  # the group whose name ends at the word, or 0


class SceneEncoding(NamedTuple):
    """The part of the computation that does not depend on the words."""

    group_ids: Int[Any, "*batch boxes"]
    name_vectors: Float[Any, "*batch boxes vector"]
    features: Float[Any, "*batch boxes box_size"]
    pairs: Float[Any, "*batch boxes pair_features"]  # for each landmark, its pairs with all boxes


class WordEncoding(NamedTuple):
    """A word's frozen vector, its embedding, and the group that it names."""

    vector: Float[Any, "*words vector"]
    embedding: Float[Any, "*words embedding"]
    named_group_id: Int[Any, "*words"]


class State(NamedTuple):
    """The recurrent state between two words."""

    word_state: Float[Any, "*batch hidden"]
    box_states: Float[Any, "*batch boxes box_size"]
    attention: Float[Any, "*batch boxes"]
    last_named_group_id: Int[Any, "*batch"]


class Outputs(NamedTuple):
    """The listener's outputs after a word."""

    logits: Float[Any, "*words boxes"]  # of each box being the referent
    fit_logit: Float[Any, "*words"]  # of the words being true of some box
    presence_logit: Float[Any, "*words"]  # of the scene having an object of the requested category


class ReferentNetwork(nnx.Module):
    """The layers for one example. The attribute names are checkpoint keys."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, rngs=rngs)
        vector_size, trained_word_count, hidden_size = architecture
        box_size = hidden_size // 2
        gated_size = box_size + 2 * PAIR_SIZE + MATCH_FEATURE_COUNT + 2
        self.word_projection = linear(vector_size, WORD_SIZE)
        self.word_embedding = nnx.Embed(
            trained_word_count, WORD_SIZE, embedding_init=nnx.initializers.normal(0.2), rngs=rngs
        )
        self.name_projection = linear(vector_size, NAME_SIZE)
        self.pair_hidden = linear(geometry.PAIR_FEATURE_COUNT, PAIR_HIDDEN_SIZE)
        self.pair_names = linear(NAME_SIZE, PAIR_HIDDEN_SIZE, use_bias=False)
        self.pair_output = linear(PAIR_HIDDEN_SIZE, PAIR_SIZE)
        self.box_hidden = linear(geometry.BOX_FEATURE_COUNT + NAME_SIZE + PAIR_SIZE, hidden_size)
        self.box_output = linear(hidden_size, box_size)
        self.word_gru = GRU(WORD_SIZE + 2 * box_size + MATCH_FEATURE_COUNT, hidden_size, rngs)
        self.landmark_query = linear(hidden_size, box_size + MATCH_FEATURE_COUNT)
        self.gate = linear(hidden_size + WORD_SIZE, gated_size)
        self.gated_projection = linear(gated_size, box_size)
        self.word_bias = linear(hidden_size, box_size)
        self.box_gru = GRU(box_size, box_size, rngs)
        self.referent_query = linear(hidden_size, box_size)
        self.fit_hidden = linear(hidden_size + box_size, box_size)
        self.fit_output = linear(box_size, 2)

    def encode_scene(
        self, vectors: Float[Array, "vocabulary vector"], scene: SceneInputs
    ) -> SceneEncoding:
        """Encodes the boxes and their pairs. `vectors` are the frozen unit-length word vectors."""
        is_present = scene.group_ids > 0
        name_vectors = vectors[scene.name_ids].sum(axis=1)
        name_vectors *= lax.rsqrt((name_vectors**2).sum(axis=1, keepdims=True) + 1e-6)
        names = self.name_projection(name_vectors * vectors.shape[1] ** 0.5)
        pair_features = geometry.compute_pair_features(scene.boxes, scene.group_ids).swapaxes(0, 1)
        pair_hidden = self.pair_hidden(pair_features) + self.pair_names(names)[:, None] / 2
        pairs = self.pair_output(jax.nn.relu(pair_hidden))
        context = (pairs * is_present[:, None, None]).sum(axis=0) / is_present.sum().clip(1)
        box_features = geometry.compute_box_features(scene.boxes, scene.group_ids)
        box_hidden = self.box_hidden(jnp.hstack([box_features, names, context]))
        features = self.box_output(jax.nn.relu(box_hidden))
        return SceneEncoding(scene.group_ids, name_vectors, features, pairs.reshape(len(pairs), -1))

    def encode_words(
        self, vectors: Float[Array, "vocabulary vector"], words: WordInputs
    ) -> WordEncoding:
        """Embeds one word or a sequence. `vectors` are the frozen unit-length word vectors."""
        token_ids = words.token_ids
        trained_ids = jnp.where(token_ids < self.word_embedding.num_embeddings, token_ids, UNKNOWN)
        embedding = self.word_projection(vectors[token_ids] * vectors.shape[1] ** 0.5)
        embedding += self.word_embedding(trained_ids)
        return WordEncoding(vectors[token_ids], embedding, words.named_group_ids)

    def init_state(self, scene: SceneEncoding) -> State:
        """Returns the state before the first word, with uniform attention."""
        word_state = jnp.zeros(self.word_bias.in_features)
        attention = _normalize_mask(scene.group_ids > 0)
        return State(word_state, jnp.tanh(scene.features), attention, jnp.int32(0))

    def step(
        self, scene: SceneEncoding, has_feedback: Any, state: State, word: WordEncoding
    ) -> tuple[State, Outputs]:
        """Processes one word.

        Args:
          scene: The output of `encode_scene`.
          has_feedback: If false, uniform attention replaces the previous word's attention.
          state: The state after the previous word.
          word: The output of `encode_words` for one word.

        Returns:
          The next state, and the outputs after this word.
        """
        is_present = scene.group_ids > 0
        attended = jnp.where(has_feedback, state.attention, _normalize_mask(is_present))
        last_named = jnp.where(word.named_group_id, word.named_group_id, state.last_named_group_id)
        is_named = is_present & (scene.group_ids == word.named_group_id)
        is_last_named = is_present & (scene.group_ids == last_named)
        similarity = scene.name_vectors @ word.vector
        is_most_similar = jnp.exp(10 * (similarity - similarity.max(where=is_present, initial=-1)))
        strong_similarity = 3 * jax.nn.relu(similarity - 0.3)
        matches = jnp.stack(
            [is_named, is_last_named, similarity, strong_similarity, is_most_similar.clip(max=1)],
            axis=1,
        )

        summaries = jnp.stack([attended, _normalize_mask(is_named)]) @ scene.features
        best_matches = matches.max(axis=0, where=is_present[:, None], initial=0)
        word_inputs = jnp.concatenate([word.embedding, summaries.ravel() / 2, best_matches])
        word_state = self.word_gru.step(state.word_state, self.word_gru.project(word_inputs))

        landmark_keys = jnp.hstack([scene.features / 4, matches])
        landmark_logits = landmark_keys @ self.landmark_query(word_state)
        landmark_logits += LAST_NAMED_BIAS * is_last_named
        landmarks = jax.nn.softmax(jnp.where(is_present, landmark_logits, MASKED_SCORE))
        anchors = jnp.stack([landmarks, attended])
        relations = (anchors @ scene.pairs).reshape(2, len(is_present), PAIR_SIZE)

        gate = 1 + self.gate(jnp.concatenate([word_state, word.embedding]))
        gated = gate * jnp.hstack([scene.features, *relations, matches, anchors.T])
        box_inputs = jax.nn.relu(self.gated_projection(gated) + self.word_bias(word_state))
        box_states = self.box_gru.step(state.box_states, self.box_gru.project(box_inputs))

        logits = jnp.where(is_present, box_states @ self.referent_query(word_state), MASKED_SCORE)
        attention = jax.nn.softmax(logits)
        fit_inputs = jnp.concatenate([word_state, attention @ box_states])
        fit_logit, presence_logit = self.fit_output(jax.nn.relu(self.fit_hidden(fit_inputs)))
        next_state = State(word_state, box_states, attention, last_named)
        return next_state, Outputs(logits, fit_logit, presence_logit)

    def __call__(
        self,
        vectors: Float[Array, "vocabulary vector"],
        has_feedback: Any,
        scene: SceneInputs,
        words: WordInputs,
        dropout: tuple[Any, PRNGKeyArray] | None = None,
    ) -> Outputs:
        """Returns the outputs after every word. `dropout` is a rate and a key, for training."""
        encoding, encoded_words = (
            self.encode_scene(vectors, scene),
            self.encode_words(vectors, words),
        )
        if dropout is not None:
            rate, key = dropout
            word_key, box_key = jax.random.split(key)
            # One mask for all words, and one for all boxes, so that they stay comparable.
            embedding = _drop_columns(encoded_words.embedding, rate, word_key)
            encoded_words = encoded_words._replace(embedding=embedding)
            encoding = encoding._replace(features=_drop_columns(encoding.features, rate, box_key))
        step = functools.partial(self.step, encoding, has_feedback)
        _, outputs = lax.scan(step, self.init_state(encoding), encoded_words)
        return outputs


def _normalize_mask(mask: Bool[Array, " boxes"]) -> Float[Array, " boxes"]:
    return mask / mask.sum().clip(1)


def _drop_columns(array: Float[Array, "rows columns"], rate: Any, key: PRNGKeyArray) -> Array:
    return array * (jax.random.uniform(key, array.shape[1:]) >= rate) / (1 - rate)
