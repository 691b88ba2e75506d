"""Fits the linking rule, and cross-validates it over items."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.fitting import likelihood
from situated_jax.gaze.fitting.likelihood import Observed
from situated_jax.gaze.linking import timeline
from situated_jax.gaze.linking.rule import Rule
from situated_jax.gaze.stimuli.trial_table import Stimuli

# One experiment identifies only the sum of the listener's delay and the tracker's lag.
FIXED_PARAMETERS = ("saccade_ms",)


def assign_item_folds(
    stimuli: Stimuli, observed: Observed, count: int, seed: int
) -> Int[np.ndarray, " trials"]:
    """Assigns items to folds at random.

    Args:
      stimuli: The trials.
      observed: Their looks. Only items with looks are balanced over folds.
      count: The number of folds.
      seed: The random seed.

    Returns:
      Each trial's fold. All trials of an item are in the same one.
    """
    items = stimuli.design["item"]
    observed_items = items[observed.counts.any(axis=(1, 2))].unique()
    if len(observed_items) < 2:
        raise InputError("has looks for only one item, so none can be held out")
    order = np.random.default_rng(seed).permutation(len(observed_items))
    return items.map(pd.Series(order % count, observed_items)).fillna(0).to_numpy(int)


def fit_rule(observed: Observed, start: Rule, without: Collection[str] = ()) -> Rule:
    """Fits one experiment.

    Args:
      observed: The evidence and looks.
      start: The initial rule, which is also the prior's mean.
      without: Cues whose weights are fixed at 0.

    Returns:
      The rule with the highest posterior density.
    """
    start = start._replace(weights=start.weights | dict.fromkeys(without, 0.0))
    return likelihood.fit_rules([observed], [start], [*FIXED_PARAMETERS, *without])[0]


def predict(rule: Rule, observed: Observed) -> Float[np.ndarray, "trials times objects"]:
    """Returns the proportions that `rule` predicts among the objects that `observed` codes."""
    proportions = timeline.predict_proportions(rule, observed.evidence, observed.times)
    return likelihood.normalize_over_coded(proportions, observed.is_coded)


def predict_held_out(
    observed: Observed,
    folds: Int[np.ndarray, " trials"],
    start: Rule,
    without: Collection[str] = (),
) -> Float[np.ndarray, "trials times objects"]:
    """Predicts each fold with a rule that is fitted to the other folds.

    Args:
      observed: The evidence and looks.
      folds: Each trial's fold.
      start: As for `fit_rule`.
      without: Likewise.

    Returns:
      The held-out proportions.
    """
    predicted = np.zeros_like(observed.counts)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        training = observed._replace(counts=observed.counts * ~is_held_out[:, None, None])
        predicted[is_held_out] = predict(fit_rule(training, start, without), observed)[is_held_out]
    return predicted
