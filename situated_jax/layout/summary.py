"""Scores by group, for --summary."""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from situated_jax.coco.detection_fields import parse_record
from situated_jax.errors import InputError, format_suggestion
from situated_jax.io.records import Record
from situated_jax.layout.checking import DECIMALS
from situated_jax.layout.geometry import compute_iou

ALL_ROWS = "all"  # as the column, puts all statements in one group
Z_95 = NormalDist().inv_cdf(0.975)


def get_groups(rows: Sequence[Mapping[str, Any]], column: str) -> list[Any]:
    """Extracts the column to group by.

    Args:
      rows: The statements' fields.
      column: A field name in any case, or "all".

    Returns:
      Each row's value, or None where it has none.

    Raises:
      InputError: No row has the column.
    """
    names = {name.lower(): name for row in rows for name in row}
    if (name := names.get(str(column).lower())) is None:
        if column == ALL_ROWS:
            return [ALL_ROWS] * len(rows)
        hint = (
            format_suggestion(str(column), names.values()) or f"; use one, or --summary={ALL_ROWS}"
        )
        raise InputError(f"--summary={column}: the statements have no such column{hint}")
    values = (row.get(name) for row in rows)
    return [str(value) if isinstance(value, list | dict) else value for value in values]


def score_statement(fields: Mapping[str, Any], result: Mapping[str, Any]) -> bool:
    """Thresholds a result of `check`.

    Args:
      fields: The statement's fields, which are not used.
      result: A result that is not null.

    Returns:
      Whether its probability is above 0.5.
    """
    return result["probability"] > 0.5


def score_referent(fields: Mapping[str, Any], result: Mapping[str, Any]) -> bool:
    """Scores a result of `find`.

    Args:
      fields: The phrase's fields. `bbox`, if present, is the correct box as x, y, width and height.
      result: A result that is not null.

    Returns:
      Whether its IoU with `bbox` is above 0.5 or, without a `bbox`, its probability is.
    """
    if fields.get("bbox") is None or not len(fields["bbox"]):
        return score_statement(fields, result)
    (expected,) = parse_record({"image": "-", "label": "-", "bbox": fields["bbox"]}, "xywh")
    return bool(compute_iou(np.array([expected.box]), np.array([result["box"]]))[0] > 0.5)


def summarize_results(
    groups: Sequence[Any],
    records: Sequence[Record],
    results: Iterable[Mapping[str, Any]],
    is_true: Callable[[Mapping[str, Any], Mapping[str, Any]], bool],
) -> list[dict[str, Any]]:
    """Scores each group by the proportion of its answered statements that are judged true.

    Args:
      groups: Each statement's group.
      records: The statements. Images of the same prompt form a cluster.
      results: The results of `check` or `find`.
      is_true: `score_statement` or `score_referent`.

    Returns:
      For each group in order of appearance: the "group", its "score" with a 95% interval from
      "low" to "high", and the counts of "statements", "true", "null" and "unchecked".
    """
    members = collections.defaultdict(list)
    for group, record, result in zip(groups, records, results, strict=True):
        members[group].append((record, result))
    summaries = []
    for group, rows in members.items():
        answered = [
            (record.text, is_true(record.fields, result))
            for record, result in rows
            if result["probability"] is not None
        ]
        values = _estimate_proportion(answered) if answered else (None,) * 3
        summaries.append(
            {"group": group}
            | dict(zip(("score", "low", "high"), values, strict=True))
            | {
                "statements": len(rows),
                "true": sum(outcome for _, outcome in answered),
                "null": len(rows) - len(answered),
                "unchecked": sum(bool(row.get("unchecked")) for _, row in rows),
            }
        )
    return summaries


def _estimate_proportion(outcomes: Sequence[tuple[str, bool]]) -> tuple[float, ...]:
    """Returns the mean and Wilson's interval, with the sample size divided by the design effect."""
    sentences, values = zip(*outcomes, strict=True)
    count, mean = float(len(values)), float(np.mean(values))
    clusters = np.unique(sentences, return_inverse=True)[1]
    if clusters.max() > 0:
        cluster_variance = (np.bincount(clusters, np.subtract(values, mean)) ** 2).sum()
        # Without any variance, the images of a prompt are taken to be perfectly correlated.
        design_effect = (
            cluster_variance / (count * mean * (1 - mean))
            if 0 < mean < 1
            else count / (clusters.max() + 1)
        )
        count /= max(1, design_effect)
    centre = (count * mean + Z_95**2 / 2) / (count + Z_95**2)
    margin = Z_95 * np.sqrt(count * mean * (1 - mean) + Z_95**2 / 4) / (count + Z_95**2)
    return tuple(
        round(float(np.clip(value, 0, 1)), DECIMALS)
        for value in (mean, centre - margin, centre + margin)
    )
