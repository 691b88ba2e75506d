"""The public experiments behind the bundled parameters and docs/gaze-results.md.

DATA is a directory with one subdirectory for each experiment, as that page describes.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize

from situated_jax.gaze.config import LANGUAGE_MODEL
from situated_jax.gaze.experiment import Experiment
from situated_jax.gaze.fitting import likelihood
from situated_jax.gaze.fitting.config import FitConfig
from situated_jax.gaze.fitting.likelihood import Observed
from situated_jax.gaze.fitting.study import Study
from situated_jax.gaze.linking import timeline
from situated_jax.gaze.linking.parameters import Linking, ListenerParameters, Tracker
from situated_jax.gaze.linking.rule import Evidence, Rule
from situated_jax.gaze.listener import cues, language
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import Stimuli, read_stimuli

# Experiments in one group share items, so they are left out together.
GROUPS = {
    "verb_anticipation_50": "anticipation",
    "verb_anticipation_webcam": "anticipation",
    "cohort_webcam_100": "cohort",
    "cohort_rhyme": "cohort",
    "verb_bias": "verb bias",
    "verb_bias_lab": "verb bias",
    "negation_nothing": "negation",
    "semantic_competitor_unnamed": "semantic",
    "allopenna": "allopenna",
    "contrast_adjectives": "contrast",
    "gradable_adjectives": "gradable",
}
WEBCAM = ("verb_anticipation_webcam", "cohort_webcam_100", "cohort_rhyme", "verb_bias")
# The fixations of these come 300 to 400 ms earlier or later than the others' of their tracker type.
UNCERTAIN_CLOCKS = ("verb_anticipation_webcam", "semantic_competitor_unnamed")
# Earlier samples are scored but not fitted: the agent's picture appears at the sentence's onset,
# and attracts gaze before any word can.
FIT_START_MS = {"verb_anticipation_50": 700}
# The initial value and prior mean of every fit, so that none depends on the bundled parameters.
NEUTRAL = Linking(
    listener=ListenerParameters(dict.fromkeys(cues.CUE_NAMES, 1.0), 200, 300),
    tracker=Tracker(100, 0.3),
)
SEMANTIC, SEMANTIC_WINDOW = "semantic_competitor_unnamed", (500, 1700)
LAB_NOISE = 0.05  # the prior mean
# Each experiment's counts are scaled to one of these totals, so that the largest does not dominate.
TIME_COURSE_SAMPLE_COUNT, WINDOW_MEAN_SAMPLE_COUNT = 50_000, 10_000
# The means of Allopenna et al. come without items, so these sets substitute for them.
COHORT_SETS = (
    "beaker; beetle; speaker; carriage",
    "carrot; carriage; parrot; nickel",
    "candle; candy; handle; dollar",
    "pickle; picture; nickel; speaker",
    "paddle; padlock; saddle; dollar",
    "dollar; dolphin; collar; beaker",
)
UNRELATED_OFFSETS = {"distractor1": 7, "distractor2": 17}
VERB_BIAS_AREAS = ("target_animal", "target_instrument", "other_animal", "other_instrument")
ANIMAL_INDEX, INSTRUMENT_INDEX = 2, 5  # in "Bop the elephant with the napkin"
ADJECTIVE_INDEX = 3  # in "Click on the small backpack"


class Dataset(NamedTuple):
    """An experiment that enters the fit. Only those with participants' samples have a study."""

    stimuli: Stimuli
    observed: Observed
    study: Study | None = None


def compute_evidence(stimuli: Stimuli) -> Evidence:
    """Runs the language listener on `stimuli`, with the default language model."""
    return language.interpret_trials(stimuli, language.load_language_model(LANGUAGE_MODEL)).evidence


def read_study(data_directory: Path, name: str) -> Study:
    """Reads the experiment `name` in `data_directory`, with its participants' samples."""
    trials = read_trials(data_directory, name)
    looks = pd.read_csv(next((data_directory / name).glob("looks.csv*")), keep_default_na=False)
    if name == "negation_nothing":
        looks = looks[looks["group"] == "adult"]
    if name == "semantic_competitor_unnamed":
        trials, looks = _substitute_competitors(trials, looks)
    config, looks = (
        FitConfig(),
        looks[["participant", "trial", "time_ms", "object", *_list_repeat_columns(looks)]],
    )
    return Study.read(Experiment(config, read_stimuli(trials, config), NEUTRAL), looks, config)


def read_trials(data_directory: Path, name: str) -> pd.DataFrame:
    """Reads the trial table of the experiment `name` in `data_directory` as text."""
    return pd.read_csv(data_directory / name / "trials.csv", dtype=str, keep_default_na=False)


def read_datasets(data_directory: Path) -> dict[str, Dataset]:
    """Reads every experiment of `GROUPS` from `data_directory`."""
    summary_readers = {
        "verb_bias_lab": _read_verb_bias_lab,
        "allopenna": _read_allopenna,
        "contrast_adjectives": _read_contrast_adjectives,
        "gradable_adjectives": _read_gradable_adjectives,
    }
    datasets = {}
    for name in GROUPS:
        if name in summary_readers:
            summary = pd.read_csv(data_directory / name / "summary.csv")
            datasets[name] = summary_readers[name](data_directory, summary)
        else:
            study = read_study(data_directory, name)
            datasets[name] = Dataset(study.stimuli, study.observed, study)
    return datasets


def fit_jointly(
    datasets: Mapping[str, Dataset], left_out: str | None = None, without: Collection[str] = ()
) -> dict[str, Rule]:
    """Fits one listener to all experiments, and one tracker to each.

    Args:
      datasets: The experiments.
      left_out: The group whose data are excluded.
      without: The cues whose weights are fixed at 0.

    Returns:
      Each experiment's rule, and the rules "lab" and "webcam". Those have the mean tracker of
      the included experiments of their type. A lab tracker has no lag.
    """
    without = [*without, "named_earlier"]  # it is for a lab's own fit; see docs/gaze-results.md
    initial = NEUTRAL.rule._replace(weights=NEUTRAL.rule.weights | dict.fromkeys(without, 0.0))
    observations, initial_rules, fixed = [], [], [*without]
    for index, (name, dataset) in enumerate(datasets.items()):
        observed = dataset.observed
        if name in FIT_START_MS:
            is_fitted = observed.times >= FIT_START_MS[name]
            observed = observed._replace(counts=observed.counts * is_fitted[:, None])
        has_windows = observed.bin_weights is not None
        total = WINDOW_MEAN_SAMPLE_COUNT if has_windows else TIME_COURSE_SAMPLE_COUNT
        scale = (GROUPS[name] != left_out) * total / observed.counts.sum()
        observations.append(observed._replace(counts=np.float32(scale * observed.counts)))
        is_webcam = name in WEBCAM
        initial_rules.append(
            initial if is_webcam else initial._replace(lag_ms=0.0, noise=LAB_NOISE)
        )
        if not is_webcam and name not in UNCERTAIN_CLOCKS:
            fixed.append(f"lag_ms{index}")
    rules = dict(
        zip(datasets, likelihood.fit_rules(observations, initial_rules, fixed), strict=True)
    )
    if left_out != GROUPS[SEMANTIC] and "meaning" not in without:
        weights = _calibrate_meaning(rules[SEMANTIC], datasets[SEMANTIC])
        rules = {name: rule._replace(weights=weights) for name, rule in rules.items()}
    for tracker in ("lab", "webcam"):
        names = [
            name
            for name, dataset in datasets.items()
            if GROUPS[name] != left_out
            and get_tracker(name) == tracker
            and dataset.observed.bin_weights is None
        ]
        lag_ms = np.mean([rules[name].lag_ms for name in names if name not in UNCERTAIN_CLOCKS])
        sample_counts = [datasets[name].observed.counts.sum() for name in names]
        noise = np.average([rules[name].noise for name in names], weights=sample_counts)
        rules[tracker] = rules[names[0]]._replace(lag_ms=float(lag_ms), noise=float(noise))
    return rules


def get_tracker(name: str) -> str:
    """Returns "lab" or "webcam" for the experiment `name`."""
    return "webcam" if name in WEBCAM else "lab"


def predict_dataset(rule: Rule, dataset: Dataset) -> np.ndarray:
    """Returns the proportions of all objects in each bin of `dataset` under `rule`."""
    observed = dataset.observed
    proportions = timeline.predict_proportions(rule, observed.evidence, observed.times)
    return proportions if observed.bin_weights is None else observed.bin_weights @ proportions


def _calibrate_meaning(rule: Rule, dataset: Dataset) -> dict[str, float]:
    """Returns the weights with `meaning` set so that the taxonomic effect equals people's.

    Maximum likelihood shrinks this weight, because similarity is measured with error and the other
    experiments do not manipulate it.
    """
    areas, (start, end) = dataset.stimuli.areas, SEMANTIC_WINDOW
    signs = areas["competitor"] - np.mean([areas[name] for name in UNRELATED_OFFSETS], axis=0)
    is_taxonomic = (dataset.stimuli.design["condition"] == "taxonomic").to_numpy()
    times = dataset.observed.times
    counts = (
        dataset.observed.counts
        * np.outer(is_taxonomic, (start <= times) & (times < end))[..., None]
    )

    def compute_error(weight: float) -> float:
        predicted = predict_dataset(
            rule._replace(weights=rule.weights | {"meaning": weight}), dataset
        )
        return ((predicted * counts.sum(axis=-1, keepdims=True) - counts) * signs[:, None]).sum()

    return rule.weights | {"meaning": optimize.brentq(compute_error, 0, 10, xtol=1e-3)}


def _list_repeat_columns(looks: pd.DataFrame) -> list[str]:
    return ["presentation"] if "presentation" in looks else []


def _substitute_competitors(
    trials: pd.DataFrame, looks: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Names the unnamed objects: a model-written competitor, and two other items' competitors."""
    path = Path(__file__).with_name("semantic_competitors.csv")
    competitors = trials["target"].map(pd.read_csv(path).set_index("target")["competitor"])
    names = {"competitor": competitors}
    names |= {area: np.roll(competitors, offset) for area, offset in UNRELATED_OFFSETS.items()}
    substitutes = {
        key: name
        for area, column in names.items()
        for key, name in zip(zip(trials["trial"], trials[area], strict=True), column, strict=True)
    }
    keys = zip(looks["trial"], looks["object"], strict=True)
    looks = looks.assign(object=[substitutes.get(key, key[1]) for key in keys])
    return trials.drop(columns="scene").assign(**names), looks


def _read_allopenna(_: Path, summary: pd.DataFrame) -> Dataset:
    """Samples that are still on the central cross are divided equally among the objects."""
    trials = pd.DataFrame({"sentence": x.partition(";")[0], "scene": x} for x in COHORT_SETS)
    stimuli, times = read_stimuli(trials, SheetConfig()), np.arange(0, 1001, 50, dtype=np.float32)
    columns = (f"{area}_share" for area in ("target", "cohort", "rhyme", "unrelated"))
    means = np.stack([np.interp(times, summary["time_ms"], summary[x]) for x in columns], axis=-1)
    means += (1 - means.sum(axis=-1, keepdims=True)).clip(0) / 4
    counts = np.tile(means, (len(trials), 1, 1)).astype(np.float32)
    return Dataset(stimuli, Observed(compute_evidence(stimuli), times, counts, stimuli.is_present))


def _read_verb_bias_lab(data_directory: Path, summary: pd.DataFrame) -> Dataset:
    """The source has no onsets, so those are the means of the webcam replication's."""
    replication = read_stimuli(data_directory / "verb_bias" / "trials.csv", SheetConfig())
    edges = replication.edges[replication.lengths == INSTRUMENT_INDEX + 1].mean(axis=0)
    edges = edges[: INSTRUMENT_INDEX + 2].round()
    trials = read_trials(data_directory, "verb_bias_lab").drop(columns=["end", "list2_instrument"])
    word_counts = trials["sentence"].str.split().str.len()
    # Longer sentences have a verb or a name of two words, so only their length is known.
    onsets = " ".join(map(str, edges))
    trials = trials[word_counts == INSTRUMENT_INDEX + 1].assign(onsets=onsets)
    stimuli = read_stimuli(trials, SheetConfig())
    bounds = 200 + np.array([0, *edges[[ANIMAL_INDEX, INSTRUMENT_INDEX]], edges[-2] + 1500])
    windows = {name: bounds[i : i + 2] for i, name in enumerate(("verb", "animal", "instrument"))}
    columns = {area: f"{area}_ms" for area in VERB_BIAS_AREAS}
    return _build_window_dataset(stimuli, summary, windows, columns)


def _read_contrast_adjectives(data_directory: Path, summary: pd.DataFrame) -> Dataset:
    config = SheetConfig(zero=str(ADJECTIVE_INDEX + 1))
    stimuli = read_stimuli(read_trials(data_directory, "contrast_adjectives"), config)
    columns = {"target": "target_share", "competitor": "competitor_share"}
    return _build_window_dataset(stimuli, summary, {"adjective": (200, 830)}, columns)


def _read_gradable_adjectives(data_directory: Path, summary: pd.DataFrame) -> Dataset:
    """Replaces the degrees in the source's names by the adjective, on target and competitor."""
    trials = read_trials(data_directory, "gradable_adjectives").drop(columns=["scene", "pictures"])
    adjectives = trials["sentence"].str.split().str[ADJECTIVE_INDEX]
    for area in ("target", "competitor", "contrast", "distractor", "distractor2"):
        trials[area] = [re.sub(r" *\(.*", "", name) for name in trials[area]]
    for area in ("target", "competitor"):
        trials[area] = adjectives + " " + trials[area]
    trials["scene"] = trials[["target", "competitor", "contrast", "distractor", "distractor2"]].agg(
        "; ".join, axis="columns"
    )
    stimuli = read_stimuli(trials, SheetConfig(zero=str(ADJECTIVE_INDEX + 1)))
    window = 200, stimuli.edges[:, ADJECTIVE_INDEX + 1, None] + 400
    columns = {area: f"{area}_share" for area in ("target", "competitor", "distractor")}
    return _build_window_dataset(stimuli, summary, {"adjective": window}, columns)


def _build_window_dataset(
    stimuli: Stimuli, summary: pd.DataFrame, windows: Mapping, columns: Mapping[str, str]
) -> Dataset:
    """Builds a dataset with one bin for each window, from the `summary` column of each area."""
    times = timeline.build_timeline(stimuli.edges).times.astype(np.float32)
    shape = len(stimuli.trials), len(times)
    masks = [np.broadcast_to((a <= times) & (times < b), shape) for a, b in windows.values()]
    bin_weights = np.stack(masks, axis=1).astype(np.float32)
    bin_weights /= bin_weights.sum(axis=-1, keepdims=True)
    counts = 0
    for area, column in columns.items():
        totals = summary.pivot_table(column, "trial", "window", "sum")
        values = totals.reindex(stimuli.design["trial"], columns=list(windows)).fillna(0).to_numpy()
        counts = counts + values[..., None] * stimuli.areas[area][:, None]
    is_coded = np.any([stimuli.areas[area] for area in columns], axis=0)
    evidence = compute_evidence(stimuli)
    return Dataset(stimuli, Observed(evidence, times, np.float32(counts), is_coded, bin_weights))
