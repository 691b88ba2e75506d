"""Analysis windows, whose bounds may follow a word's onset in each trial: `Verb+200,Noun+200`."""

import logging
import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from situated_jax.errors import InputError
from situated_jax.gaze.analysis.observations import Observations
from situated_jax.gaze.config import parse_window
from situated_jax.gaze.stimuli.trial_table import NO_WORD, Stimuli

log = logging.getLogger(__name__)

_BOUND = re.compile(r"\s*([^\W\d]\w*)?\s*([+-]?\s*\d+(?:\.\d*)?)?\s*")


class Window(NamedTuple):
    """A resolved window.

    Attributes:
      span: The start and end in milliseconds, averaged over recordings, or None for all times.
      bins: The bins inside `span`, to which the cluster test is restricted.
      cells: The bins inside each recording's own window.
    """

    span: tuple[float, float] | None
    bins: Bool[np.ndarray, " bins"]
    cells: Bool[np.ndarray, "*recordings bins"]


def resolve_window(text: str | None, observations: Observations, stimuli: Stimuli | None) -> Window:
    """Resolves the value of `--window`.

    Args:
      text: Two bounds. Each is a time, or a word with an optional offset. A word is one that the
        sheet gives an onset column for, `wordN`, `last`, or `end` for the sentence's end.
      observations: The recordings.
      stimuli: Their trials, which words require.

    Returns:
      The window. It is empty in trials that have no measured onset for one of its words.
    """
    if text is None or not any(map(str.isalpha, text)):
        bins = observations.get_window_mask(span := parse_window(text))
        return Window(span, bins, bins)
    matches = [match for bound in text.split(",") if (match := _BOUND.fullmatch(bound))]
    if stimuli is None or len(matches) != 2 or text.count(",") != 1:
        raise InputError(
            f"--window={text}: expected two times such as 200,800 or, with --trials, two words "
            "with offsets such as Verb+200,Noun+200"
        )
    by_trial = [
        _get_onsets(stimuli, match[1]) + float((match[2] or "0").replace(" ", ""))
        for match in matches
    ]
    starts, ends = np.array(by_trial)[:, observations.labels["trial_index"]]
    is_valid = starts < ends
    if not is_valid.all():
        message = (
            f"--window={text}: {(~is_valid).sum()} of {len(is_valid)} recordings have no such "
            "window, as the sheet lacks an onset or the end precedes the start"
        )
        if is_valid.mean() < 0.5:
            raise InputError(message)
        log.warning("%s.", message)
    span = float(starts[is_valid].mean()), float(ends[is_valid].mean())
    cells = (starts[:, None] <= observations.times) & (observations.times < ends[:, None])
    return Window(span, observations.get_window_mask(span), cells)


def _get_onsets(stimuli: Stimuli, word: str | None) -> Float[np.ndarray, " trials"]:
    """Returns the measured onset of `word` in each trial, or NaN. None stands for time zero."""
    lengths = stimuli.lengths
    if word is None:
        return np.zeros(len(lengths))
    indices_by_name = {"last": lengths - 1, "end": lengths} | {
        name.lower(): indices for name, indices in stimuli.landmarks.items()
    }
    if match := re.fullmatch(r"word([1-9]\d{0,2})", word.lower()):
        indices = np.where(int(match[1]) <= lengths, int(match[1]) - 1, NO_WORD)
    elif (name := word.lower().removesuffix("onset").rstrip("_")) in indices_by_name:
        indices = indices_by_name[name]
    else:
        choices = ", ".join([*stimuli.landmarks, "word1", "word2", "last", "end"])
        raise InputError(f"--window: there is no word {word!r}; choose from {choices}")
    cells = np.arange(len(lengths)), indices
    is_measured = (indices != NO_WORD) & ~stimuli.is_time_assumed[cells]
    return np.where(is_measured, stimuli.edges[cells], np.nan)
