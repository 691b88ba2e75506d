"""Differences between the conditions of a sweep, with confidence intervals."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd

from situated_jax.errors import InputError
from situated_jax.reporting import summaries

UNSET = "default"  # the cell of a setting that is None, as for a model that ignores it


def compare_conditions(
    scores: pd.DataFrame, labels: Sequence[str], levels: Sequence[str] = ()
) -> pd.DataFrame:
    """Estimates each metric's difference from a baseline condition.

    One of `labels` is the factor, and its first level is the baseline. Conditions are compared if
    they agree in the other labels that vary within a level. The 95% interval is Student's on the
    per-seed differences if both conditions have the same seeds, and otherwise Welch's.

    Args:
      scores: A tidy table with the columns `labels`, `seed`, `metric` and `value`.
      labels: The columns that identify a condition. The first that varies is the default factor.
      levels: Two or more values of one label, baseline first, which make that label the factor.
        Each may be written `label=value`.

    Returns:
      A row for each pair of conditions and each metric that both have: the labels that they share,
      `comparison`, `metric`, `baseline`, `mean`, `difference`, `low`, `high`, `seeds` and, if
      other labels differ too, `also differs in`.

    Raises:
      InputError: `levels` are not values of one label, or no two conditions are comparable.
    """
    scores = scores.astype(dict.fromkeys(labels, str))
    varying = [label for label in labels if scores[label].nunique() > 1]
    if not varying:
        raise InputError("--compare needs two conditions, or two run directories")
    factor, (baseline_level, *other_levels) = _resolve_factor(scores, varying, levels)
    is_compared = scores[factor].isin([baseline_level, *other_levels])
    level_sizes = scores[is_compared].groupby(factor)[varying].nunique().max()
    strata = [label for label in varying if level_sizes[label] > 1]
    prefix = "" if factor in ("model", "folder") else f"{factor}="

    rows = []
    for level in other_levels:
        name = {"comparison": f"{prefix}{level} − {prefix}{baseline_level}"}
        sides = scores[scores[factor] == baseline_level], scores[scores[factor] == level]
        for stratum, baseline, other in _iter_comparable_pairs(*sides, strata):
            confounds = _describe_confounds(baseline, other, set(varying) - {factor, "folder"})
            rows += [stratum | name | row | confounds for row in _compare_metrics(baseline, other)]
    if not rows:
        raise InputError(
            f"--compare: no two conditions differ only in {factor} and have a metric in common"
        )
    return pd.DataFrame(rows)


def _resolve_factor(
    scores: pd.DataFrame, labels: Sequence[str], raw_levels: Sequence[str]
) -> tuple[str, list[str]]:
    """Returns the factor's column and the levels to compare."""
    levels_by_label = {label: list(scores[label].unique()) for label in labels}
    if not raw_levels:
        return labels[0], levels_by_label[labels[0]]
    matches = {}
    for label, valid_levels in levels_by_label.items():
        by_value = {_parse_level(level): level for level in valid_levels}
        values = [_parse_level(raw.strip().removeprefix(f"{label}=")) for raw in raw_levels]
        if len(set(values)) == len(values) > 1 and by_value.keys() >= set(values):
            matches[label] = [by_value[value] for value in values]
    flag = f"--compare={','.join(raw_levels)}"
    if len(matches) > 1:
        example = f"{next(iter(matches))}={raw_levels[0]}"
        raise InputError(f"{flag}: these are values of {' and '.join(matches)}; write {example},…")
    if not matches:
        choices = "; ".join(
            f"{name}: {', '.join(valid)}" for name, valid in levels_by_label.items()
        )
        raise InputError(f"{flag}: expected two or more values of one setting, from {choices}")
    return matches.popitem()


def _parse_level(text: str) -> float | str:
    """Makes `1` equal to `1.0`, `true` to `True`, and `runs/a/` to `runs/a`."""
    try:
        return float(text)
    except ValueError:
        return text.lower() if text.lower() in ("true", "false") else text.rstrip("/")


def _iter_comparable_pairs(
    baseline_scores: pd.DataFrame, other_scores: pd.DataFrame, strata: Sequence[str]
) -> Iterator[tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]]:
    """Yields the shared labels and both tables of each pair of conditions that agree in `strata`.

    `UNSET` agrees with every value of a setting, if it is that side's only value.
    """
    if not strata:
        yield {}, baseline_scores, other_scores
        return
    baselines, others = (
        list(scores.groupby(list(strata), sort=False)) for scores in (baseline_scores, other_scores)
    )
    is_unset_in_baseline, is_unset_in_other = (
        (scores[list(strata)] == UNSET).all() for scores in (baseline_scores, other_scores)
    )
    for (baseline_values, baseline), (other_values, other) in itertools.product(baselines, others):
        shared_labels = {
            label: value if is_unset_in_baseline[label] else baseline_value
            for label, baseline_value, value in zip(
                strata, baseline_values, other_values, strict=True
            )
            if baseline_value == value or is_unset_in_baseline[label] or is_unset_in_other[label]
        }
        if len(shared_labels) == len(strata):
            yield shared_labels, baseline, other


def _describe_confounds(
    baseline: pd.DataFrame, other: pd.DataFrame, labels: Collection[str]
) -> dict[str, str]:
    """Returns a cell that lists the `labels` in which two conditions differ, if there are any."""
    values = {label: (other[label].iloc[0], baseline[label].iloc[0]) for label in sorted(labels)}
    texts = [
        f"{label}: {value} against {baseline_value}"
        for label, (value, baseline_value) in values.items()
        if value != baseline_value
    ]
    return {"also differs in": "; ".join(texts)} if texts else {}


def _compare_metrics(baseline: pd.DataFrame, other: pd.DataFrame) -> Iterator[dict[str, Any]]:
    baseline_by_seed, other_by_seed = (
        side.pivot(index="seed", columns="metric", values="value") for side in (baseline, other)
    )
    for metric in other["metric"].unique():
        if metric not in baseline_by_seed:
            continue
        baseline_values, values = baseline_by_seed[metric].dropna(), other_by_seed[metric].dropna()
        if values.index.equals(baseline_values.index):
            interval = summaries.compute_confidence_interval(values - baseline_values)
            seeds = f"{len(values)} paired"
        else:
            interval = summaries.compute_welch_interval(values, baseline_values)
            seeds = f"{len(values)} and {len(baseline_values)}"
        yield {
            "metric": metric,
            "baseline": baseline_values.mean(),
            "mean": values.mean(),
            "difference": interval.mean,
            "low": interval.low,
            "high": interval.high,
            "seeds": seeds,
        }
