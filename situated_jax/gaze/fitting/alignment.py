"""Detects recordings whose zero differs from the sheet's, from the lag that fits them best."""

import numpy as np

from situated_jax.errors import InputError
from situated_jax.gaze.analysis.data import CLOCK_HINT
from situated_jax.gaze.fitting import scores, validation
from situated_jax.gaze.fitting.likelihood import Observed
from situated_jax.gaze.fitting.study import Study
from situated_jax.gaze.linking.rule import Rule

MIN_LAG_MS, MAX_LAG_MS = -250, 500  # trackers' lags lie in this range
SEARCH_OFFSETS_MS = np.arange(-3000, 3001, 250)
SEARCH_NOISE = 0.4  # keeps a mistimed prediction from being dominated by its smallest proportions
MIN_GAIN_BITS = 0.01  # by which a distant offset must beat the fitted rule


def validate_alignment(study: Study, fitted: Rule) -> None:
    """Raises `InputError` unless the lag of `fitted` can be a tracker's, and is the best one."""
    start = study.initial_linking.rule
    lag_ms, shift_ms = _search_lag(study.observed, start, fitted), study.unconfirmed_shift_ms
    is_plausible = MIN_LAG_MS <= lag_ms <= max(MAX_LAG_MS, start.lag_ms + MAX_LAG_MS / 2)
    if is_plausible and not (shift_ms and lag_ms - start.lag_ms > shift_ms / 2):
        return
    direction = "later" if lag_ms > 0 else "earlier"
    raise InputError(
        f"the two zeros differ: the looks are {abs(lag_ms):.0f} ms {direction} than the "
        f"sheet's words predict. Set --zero to the word at the recordings' time 0, or {CLOCK_HINT}"
    )


def _search_lag(observed: Observed, start: Rule, fitted: Rule) -> float:
    """Returns the best lag. The fit misses one that is distant, or below its lower bound."""

    def compute_bits(rule: Rule, offset_ms: float) -> float:
        predicted = validation.predict(rule, shift_times(offset_ms))
        return scores.compute_bits(observed.counts, predicted)

    def shift_times(offset_ms: float) -> Observed:
        return observed._replace(times=observed.times - np.float32(offset_ms))

    probe = start._replace(noise=max(start.noise, SEARCH_NOISE))
    offset_ms = float(min(SEARCH_OFFSETS_MS, key=lambda offset: compute_bits(probe, offset)))
    if offset_ms >= 0 and abs(start.lag_ms + offset_ms - fitted.lag_ms) <= MAX_LAG_MS / 2:
        return fitted.lag_ms
    refitted = validation.fit_rule(shift_times(offset_ms), start)
    is_better = compute_bits(refitted, offset_ms) < compute_bits(fitted, 0) - MIN_GAIN_BITS
    return offset_ms + refitted.lag_ms if is_better else fitted.lag_ms
