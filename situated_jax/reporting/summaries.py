"""Means, standard deviations and confidence intervals over seeds, and tables of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from scipy.special import stdtrit

# Maps a condition's settings to its published value of each metric.
type PublishedScores = Callable[[Mapping[str, Any]], Mapping[str, float]]


class Interval(NamedTuple):
    """A mean with its confidence interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.3f} [{self.low:+.3f}, {self.high:+.3f}]"


def compute_confidence_interval(values: pd.Series) -> Interval:
    """Returns the mean with Student's 95% interval, whose bounds are NaN for a single value."""
    margin = compute_margin_of_error(len(values), values.sem())
    return Interval(values.mean(), values.mean() - margin, values.mean() + margin)


def compute_margin_of_error(count: Any, standard_error: Any) -> Any:
    """Returns the half-width of Student's 95% interval for a mean of `count` values."""
    return stdtrit(count - 1, 0.975) * standard_error


def compute_welch_interval(values: pd.Series, baseline_values: pd.Series) -> Interval:
    """Estimates the difference between the means of two independent samples.

    Args:
      values: The first sample.
      baseline_values: The sample whose mean is subtracted.

    Returns:
      The difference with Welch's 95% interval, whose bounds are NaN if a sample has one value.
    """
    samples = (values, baseline_values)
    difference = values.mean() - baseline_values.mean()
    margin = math.sqrt(sum(sample.sem() ** 2 for sample in samples))
    if margin > 0:
        dof = margin**4 / sum(sample.sem() ** 4 / (len(sample) - 1) for sample in samples)
        margin = compute_margin_of_error(dof + 1, margin)
    return Interval(difference, difference - margin, difference + margin)


def format_mean_std(values: pd.Series) -> str:
    """Returns text such as `0.912 ± 0.004`, or only the mean for a single value."""
    if values.empty:
        return ""
    if len(values) == 1:
        return f"{values.mean():.3f}"
    return f"{values.mean():.3f} ± {values.std():.3f}"


def build_score_table(
    scores: pd.DataFrame,
    labels: Sequence[str],
    metrics: Sequence[str],
    published: PublishedScores = lambda settings: {},
) -> pd.DataFrame:
    """Tabulates each condition's scores beside the published ones.

    Args:
      scores: A tidy table with the columns `labels`, `seed`, `metric` and `value`.
      labels: The columns that identify a condition.
      metrics: The metrics to include, a column for each.
      published: Returns a condition's published scores, if it has any.

    Returns:
      A row for each condition, followed by rows for the published scores and the differences.
    """
    rows = []
    for label_values, group in scores.groupby(list(labels), sort=False):
        samples = {metric: group.loc[group["metric"] == metric, "value"] for metric in metrics}
        rows.append(
            dict(zip(labels, map(str, label_values), strict=True))
            | {"source": f"ours, n={group['seed'].nunique()}"}
            | {metric: format_mean_std(values) for metric, values in samples.items()}
        )
        references = published(group.iloc[0].to_dict())
        if shared_metrics := [metric for metric in metrics if metric in references]:
            paper_row, difference_row = {"source": "paper"}, {"source": "difference"}
            for metric in shared_metrics:
                paper_row[metric] = f"{references[metric]:.3f}"
                difference_row[metric] = f"{samples[metric].mean() - references[metric]:+.3f}"
            rows += [paper_row, difference_row]
    return pd.DataFrame(rows).fillna("")
