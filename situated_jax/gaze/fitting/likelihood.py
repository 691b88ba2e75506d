"""Maximum a posteriori estimation of the linking rule, from one experiment or several.

A weak Gaussian prior keeps a parameter near its initial value if the data do not constrain it,
as an experiment on verbs does not constrain the weight of rhyme.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float
from scipy.special import logit

from situated_jax.gaze.linking.rule import Evidence, Rule, predict_batch_proportions

# Adjacent samples mostly belong to one fixation, so this many count as one observation.
SAMPLES_PER_FIXATION = 8
MAX_STEP_COUNT = 300
GRADIENT_TOLERANCE = 1e-5  # of the loss per fixation
MIN_INITIAL_WEIGHT = 0.1  # the softplus has no gradient at a weight of 0
LAG_UNIT_MS = 100
MIN_LAG_MS = -150  # a tracker's clock can start late, but no fixation precedes its cause
# The prior's standard deviations, on the scales of `_Unconstrained`.
WEIGHT_PRIOR_STD, LOG_TIME_PRIOR_STD, LAG_PRIOR_STD, NOISE_PRIOR_STD = 2.0, 0.5, 2.0, 2.0


class Observed(NamedTuple):
    """One experiment's evidence and human fixations.

    Attributes:
      evidence: The listener's output.
      times: The sample times.
      counts: The number of samples on each object in each bin.
      is_coded: The objects at which the recordings can show a fixation.
      bin_weights: For data that are means over windows, each time's weight in each window. By
        default each time is one bin.
    """

    evidence: Evidence
    times: Float[Any, " times"]
    counts: Float[Any, "trials bins objects"]
    is_coded: Bool[Any, "trials objects"]
    bin_weights: Float[Any, "trials bins times"] | None = None


class _Unconstrained(NamedTuple):
    """The parameters on unbounded scales: one listener, and one tracker for each experiment."""

    weights: dict[str, Any]  # before a softplus, as evidence for an object never repels gaze
    log_saccade: Any
    log_fixation: Any
    lags: Float[Any, " experiments"]  # before a softplus
    logit_noises: Float[Any, " experiments"]


def normalize_over_coded(
    proportions: Float[Any, "trials times objects"], is_coded: Bool[Any, "trials objects"]
) -> Float[Any, "trials times objects"]:
    """Renormalizes `proportions` over the objects for which `is_coded` is true."""
    coded = proportions * is_coded[:, None]
    return coded / coded.sum(axis=-1, keepdims=True).clip(1e-12)


def log_likelihood(rule: Rule, observed: Observed) -> Float[Array, ""]:
    """Returns the log likelihood of `observed` under `rule`, with independent samples."""
    proportions = predict_batch_proportions(rule, observed.evidence, observed.times)
    if observed.bin_weights is not None:
        proportions = observed.bin_weights @ proportions
    proportions = normalize_over_coded(proportions, observed.is_coded)
    return (observed.counts * jnp.log(proportions + 1e-9)).sum()


def fit_rules(
    experiments: Sequence[Observed], initial_rules: Sequence[Rule], fixed: Collection[str] = ()
) -> list[Rule]:
    """Fits one listener to all experiments, and one tracker to each.

    Args:
      experiments: The data.
      initial_rules: Each experiment's initial rule, which is also the prior's mean.
      fixed: The parameters that keep their initial values: cue names, "saccade_ms", "fixation_ms",
        "lag_ms" and "noise". An index suffix, as in "lag_ms0", selects one experiment's tracker.

    Returns:
      The fitted rule of each experiment.
    """

    def get_std(name: str, std: float) -> float:
        return 0.0 if name in fixed else std

    def get_tracker_stds(name: str, std: float) -> np.ndarray:
        indices = range(len(initial_rules))
        return np.array([get_std(f"{name}{index}", get_std(name, std)) for index in indices])

    listener, lags = initial_rules[0], np.array([rule.lag_ms for rule in initial_rules])
    prior_mean = _Unconstrained(
        {
            name: _invert_softplus(weight if name in fixed else max(weight, MIN_INITIAL_WEIGHT))
            for name, weight in listener.weights.items()
        },
        np.log(max(listener.saccade_ms, 1)),
        np.log(listener.fixation_ms),
        _invert_softplus((lags - MIN_LAG_MS) / LAG_UNIT_MS),
        logit(np.clip([rule.noise for rule in initial_rules], 0.01, 0.99)),
    )
    prior_std = _Unconstrained(
        {name: get_std(name, WEIGHT_PRIOR_STD) for name in listener.weights},
        get_std("saccade_ms", LOG_TIME_PRIOR_STD),
        get_std("fixation_ms", LOG_TIME_PRIOR_STD),
        get_tracker_stds("lag_ms", LAG_PRIOR_STD),
        get_tracker_stds("noise", NOISE_PRIOR_STD),
    )
    prior = jax.tree.map(np.float32, (prior_mean, prior_std))
    return jax.tree.map(float, _maximize_posterior(list(experiments), *prior))


def _invert_softplus(value: Any) -> Any:
    return np.log(np.expm1(np.clip(value, 1e-6, 50)))


def _constrain_parameters(parameters: _Unconstrained) -> list[Rule]:
    weights = jax.tree.map(jax.nn.softplus, parameters.weights)
    listener = weights, jnp.exp(parameters.log_saccade), jnp.exp(parameters.log_fixation)
    return [
        Rule(*listener, MIN_LAG_MS + LAG_UNIT_MS * jax.nn.softplus(lag), jax.nn.sigmoid(noise))
        for lag, noise in zip(parameters.lags, parameters.logit_noises, strict=True)
    ]


@jax.jit
def _maximize_posterior(
    experiments: list[Observed], prior_mean: _Unconstrained, prior_std: _Unconstrained
) -> list[Rule]:
    """Runs L-BFGS on the parameters' z-scores under the prior."""
    mean, unflatten = jax.flatten_util.ravel_pytree(prior_mean)
    std, _ = jax.flatten_util.ravel_pytree(prior_std)
    fixation_count = sum(x.counts.sum() for x in experiments) / SAMPLES_PER_FIXATION + 1

    def compute_loss(z_scores: Array) -> Array:
        rules = _constrain_parameters(unflatten(mean + std * z_scores))
        total = sum(map(log_likelihood, rules, experiments, strict=True)) / SAMPLES_PER_FIXATION
        return (0.5 * (z_scores**2).sum() - total) / fixation_count

    optimizer, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(compute_loss)

    def update_step(carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        z_scores, opt_state, _ = carry
        loss, gradient = value_and_grad(z_scores, state=opt_state)
        updates, opt_state = optimizer.update(
            gradient, opt_state, z_scores, value=loss, grad=gradient, value_fn=compute_loss
        )
        return z_scores + updates, opt_state, loss

    def should_continue(carry: tuple[Array, Any, Array]) -> Array:
        _, opt_state, previous_loss = carry
        count, loss, gradient = (optax.tree.get(opt_state, x) for x in ("count", "value", "grad"))
        is_improving = (loss < previous_loss) & (jnp.linalg.norm(gradient) > GRADIENT_TOLERANCE)
        return (count == 0) | (is_improving & (count < MAX_STEP_COUNT))

    zeros = jnp.zeros_like(mean)
    initial_carry = zeros, optimizer.init(zeros), jnp.float32(0)
    z_scores, *_ = lax.while_loop(should_continue, update_step, initial_carry)
    return _constrain_parameters(unflatten(mean + std * z_scores))
