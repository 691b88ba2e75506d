"""python experiments/gaze/pilots.py DATA [--pilots=10] [--fits=3] [--simulations=1000]

Power from a pilot of a third of an experiment's participants, against the power that resampling
the other two thirds gives. The first `--fits` pilots also go through `gaze fit` and `--linking`.
"""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from situated_jax.gaze import statistics
from situated_jax.gaze.analysis import contrasts
from situated_jax.gaze.analysis.data import read_dataset
from situated_jax.gaze.analysis.effects import ContrastData
from situated_jax.gaze.experiment import Experiment
from situated_jax.gaze.fitting import validation
from situated_jax.gaze.fitting.config import FitConfig
from situated_jax.gaze.fitting.study import Study
from situated_jax.gaze.planning import simulation
from situated_jax.gaze.planning.pilot import build_pilot_plan
from situated_jax.gaze.planning.prediction import build_predicted_plan

SAMPLE_SIZES, ALPHA = (12, 24, 48), 0.05
# The directory or file, --area, --contrast, --window, and whether the model covers the materials.
EXPERIMENTS = [
    ("verb_anticipation_webcam", "target", "restrictive,neutral", (1000, 1650), True),
    ("verb_anticipation_50", "target", "restrictive,neutral", (1100, 1750), True),
    ("cohort_rhyme", "cohort,unrelated", None, (400, 900), True),
    ("cohort_webcam_100", "cohort,unrelated", None, (400, 900), True),
    ("verb_bias", "target_animal", "modifier,instrument", (1900, 3400), True),
    ("semantic_competitor_unnamed", "competitor,distractor1", "thematic", (500, 1700), False),
    ("ito2018_fixations.csv", "FixP", "Targ,Unr", (-800, 0), False),
]


def select_participants(data: ContrastData, participants: np.ndarray) -> ContrastData:
    rows = np.isin(data.participants, participants)
    fields = {
        name: getattr(data, name)[rows] for name in ("items", "terms", "outcomes", "window_means")
    }
    return dataclasses.replace(
        data, participants=pd.factorize(data.participants[rows])[0], **fields
    )


def resample_power(
    data: ContrastData, size: int, count: int, rng: np.random.Generator, *, resample_items: bool
) -> float:
    """Resamples participants within their lists and, optionally, items within their terms."""
    grouping, term_count = data.design.participants, len(data.design.weights)
    keys = pd.Series(data.window_means[:, 0]).groupby(
        [data.participants, data.items * term_count + data.terms]
    )
    table = keys.mean().unstack()
    items, terms = np.divmod(table.columns.to_numpy(), term_count)
    lists = [grouping.unit_ids[grouping.lists == index] for index in np.unique(grouping.lists)]
    slot_lists = [lists[slot % len(lists)] for slot in range(size)]
    slots, cells = np.nonzero([table.loc[members].notna().any() for members in slot_lists])
    participants = np.stack([rng.choice(members, count) for members in slot_lists])
    columns = np.tile(np.arange(len(items))[:, None], count)
    for term in range(term_count) if resample_items else ():
        columns[terms == term] = rng.choice(
            np.flatnonzero(terms == term), columns[terms == term].shape
        )
    design = statistics.build_design(slots, items[cells], terms[cells], data.design.weights)
    results = statistics.run_tests(table.to_numpy()[participants[slots], columns[cells]], design)
    return np.mean(results.p_values[design.primary_test] < ALPHA)


def build_fitted_plan(
    study: Study, participants: np.ndarray, contrast: contrasts.Contrast, window: tuple[int, int]
) -> simulation.Plan:
    """Fits the linking rule to some participants, as `gaze fit` and `gaze power --linking` do."""
    recordings = study.recordings
    rows = np.isin(recordings.participants, participants)
    fields = ("participants", "trials", "looks", "is_tracked")
    recordings = recordings._replace(**{name: getattr(recordings, name)[rows] for name in fields})
    study = study._replace(
        recordings=recordings, observed=study.observed._replace(counts=recordings.count_looks())
    )
    linking = study.build_linking(
        validation.fit_rule(study.observed, study.initial_linking.rule), None
    )
    # The sheet has no lists, so each participant is given as many trials as the real ones had.
    plan = build_predicted_plan(
        study.stimuli,
        linking,
        validation.predict(linking.rule, study.observed),
        study.timeline.get_window_mask(window),
        contrast,
    )
    terms = contrast.assign_terms(study.stimuli.design)[recordings.trials]
    has_areas = np.all([study.stimuli.areas[name].any(axis=1) for name in contrast.areas], axis=0)
    trial_count = ((terms != contrasts.NO_TERM) & has_areas[recordings.trials]).sum() / len(
        participants
    )
    ratio = trial_count / plan.lists.sum(axis=1).mean()
    repeat_count = int(np.ceil(ratio - 0.1))
    return plan._replace(
        lists=plan.lists * repeat_count, trackloss=max(1 - ratio / repeat_count, 0)
    )


def iter_powers(
    path: Path,
    area: str,
    contrast_text: str | None,
    window: tuple[int, int],
    has_model: bool,
    options: argparse.Namespace,
) -> Iterator[dict[str, object]]:
    """Yields the estimated and the resampled power for each pilot and sample size."""
    people, trials = (
        (next(path.glob("looks.csv*")), path / "trials.csv") if path.is_dir() else (path, None)
    )
    config, rng, study = FitConfig(), np.random.default_rng(0), None
    dataset = read_dataset(people, trials, config, 50)
    observations = dataset.observations
    levels = contrasts.list_levels(observations, dataset.stimuli)
    contrast = contrasts.parse_contrast(area, contrast_text, observations.areas, *levels)
    data = ContrastData.select(observations, contrast, observations.get_window_mask(window))
    if has_model and options.fits:
        study = Study.read(Experiment.read(trials, config, with_fillers=True), people, config)
    for index in range(options.pilots):
        participant_count = data.participants.max() + 1
        pilot, others = np.split(rng.permutation(participant_count), [participant_count // 3])
        reference = select_participants(data, others)
        effect = statistics.estimate_contrast(
            reference.window_means, reference.design.participants
        ).effect.item()
        plans = {"people": build_pilot_plan(select_participants(data, pilot))}
        if study and index < options.fits:
            plans["linking"] = build_fitted_plan(study, pilot, contrast, window)
        plans |= {
            f"{name}, effect": simulation.transform_effect(plan, 0, effect)
            for name, plan in plans.items()
        }
        for size in SAMPLE_SIZES:
            row = {"experiment": path.stem, "participants": size}
            for name, resample_items in (
                ("fixed items", False),
                ("resampled", data.design.items.is_between),
            ):
                row[name] = resample_power(
                    reference, size, options.simulations, rng, resample_items=resample_items
                )
            for name, plan in plans.items():
                row[name] = simulation.simulate_power(
                    plan, size, alpha=ALPHA, simulation_count=options.simulations, seed=index
                )["power"]
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    for name, default in (("pilots", 10), ("fits", 3), ("simulations", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    powers = pd.DataFrame(
        row
        for name, *arguments in EXPERIMENTS
        if (options.data / name).exists()
        for row in iter_powers(options.data / name, *arguments, options)
    ).set_index(["experiment", "participants"])
    errors = powers.drop(columns=["fixed items", "resampled"]).sub(
        powers["resampled"].to_numpy(), axis=0
    )
    print(
        "Mean power:",
        powers.groupby(level=[0, 1], sort=False).mean().to_markdown(floatfmt=".2f"),
        sep="\n",
    )
    for title, table in (
        ("Absolute error of one pilot", errors.abs()),
        (
            "Absolute error of the mean over pilots",
            errors.groupby(level=[0, 1], sort=False).mean().abs(),
        ),
    ):
        by_experiment = table.groupby(level=0, sort=False).mean()
        by_experiment.loc["mean"] = by_experiment.mean()
        print(f"{title}:", by_experiment.to_markdown(floatfmt=".3f"), sep="\n")


if __name__ == "__main__":
    main()
