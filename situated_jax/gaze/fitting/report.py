"""`gaze fit` and its report."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from situated_jax.errors import error_context
from situated_jax.gaze import curves, figures, statistics
from situated_jax.gaze.analysis import clusters, effects
from situated_jax.gaze.analysis.report import DIVERGENCE_CAPTION, format_p_values
from situated_jax.gaze.config import parse_window
from situated_jax.gaze.experiment import Experiment
from situated_jax.gaze.fitting import alignment, scores, validation
from situated_jax.gaze.fitting.config import FitConfig
from situated_jax.gaze.fitting.study import Proportions, Study, compare_effects
from situated_jax.gaze.linking import rule
from situated_jax.gaze.linking.parameters import Linking
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.io.sources import Source, get_source_name
from situated_jax.reporting.provenance import Provenance, collect_provenance
from situated_jax.reporting.report import Plot, Report, Table


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Fit(Report):
    """The linking rule fitted to recordings. All predictions are of held-out items.

    Attributes:
      linking: The parameters fitted to all items. Once saved, they are a value for `--linking`.
      scores: `bits` and `r2` for the listener, a naming-only baseline, chance and the ceiling.
      effects: Each observed and predicted effect, with intervals and divergence points.
      clusters: The cluster tests of the observed effects, as in `Analysis.clusters`.
      curves: Each participant's observed and predicted proportions by condition, area and time.
    """

    TITLE: ClassVar = "Predicted and observed eye movements"
    COMMAND: ClassVar = "gaze fit"
    FILE_NAMES: ClassVar = ("linking.json", "fit.csv", "effects.csv", "clusters.csv")
    FIGURE_NAMES: ClassVar = ("by_area", "by_condition")
    FIGURE_FORMATS: ClassVar = ("png", "pdf", "svg")

    linking: Linking
    scores: pd.DataFrame
    effects: pd.DataFrame
    clusters: pd.DataFrame
    curves: pd.DataFrame
    inputs: Sequence[Source | None]
    provenance: Provenance
    _stimuli: Stimuli
    _window: tuple[float, float] | None

    @functools.cached_property
    def figure(self) -> Figure:
        """A panel for each condition, with the predicted and observed curves."""
        annotations = figures.compute_condition_annotations(self._stimuli)
        return figures.plot_curves(self.curves, figures.BY_CONDITION, annotations, self._window)

    def build_files(self) -> dict[str, pd.DataFrame | bytes]:
        contents = self.linking.to_json(), self.scores, self.effects, self.clusters
        return dict(zip(self.FILE_NAMES, contents, strict=True))

    def build_tables(self) -> Iterator[Table]:
        caption = (
            "Bits are the mean surprisal of a look, so fewer are better. R² is over condition × "
            "area × 100 ms. The ceiling is what the true curves would reach with this sample."
        )
        yield Table("Fit to held-out items", caption, self.scores)
        if not self.effects.empty:
            caption = (
                "Differences in the proportion of looks at objects over --window, by default the "
                "whole trial. The 95% intervals are by participant for people, and by item for "
                "the model. The p value tests the observed effect, as in gaze analyze."
            )
            divergence = self.effects.filter(regex="_ms$|_note$")
            yield Table("Effects", caption, format_p_values(self.effects.drop(columns=divergence)))
            caption = f"{DIVERGENCE_CAPTION} The model's difference must pass the same threshold."
            yield Table("Divergence points", caption, self.effects[["effect", *divergence]])
        yield Table("Parameters", "Fitted to all items.", self.linking.table())

    def build_plots(self) -> Iterator[Plot]:
        caption = (
            "Proportions among looks at objects, with 95% intervals over participants. Observed "
            "curves are dashed. Each item is predicted by a rule that was fitted to other items. "
            f"{self._stimuli.timing_note}"
        )
        yield Plot("Each condition", caption, "by_condition", self.figure)
        annotations = figures.compute_word_annotations(self._stimuli)
        by_panel = dict.fromkeys(self.curves["area"].unique(), annotations)
        figure = figures.plot_curves(self.curves, figures.BY_AREA, by_panel, self._window)
        yield Plot("Each area", caption, "by_area", figure)


def fit(trials: Source, people: Source, **settings: Any) -> Fit:
    """Fits the linking rule to recordings, and evaluates it on held-out items.

    Args:
      trials: The sheet of trials, as for `predict`.
      people: The recordings: a file, a directory or a DataFrame, in a format of docs/people.md.
      **settings: The flags of `situated gaze fit`, such as `window=(400, 900)`.

    Returns:
      The fitted parameters, the held-out scores, and the observed and predicted effects.
    """
    config = FitConfig(**settings)
    experiment = Experiment.read(trials, config, with_fillers=True)
    study, start = Study.read(experiment, people, config), experiment.linking.rule
    with error_context(get_source_name(people)):
        folds = validation.assign_item_folds(
            study.stimuli, study.observed, config.folds, config.seed
        )
        fitted = validation.fit_rule(study.observed, start)
        if config.people_clock != "zero":
            alignment.validate_alignment(study, fitted)
    predicted = validation.predict_held_out(study.observed, folds, start)
    other_cues = [name for name in start.weights if name not in experiment.naming_cue_names]
    models = {
        "listener": predicted,
        "naming only": validation.predict_held_out(study.observed, folds, start, other_cues),
        "chance": rule.compute_uniform_proportions(study.observed.is_coded)[:, None],
    }
    rows = [{"model": name} | study.score(proportions) for name, proportions in models.items()]
    ceiling = scores.estimate_ceiling(
        study.stimuli, study.timeline.times, study.recordings, config.seed
    )
    language_model = config.language_model if study.stimuli.boxes is None else None
    return Fit(
        study.build_linking(fitted, language_model),
        pd.DataFrame([*rows, {"model": "split-half ceiling", "r2": ceiling}]),
        *_tabulate_effects(study, predicted, config),
        _compute_curves(study, predicted),
        [config.linking, *study.sources],
        collect_provenance(config, experiment.describe_models()),
        study.stimuli,
        parse_window(config.window),
    )


def _tabulate_effects(
    study: Study, predicted: Proportions, config: FitConfig
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the tables of effects and of clusters."""
    observations, model = study.observations, study.as_observations(predicted)
    is_inside, rows, courses = observations.get_window_mask(parse_window(config.window)), [], []
    for contrast in study.contrasts:
        observed = effects.ContrastData.select(observations, contrast, is_inside)
        expected = effects.ContrastData.select(model, contrast, is_inside)
        course = effects.analyze_time_course(observed, is_inside, observations.bin_ms, config)
        tests = effects.tabulate_window_tests(observed)
        onset = _find_model_onset(expected, course, is_inside, observations.bin_ms)
        divergence = effects.tabulate_divergence(course, observations.times, is_inside, "people")
        note = divergence.pop("divergence_note")
        rows.append(
            {"effect": contrast.name, **compare_effects(observed, expected), **divergence}
            | {"model_ms": effects.get_bin_time(observations.times, onset), "divergence_note": note}
            | {"p": tests["p"], "test": tests["test"]}
        )
        courses.append((contrast, course))
    table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["effect"])
    return table, effects.tabulate_clusters(courses, observations)


def _find_model_onset(
    expected: effects.ContrastData, course: effects.TimeCourse, is_inside: np.ndarray, bin_ms: int
) -> float:
    """Returns the bin where the predicted difference passes the observed one's threshold."""
    if (cluster := course.first_cluster) is None:
        return math.inf
    curve = statistics.estimate_contrast(expected.outcomes, expected.design.participants).effect
    is_above = is_inside & (np.sign(cluster.mass) * curve > course.curve.margin)
    entire_window = cluster._replace(start=0, stop=len(is_above))
    min_length = min(math.ceil(effects.MIN_RUN_MS / bin_ms), cluster.stop - cluster.start)
    return clusters.find_onsets(is_above[:, None], entire_window, min_length).item()


def _compute_curves(study: Study, predicted: Proportions) -> pd.DataFrame:
    recordings, times = study.recordings, study.timeline.times
    observed = recordings.normalize_looks()
    expected = np.where(np.isnan(observed), np.nan, predicted[recordings.trials])
    coded_areas = {name: area & recordings.is_coded for name, area in study.stimuli.areas.items()}
    stimuli = dataclasses.replace(study.stimuli, areas=coded_areas)
    return pd.concat(
        curves.compute_area_curves(
            stimuli, proportions, times, recordings.trials, recordings.participants
        ).assign(source=source)
        for source, proportions in (("model", expected), ("people", observed))
    ).reset_index(drop=True)
