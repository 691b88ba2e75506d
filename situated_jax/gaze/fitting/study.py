"""An experiment together with its recordings."""

import dataclasses
from typing import Any, NamedTuple

import msgspec
import numpy as np
from jaxtyping import Bool, Float

from situated_jax.errors import error_context
from situated_jax.gaze import statistics
from situated_jax.gaze.analysis import contrasts
from situated_jax.gaze.analysis.data import measure_unconfirmed_shift
from situated_jax.gaze.analysis.effects import ContrastData
from situated_jax.gaze.analysis.observations import Observations, build_observations
from situated_jax.gaze.config import parse_window
from situated_jax.gaze.experiment import Experiment
from situated_jax.gaze.fitting import scores, validation, variation
from situated_jax.gaze.fitting.config import FitConfig
from situated_jax.gaze.fitting.likelihood import Observed
from situated_jax.gaze.fitting.recordings import Recordings, build_recordings, crop_looks
from situated_jax.gaze.linking.parameters import Linking
from situated_jax.gaze.linking.rule import Rule
from situated_jax.gaze.linking.timeline import (
    SAMPLE_MS,
    Timeline,
    build_timeline,
    compute_area_proportion,
)
from situated_jax.gaze.people.matching import ObjectMask, match_looks
from situated_jax.gaze.people.reading import read_recordings
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.io.sources import Source, get_source_name

MAX_NOISE = 0.99

type Proportions = Float[np.ndarray, "trials times objects"]


class Study(NamedTuple):
    """The data of a fit.

    Attributes:
      stimuli: The trials, without fillers.
      timeline: Their sample times.
      recordings: The looks at each object.
      observations: The same looks by area, among looks at objects.
      areas: The objects in each area of `observations`.
      observed: The listener's evidence, and the looks summed by trial.
      contrasts: The effects that the settings request.
      initial_linking: The experiment's linking file.
      unconfirmed_shift_ms: The result of `measure_unconfirmed_shift`.
      sources: The files that were read.
    """

    stimuli: Stimuli
    timeline: Timeline
    recordings: Recordings
    observations: Observations
    areas: dict[str, ObjectMask]
    observed: Observed
    contrasts: list[contrasts.Contrast]
    initial_linking: Linking
    unconfirmed_shift_ms: float
    sources: list[Source]

    @classmethod
    def read(cls, experiment: Experiment, people: Source, config: FitConfig) -> Study:
        """Reads and validates the recordings `people`, and then runs the listener."""
        sheet, stimuli = experiment.stimuli, experiment.stimuli.drop_fillers()
        timeline = build_timeline(stimuli.edges)
        timeline.get_window_mask(parse_window(config.window))
        data = read_recordings(people, config, list(sheet.areas), SAMPLE_MS, stimuli=sheet)
        shift_ms = measure_unconfirmed_shift(data, stimuli, config)
        with error_context(get_source_name(people)):
            data = data._replace(looks=crop_looks(data, timeline))
            matches = match_looks(stimuli, data.looks, data.labels["trial_index"].to_numpy())
            recordings = build_recordings(data, matches, timeline)
            observations = build_observations(data, matches, SAMPLE_MS, among_objects=True)
        requested_contrasts = contrasts.list_contrasts(config, observations, stimuli)
        evidence = experiment._replace(stimuli=stimuli).compute_evidence()
        times = timeline.times.astype(np.float32)
        return cls(
            stimuli,
            timeline,
            recordings,
            observations,
            matches.areas,
            Observed(evidence, times, recordings.count_looks(), recordings.is_coded),
            requested_contrasts,
            experiment.linking,
            shift_ms,
            [*data.sources, *stimuli.sources],
        )

    def score(self, predicted: scores.Predictions) -> dict[str, float]:
        """Returns `bits` and `r2` for the proportions `predicted`."""
        counts = self.observed.counts
        r_squared = scores.compute_r_squared(self.stimuli, self.timeline.times, counts, predicted)
        return {"bits": scores.compute_bits(counts, predicted), "r2": r_squared}

    def as_observations(self, predicted: Proportions) -> Observations:
        """Returns the proportions `predicted` for the recordings and bins that have looks."""
        observations, samples = self.observations, self._get_sample_indices()

        def compute_area(name: str) -> np.ndarray:
            by_trial = compute_area_proportion(predicted, self.areas[name])[:, samples]
            is_missing = np.isnan(observations.compute_area(name))
            return np.where(is_missing, np.nan, by_trial[self.recordings.trials])

        return dataclasses.replace(observations, compute_area=compute_area)

    def compare(
        self,
        predicted: Proportions,
        area: str,
        contrast: str | None = None,
        window: tuple[float, float] | Bool[np.ndarray, "trials times"] | None = None,
    ) -> dict[str, float]:
        """Compares an observed effect with the predicted one.

        Args:
          predicted: The model's proportions.
          area: As for `--area`.
          contrast: As for `--contrast`.
          window: A start and an end, or a mask over `timeline`.

        Returns:
          The result of `compare_effects`.
        """
        if isinstance(window, np.ndarray):
            is_inside = window[self.recordings.trials][:, self._get_sample_indices()]
        else:
            is_inside = self.observations.get_window_mask(window)
        levels = contrasts.list_levels(self.observations, self.stimuli)
        parsed = contrasts.parse_contrast(area, contrast, self.observations.areas, *levels)
        return compare_effects(
            ContrastData.select(self.observations, parsed, is_inside),
            ContrastData.select(self.as_observations(predicted), parsed, is_inside),
        )

    def build_linking(self, fitted: Rule, language_model: str | None) -> Linking:
        """Returns the linking file for the rule `fitted`, with this study's variance components."""
        values: dict[str, Any] = {
            name: round(value, 1 if name.endswith("_ms") else 4)
            for name, value in fitted._asdict().items()
            if name != "weights"
        }
        initial = self.initial_linking
        values["weights"] = {
            name: round(fitted.weights[name], 4) for name in initial.listener.weights
        }
        values["noise"] = min(values["noise"], MAX_NOISE)
        values["off_objects"] = round(variation.estimate_off_objects(self.recordings), 4)
        listener, tracker = (
            {name: values[name] for name in struct.__struct_fields__ if name in values}
            for struct in (initial.listener, initial.tracker)
        )
        predicted = validation.predict(fitted, self.observed)
        return msgspec.structs.replace(
            initial,
            language_model=language_model,
            listener=msgspec.structs.replace(initial.listener, **listener),
            tracker=msgspec.structs.replace(initial.tracker, **tracker),
            variation=variation.estimate_variation(
                self.stimuli, self.recordings, predicted, fitted.noise
            ),
        )

    def _get_sample_indices(self) -> np.ndarray:
        """Returns the position on `timeline` of each bin of `observations`."""
        return np.searchsorted(self.timeline.times, self.observations.times)


def compare_effects(observed: ContrastData, predicted: ContrastData) -> dict[str, float]:
    """Returns the window effects `people` and `model`, each with a `_low` and a `_high` bound.

    The 95% interval is by participant for `observed`, and by item for `predicted`.
    """
    row: dict[str, float] = {}
    for source, data, grouping in (
        ("people", observed, observed.design.participants),
        ("model", predicted, observed.design.items),
    ):
        assert grouping is not None  # a sheet always has items
        estimate = statistics.estimate_contrast(data.window_means, grouping)
        effect, margin = estimate.effect.item(), estimate.margin.item()
        row |= {source: effect, f"{source}_low": effect - margin, f"{source}_high": effect + margin}
    return row
