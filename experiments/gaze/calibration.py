"""python experiments/gaze/calibration.py [DATA] [--simulations=2000]

Type I error rates of the tests of `gaze analyze`: on simulated fixations in each design and, with
DATA, on laboratory recordings whose condition labels are permuted.
"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from situated_jax.gaze import statistics
from situated_jax.gaze.analysis import clusters
from situated_jax.gaze.analysis.config import AnalyzeConfig
from situated_jax.gaze.analysis.contrasts import Contrast, Term
from situated_jax.gaze.analysis.data import read_dataset
from situated_jax.gaze.analysis.effects import compute_window_means
from situated_jax.gaze.analysis.observations import index_labels

ALPHA = 0.05
ITEM_COUNT, BIN_COUNT, PERMUTATION_COUNT = 24, 20, 500
SHIFT_PROBABILITY = 0.17  # per 50 ms, so a fixation lasts about 300 ms
PARTICIPANT_STD, ITEM_STD, LOST_PROPORTION = 0.35, 0.65, 0.05  # the first two are of log odds
# Each design's term count, and the term of participant p and item i.
DESIGNS = {
    "within": (2, lambda p, i: (p + i) % 2),
    "between participants": (2, lambda p, i: p % 2),
    "between items": (2, lambda p, i: i % 2),
    "2 × 2 within": (4, lambda p, i: (p + i) % 4),
    "2 × 2 mixed": (4, lambda p, i: p % 2 * 2 + (p // 2 + i) % 2),
    "two areas": (1, lambda p, i: 0 * p),
}
# The recordings, the sheet, the area and the window.
RECORDINGS = {
    "Ito et al.": ("ito2018_fixations.csv", None, "FixP", (-800, 0)),
    "verb_anticipation_50": (
        *("verb_anticipation_50/looks.csv.gz", "verb_anticipation_50/trials.csv"),
        *("target", (1200, 2200)),
    ),
}


def simulate_outcomes(
    has_two_areas: bool, participant_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns Markov fixations with no effect. The target's probability rises over time."""
    log_odds = np.linspace(-1.5, 0.5, BIN_COUNT) + rng.normal(0, ITEM_STD, (ITEM_COUNT, 1))
    log_odds = log_odds + rng.normal(0, PARTICIPANT_STD, (participant_count, 1, 1))
    outcomes = (rng.logistic(size=log_odds.shape) < log_odds).astype(float)
    if has_two_areas:
        outcomes *= rng.choice([-1, 1], log_odds.shape)
    is_shift = rng.random(log_odds.shape) < SHIFT_PROBABILITY
    last_shifts = np.maximum.accumulate(is_shift * np.arange(BIN_COUNT), axis=-1)
    outcomes = np.take_along_axis(outcomes, last_shifts, axis=-1)
    outcomes[rng.random(outcomes.shape[:2]) < LOST_PROPORTION] = np.nan
    return outcomes


def read_outcomes(
    directory: Path, people: str, trials: str | None, area: str, window: tuple[int, int]
) -> np.ndarray:
    """Returns recorded proportions by participant, item and bin."""
    sheet = directory / trials if trials else None
    observations = read_dataset(directory / people, sheet, AnalyzeConfig(), 50).observations
    proportions = observations.compute_area(area)[:, observations.get_window_mask(window)]
    indices = [index_labels(observations.labels, [name]) for name in ("participant", "item")]
    outcomes = np.full((*(index.max() + 1 for index in indices), proportions.shape[1]), np.nan)
    outcomes[*indices] = proportions
    return outcomes


def permute_outcomes(
    outcomes: np.ndarray, participant_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws participants and shuffles items, which gives every trial a new condition label."""
    return rng.permutation(rng.permutation(outcomes)[:participant_count], axis=1)


def estimate_rates(
    design_name: str,
    sample_outcomes: Callable[..., np.ndarray],
    participant_count: int,
    count: int,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Returns each test's rejection rate. A significant cluster gives a divergence point."""
    term_count, assign_term = DESIGNS[design_name]
    shape = sample_outcomes(participant_count, rng).shape
    participants, items = np.indices(shape[:2]).reshape(2, -1)
    weights = Contrast(("area",), (Term(),) * term_count).weights
    design = statistics.build_design(participants, items, assign_term(participants, items), weights)
    grouping = design.items if design.permutation_unit == "item" else design.participants
    means, cluster_count = [], 0
    for _ in range(count):
        outcomes = sample_outcomes(participant_count, rng).reshape(-1, shape[2])
        means.append(compute_window_means(outcomes, np.ones(shape[2], bool)))
        scores = statistics.compute_scores(outcomes, grouping)
        result = clusters.find_clusters(scores, grouping, PERMUTATION_COUNT, rng)
        cluster_count += any(cluster.p_value <= ALPHA for cluster in result)
    p_values = statistics.run_tests(np.stack(means, axis=1), design).p_values
    rates = {test: np.mean(p < ALPHA) for test, p in p_values.items() if test != "both"}
    return {"p": rates[design.primary_test], "cluster": cluster_count / count, **rates}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--simulations", type=int, default=2000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    cases = [
        ("simulated", x, functools.partial(simulate_outcomes, x == "two areas")) for x in DESIGNS
    ]
    for name, arguments in RECORDINGS.items() if options.data else ():
        sample = functools.partial(permute_outcomes, read_outcomes(options.data, *arguments))
        cases += [(name, design, sample) for design in list(DESIGNS)[:3]]
    rows = (
        {"data": name, "design": design, "participants": size}
        | estimate_rates(design, sample, size, options.simulations, rng)
        for name, design, sample in cases
        for size in (8, 24)
    )
    print(pd.DataFrame(rows).to_markdown(index=False, floatfmt=".3f"))


if __name__ == "__main__":
    main()
