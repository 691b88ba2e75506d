"""The referent listener's tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from situated_jax.reporting import summaries
from situated_jax.reporting.report import Table

METRICS = ("accuracy", "anticipation", "calibration_error")
CAPTION = (
    "{count:,} human expressions, with the given boxes and categories. Accuracy and the expected "
    "calibration error are after the last word; anticipation is the accuracy after earlier words."
)


def build_sections(
    scores: pd.DataFrame, labels: Sequence[str], details: dict[str, Any]
) -> Iterator[Table]:
    """Builds the report's sections.

    Args:
      scores: A row per run and metric.
      labels: The columns that distinguish the conditions.
      details: The `Outcome.details` of one run.

    Yields:
      A table for each test or validation set, with its baselines.
    """
    for name, count in details["counts"].items():
        rows = scores[scores["metric"].isin([f"{name}/{metric}" for metric in METRICS])]
        rows = rows.assign(metric=rows["metric"].str.removeprefix(f"{name}/"))
        metrics = [metric for metric in METRICS if metric in set(rows["metric"])]
        baselines = pd.DataFrame(
            {"model": rule.replace("_", " "), "source": "baseline", "accuracy": f"{value:.3f}"}
            for rule, value in details["baselines"][name].items()
        )
        cells = pd.concat([summaries.build_score_table(rows, labels, metrics), baselines])
        yield Table(f"Referents: {name}", CAPTION.format(count=count), cells.fillna(""))
