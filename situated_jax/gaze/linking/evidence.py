"""Constructors of `Evidence` from a listener's output by word or by step."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from situated_jax.gaze.linking.rule import Evidence, compute_uniform_proportions
from situated_jax.gaze.stimuli.trial_table import Stimuli

STEP_MULTIPLE = 16  # step counts are padded to this, so that similar tables share a compilation
MIN_PROBABILITY = 1e-12


def build_word_evidence(
    stimuli: Stimuli, probabilities: Float[np.ndarray, "trials words objects"], cue_name: str
) -> Evidence:
    """Builds evidence with one step at each word's onset.

    Args:
      stimuli: The trials.
      probabilities: A distribution over objects after each word. Padding words are ignored.
      cue_name: The name of the only cue.

    Returns:
      Log probabilities, so that a weight of 1 reproduces `probabilities`. They are uniform before
      the first word.
    """
    uniform = compute_uniform_proportions(stimuli.is_present)[:, None]
    word_indices = np.minimum(np.arange(probabilities.shape[1]), stimuli.lengths[:, None] - 1)
    padded = np.take_along_axis(probabilities, word_indices[..., None], axis=1)
    onsets = np.column_stack([stimuli.edges[:, 0], stimuli.edges[:, :-1]])
    cue = np.log(np.concatenate([uniform, padded], axis=1).clip(MIN_PROBABILITY))
    return Evidence(
        onsets.astype(np.float32), {cue_name: cue.astype(np.float32)}, stimuli.is_present
    )


def stack_evidence(
    trial_steps: Sequence[tuple[np.ndarray, np.ndarray]],
    cue_names: Sequence[str],
    is_present: Bool[np.ndarray, "trials objects"],
) -> Evidence:
    """Pads trials with different numbers of steps and objects to one shape.

    Args:
      trial_steps: For each trial, the onsets `[steps]` and the cues `[cues, steps, objects]`.
      cue_names: The names along the first axis of the cues.
      is_present: The objects of each trial.

    Returns:
      The evidence of all trials.
    """
    trial_count, object_count = is_present.shape
    step_count = max(len(onsets) for onsets, _ in trial_steps)
    step_count += -step_count % STEP_MULTIPLE
    all_onsets = np.zeros((trial_count, step_count), np.float32)
    all_cues = np.zeros((len(cue_names), trial_count, step_count, object_count), np.float32)
    for trial_index, (onsets, cues) in enumerate(trial_steps):
        step_indices = np.minimum(np.arange(step_count), len(onsets) - 1)
        all_onsets[trial_index] = onsets[step_indices]
        all_cues[:, trial_index, :, : cues.shape[-1]] = cues[:, step_indices]
    return Evidence(all_onsets, dict(zip(cue_names, all_cues, strict=True)), is_present)
