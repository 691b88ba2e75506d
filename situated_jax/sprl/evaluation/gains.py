"""The gain from each of the paper's steps, with a paired bootstrap interval."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from situated_jax.io.paths import NO_FILE
from situated_jax.reporting.summaries import Interval
from situated_jax.runs import RunFolder
from situated_jax.sprl.evaluation.matching import ITEMS, compute_metrics

STEPS = ("embedding", "select", "tune_f1")
RESAMPLES = 2000
RESAMPLE_BATCH_SIZE = 100


def _compute_main_score(totals: np.ndarray) -> np.ndarray:
    """Returns triplet F1 or, for a model without triplets, the mean F1 of the three roles."""
    f1 = compute_metrics(totals)[..., -1]
    has_triplets = f1.shape[-1] == len(ITEMS)
    return f1[..., ITEMS.index("triplet")] if has_triplets else f1.mean(axis=-1)


def resample(counts: np.ndarray) -> np.ndarray:
    """Returns the mean score over seeds, followed by its bootstrap resamples of lines and seeds.

    `counts` has the axes (seed, line, item, 3). Conditions of equal size get the same resamples, so
    their differences are paired.
    """
    seeds, lines = counts.shape[:2]
    rng = np.random.default_rng(0)
    scores = [_compute_main_score(counts.sum(axis=1)).mean(keepdims=True)]
    for _ in range(RESAMPLES // RESAMPLE_BATCH_SIZE):
        # A resample is a weight for each line and each seed.
        by_line = rng.multinomial(lines, np.full(lines, 1 / lines), RESAMPLE_BATCH_SIZE).astype(
            float
        )
        by_seed = rng.multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLE_BATCH_SIZE)
        scores.append(
            (_compute_main_score(np.tensordot(by_line, counts, (1, 1))) * by_seed).mean(axis=1)
        )
    return np.concatenate(scores)


def compute_gain(resampled: np.ndarray, baseline: np.ndarray) -> Interval:
    """Returns the difference between two results of `resample`, with its 95% interval."""
    differences = resampled - baseline
    return Interval(differences[0], *np.quantile(differences[1:], [0.025, 0.975]))


def build_table(directories: Sequence[RunFolder], labels: Sequence[str]) -> pd.DataFrame:
    """Returns a row for each pair of conditions that differ in one step and have equal seeds."""
    conditions = []
    for directory in directories:
        for name, runs in itertools.groupby(
            directory.list_finished_runs(), lambda run: run.condition
        ):
            counts = np.array(
                [details for run in runs if (details := directory.read_record(run).details)]
            )
            if counts.ndim > 1:  # without spaCy there are none
                conditions.append(
                    (directory.manifest.conditions[name], len(counts), resample(counts))
                )
    rows = []
    for (old, seeds, before), (new, other_seeds, after) in itertools.combinations(conditions, 2):
        changed = [name for name, value in new.identity.items() if old.identity.get(name) != value]
        if seeds == other_seeds and len(changed) == 1 and (step := changed[0]) in STEPS:
            if new.settings[step] in (NO_FILE, 0):
                old, new, before, after = new, old, after, before
            rows.append(
                {name: str(new.settings[name]) for name in labels if name != "folder"}
                | {
                    "against": f"{step}={old.settings[step]}",
                    "gain [95%]": str(compute_gain(after, before)),
                }
            )
    return pd.DataFrame(rows)
