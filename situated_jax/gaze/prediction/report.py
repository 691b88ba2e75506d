"""The result of `gaze predict`, with its tables, figures and page."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from situated_jax.gaze import figures
from situated_jax.gaze.prediction.gaze_model import GazeModel
from situated_jax.io.sources import Source
from situated_jax.reporting.provenance import Provenance
from situated_jax.reporting.report import Plot, Report, Table

MAX_INTERACTIVE_TRIALS = 500


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Prediction(Report):
    """The predicted eye movements of an experiment.

    Attributes:
      expected: Each object's `share` of fixations by `trial` and `time_ms`, without sampling noise.
      items: Each item's predicted `effect` or the `reason` why it has none, and its `flags`.
      looks: Simulated participants' fixations, in the format that eyetrackingR reads.
      curves: Each item's mean `share` by condition, area and time, without fillers.
    """

    TITLE: ClassVar = "Predicted eye movements"
    COMMAND: ClassVar = "gaze predict"
    TEMPLATE: ClassVar = "gaze/prediction/report"
    FILE_NAMES: ClassVar = ("expected.csv", "items.csv", "looks.csv")
    FIGURE_NAMES: ClassVar = ("by_area", "by_condition")
    FIGURE_FORMATS: ClassVar = ("png", "pdf", "svg")

    expected: pd.DataFrame
    items: pd.DataFrame
    looks: pd.DataFrame
    curves: pd.DataFrame
    inputs: Sequence[Source | None]
    provenance: Provenance
    _model: GazeModel
    _window: tuple[float, float] | None

    @functools.cached_property
    def figure(self) -> Figure:
        """A panel for each area, with the conditions overlaid."""
        annotations = figures.compute_word_annotations(self._model.stimuli.drop_fillers())
        return self._plot(figures.BY_AREA, dict.fromkeys(self.curves["area"].unique(), annotations))

    def build_files(self) -> dict[str, pd.DataFrame | bytes]:
        return dict(zip(self.FILE_NAMES, (self.expected, self.items, self.looks), strict=True))

    def build_tables(self) -> list[Table]:
        caption = (
            "Shares are mean fixation proportions over --window. By default that runs from the "
            "verb's end to the target's name, or over the name if no verb predicts it, or over the "
            "rest of the sentence if the conditions differ after it."
        )
        cells = self.items if self.items["reason"].any() else self.items.drop(columns="reason")
        return [Table("Items", f"{caption} {self._model.stimuli.timing_note}".strip(), cells)]

    def build_plots(self) -> list[Plot]:
        stimuli = self._model.stimuli.drop_fillers()
        sentences = ["Means over items with 95% intervals. Vertical lines are mean word onsets."]
        if count := self.items["effect"].isna().sum():
            sentences.append(
                f"The curves do not show the effects of {count} item(s): see `reason`."
            )
        caption = " ".join([*sentences, stimuli.timing_note]).strip()
        by_condition = self._plot(
            figures.BY_CONDITION, figures.compute_condition_annotations(stimuli)
        )
        return [
            Plot("Each area", caption, "by_area", self.figure),
            Plot("Each condition", caption, "by_condition", by_condition),
        ]

    def get_template_values(self) -> dict[str, Any]:
        trial_count = min(len(self._model.stimuli.trials), MAX_INTERACTIVE_TRIALS)
        return {"trials": [self._describe_trial(index) for index in range(trial_count)]}

    def _plot(self, layout: figures.Layout, annotations: dict[str, list]) -> Figure:
        curves = self.curves.assign(source="model")
        return figures.plot_curves(curves, layout, annotations, self._window)

    def _describe_trial(self, index: int) -> dict[str, Any]:
        """Returns a trial's attention before its sentence and after each word, for the page."""
        stimuli, onsets = self._model.stimuli, self._model.evidence.onsets[index]
        words, labels = stimuli.trials[index].words, stimuli.object_labels[index]
        design = stimuli.design.iloc[index]
        # The margin of 1 ms includes a last phoneme that ends with its word. After the last word,
        # delayed updates are included too.
        word_ends = np.append(stimuli.edges[index, 1 : len(words)] + 1, np.inf)
        steps = [0, *np.searchsorted(onsets, word_ends) - 1]
        return {
            "label": f"{design['item']}, {design['condition']}: {' '.join(words)}",
            "words": words,
            "objects": labels,
            "areas": [
                ", ".join(x for x, area in stimuli.areas.items() if area[index, i] and x != label)
                for i, label in enumerate(labels)
            ],
            "shares": self._model.attention[index, steps, : len(labels)]
            .astype(float)
            .round(3)
            .tolist(),
        }
