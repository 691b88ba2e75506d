"""The linking rule: from evidence for each object to expected fixation proportions.

A new fixation lands on an object with a probability that is the softmax of the weighted cues,
delayed by the saccade latency. Fixation durations are gamma-distributed, so proportions follow a
change of evidence gradually. The tracker adds a lag and uniform noise.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

FIXATION_SHAPE = 4  # of the gamma distribution; the coefficient of variation is 0.5


class Evidence(NamedTuple):
    """A listener's output: each cue as a step function of time.

    The first step is the state before any word, and its onset is ignored. A trial with fewer steps
    is padded by repeating its last one.
    """

    onsets: Float[Any, "*trials steps"]
    cues: dict[str, Float[Any, "*trials steps objects"]]
    is_present: Bool[Any, "*trials objects"]


class Rule(NamedTuple):
    """The parameters of the linking rule, as a pytree.

    Attributes:
      weights: The weight of each cue.
      saccade_ms: The latency from evidence to a saccade.
      fixation_ms: The mean fixation duration.
      lag_ms: The tracker's lag.
      noise: The fraction of samples that the tracker assigns to a random object.
    """

    weights: dict[str, Any]
    saccade_ms: Any
    fixation_ms: Any
    lag_ms: Any = 0.0
    noise: Any = 0.0


@jax.jit
def compute_attention(
    weights: dict[str, Any], evidence: Evidence
) -> Float[Array, "*trials steps objects"]:
    """Computes where a fixation that is planned at each step lands.

    Args:
      weights: The weight of each cue of `evidence`.
      evidence: The cues of one trial or of a batch.

    Returns:
      A distribution over the present objects for each step.
    """
    logits = sum(weights[name] * cue for name, cue in evidence.cues.items())
    return jax.nn.softmax(jnp.asarray(logits), where=evidence.is_present[..., None, :])


def compute_refixation_probability(elapsed_ms: Any, fixation_ms: Any) -> Array:
    """Computes the probability that the current fixation began within the last `elapsed_ms`.

    Args:
      elapsed_ms: Durations. A negative one gives 0.
      fixation_ms: The mean fixation duration.

    Returns:
      The CDF of the age of a gamma renewal process, in closed form for `FIXATION_SHAPE` = 4.
    """
    x = jnp.clip(FIXATION_SHAPE * elapsed_ms / fixation_ms, 0, 50)
    return 1 - jnp.exp(-x) * (1 + 3 * x / 4 + x**2 / 4 + x**3 / 24)


def predict_trial_proportions(
    rule: Rule, evidence: Evidence, times: Float[Any, " times"]
) -> Float[Array, "times objects"]:
    """Predicts the fixation proportions of one trial.

    Args:
      rule: The parameters.
      evidence: The trial's cues.
      times: The sample times in milliseconds.

    Returns:
      Each object's expected proportion among the samples that are on some object.
    """
    attention = compute_attention(rule.weights, evidence)
    elapsed_ms = times[:, None] - evidence.onsets[1:] - rule.saccade_ms - rule.lag_ms
    refixation = compute_refixation_probability(elapsed_ms, rule.fixation_ms)
    change = jnp.matmul(refixation, jnp.diff(attention, axis=0), precision="highest")
    proportions = jnp.maximum(attention[0] + change, 0)  # rounding can make the sum negative
    uniform = compute_uniform_proportions(evidence.is_present)
    return (1 - rule.noise) * proportions + rule.noise * uniform


@jax.jit
def predict_batch_proportions(
    rule: Rule, evidence: Evidence, times: Float[Any, " times"]
) -> Float[Array, "trials times objects"]:
    """Maps `predict_trial_proportions` over trials.

    Args:
      rule: The parameters.
      evidence: The cues, with a leading axis of trials.
      times: The sample times, which all trials share.

    Returns:
      Each trial's fixation proportions.
    """
    return jax.vmap(predict_trial_proportions, in_axes=(None, 0, None))(rule, evidence, times)


def compute_uniform_proportions(
    is_present: Bool[Any, "*trials objects"],
) -> Float[Any, "*trials objects"]:
    """Returns the uniform distribution over the objects for which `is_present` is true."""
    return is_present / is_present.sum(axis=-1, keepdims=True)
