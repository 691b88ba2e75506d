"""Baselines without learning, which are reported beside a trained network's scores."""

import functools

import jax
import numpy as np

from situated_jax.comprehension.belief.train import compute_mean_scores, init_state
from situated_jax.comprehension.beliefs import Shape
from situated_jax.comprehension.evaluate import Data, score_held_out
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import ACTION, AGENT, PATIENT
from situated_jax.runs.program import make_epoch_key


def score_untrained(shape: Shape, data: Data, seed: int) -> dict[str, float]:
    """Scores a network at its initial parameters.

    Args:
      shape: Identifies the module.
      data: The condition's data.
      seed: The run whose initialisation is used.

    Returns:
      The held-out scores.
    """
    params = init_state(shape, make_epoch_key(seed, 0)).params
    outcome = score_held_out(functools.partial(compute_mean_scores, shape, params), data)
    return {name: float(value) for name, value in outcome.scores.items()}


def score_agent_rule(scenes: Scenes, null_id: int) -> dict[str, float]:
    """Returns the expected scores of a uniform choice among the depicted events of the agent.

    The rule receives the sentence's agent and ignores its other words. It scores 0 if the scene
    depicts no event of that agent.
    """
    scenes = jax.device_get(scenes)
    is_match = scenes.events == scenes.major[:, None]  # [scenes, events, roles]
    has_agent = is_match[..., AGENT]

    def compute_accuracy(is_correct: np.ndarray) -> np.ndarray:
        return (is_correct & has_agent).sum(axis=1) / has_agent.sum(axis=1).clip(1)

    scores = {
        "EV": compute_accuracy(is_match.all(axis=2)),
        "EVa1": compute_accuracy(is_match[..., ACTION]),
    }
    is_transitive = scenes.major[:, PATIENT] != null_id
    if is_transitive.any():
        scores["EVp1"] = scores["EVp2"] = compute_accuracy(is_match[..., PATIENT])[is_transitive]
    return {name: float(values.mean()) for name, values in scores.items()}
