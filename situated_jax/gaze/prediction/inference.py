"""`gaze.predict`: from a trial table to a `Prediction`."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from situated_jax.gaze import curves, export
from situated_jax.gaze.config import PredictConfig
from situated_jax.gaze.experiment import Experiment
from situated_jax.gaze.linking.timeline import build_timeline
from situated_jax.gaze.listener.language import Interpretation, interpret_trials
from situated_jax.gaze.prediction import item_flags, items, participants, pool
from situated_jax.gaze.prediction.gaze_model import GazeModel
from situated_jax.gaze.prediction.report import Prediction
from situated_jax.gaze.prediction.targets import Design, infer_design
from situated_jax.gaze.stimuli.trial_table import TrialSources
from situated_jax.gaze.stimuli.words import ObjectName
from situated_jax.reporting.provenance import collect_provenance

log = logging.getLogger(__name__)


def predict(trials: TrialSources, **settings: Any) -> Prediction:
    """Predicts eye movements from the sentences and the objects' names.

    Args:
      trials: A table with a row for each trial: a DataFrame, a file, or one file for each list.
      **settings: The flags of `situated gaze predict`, such as `zero="Verb"` or `participants=40`.

    Returns:
      The expected fixation proportions, item effects and simulated participants.
    """
    config = PredictConfig(**settings)
    experiment = Experiment.read(trials, config, with_fillers=True)
    stimuli, critical = experiment.stimuli, experiment.stimuli.drop_fillers()
    contrast = [critical.resolve_condition(name) for name in config.parse_contrast()] or None
    timeline = build_timeline(stimuli.edges)
    timeline.get_window_mask(config.window_ms())  # validates the window before the slow steps
    candidates = pool.read_pool(config.pool, stimuli) if config.pool else None

    if experiment.has_boxes:
        interpretation = Interpretation(experiment.compute_evidence(), [], {})
    else:
        interpretation = interpret_trials(stimuli, experiment.load_language_model())
    model = GazeModel(stimuli, interpretation.evidence, experiment.linking, timeline)
    proportions = model.predict_proportions()
    critical_proportions = proportions[stimuli.is_critical, :, : critical.is_present.shape[1]]
    design = infer_design(critical, experiment.has_language_model)
    item_table = _build_item_table(experiment, model, design, critical_proportions, contrast)
    return Prediction(
        expected=_build_expected_table(model, proportions),
        items=_add_flags(item_table, experiment, design, interpretation, candidates),
        looks=participants.simulate_participants(model, config.participants, config.seed),
        curves=_compute_item_curves(model, critical_proportions),
        inputs=[*stimuli.sources, config.linking, config.listener, config.pool],
        provenance=collect_provenance(experiment.config, experiment.describe_models()),
        _model=model,
        _window=config.window_ms(),
    )


def _build_expected_table(model: GazeModel, proportions: np.ndarray) -> pd.DataFrame:
    stimuli, timeline = model.stimuli, model.timeline
    trials, samples, objects = np.nonzero(
        timeline.is_recorded[..., None] & stimuli.is_present[:, None]
    )
    return pd.DataFrame(
        {
            "trial": pd.Categorical.from_codes(trials, stimuli.design["trial"]),
            "time_ms": timeline.times[samples],
            "object": export.gather_labels(stimuli.object_labels, trials, objects),
            "share": proportions[trials, samples, objects].astype(float).round(6),
        }
    )


def _build_item_table(
    experiment: Experiment,
    model: GazeModel,
    design: Design,
    proportions: np.ndarray,
    contrast: Sequence[str] | None,
) -> pd.DataFrame:
    if window := experiment.config.window_ms():
        is_in_window = model.timeline.get_window_mask(window)[model.stimuli.is_critical]
    else:
        rule, times = model.linking.rule, model.timeline.times
        windows = design.compute_default_windows() + rule.saccade_ms + rule.lag_ms
        is_in_window = (windows[:, :1] <= times) & (times < windows[:, 1:])
    if reasons := experiment.find_scope_reasons(contrast):
        message = "%d item(s) have no predicted effect, and their curves omit it. Item %s: %s."
        log.warning(message, len(reasons), *next(iter(reasons.items())))
    return items.build_item_table(design, proportions, is_in_window, contrast, reasons)


def _add_flags(
    item_table: pd.DataFrame,
    experiment: Experiment,
    design: Design,
    interpretation: Interpretation,
    candidates: Mapping[str, ObjectName] | None,
) -> pd.DataFrame:
    """Adds the columns `flagged` and `flags`, and `replacement` if there are `candidates`."""
    scores = itertools.compress(interpretation.name_scores, experiment.stimuli.is_critical)
    interpretation = interpretation._replace(name_scores=list(scores))
    flags = item_flags.find_flags(design, interpretation)
    messages = ["; ".join(x.message for x in flags.get(item, ())) for item in item_table["item"]]
    item_table = item_table.assign(flagged=list(map(bool, messages)), flags=messages)
    if candidates and (language_model := experiment.load_language_model()):
        labels = pool.assign_replacements(candidates, flags, design, interpretation, language_model)
        item_table["replacement"] = [labels.get(item, "") for item in item_table["item"]]
    return item_table


def _compute_item_curves(model: GazeModel, proportions: np.ndarray) -> pd.DataFrame:
    """Every critical trial counts at every time, or the mean would jump where a short one ends."""
    critical, timeline = model.stimuli.drop_fillers(), model.timeline
    coverage = timeline.is_recorded[model.stimuli.is_critical].mean(axis=0)
    is_covered = coverage >= curves.MIN_COVERAGE
    return curves.compute_area_curves(
        critical,
        proportions[:, is_covered],
        timeline.times[is_covered],
        np.arange(len(proportions)),
        critical.design["item"].to_numpy(),
    )
