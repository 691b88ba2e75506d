"""The metrics of the paper's Table I, and additional ones for partly masked scenes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from situated_jax.comprehension.data.corpus import Corpus
from situated_jax.comprehension.data.masking import mask_scenes
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import ACTION, AGENT, PATIENT, World
from situated_jax.comprehension.world.grammar import NO_WORD
from situated_jax.runs.learner import Outcome
from situated_jax.xla import LIGHTLY_OPTIMISED, with_tuned_jit

METRICS = (
    "cos", "EV", "OBJ", "EVe", "OBJe",
    "EVa1", "EVp1", "EVp2", "OBJ1", "OBJ2",
    "EVa1_W", "EVp1_W", "EVp2_W", "EVo", "EVp2o",
)  # fmt: skip
# These are defined only for transitive sentences.
PATIENT_METRICS = frozenset({"EVp1", "EVp2", "OBJ1", "OBJ2", "EVp1_W", "EVp2_W", "EVp2o"})
CURVE_SCENE_COUNT = 300
CURVE_METRICS = ("EV", "OBJ", "EVa1", "EVp1", "EVp2")

type EventMask = Bool[Any, "objects actions fillers"]  # `World.possible`
type ScoreFunction = Callable[[EventMask, Scenes], dict[str, Array]]  # returns each metric's mean


class Data(NamedTuple):
    """The arrays that all runs of a condition are trained and scored on."""

    train: Scenes
    held_out: Scenes
    possible: EventMask

    @classmethod
    def from_corpus(cls, world: World, corpus: Corpus) -> Self:
        """Transfers the scenes of `corpus` and the possible events of `world` to the device."""
        return cls(*jax.device_put((corpus.train, corpus.held_out, world.possible)))


def find_scored_positions(
    null_id: int, event: Int[Array, " 3"], words: Int[Array, " words"]
) -> Int[Array, " 3"]:
    """Locates the words at which a model is scored.

    Args:
      null_id: `World.nothing`.
      event: The described event.
      words: The sentence.

    Returns:
      The positions of the agent's word, the verb and the last word.
    """
    agent_position = jnp.argmax(words == event[AGENT])
    verb_position = jnp.argmax(words == null_id + event[ACTION])
    return jnp.stack([agent_position, verb_position, (words != NO_WORD).sum() - 1])


def score_predictions(
    possible: EventMask,
    event: Int[Array, " 3"],
    words: Int[Array, " words"],
    predicted_events: Int[Array, "positions 3"],
    predicted_objects: Int[Array, "positions 2"],
) -> dict[str, Array]:
    """Scores one trial.

    Args:
      possible: `World.possible`.
      event: The described event.
      words: The sentence.
      predicted_events: The model's event at each position of `find_scored_positions`.
      predicted_objects: The model's two objects at those positions, in ascending order.

    Returns:
      1 or 0 for each metric. `PATIENT_METRICS` are NaN if the event has no patient.
    """
    null_id = len(possible)
    after_agent, after_verb, at_end = predicted_events
    agent_position, verb_position, _ = find_scored_positions(null_id, event, words)
    has_patient = event[PATIENT] != null_id
    patient_position = jnp.where(has_patient, jnp.argmax(words == event[PATIENT]), len(words))
    role_positions = jnp.stack([agent_position, verb_position, patient_position])
    are_objects_correct = (predicted_objects == jnp.sort(event[AGENT::2])).all(axis=1)

    def is_possible(role: int, predicted: Array, position: Array) -> Array:
        is_mentioned = role_positions <= position
        return _is_filler_possible(possible, event, is_mentioned, role, predicted[role])

    is_correct = {
        "EV": (at_end == event).all(),
        "OBJ": are_objects_correct[2],
        "EVa1": after_agent[ACTION] == event[ACTION],
        "EVp1": after_agent[PATIENT] == event[PATIENT],
        "EVp2": after_verb[PATIENT] == event[PATIENT],
        "OBJ1": are_objects_correct[0],
        "OBJ2": are_objects_correct[1],
        "EVa1_W": is_possible(ACTION, after_agent, agent_position),
        "EVp1_W": is_possible(PATIENT, after_agent, agent_position),
        "EVp2_W": is_possible(PATIENT, after_verb, verb_position),
    }
    return {
        name: jnp.where(has_patient | (name not in PATIENT_METRICS), jnp.float32(value), jnp.nan)
        for name, value in is_correct.items()
    }


def _is_filler_possible(
    possible: Array, event: Array, is_mentioned: Bool[Array, " 3"], role: int, filler: Array
) -> Array:
    """Returns whether a possible event has `filler` in `role` and matches the mentioned roles."""
    agent, action, patient = event.at[role].set(filler)
    # One role is mentioned and another is predicted, so at most one is unconstrained.
    is_unconstrained = ~is_mentioned.at[role].set(True)
    marginals = [
        possible.any(axis=AGENT)[action, patient],
        possible.any(axis=ACTION)[agent, patient],
        possible.any(axis=PATIENT)[agent, action],
    ]
    is_possible = jnp.select(list(is_unconstrained), marginals, possible[agent, action, patient])
    return jnp.where(is_mentioned[role], filler == event[role], is_possible)


def average_scores(scores: dict[str, Array], scenes: Scenes, null_id: int) -> dict[str, Array]:
    """Averages scores over trials.

    Args:
      scores: An array over trials for each metric.
      scenes: Those trials.
      null_id: `World.nothing`.

    Returns:
      Each metric's mean over the trials to which it applies.
    """
    has_role = scenes.major != null_id
    return {
        name: jnp.mean(values, where=has_role[:, PATIENT if name in PATIENT_METRICS else AGENT])
        for name, values in scores.items()
    }


@with_tuned_jit(LIGHTLY_OPTIMISED)
def score_events(
    possible: EventMask, scenes: Scenes, predicted_events: Int[Array, "scenes words 3"]
) -> dict[str, Array]:
    """Scores a model whose predicted objects are those of its predicted event.

    Args:
      possible: `World.possible`.
      scenes: The trials.
      predicted_events: The model's event after each word.

    Returns:
      Each metric's mean.
    """
    null_id = len(possible)

    def score_trial(event: Array, words: Array, predicted: Array) -> dict[str, Array]:
        scored = predicted[find_scored_positions(null_id, event, words)]
        return score_predictions(possible, event, words, scored, jnp.sort(scored[:, AGENT::2]))

    scores = jax.vmap(score_trial)(scenes.major, scenes.words, predicted_events)
    return average_scores(scores, scenes, null_id)


def _filter_defined_metrics(metrics: Sequence[str], events: Any, null_id: int) -> list[str]:
    has_patient = (np.asarray(events)[:, PATIENT] != null_id).any()
    return [name for name in metrics if has_patient or name not in PATIENT_METRICS]


def list_curve_metrics(data: Data) -> list[str]:
    """Returns the `CURVE_METRICS` that are defined on the scenes that the curves use."""
    events = np.asarray(data.held_out.major)[:CURVE_SCENE_COUNT]
    return _filter_defined_metrics(CURVE_METRICS, events, len(data.possible))


def compute_curve_point(
    score_scenes: ScoreFunction, data: Data, metrics: Sequence[str]
) -> dict[str, Array]:
    """Scores the first `CURVE_SCENE_COUNT` held-out scenes.

    Args:
      score_scenes: The model's scoring function.
      data: The condition's data.
      metrics: The result of `list_curve_metrics`.

    Returns:
      One point of each learning curve.
    """
    scores = score_scenes(data.possible, data.held_out.select(slice(CURVE_SCENE_COUNT)))
    return {f"held-out {name}": scores[name] for name in metrics}


def score_held_out(score_scenes: ScoreFunction, data: Data) -> Outcome:
    """Returns the final scores: with complete scenes, with objects only, and with no scene."""
    null_id = len(data.possible)

    def score_masked(mask_events: bool, mask_objects: bool) -> dict[str, Array]:
        scenes = mask_scenes(data.held_out, null_id, mask_events, mask_objects)
        return score_scenes(data.possible, scenes)

    scores = score_masked(mask_events=False, mask_objects=False)
    objects_only = score_masked(mask_events=True, mask_objects=False)
    no_scene = score_masked(mask_events=True, mask_objects=True)
    scores |= {"EVo": objects_only["EV"], "EVp2o": objects_only["EVp2"]}
    scores |= {"EVe": no_scene["EV"], "OBJe": no_scene["OBJ"]}
    names = _filter_defined_metrics(METRICS, data.held_out.major, null_id)
    return Outcome({name: scores[name] for name in names if name in scores})
