"""Tests the paper's claims as differences between conditions, paired by seed."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from situated_jax.reporting.summaries import Interval, compute_confidence_interval

PAPER_MODELS = ("srn", "asrn", "asrn_plus", "asrn_bck")


class Cell(NamedTuple):
    """A condition, identified by the three settings that the paper varies."""

    model: str
    scene_rate: float = 1.0
    events: str = "2"

    def __str__(self) -> str:
        scenes = "" if self.scene_rate == 1 else f" ({self.scene_rate:.0%} scenes)"
        return self.model + scenes + ("" if self.events == "2" else f" ({self.events} events)")


class Claim(NamedTuple):
    """In each pair, the first cell exceeds the second by more than `margin` on each metric."""

    text: str
    metrics: tuple[str, ...]
    pairs: list[tuple[Cell, Cell]]
    margin: float = 0.0


CLAIMS = (
    Claim(
        "A-SRN is worst",
        ("EV", "OBJ"),
        [(Cell(model), Cell("asrn")) for model in PAPER_MODELS if model != "asrn"],
    ),
    Claim("A-SRN⁺ improves on A-SRN", ("EV", "OBJ"), [(Cell("asrn_plus"), Cell("asrn"))]),
    Claim(
        "A-SRN_bck is best",
        ("EV", "OBJ"),
        [(Cell("asrn_bck"), Cell(model)) for model in PAPER_MODELS if model != "asrn_bck"],
    ),
    Claim(
        "Omitting half the training scenes improves A-SRN",
        ("EV", "OBJ"),
        [(Cell("asrn", 0.5), Cell("asrn"))],
    ),
    Claim(
        "Trained without scenes, gated models are more robust to them",
        ("EV", "OBJ"),
        [(Cell(model, 0), Cell("srn", 0)) for model in PAPER_MODELS if model != "srn"],
    ),
    Claim(
        "More events reduce anticipation",
        ("EVa1", "EVp1", "EVp2"),
        [(Cell(model), Cell(model, events="2-3")) for model in PAPER_MODELS],
    ),
    Claim(
        "More events reduce final accuracy by less than 0.01",
        ("EV", "OBJ"),
        [(Cell(model, events="2-3"), Cell(model)) for model in PAPER_MODELS],
        margin=-0.01,
    ),
)


def evaluate_claims(scores: pd.DataFrame) -> pd.DataFrame:
    """Returns a row for each claim that `scores` can test.

    That requires exactly one condition in each of the claim's cells, and two seeds in common.
    """
    groups = {Cell(*key): group for key, group in scores.groupby(list(Cell._fields))}
    tables = {
        cell: group.pivot(index="seed", columns="metric", values="value")
        for cell, group in groups.items()
        if not group.duplicated(["seed", "metric"]).any()
    }
    rows = []
    for claim in CLAIMS:
        intervals = dict(_iter_differences(claim, tables))
        if len(intervals) == len(claim.pairs) * len(claim.metrics):
            name, weakest = min(intervals.items(), key=lambda item: item[1].low)
            supported_count = sum(interval.low > claim.margin for interval in intervals.values())
            rows.append(
                {
                    "claim": claim.text,
                    "verdict": _classify_claim(claim, list(intervals.values())),
                    "supported": f"{supported_count} of {len(intervals)}",
                    "weakest comparison": name,
                    "difference [95%]": str(weakest),
                }
            )
    return pd.DataFrame(rows)


def _iter_differences(
    claim: Claim, tables: dict[Cell, pd.DataFrame]
) -> Iterator[tuple[str, Interval]]:
    for better, worse in claim.pairs:
        if better in tables and worse in tables:
            differences = (tables[better] - tables[worse]).reindex(columns=claim.metrics)
            for metric in claim.metrics:
                if differences[metric].count() > 1:
                    interval = compute_confidence_interval(differences[metric].dropna())
                    yield f"{metric}: {better} − {worse}", interval


def _classify_claim(claim: Claim, intervals: list[Interval]) -> str:
    if all(interval.low > claim.margin for interval in intervals):
        return "holds"
    is_refuted = any(interval.high < claim.margin for interval in intervals)
    return "does not hold" if is_refuted else "not shown"
