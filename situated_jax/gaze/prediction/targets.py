"""Where each sentence names its target, and the default analysis window that follows from it."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from situated_jax.gaze.listener.utterance import Utterance
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.gaze.stimuli.words import find_determiner, find_name, tokenize_words

MIN_ANTICIPATION_MS = 150  # the shortest window before a noun
NAME_WINDOW_MS = 600  # the window from a name's onset, in which competitors attract fixations
_CARRIER_PHRASE = re.compile(
    r"((now|please|next|can you) )*"
    r"(click|look|point|find|touch|pick|select|choose|show|where's)( (on|at|to|up|for|me))?"
)


class Target(NamedTuple):
    """A trial's target, with the word indices of its name and of the words before it.

    Attributes:
      trial_index: The trial.
      object_index: The target's position in the scene.
      noun: The first word of its name.
      determiner: Its determiner, or else the word before its name.
      verb: The word before its noun phrase, or -1.
    """

    trial_index: int
    object_index: int
    noun: int
    determiner: int
    verb: int


class Design(NamedTuple):
    """What the trial table implies about the analysis.

    Attributes:
      stimuli: The critical trials, with a target area.
      targets: The targets that their sentences name.
      is_anticipatory: Whether the words before the target's name can predict it.
      late_starts: For the trials of items whose sentences differ only after the target's name, the
        word at which they agree again.
    """

    stimuli: Stimuli
    targets: list[Target]
    is_anticipatory: bool
    late_starts: Mapping[int, int]

    def compute_default_windows(self) -> Float[np.ndarray, "trials 2"]:
        """Returns each trial's window: before the target's name, over it, or over the last word."""
        edges = self.stimuli.edges
        starts = edges[np.arange(len(edges)), self.stimuli.lengths - 1]
        windows = np.column_stack([starts, starts + NAME_WINDOW_MS])
        for trial_index, _, noun, _, verb in self.targets:
            onset = edges[trial_index, noun]
            if self.is_anticipatory and verb >= 0:
                start = min(edges[trial_index, verb + 1], onset - MIN_ANTICIPATION_MS)
                windows[trial_index] = start, onset
            else:
                windows[trial_index] = onset, onset + NAME_WINDOW_MS
        for trial_index, word_index in self.late_starts.items():
            windows[trial_index] = (
                edges[trial_index, word_index],
                starts[trial_index] + NAME_WINDOW_MS,
            )
        return windows

    def find_unrelated_objects(self) -> Bool[np.ndarray, "trials objects"]:
        """Returns the objects that are no target or competitor, nor named before the target."""
        stimuli = self.stimuli
        is_unrelated = stimuli.is_present.copy()
        for name in filter(None, [stimuli.target, *stimuli.competitors]):
            is_unrelated &= ~stimuli.areas[name]
        if stimuli.boxes is None:
            nouns = {target.trial_index: target.noun for target in self.targets}
            for index, (words, objects) in enumerate(stimuli.trials):
                prefix = words[: nouns.get(index)]
                is_unrelated[index, : len(objects)] &= [not find_name(prefix, x) for x in objects]
        return is_unrelated


def infer_design(stimuli: Stimuli, has_expectation: bool) -> Design:
    """Locates the targets in their sentences, and classifies the design.

    Args:
      stimuli: The critical trials.
      has_expectation: Whether the listener can anticipate a name.

    Returns:
      The design. Without a target column, the target is each sentence's last referent.
    """
    if stimuli.boxes is not None:  # a referring expression has no one word that names its target
        return Design(stimuli, [], False, {})
    if stimuli.target is None:
        stimuli = _add_last_referent_area(stimuli)
    targets = _find_targets(stimuli)
    is_anticipatory = has_expectation and _has_predictive_contexts(stimuli, targets)
    return Design(stimuli, targets, is_anticipatory, _find_late_starts(stimuli, targets))


def _add_last_referent_area(stimuli: Stimuli) -> Stimuli:
    area = np.zeros_like(stimuli.is_present)
    for row, trial in zip(area, stimuli.trials, strict=True):
        mentions = Utterance.from_trial(trial, stimuli.language).default_resolution.mentions
        # An instrument or goal ties with the theme before it, and is the later of the two.
        is_maximal = (mentions[-1] == mentions[-1].max()) & (mentions[-1] > 0)
        first_mentions = np.where(is_maximal, (mentions > 0).argmax(axis=0), -1)
        row[first_mentions.argmax()] = is_maximal.any()
    return dataclasses.replace(stimuli, areas=stimuli.areas | {"target (named last)": area})


def _find_targets(stimuli: Stimuli) -> list[Target]:
    targets = []
    for trial_index, object_index in np.argwhere(stimuli.areas[stimuli.target or ""]).tolist():
        words, objects = stimuli.trials[trial_index]
        if name := find_name(words, objects[object_index]):
            determiner = find_determiner(words, name[0])
            preceding = (name[0] - 1,) * 2 if determiner is None else (determiner, determiner - 1)
            targets.append(Target(trial_index, object_index, name[0], *preceding))
    return targets


def _has_predictive_contexts(stimuli: Stimuli, targets: list[Target]) -> bool:
    """Returns False if the targets follow carrier phrases such as "click on the", or nothing."""
    contexts: dict[str, set[tuple[str, ...]]] = {}
    for trial_index, *_, verb in targets:
        words = tokenize_words(" ".join(stimuli.trials[trial_index].words[: verb + 1]).lower())
        if words and not _CARRIER_PHRASE.fullmatch(" ".join(words)):
            contexts.setdefault(stimuli.design["item"][trial_index], set()).add(words)
    varies_within_item = any(len(item_contexts) > 1 for item_contexts in contexts.values())
    item_count = stimuli.design["item"].nunique()
    return varies_within_item or len(set().union(*contexts.values())) > item_count / 2


def _find_late_starts(stimuli: Stimuli, targets: list[Target]) -> dict[int, int]:
    nouns, starts = {target.trial_index: target.noun for target in targets}, {}
    for indices in stimuli.design.groupby("item", sort=False).indices.values():
        sentences = [[tokenize_words(x.lower()) for x in stimuli.trials[i].words] for i in indices]
        prefix_length = _count_common_prefix(sentences)
        is_named_in_prefix = all(nouns.get(i, prefix_length) < prefix_length for i in indices)
        if is_named_in_prefix and prefix_length < max(map(len, sentences)):
            suffix_length = _count_common_prefix([x[prefix_length:][::-1] for x in sentences])
            for index, sentence in zip(indices.tolist(), sentences, strict=True):
                starts[index] = len(sentence) - max(suffix_length, 1)
    return starts


def _count_common_prefix(sentences: list[list[tuple[str, ...]]]) -> int:
    columns = zip(*sentences, strict=False)
    return len(list(itertools.takewhile(lambda words: len(set(words)) == 1, columns)))
