"""The slot network, which represents each event and object of a scene separately.

At each word:

1. A small GRU, with one embedding for all nouns, labels each word of the prefix with its role.
2. The network attends to the depicted events that have those words in those roles, or to a null
   event. This matching is built in, and needs no training.
3. The null event's weight goes to a prediction for each role, by attention over the lexicon. That
   prediction favours the words mentioned in the role, and the visible objects.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int

from situated_jax.comprehension.beliefs import Beliefs, Shape
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import ACTION, AGENT, PATIENT, World
from situated_jax.nn.attention import Recurrence, attend, compute_masked_log_softmax

WORD_SIZE = 48
ROLE_SIZE = 16
NO_ROLE = 3  # the label of a word that is neither agent, action nor patient
NULL_ROW = -1  # the embedding of "no patient", after those of the words
# The mixture weight of the prediction that ignores noun identity. Without it, the network would
# exclude every event that is not in its training set, however well the fillers fit the verb.
DELEXICALIZED_WEIGHT = 0.3


class Gains(NamedTuple):
    """Four learned scalars, with their initial values."""

    match_sharpness: Array | float = 12.0  # the decay of a match with cosine distance
    null_event_penalty: Array | float = 3.0  # subtracted from the null event's score
    mention_bonus: Array | float = 10.0  # for a filler that was mentioned in the role
    visibility_bonus: Array | float = 8.0  # for a filler that is in the scene


class Slot(nnx.Module):
    """The slot network. Its attribute names are checkpoint keys."""

    def __init__(self, shape: Shape, rngs: nnx.Rngs) -> None:
        self.shape = shape
        world = shape.world
        linear = functools.partial(nnx.Linear, rngs=rngs)
        # A word's embedding is a learned vector plus a projection of its features.
        self.words = nnx.Param(rngs.params.normal((len(world.words) + 1, WORD_SIZE)))
        feature_count = _build_word_features(world).shape[1]
        self.features = linear(feature_count, WORD_SIZE, kernel_init=nnx.initializers.normal(0.2))
        self.recurrence = Recurrence(WORD_SIZE, shape.hidden, rngs)
        # The role labeller has one embedding for all nouns, and one for each other word.
        non_noun_count = len(world.words) - len(world.objects)
        self.forms = nnx.Param(rngs.params.normal((1 + non_noun_count, ROLE_SIZE)))
        self.syntax = Recurrence(ROLE_SIZE, 2 * ROLE_SIZE, rngs)
        self.asker = linear(2 * ROLE_SIZE, 4 * ROLE_SIZE)  # the query of each of the four labels
        self.asked = linear(2 * ROLE_SIZE, ROLE_SIZE)  # the key of the word being labelled
        # A query over the lexicon for each role: from all words, and delexicalised.
        self.role_query = linear(shape.hidden + WORD_SIZE, 3 * WORD_SIZE)
        self.general_query = linear(2 * ROLE_SIZE, 3 * WORD_SIZE)
        # The log of a factor on each of `Gains`.
        self.strengths = nnx.Param(jnp.zeros(len(Gains())))

    def __call__(self, scene: Scenes) -> tuple[Beliefs, ...]:
        """Returns beliefs with the scene, from the words only, and from the delexicalised words.

        The last two are auxiliary outputs, which keep comprehension independent of the scene.
        """
        world = self.shape.world
        gains = Gains(*jnp.array(Gains()) * jnp.exp(self.strengths[...]))
        # A word and its referent share one embedding.
        embeddings = self.words[...] + self.features(jnp.asarray(_build_word_features(world)))
        inputs = embeddings[scene.words]
        states = self.recurrence(inputs)
        # All nouns use row 0, so that the labeller learns the grammar and not the training events.
        syntax_states = self.syntax(self.forms[(scene.words - world.nothing + 1).clip(0)])
        roles = self._label_roles(syntax_states)
        event_weights = _attend_to_events(world, scene, embeddings, roles, gains)
        depicted_weights, null_weight = event_weights[:, :-1], event_weights[:, -1:]

        is_visible = (scene.objects[:, None] == jnp.arange(world.nothing + 1)).any(axis=0)
        # "No patient" gets the bonus of a visible object, so that it can compete with them.
        is_visible = is_visible.at[world.nothing].set(is_visible[: world.nothing].any())
        visibility_bonus = gains.visibility_bonus * is_visible
        word_queries = self.role_query(jnp.concatenate([states, inputs], axis=1))
        queries = jnp.stack([word_queries, self.general_query(syntax_states)])
        queries = queries.reshape(2, len(inputs), 3, WORD_SIZE)

        with_scene, lexical, delexicalized = [], [], []
        for role, rows in enumerate(_get_filler_rows(world)):
            is_word = rows != NULL_ROW
            can_fill = jnp.asarray(is_word | (role == PATIENT))
            mentions = roles[..., role] @ ((scene.words[:, None] == rows) & is_word)
            bias = gains.mention_bonus * mentions
            components = jnp.exp(attend(queries[:, :, role], embeddings[rows], can_fill, bias))
            mixture = (1 - DELEXICALIZED_WEIGHT) * components[0]
            mixture += DELEXICALIZED_WEIGHT * components[1]
            if role != ACTION:
                mixture *= jnp.exp(visibility_bonus)
            mixture /= mixture.sum(axis=1, keepdims=True)
            depicted = depicted_weights @ jax.nn.one_hot(scene.events[:, role], len(rows))
            with_scene.append(depicted + null_weight * mixture)
            lexical.append(components[0])
            delexicalized.append(components[1])
        return Beliefs(*with_scene), Beliefs(*lexical), Beliefs(*delexicalized)

    def _label_roles(self, states: Float[Array, "words hidden"]) -> Float[Array, "words words 4"]:
        """Returns, at each time step, each word's probability of each role and of `NO_ROLE`.

        Words are relabelled at every step, because a later word may disambiguate an earlier one.
        Future words have `NO_ROLE`.
        """
        queries = self.asker(states).reshape(len(states), 4, ROLE_SIZE)
        scores = jnp.einsum("nrd,wd->nwr", queries, self.asked(states)) * ROLE_SIZE**-0.5
        causal_mask = np.tri(len(states), dtype=bool)[..., None]
        return jnp.where(causal_mask, jax.nn.softmax(scores), np.eye(4, dtype=np.float32)[NO_ROLE])


def _attend_to_events(
    world: World,
    scene: Scenes,
    embeddings: Float[Array, "lexicon size"],
    roles: Float[Array, "words words 4"],
    gains: Gains,
) -> Float[Array, "words slots"]:
    """Returns, at each word, the weight of each depicted event and then of the null event.

    A word fits an event if it has no role, or is similar to the event's filler of its role. An
    event's score is the sum of the log fits, so a single mismatch excludes it.
    """
    directions = embeddings * lax.rsqrt((embeddings**2).sum(axis=1, keepdims=True))
    filler_rows = enumerate(_get_filler_rows(world))
    fillers = jnp.stack([jnp.asarray(rows)[scene.events[:, role]] for role, rows in filler_rows])
    cosines = directions[fillers] @ directions[scene.words].T  # [roles, events, words]
    matches = jnp.exp(gains.match_sharpness * (cosines - 1))
    fits = jnp.einsum("nwr,rew->nwe", roles[..., :NO_ROLE], matches) + roles[..., NO_ROLE:]
    event_scores = jnp.log(fits + 1e-20).sum(axis=1)
    null_score = jnp.full(len(scene.words), -gains.null_event_penalty)
    is_present = jnp.append(scene.events[:, AGENT] != world.nothing, True)
    scores = jnp.column_stack([event_scores, null_score])
    return jnp.exp(compute_masked_log_softmax(scores, is_present))


def _get_filler_rows(world: World) -> list[Int[np.ndarray, " _"]]:
    """Returns each filler's row of the embeddings, for the agent, the action and the patient."""
    objects = np.append(np.arange(world.nothing), NULL_ROW)
    actions = world.nothing + np.arange(len(world.actions))
    return [objects, actions, objects]


def _build_word_features(world: World) -> Float[np.ndarray, "lexicon features"]:
    """Returns each word's binary features. Function words and the last row are zero."""
    objects, actions = world.object_features[:-1], world.action_features
    features = np.zeros((len(world.words) + 1, objects.shape[1] + actions.shape[1]), np.float32)
    features[: len(objects), : objects.shape[1]] = objects
    features[len(objects) : len(objects) + len(actions), objects.shape[1] :] = actions
    return features
