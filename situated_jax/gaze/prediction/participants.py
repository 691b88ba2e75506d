"""Simulated participants, each of whom is presented with one list of trials."""

import numpy as np
import pandas as pd

from situated_jax.gaze import export
from situated_jax.gaze.prediction.gaze_model import GazeModel


def simulate_participants(
    model: GazeModel, participant_count: int | None, seed: int
) -> pd.DataFrame:
    """Simulates participants, who are assigned to the lists in rotation.

    Args:
      model: The evidence and the linking rule.
      participant_count: The number of participants, or None for one per list.
      seed: The random seed.

    Returns:
      A row for each participant, trial and sample.
    """
    rng, lists = np.random.default_rng(seed), list(model.stimuli.lists.values())
    schedule = [lists[index % len(lists)] for index in range(participant_count or len(lists))]
    sample_counts = model.timeline.is_recorded.sum(axis=1)
    row_count = sum(int(sample_counts[trial_indices].sum()) for trial_indices in schedule)
    export.validate_row_count(row_count, "lower --participants")
    salience = model.sample_salience(rng)
    sessions = [
        model.simulate_session(participant, trial_indices, rng, salience)
        for participant, trial_indices in enumerate(schedule, start=1)
    ]
    return model.build_fixation_table(sessions, ("trial", "item", "condition"))
