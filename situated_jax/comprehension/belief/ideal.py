"""The ideal observer, which has the scene and the world's frequencies and templates.

It applies Bayes' rule to the sentence prefix. Its prior is the first of these that is consistent
with the prefix:

1. the depicted events, uniformly, because nothing identifies the described one;
2. the possible events among the scene's objects, by frequency;
3. all possible events, by frequency.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.comprehension import evaluate
from situated_jax.comprehension.evaluate import Data
from situated_jax.comprehension.predictions import Predictions, normalize_involvement
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import AGENT, PATIENT, Events, World
from situated_jax.comprehension.world.grammar import NO_WORD, build_grammar, split_into_chunks
from situated_jax.errors import InputError
from situated_jax.runs import Learner, Outcome

PREFIX_CACHE_SIZE = 4096
TIE_DECIMALS = 9  # Probabilities that agree to this precision are tied.

type Prefix = tuple[int, ...]
type Indices = Int[np.ndarray, " _"]


class Hypotheses(NamedTuple):
    """Candidate sentences, each with its event and its unnormalised probability."""

    events: Events
    words: Int[np.ndarray, "events words"]
    weights: Float[np.ndarray, " events"]

    def filter_by_word(self, indices: Indices, position: int, word: int) -> Indices:
        """Returns the `indices` whose sentence has `word` at `position`."""
        if position >= self.words.shape[1]:
            return indices[:0]
        return indices[self.words[indices, position] == word]

    def match_prefix(self, prefix: Prefix) -> Indices:
        """Returns the indices of the sentences that start with `prefix`."""
        if len(prefix) > self.words.shape[1]:
            return np.empty(0, int)
        return np.flatnonzero((self.words[:, : len(prefix)] == prefix).all(axis=1))


class Posterior(NamedTuple):
    """The most probable event, and each object's probability of being the agent or patient."""

    event: Int[np.ndarray, " 3"]
    involvement: Float[np.ndarray, " fillers"]


class Observer:
    """Maps `Scenes` to `Predictions`, as a trained network does.

    A sentence with zero probability has no posterior. If `is_strict`, it raises `InputError`.
    Otherwise, as for scoring, the posterior remains that of its longest possible prefix.
    """

    def __init__(self, world: World, is_strict: bool = True) -> None:
        self._world = world
        self._is_strict = is_strict
        self._grammar = build_grammar(world)
        # The third prior is large and independent of the scene, so its results are cached.
        cache = functools.lru_cache(PREFIX_CACHE_SIZE)
        self._get_world_matches = cache(self._match_world_prefix)
        self._get_world_posterior = cache(self._compute_world_posterior)

    def __call__(self, scenes: Scenes) -> Predictions:
        null_id = self._world.nothing
        depicted, objects, words = map(np.asarray, (scenes.events, scenes.objects, scenes.words))
        events = np.zeros((*words.shape, 3), np.int32)
        involvement = np.zeros((*words.shape, objects.shape[1]))
        for row in range(len(words)):
            posteriors = self._iter_posteriors(
                depicted[row][depicted[row, :, AGENT] != null_id],
                objects[row][objects[row] != null_id],
                tuple(words[row][words[row] != NO_WORD].tolist()),
            )
            for position, posterior in enumerate(posteriors):  # The last one fills the padding.
                events[row, position:] = posterior.event
                involvement[row, position:] = posterior.involvement[objects[row]]
        return Predictions(events, normalize_involvement(involvement, objects[:, None] != null_id))

    def is_depicted(self, scenes: Scenes) -> Bool[np.ndarray, " scenes"]:
        """Returns whether each sentence is consistent with the first prior. It is vectorised."""
        depicted, words = np.asarray(scenes.events), np.asarray(scenes.words)
        width = self._grammar.words.shape[1]
        padded = np.full((len(words), max(width, words.shape[1])), NO_WORD)
        padded[:, : words.shape[1]] = words
        is_consistent = np.zeros(len(words), bool)
        for chunk in split_into_chunks(np.argwhere(depicted[..., AGENT] != self._world.nothing)):
            events = depicted[chunk[:, 0], chunk[:, 1]]
            rows, templates = np.nonzero(self._grammar.compute_template_probabilities(events))
            sentences = self._grammar.fill_templates(events[rows], templates)
            scene_indices = chunk[rows, 0]
            prefixes = padded[scene_indices, :width]
            is_match = ((sentences == prefixes) | (prefixes == NO_WORD)).all(axis=1)
            is_consistent[scene_indices[is_match]] = True
        return is_consistent & (padded[:, width:] == NO_WORD).all(axis=1)

    def _iter_posteriors(
        self, depicted: Events, objects: np.ndarray, words: Prefix
    ) -> Iterator[Posterior]:
        """Yields a posterior per word. A prior that fails at one word fails at all later words."""
        length = 1
        for prior in self._iter_scene_priors(depicted, objects):
            while length <= len(words) and len(indices := prior.match_prefix(words[:length])):
                yield self._compute_posterior(prior, indices)
                length += 1
            if length > len(words):
                return
        for end in range(length, len(words) + 1):
            yield self._get_world_posterior(words[:end])

    def _iter_scene_priors(self, depicted: Events, objects: np.ndarray) -> Iterator[Hypotheses]:
        """Yields the first two priors lazily."""
        yield self._build_hypotheses(depicted, np.ones(len(depicted)))
        agents = np.unique(objects)
        patients = np.concatenate([agents, [self._world.nothing]])
        agent_rows, patient_rows, actions = np.nonzero(
            self._world.possible[agents[:, None], :, patients]
        )
        events = np.stack([agents[agent_rows], actions, patients[patient_rows]], axis=1)
        yield self._build_hypotheses(events, self._world.compute_frequencies(events))

    def _build_hypotheses(self, events: np.ndarray, weights: np.ndarray) -> Hypotheses:
        """Enumerates the sentences of `events`, weighted by `weights` and by template."""
        joint = self._grammar.compute_template_probabilities(events) * weights[:, None]
        rows, templates = np.nonzero(joint)
        words = self._grammar.fill_templates(events[rows], templates)
        return Hypotheses(events[rows], words, joint[rows, templates])

    @functools.cached_property
    def _world_prior(self) -> Hypotheses:
        events = self._world.events
        weights = self._world.compute_frequencies(events)
        event_chunks, weight_chunks = split_into_chunks(events), split_into_chunks(weights)
        chunks = map(self._build_hypotheses, event_chunks, weight_chunks, strict=True)
        return Hypotheses(*map(np.concatenate, zip(*chunks, strict=True)))

    def _match_world_prefix(self, prefix: Prefix) -> Indices:
        if not prefix:
            return np.arange(len(self._world_prior.events), dtype=np.int32)
        indices = self._get_world_matches(prefix[:-1])
        return self._world_prior.filter_by_word(indices, len(prefix) - 1, prefix[-1])

    def _compute_world_posterior(self, prefix: Prefix) -> Posterior:
        indices = self._get_world_matches(prefix)
        if len(indices):
            return self._compute_posterior(self._world_prior, indices)
        if self._is_strict:
            text = " ".join(np.array(list(self._world.words))[list(prefix)])
            raise InputError(
                f"the ideal observer has no prediction for {text!r}: no sentence of a depicted or "
                "possible event starts with these words"
            )
        return self._get_world_posterior(prefix[:-1])

    def _compute_posterior(self, prior: Hypotheses, indices: Indices) -> Posterior:
        """Conditions `prior` on the hypotheses at `indices`.

        Ties between events are broken by their fillers' marginals, and then by the highest ids.
        The order of a scene's events, which would leak the label, therefore has no effect.
        """
        events = prior.events[indices]
        probabilities = prior.weights[indices] / prior.weights[indices].sum()
        size = max(self._world.possible.shape)
        marginals = [np.bincount(fillers, probabilities, size) for fillers in events.T]
        event_ids = events @ [size**2, size, 1]
        _, groups = np.unique(event_ids, return_inverse=True)
        event_probabilities = np.bincount(groups, probabilities)[groups]  # summed over templates
        filler_sums = np.sum([marginals[role][events[:, role]] for role in range(3)], axis=0)
        # `lexsort` sorts by its last key first.
        keys = event_ids, filler_sums.round(TIE_DECIMALS), event_probabilities.round(TIE_DECIMALS)
        best = np.lexsort(keys)[-1]
        return Posterior(events[best].copy(), marginals[AGENT] + marginals[PATIENT])


def build_learner(world: World, data: Data) -> Learner[tuple[()], dict[str, np.ndarray]]:
    """Returns the observer as a learner with zero epochs, which is scored once for all seeds."""
    observer = Observer(world, is_strict=False)

    def score_scenes(possible: Any, scenes: Scenes) -> dict[str, Any]:
        events: Any = observer(scenes).events
        return evaluate.score_events(possible, scenes, events)

    get_outcome = functools.cache(functools.partial(evaluate.score_held_out, score_scenes, data))

    def score_state(state: Any, **hyperparameters: Any) -> Outcome:
        return get_outcome()

    return Learner(
        data=(),
        init=lambda key: {"nothing": np.zeros(1)},  # A checkpoint cannot be empty.
        train_epoch=lambda data, state, key, epoch, **hyperparameters: (state, {}),
        score=score_state,
        epochs=0,
        assets=world,
    )
