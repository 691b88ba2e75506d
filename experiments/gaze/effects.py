"""Each public experiment's effect, measured in people and in the model. `left_out.py` prints them.

A measure maps the data directory, a dataset and a rule to people's interval and the model's mean.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import studies
from studies import Dataset

from situated_jax.gaze.fitting import validation
from situated_jax.gaze.linking import timeline
from situated_jax.gaze.linking.parameters import ListenerParameters, Tracker
from situated_jax.gaze.linking.rule import Rule
from situated_jax.gaze.prediction.gaze_model import GazeModel
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import Stimuli, read_stimuli
from situated_jax.reporting.summaries import Interval, compute_confidence_interval

SIMULATED_RECORDING_COUNT = 1000  # of each trial
VERB_INDEX, NOUN_INDEX = 3, 5  # in "The boy will eat the cake"

type Result = tuple[Interval, float]


def compute_paired_difference(table: pd.DataFrame, unit: str, conditions: str) -> Interval:
    """Returns the mean over `unit` of the difference in `table.value` between two `conditions`."""
    first, second = conditions.split(",")
    means = table.groupby([unit, "condition"])["value"].mean().unstack()
    return compute_confidence_interval((means[first] - means[second]).dropna())


def measure_time_course(
    area: str,
    contrast: str | None,
    get_window: Callable[[Stimuli], tuple],
    condition: str | None = None,
) -> Callable[[Path, Dataset, Rule], Result]:
    """Builds the measure of an effect in an experiment with participants' samples.

    Args:
      area: As for `gaze fit --area`.
      contrast: As for `gaze fit --contrast`.
      get_window: Gives the window's start and end, as scalars or for each trial.
      condition: The only condition to include, if any.

    Returns:
      The measure. People's interval is by participant.
    """

    def measure(_: Path, dataset: Dataset, rule: Rule) -> Result:
        stimuli, observed, study = dataset
        start, end = (np.reshape(bound, (-1, 1)) for bound in get_window(stimuli))
        mask = study.timeline.is_recorded & (start <= observed.times) & (observed.times < end)
        if condition:
            mask &= (stimuli.design["condition"] == condition).to_numpy()[:, None]
        row = study.compare(validation.predict(rule, observed), area, contrast, mask)
        return Interval(row["people"], row["people_low"], row["people_high"]), row["model"]

    return measure


def measure_first_fixation(data_directory: Path, _: Dataset, rule: Rule) -> Result:
    """Measures how much sooner the target is fixated after a restrictive verb, in seconds."""
    directory, conditions = data_directory / "verb_anticipation_lab", "neutral,restrictive"
    stimuli = read_stimuli(directory / "trials.csv", SheetConfig(zero=str(VERB_INDEX + 1)))
    people = pd.read_csv(directory / "summary.csv").merge(stimuli.design, on="trial")
    people["value"] = (people["first_look_after_verb_target_ms"] - people["verb_onset_ms"]) / 1000

    listener = ListenerParameters(rule.weights, rule.saccade_ms, rule.fixation_ms)
    linking = msgspec.structs.replace(studies.NEUTRAL, listener=listener, tracker=Tracker())
    grid = timeline.build_timeline(stimuli.edges, sample_ms=10)
    model = GazeModel(stimuli, studies.compute_evidence(stimuli), linking, grid)
    trials = np.tile(np.arange(len(stimuli.trials)), SIMULATED_RECORDING_COUNT)
    fixated = model.simulate_session(1, trials, np.random.default_rng(0)).fixated
    is_on_target = stimuli.areas["target"][trials[:, None], fixated] & grid.is_recorded[trials]
    is_arrival = is_on_target[:, 1:] & ~is_on_target[:, :-1] & (grid.times[1:] >= 0)
    latencies = np.where(is_arrival.any(axis=1), grid.times[1:][is_arrival.argmax(axis=1)], np.nan)
    simulated = stimuli.design.iloc[trials].assign(value=latencies / 1000)
    return (
        compute_paired_difference(people, "participant", conditions),
        compute_paired_difference(simulated, "item", conditions).mean,
    )


def measure_verb_bias_lab(data_directory: Path, dataset: Dataset, rule: Rule) -> Result:
    """Measures the animal's proportion in the last window. People's interval is by participant."""
    people = pd.read_csv(data_directory / "verb_bias_lab" / "summary.csv")
    people = people[people["window"] == "instrument"]
    durations = people[[f"{area}_ms" for area in studies.VERB_BIAS_AREAS]]
    people = people.assign(value=people["target_animal_ms"] / durations.sum(axis=1))
    means = (
        _predict_last_window(dataset, rule, "target_animal").groupby("condition")["value"].mean()
    )
    interval = compute_paired_difference(people, "participant", "modifier,instrument")
    return interval, means["modifier"] - means["instrument"]


def measure_adjectives(name: str, data_directory: Path, dataset: Dataset, rule: Rule) -> Result:
    """Measures the target's proportion during the adjective. People's interval is by item."""
    people = pd.read_csv(data_directory / name / "summary.csv").query("window == 'adjective'")
    people = people.merge(dataset.stimuli.design[["trial", "item"]], on="trial")
    tables = (
        people.assign(value=people["target_share"]),
        _predict_last_window(dataset, rule, "target"),
    )
    interval, model = (compute_paired_difference(x, "item", "contrast,no_contrast") for x in tables)
    return interval, model.mean


def _predict_last_window(dataset: Dataset, rule: Rule, area: str) -> pd.DataFrame:
    proportions = studies.predict_dataset(rule, dataset)
    values = timeline.compute_area_proportion(proportions, dataset.stimuli.areas[area])[:, -1]
    return dataset.stimuli.design.assign(value=values)


def _get_verb_window(stimuli: Stimuli) -> np.ndarray:
    return stimuli.edges[:, [VERB_INDEX, NOUN_INDEX]].T + 200


def _get_instrument_window(stimuli: Stimuli) -> tuple:
    indices = [trial.words.index("with") + 2 for trial in stimuli.trials]
    return stimuli.edges[np.arange(len(indices)), indices] + 200, np.inf


def _get_negation_window(stimuli: Stimuli) -> tuple:
    indices = [trial.words.index("has") + 1 + ("no" in trial.words) for trial in stimuli.trials]
    onsets = stimuli.edges[np.arange(len(indices)), indices]
    return onsets + 300, onsets + 2300


_VERBS, _COHORT = (
    ("target", "restrictive,neutral"),
    ("cohort,unrelated", None, lambda _: (400, 900)),
)
_SEMANTIC = "competitor,distractor1", None, lambda _: studies.SEMANTIC_WINDOW
# Each effect's experiment, which selects its group and tracker, and its measure.
EFFECTS = {
    "verb_anticipation_50": (
        "verb_anticipation_50",
        measure_time_course(*_VERBS, _get_verb_window),
    ),
    "verb_anticipation_webcam": (
        "verb_anticipation_webcam",
        measure_time_course(*_VERBS, lambda _: (1000, 1650)),
    ),
    "verb_anticipation_lab": ("verb_anticipation_50", measure_first_fixation),
    "cohort_webcam_100": ("cohort_webcam_100", measure_time_course(*_COHORT)),
    "cohort_rhyme": ("cohort_rhyme", measure_time_course(*_COHORT)),
    "verb_bias": (
        "verb_bias",
        measure_time_course("target_animal", "modifier,instrument", _get_instrument_window),
    ),
    "verb_bias_lab": ("verb_bias_lab", measure_verb_bias_lab),
    "negation_nothing": (
        "negation_nothing",
        measure_time_course("target", "negative,positive", _get_negation_window),
    ),
    "semantic, taxonomic": (studies.SEMANTIC, measure_time_course(*_SEMANTIC, "taxonomic")),
    "semantic, thematic": (studies.SEMANTIC, measure_time_course(*_SEMANTIC, "thematic")),
    **{
        name: (name, functools.partial(measure_adjectives, name))
        for name in ("contrast_adjectives", "gradable_adjectives")
    },
}
