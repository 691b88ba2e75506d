"""python experiments/grounding/scene_gaze.py DATA fit [LINKING_OUTPUT]
python experiments/grounding/scene_gaze.py DATA feedback WORKDIR [SEED_COUNT]

`fit` fits the linking rule on RefCOCO-Gaze's training split, with the prior alone, with the named
category, and with the bundled referent listener, and scores each on its validation split. The last
rule is the bundled gaze/linking/scene.json.

`feedback` scores the listeners of feedback.flags on the validation split, under that bundled rule.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from situated_jax.gaze.experiment import Experiment
from situated_jax.gaze.fitting import likelihood, scores, validation
from situated_jax.gaze.fitting.config import FitConfig
from situated_jax.gaze.fitting.likelihood import Observed
from situated_jax.gaze.fitting.study import Study
from situated_jax.gaze.linking.rule import Rule
from situated_jax.gaze.listener import referent
from situated_jax.grounding.referent.export import load_run
from situated_jax.io.outputs import write_output
from situated_jax.reporting.summaries import compute_welch_interval, format_mean_std

CONFIG = FitConfig(screen="1680,1050", linking="scene")
TRIAL_COLUMNS = ["trial", "item", "sentence", "scene", "onsets", "end", "target", "boxes"]
END_MS = 3000  # recordings end at the button press, so later samples are only of slow trials
OBJECT_COUNT_LIMITS = (8, 18)  # trials are fitted in groups, to save padding
FIXATION_MS = 270  # fixed, so that simulated fixations have the duration of real ones
INITIAL_RULE = Rule(dict.fromkeys(referent.CUE_NAMES, 0.5), 200, FIXATION_MS, lag_ms=0, noise=0.01)
CUES_BY_MODEL = {
    "prior": referent.PRIOR_CUE_NAMES,
    "named category": referent.NAMING_CUE_NAMES,
    "referent listener": referent.CUE_NAMES,
}


def read_study(data_directory: str, *splits: str) -> Study:
    directories = [Path(data_directory, f"gaze/refcoco_gaze_{split}") for split in splits]
    trials, looks = (
        pd.concat(pd.read_csv(directory / name, keep_default_na=False) for directory in directories)
        for name in ("trials.csv", "looks.csv.gz")
    )
    looks = looks.loc[looks["time_ms"] < END_MS, ["participant", "trial", "time_ms", "object"]]
    experiment = Experiment.read(trials[TRIAL_COLUMNS].reset_index(drop=True), CONFIG, False)
    return Study.read(experiment, looks.reset_index(drop=True), CONFIG)


def split_by_object_count(observed: Observed) -> list[Observed]:
    object_counts = observed.evidence.is_present.sum(axis=1)
    group_indices = np.searchsorted(OBJECT_COUNT_LIMITS, object_counts)
    is_early, groups = observed.times < END_MS, []
    for mask in (group_indices == index for index in np.unique(group_indices)):
        size = object_counts[mask].max()
        cues, is_present, counts, is_coded = jax.tree.map(
            lambda array, mask=mask, size=size: array[mask][..., :size],
            (*observed.evidence[1:], observed.counts[:, is_early], observed.is_coded),
        )
        evidence = type(observed.evidence)(observed.evidence.onsets[mask], cues, is_present)
        groups.append(Observed(evidence, observed.times[is_early], counts, is_coded))
    return groups


def fit_cues(groups: Sequence[Observed], cue_names: Sequence[str]) -> Rule:
    excluded = [name for name in referent.CUE_NAMES if name not in cue_names]
    rule = INITIAL_RULE._replace(weights=INITIAL_RULE.weights | dict.fromkeys(excluded, 0.0))
    fixed = [*excluded, "fixation_ms", "lag_ms", "noise"]
    return likelihood.fit_rules(groups, [rule] * len(groups), fixed)[0]


def score_proportions(study: Study, predicted: np.ndarray) -> dict[str, float]:
    """Returns bits per look, and the correlation of looks at the target over items and words."""
    stimuli, counts, times = study.stimuli, study.observed.counts, study.timeline.times
    is_target = stimuli.areas["target"][:, None]
    is_in_word = (stimuli.edges[:, :-1, None] <= times) & (times < stimuli.edges[:, 1:, None])
    totals, observed, expected = (
        np.einsum("iwt,ito->iw", is_in_word, array)
        for array in (counts, counts * is_target, predicted * is_target * counts.sum(2)[..., None])
    )
    proportions = (array[totals > 0] / totals[totals > 0] for array in (observed, expected))
    return {"bits": scores.compute_bits(counts, predicted), "r": np.corrcoef(*proportions)[0, 1]}


def fit_linking(data_directory: str, linking_output: str | None = None) -> None:
    train, test = read_study(data_directory, "train1", "train2"), read_study(data_directory, "val")
    groups = split_by_object_count(train.observed)
    rules = {"chance": INITIAL_RULE._replace(weights=dict.fromkeys(referent.CUE_NAMES, 0.0))}
    rules |= {name: fit_cues(groups, cue_names) for name, cue_names in CUES_BY_MODEL.items()}
    predictions = {name: validation.predict(rule, test.observed) for name, rule in rules.items()}
    rows = {name: score_proportions(test, predicted) for name, predicted in predictions.items()}
    print(pd.DataFrame(rows).T.round(3).to_markdown())

    counts = test.observed.counts
    log_ratios = np.log2(predictions["referent listener"] + 1e-9)
    log_ratios -= np.log2(predictions["named category"] + 1e-9)
    gains, totals = (counts * log_ratios).sum(axis=(1, 2)), counts.sum(axis=(1, 2))
    samples = np.random.default_rng(0).integers(len(gains), size=(2000, len(gains)))
    low, high = np.percentile(gains[samples].sum(axis=1) / totals[samples].sum(axis=1), [2.5, 97.5])
    print(f"Gain: {gains.sum() / totals.sum():.3f} [{low:.3f}, {high:.3f}], by bootstrap of trials")
    if linking_output:
        write_output(
            linking_output, train.build_linking(rules["referent listener"], None).to_json()
        )


def compare_feedback(data_directory: str, workdir: str, seed_count: str = "5") -> None:
    study, rows = read_study(data_directory, "val"), []
    for feedback, seed in np.ndindex(2, int(seed_count)):
        listener = load_run(workdir, feedback=bool(feedback), seed=seed)
        evidence = referent.compute_evidence(study.stimuli, listener)
        observed = study.observed._replace(evidence=evidence)
        predicted = validation.predict(study.initial_linking.rule, observed)
        metrics = score_proportions(study, predicted).items()
        rows += [(bool(feedback), f"gaze/{name}", value) for name, value in metrics]
    columns = ["feedback", "metric", "value"]
    results = pd.read_csv(Path(workdir, "results.csv"))[columns]
    results = pd.concat(
        [results[results["metric"].str.match("test")], pd.DataFrame(rows, None, columns)]
    )
    for metric, group in results.groupby("metric"):
        with_feedback, without = (
            group["value"][group["feedback"] == flag] for flag in (True, False)
        )
        difference = compute_welch_interval(with_feedback, without)
        print(
            metric, format_mean_std(with_feedback), format_mean_std(without), difference, sep=" | "
        )


def main(data_directory: str, command: str, *arguments: str) -> None:
    {"fit": fit_linking, "feedback": compare_feedback}[command](data_directory, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
