"""The caption listener's tables and figure."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from situated_jax.grounding.caption.evaluate import DIRECTIONS
from situated_jax.reporting import plots, summaries
from situated_jax.reporting.report import Plot, Table

SPATIAL_METRICS = ("before", "after", "before_shuffled", "after_shuffled", "effect")


def build_sections(
    scores: pd.DataFrame, labels: Sequence[str], details: dict[str, Any]
) -> Iterator[Table | Plot]:
    """Builds the report's sections.

    Args:
      scores: A row per run and metric.
      labels: The columns that distinguish the conditions.
      details: The `Outcome.details` of one run.

    Yields:
      The accuracy table, a table per spatial word, and the plot of accuracy against distance.
    """
    baselines = pd.DataFrame(
        {"model": name.replace("_", " "), "source": "baseline", "accuracy": f"{value:.3f}"}
        for name, value in details["baselines"].items()
    )
    coverage = "; ".join(f"{name}, {value:.1%}" for name, value in details["coverage"].items())
    accuracies = summaries.build_score_table(scores, labels, ["accuracy"])
    yield Table(
        "Anticipating the next object",
        "Accuracy one word before each mention in the test split, among two or more categories "
        f"not yet named. In that split: {coverage}.",
        pd.concat([accuracies, baselines]).fillna(""),
    )
    for name in (name for name in DIRECTIONS if name in details["counts"]):
        rows = scores.assign(metric=scores["metric"].str.removeprefix(f"{name}_"))
        yield Table(
            f"Attention around “{name.replace('_', ' ')}”",
            f"In {details['counts'][name]:,} cases, the proportion of attention on objects in that "
            "direction from the last one named. The effect is its rise, minus its rise with "
            "shuffled positions.",
            summaries.build_score_table(rows, labels, SPATIAL_METRICS),
        )
    rows = scores[scores["metric"].str.startswith("accuracy")]
    distances = rows["metric"].str.extract(r"(\d+)")[0].fillna("1")  # "accuracy" alone is 1
    rows = rows.assign(metric="accuracy", **{"words before the mention": distances})
    figure = plots.plot_sweep("words before the mention", rows, labels)
    yield Plot("Accuracy against distance", "Means and standard deviations.", "distance", figure)
