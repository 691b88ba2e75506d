"""The prediction path that every listener's evidence takes: proportions, sessions and curves."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from situated_jax.gaze import curves, export
from situated_jax.gaze.export import Session
from situated_jax.gaze.linking import regions, rule, simulation
from situated_jax.gaze.linking.parameters import Linking
from situated_jax.gaze.linking.timeline import Timeline, predict_proportions
from situated_jax.gaze.stimuli.trial_table import Stimuli


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class GazeModel:
    """A listener's evidence for a set of trials, with the linking rule that maps it to gaze.

    Attributes:
      stimuli: The trials.
      evidence: The output of the language listener, the referent listener or a trained network.
      linking: The parameters, with a weight for each cue of `evidence`.
      timeline: The sample times.
    """

    stimuli: Stimuli
    evidence: rule.Evidence
    linking: Linking
    timeline: Timeline

    @functools.cached_property
    def attention(self) -> Float[np.ndarray, "trials steps objects"]:
        """The distribution of a fixation that is planned at each step of the evidence."""
        return np.asarray(rule.compute_attention(self.linking.listener.weights, self.evidence))

    def predict_proportions(self) -> Float[np.ndarray, "trials times objects"]:
        """Returns each object's expected fixation proportion, without sampling noise."""
        return predict_proportions(self.linking.rule, self.evidence, self.timeline.times)

    def sample_salience(self, rng: np.random.Generator) -> Float[np.ndarray, "trials objects"]:
        """Samples each object's log-odds offset, by item and by item and condition, from `rng`."""
        object_ids, variation = self.stimuli.object_ids, self.linking.variation
        by_item = rng.normal(0, variation.item, object_ids.max() + 1)[object_ids]
        return by_item + rng.normal(0, variation.item_by_condition, object_ids.shape)

    def simulate_session(
        self,
        participant: int,
        trial_indices: Int[np.ndarray, " recordings"],
        rng: np.random.Generator,
        salience: Float[np.ndarray, "trials objects"] | None = None,
    ) -> Session:
        """Simulates one participant.

        Args:
          participant: The participant's id.
          trial_indices: The trials in order of presentation, which may repeat.
          rng: The random number generator.
          salience: The result of `sample_salience`, which all participants share.

        Returns:
          The participant's fixations.
        """
        attention = self.attention[trial_indices]
        uniform = rule.compute_uniform_proportions(self.stimuli.is_present[trial_indices])
        if salience is not None:
            attention = simulation.apply_salience(attention, salience[trial_indices])
        if gain_std := self.linking.variation.participant:
            attention = simulation.apply_gain(attention, uniform, rng.normal(1, gain_std))
        onsets = self.evidence.onsets[trial_indices]
        fixations = simulation.simulate_fixations(
            self.linking, attention, uniform, onsets, self.timeline.times, rng
        )
        coordinates = None
        if self.stimuli.boxes is not None:
            coordinates = self._sample_coordinates(trial_indices, fixations, rng)
        return Session(participant, trial_indices, fixations.objects, coordinates)

    def _sample_coordinates(
        self, trial_indices: np.ndarray, fixations: simulation.Fixations, rng: np.random.Generator
    ) -> Float[np.ndarray, "trials times 2"]:
        """Samples one point on the screen per fixation, and repeats it for each of its samples."""
        stimuli, coordinates = self.stimuli, []
        trial_boxes = regions.normalize_boxes(stimuli.boxes, stimuli.screen, stimuli.is_present)
        for index, objects, starts, is_initial in zip(trial_indices, *fixations, strict=True):
            _, firsts, fixation_indices = np.unique(starts, return_index=True, return_inverse=True)
            points = regions.sample_coordinates(
                trial_boxes[index], objects[firsts], is_initial[firsts], rng
            )
            coordinates.append(points[fixation_indices])
        return np.array(coordinates) * np.array(stimuli.screen)

    def build_fixation_table(
        self, sessions: Sequence[Session], design_columns: Sequence[str]
    ) -> pd.DataFrame:
        """Returns `export.build_fixation_table` of these `sessions` and `design_columns`."""
        return export.build_fixation_table(self.stimuli, self.timeline, sessions, design_columns)

    def compute_session_curves(self, sessions: Sequence[Session]) -> pd.DataFrame:
        """Averages simulated fixations over each participant's trials.

        Args:
          sessions: The participants' fixations.

        Returns:
          The columns `condition`, `participant`, `time_ms`, `share`, `area` and `source`.
        """
        object_indices, tables = np.arange(self.stimuli.is_present.shape[1]), []
        for participant, trial_indices, fixated, _ in sessions:
            is_recorded = self.timeline.is_recorded[trial_indices, :, None]
            one_hot = np.where(is_recorded, fixated[..., None] == object_indices, np.nan)
            units = np.full(len(trial_indices), participant)
            tables.append(
                curves.compute_area_curves(
                    self.stimuli, one_hot, self.timeline.times, trial_indices, units, pooled=False
                )
            )
        return pd.concat(tables).rename(columns={"unit": "participant"}).assign(source="model")
