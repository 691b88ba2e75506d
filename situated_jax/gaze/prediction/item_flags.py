"""Flags for the items that a researcher would revise before recording them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.gaze.listener import phonology
from situated_jax.gaze.listener.language import Interpretation
from situated_jax.gaze.prediction.targets import Design, Target
from situated_jax.gaze.stimuli.words import find_name, parse_object_name, tokenize_words

# These were chosen on the tuning split of experiments/gaze/verb_items.csv.
TARGET_DISCOUNT, SIMILARITY_WEIGHT, FIT_THRESHOLD = 0.25, 5.0, 0.4
MIN_TARGET_SCORE = -0.8
MIN_SHARED_PHONEMES = 2


class Flag(NamedTuple):
    """A problem with an item.

    Attributes:
      message: Its description.
      target: The trial in which the item's context favours the target most.
      distractor: The label of the object to replace, if that would solve the problem.
    """

    message: str
    target: Target
    distractor: str | None = None


def find_flags(design: Design, interpretation: Interpretation) -> dict[str, list[Flag]]:
    """Checks each item's distractors against its target and its most predictive context.

    Args:
      design: The critical trials and their targets.
      interpretation: The language listener's output for those trials.

    Returns:
      The distinct flags of each item that has any.
    """
    stimuli, is_unrelated = design.stimuli, design.find_unrelated_objects()
    distractors = [
        [i for i in np.flatnonzero(row) if not find_name(trial.words, trial.objects[i])]
        for row, trial in zip(is_unrelated, stimuli.trials, strict=True)
    ]
    versions: dict[tuple[str, int], list[Target]] = {}
    for target in design.targets:
        object_id = stimuli.object_ids[target.trial_index, target.object_index]
        versions.setdefault((stimuli.design["item"][target.trial_index], object_id), []).append(
            target
        )

    def compute_advantage(target: Target) -> float:
        scores = interpretation.name_scores[target.trial_index][target.determiner]
        others = scores[distractors[target.trial_index]]
        return scores[target.object_index] - (np.median(others) if len(others) else 0)

    flags: dict[str, dict[str, Flag]] = {}
    for (item, _), targets in versions.items():
        # A neutral verb is not meant to favour the target, so only the best version is checked.
        predicted = [target for target in targets if has_context(design, interpretation, target)]
        best = max(predicted, key=compute_advantage, default=targets[0])
        item_flags = [
            flag._replace(target=best)
            for target in targets
            for flag in _check_phonology(design, target, distractors[target.trial_index])
        ]
        if predicted:
            item_flags += _check_fit(design, interpretation, best, distractors[best.trial_index])
        for flag in item_flags:
            flags.setdefault(item, {})[flag.message] = flag
    return {item: list(by_message.values()) for item, by_message in flags.items()}


def has_context(design: Design, interpretation: Interpretation, target: Target) -> bool:
    """Checks whether the verb flags apply to a target.

    Args:
      design: The critical trials.
      interpretation: The listener's output for them.
      target: The target.

    Returns:
      Whether English words before it are meant to predict it, and were scored.
    """
    is_early = target.verb >= 0 and target.trial_index not in design.late_starts
    score = interpretation.name_scores[target.trial_index][target.determiner, target.object_index]
    is_scored = bool(interpretation.embeddings) and bool(np.isfinite(score))
    return design.is_anticipatory and is_early and is_scored


def compute_fit(
    scores: Float[np.ndarray, " names"], target_score: float, cosines: Float[np.ndarray, " names"]
) -> Float[np.ndarray, " names"]:
    """Computes how well objects could replace the target.

    Args:
      scores: Their scores as the next name.
      target_score: The target's score.
      cosines: Their similarities to the target.

    Returns:
      Values that exceed `FIT_THRESHOLD` for an object that fits the verb.
    """
    return scores - TARGET_DISCOUNT * target_score + SIMILARITY_WEIGHT * cosines


def get_spoken_noun(design: Design, target: Target) -> str:
    """Returns the first token of the name of `target` in its trial of `design`, in lowercase."""
    return tokenize_words(design.stimuli.trials[target.trial_index].words[target.noun])[0].lower()


def _check_phonology(design: Design, target: Target, distractors: list[int]) -> Iterator[Flag]:
    stimuli, spoken = design.stimuli, get_spoken_noun(design, target)
    labels = stimuli.object_labels[target.trial_index]
    for index in distractors:
        first_word = parse_object_name(stimuli.trials[target.trial_index].objects[index]).words[0]
        shared_count = phonology.count_shared_onset(spoken, first_word, stimuli.language == "en")
        if first_word != spoken and shared_count >= MIN_SHARED_PHONEMES:
            message = f"shares its first sounds with {labels[target.object_index]}"
            yield Flag(f"the distractor {labels[index]} {message}", target, labels[index])


def _check_fit(
    design: Design, interpretation: Interpretation, target: Target, distractors: list[int]
) -> Iterator[Flag]:
    words, objects = design.stimuli.trials[target.trial_index]
    labels = design.stimuli.object_labels[target.trial_index]
    scores = interpretation.name_scores[target.trial_index][target.determiner]
    context, target_score = (
        " ".join(words[target.verb : target.determiner + 1]),
        scores[target.object_index],
    )
    # The median is robust to one distractor that fits the verb better than the target does.
    baseline = np.median(scores[distractors]) if len(distractors) > 2 else -np.inf
    if target_score < max(baseline, MIN_TARGET_SCORE):
        message = f"the target {labels[target.object_index]} is not favoured after '{context}'"
        yield Flag(message, target)
        return  # relative to such a target, any distractor would seem to fit
    names = [str(parse_object_name(name)) for name in objects]
    vectors = np.array([interpretation.embeddings[name].vector for name in names])
    fits = compute_fit(scores, float(target_score), vectors @ vectors[target.object_index])
    for index in distractors:
        if fits[index] > FIT_THRESHOLD or scores[index] > target_score:
            yield Flag(f"the distractor {labels[index]} fits '{context}'", target, labels[index])
