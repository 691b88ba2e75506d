"""Simulates a visual-world experiment, with a trained model's seeds as the participants."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from situated_jax.comprehension import inference
from situated_jax.comprehension.config import IDEAL, WORKDIR, GazeConfig
from situated_jax.comprehension.evidence import CUE, read_stimuli
from situated_jax.errors import InputError
from situated_jax.gaze import export, figures
from situated_jax.gaze.linking.evidence import build_word_evidence
from situated_jax.gaze.linking.parameters import Linking, ListenerParameters
from situated_jax.gaze.linking.timeline import build_timeline
from situated_jax.gaze.people import mean_curves, read_looks
from situated_jax.gaze.prediction.gaze_model import GazeModel
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.io import spreadsheets
from situated_jax.io.outputs import open_output, validate_output_path, write_output
from situated_jax.io.paths import PathLike
from situated_jax.io.sources import Source
from situated_jax.reporting.style import render_figure

log = logging.getLogger(__name__)

SHEET_SETTINGS = ("areas", "columns", "onsets", "textgrids", "word_ms")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Gaze:
    """A simulation. It prints as gaze proportions by word, and shows its figure in a notebook.

    Attributes:
      fixations: A row for each participant, trial and sample.
      shares: Each area's gaze proportion after each word of each trial, without sampling noise.
      curves: Each participant's mean fixation proportions over time, with any human data.
    """

    fixations: pd.DataFrame
    shares: pd.DataFrame
    curves: pd.DataFrame
    _stimuli: Stimuli
    _inputs: list[Source | None]

    @functools.cached_property
    def figure(self) -> Figure:
        """The curves, with a panel for each condition."""
        annotations = figures.compute_condition_annotations(self._stimuli)
        return figures.plot_curves(self.curves, figures.BY_CONDITION, annotations)

    def save(self, path: PathLike) -> None:
        """Writes the fixations to the CSV file `path`, and the figure to a PNG of the same name."""
        table_path, figure_path = validate_gaze_paths(path, self._inputs)
        image = render_figure(self.figure)
        with open_output(table_path, self._inputs) as temporary_path:
            spreadsheets.write_csv(temporary_path, self.fixations)
        write_output(figure_path, image, self._inputs)
        log.info("Fixations: %s. Figure: %s", table_path, figure_path)

    def __repr__(self) -> str:
        means = self.shares.groupby(["condition", "area", "word"], observed=True)["share"].mean()
        table = means.unstack().rename(columns="word {}".format).reset_index()
        return table.to_markdown(index=False, floatfmt=".2f").replace(" nan ", "     ")

    def _repr_png_(self) -> bytes:
        return render_figure(self.figure)


def validate_gaze_paths(path: PathLike, inputs: Sequence[Source | None]) -> tuple[Path, Path]:
    """Returns the paths of the table and the figure, if both may be written."""
    table_path = validate_output_path(path, inputs)
    if table_path.suffix.lower() != ".csv":
        raise InputError(f"--out={path}: the name must end in .csv")
    return table_path, validate_output_path(table_path.with_suffix(".png"), inputs)


def simulate_gaze(
    trials_file: Source,
    config: GazeConfig | None = None,
    *,
    workdir: PathLike = WORKDIR,
    seed: int | None = None,
    epoch: int | None = None,
    **settings: Any,
) -> Gaze:
    """Simulates an experiment in which each seed of a trained model completes all trials.

    Args:
      trials_file: The trial table, in the words of the model's world.
      config: The timing, and human data to plot beside the model's.
      workdir: The run directory.
      seed: The only seed to simulate; by default all.
      epoch: An epoch that `keep_every` retained; by default the last.
      **settings: Select a condition if the directory has several, as in `model="slot"`.

    Returns:
      The fixations, proportions and curves.
    """
    if not isinstance(config := config or GazeConfig(), GazeConfig):
        raise InputError(f"config: expected a GazeConfig, not {config!r:.50}")
    directory, first_run = inference.select_run(workdir, seed, settings)
    runs = [
        run
        for run in directory.list_finished_runs()
        if run.condition == first_run.condition and seed in (None, run.seed)
    ]
    listener = inference.restore_listener(directory, runs[0], epoch)
    sheet_settings = {name: getattr(config, name) for name in SHEET_SETTINGS}
    sheet_config = SheetConfig(zero=str(config.zero_word), **sheet_settings)
    stimuli, scenes = read_stimuli(listener, trials_file, sheet_config, config.allow_held_out)
    if stimuli.timing_note:
        log.info("%s", stimuli.timing_note)
    timeline = build_timeline(stimuli.edges, config.sample_ms, config.after_ms - 1)
    row_count = len(runs) * config.repeats * timeline.is_recorded.sum()
    export.validate_row_count(row_count, "raise --sample_ms, or lower --repeats")
    human_curves = [_read_human_curves(config.people, config, stimuli)] if config.people else []

    gaze = listener.predict(scenes).gaze
    linking = Linking(
        listener=ListenerParameters({CUE: 1.0}, config.saccade_ms, config.fixation_ms)
    )
    trial_indices = np.tile(np.arange(len(gaze)), config.repeats)
    gaze_by_seed, sessions = {}, []
    for run in runs:
        if run != runs[0] and listener.config.model != IDEAL:  # The observer has no seed.
            gaze = inference.restore_listener(directory, run, epoch).predict(scenes).gaze
        gaze_by_seed[run.seed] = gaze
        model = GazeModel(stimuli, build_word_evidence(stimuli, gaze, CUE), linking, timeline)
        rng = np.random.default_rng(run.seed)
        sessions.append(model.simulate_session(run.seed, trial_indices, rng))
    return Gaze(
        model.build_fixation_table(sessions, ["condition"]),
        _tabulate_proportions(stimuli, gaze_by_seed),
        pd.concat([model.compute_session_curves(sessions), *human_curves], ignore_index=True),
        stimuli,
        [trials_file, config.people],
    )


def _read_human_curves(source: Source, config: GazeConfig, stimuli: Stimuli) -> pd.DataFrame:
    """Conditions are matched to those of `stimuli` by name, in any letter case."""
    recordings = read_looks(source, config, stimuli.areas, config.sample_ms, prefer_areas=True)
    curves = mean_curves(recordings, stimuli.areas)
    conditions = stimuli.design["condition"].unique()
    by_lower_case = {name.lower(): name for name in conditions}
    renames = {
        name: name if name in conditions else by_lower_case.get(name.lower(), name)
        for name in curves["condition"].unique()
    }
    return curves.assign(condition=curves["condition"].map(renames), source="people")


def _tabulate_proportions(stimuli: Stimuli, gaze_by_seed: dict[int, np.ndarray]) -> pd.DataFrame:
    areas, conditions = np.stack(list(stimuli.areas.values())), stimuli.design["condition"]
    is_word = np.arange(stimuli.lengths.max()) < stimuli.lengths[:, None]
    trial, word, area = np.nonzero(is_word[..., None] & areas.any(axis=2).T[:, None])
    labels = {
        "trial": trial + 1,
        "condition": pd.Categorical(conditions, conditions.unique())[trial],
        "word": word + 1,
        "area": pd.Categorical.from_codes(area, list(stimuli.areas)),
    }
    return pd.concat(
        [
            pd.DataFrame({"participant": seed} | labels).assign(
                share=np.vecdot(gaze[trial, word], areas[area, trial])
            )
            for seed, gaze in gaze_by_seed.items()
        ],
        ignore_index=True,
    )
