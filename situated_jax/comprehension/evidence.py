"""Adapts a trained model to `gaze`'s listener interface: from a trial table to evidence."""

from collections.abc import Mapping

import numpy as np

from situated_jax.comprehension.belief.ideal import Observer
from situated_jax.comprehension.config import IDEAL
from situated_jax.comprehension.data.trials import ensure_scene_column, parse_trial, stack_trials
from situated_jax.comprehension.inference import Listener
from situated_jax.comprehension.scenes import Scenes
from situated_jax.errors import InputError
from situated_jax.gaze.stimuli.columns import read_rows
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import Stimuli, Trial, build_stimuli
from situated_jax.io.sources import Source, format_location

CUE = "belief"  # a log proportion, so that a weight of 1 reproduces the model's gaze


def read_stimuli(
    listener: Listener, source: Source, config: SheetConfig, allow_held_out: bool = False
) -> tuple[Stimuli, Scenes]:
    """Reads a trial table whose words all belong to the listener's world.

    Args:
      listener: The trained model.
      source: The file or DataFrame.
      config: The areas and timing.
      allow_held_out: Whether to accept undepicted events that were held out of training.

    Returns:
      The trials for `gaze`, and the same trials as the model's input arrays.
    """
    world, vocabulary, trials = listener.world, list(listener.world.words), []
    rows = ensure_scene_column(source, read_rows(source, config), config.areas)

    def parse_row(row: Mapping[str, str]) -> Trial:
        trials.append(trial := parse_trial(world, row["scene"], row["sentence"]))
        if not trial.objects:
            raise InputError("scene: has no object to fixate")
        words, objects = (tuple(vocabulary[i] for i in ids) for ids in (trial.words, trial.objects))
        return Trial(words, objects)

    stimuli = build_stimuli(source, rows, parse_row, config)
    scenes = stack_trials(world, trials)
    if not allow_held_out and (indices := _find_held_out_trials(listener, scenes)):
        raise InputError(
            f"{format_location(source, list(rows)[indices[0]])}: this sentence's event was held "
            f"out of training, as were those of {len(indices) - 1} other trial(s), so the model "
            "may not fixate its target; train with --split=seen, or pass --allow_held_out"
        )
    return stimuli, scenes


def _find_held_out_trials(listener: Listener, scenes: Scenes) -> list[int]:
    """Returns the indices of the trials whose event is neither depicted nor a training event."""
    config = listener.config
    if config.model == IDEAL or (config.split == "seen" and not config.scenes_file):
        return []
    observer = Observer(listener.world, is_strict=False)
    indices = np.flatnonzero(~observer.is_depicted(scenes))
    if not len(indices):
        return []
    scenes = scenes.select(indices)
    described = observer(scenes).events[:, -1].tolist()
    train_events = set(map(tuple, listener.corpus.train_events.tolist()))
    trials = zip(indices.tolist(), described, scenes.events.tolist(), strict=True)
    return [
        index
        for index, event, depicted in trials
        if tuple(event) not in train_events and event not in depicted
    ]
