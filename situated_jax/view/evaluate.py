"""Comparing predicted labels with the true ones."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from situated_jax.view.data import ABSENT

METRICS = ("relation", "first", "second")  # one for each column of the labels

type LabelRows = Int[Any, "captions 3"]


def select_metrics(labels: LabelRows) -> tuple[str, ...]:
    """Returns the metrics that apply to `labels`: not `second` if every target is `alone`."""
    has_cases = (np.asarray(labels) != ABSENT).any(axis=0)
    return tuple(name for name, applies in zip(METRICS, has_cases, strict=True) if applies)


def score_captions(predicted: Int[Any, "*captions 3"], labels: LabelRows) -> Float[Array, "rows 3"]:
    """Returns 1 or 0 for each caption's relation, first and second object, and NaN if absent."""
    return jnp.where(labels == ABSENT, jnp.nan, predicted == labels)


def compute_accuracies(
    predicted: Int[Any, "*captions 3"], labels: LabelRows, metrics: tuple[str, ...]
) -> dict[str, Array]:
    """Returns the mean of `score_captions` for each metric.

    Args:
      predicted: The predicted labels of each caption, or one row for all captions.
      labels: The true labels.
      metrics: A subset of `METRICS`.
    """
    means = jnp.nanmean(score_captions(predicted, labels), axis=0)
    return {name: means[METRICS.index(name)] for name in metrics}


def find_majority_classes(labels: LabelRows) -> Int[np.ndarray, " 3"]:
    """Returns the most frequent class of each column, as a baseline."""
    return np.array([np.bincount(column[column >= 0], minlength=1).argmax() for column in labels.T])


def count_confusions(true: np.ndarray, predicted: np.ndarray) -> list[list[int]]:
    """Returns a sparse confusion matrix, as rows of true class, predicted class and count."""
    pairs = np.column_stack([true, predicted])
    distinct, counts = np.unique(pairs[(pairs >= 0).all(axis=1)], axis=0, return_counts=True)
    return np.column_stack([distinct, counts]).tolist()
