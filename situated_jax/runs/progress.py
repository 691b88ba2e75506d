"""The training progress of a group of runs, as arrays with a leading axis of runs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from situated_jax.runs.run import Run

type CurveArrays = dict[str, Float[np.ndarray, "runs epochs"]]  # NaN marks a missing point


class Progress(NamedTuple):
    """Runs that have all completed `epoch` epochs.

    Attributes:
      runs: The run of each row.
      epoch: The number of completed epochs.
      state: The learner's state, with a leading axis of runs on every host array.
      curves: The learning curves, by metric.
      seconds: Each run's training time.
    """

    runs: tuple[Run, ...]
    epoch: int
    state: Any
    curves: CurveArrays
    seconds: Float[np.ndarray, " runs"]


def init_progress(runs: Sequence[Run], state: Any) -> Progress:
    """Returns the progress of untrained runs, given their stacked initial states."""
    return Progress(tuple(runs), 0, state, {}, np.zeros(len(runs)))


def filter_runs(progress: Progress, mask: Bool[np.ndarray, " runs"]) -> Progress:
    """Returns the rows of `progress` where `mask` is true, without a copy if that is all."""
    if mask.all():
        return progress
    arrays = jax.tree.map(lambda leaf: leaf[mask], (progress.state, progress.seconds))
    curves = {metric: values[mask] for metric, values in progress.curves.items()}
    runs = tuple(run for run, is_retained in zip(progress.runs, mask, strict=True) if is_retained)
    return Progress(runs, progress.epoch, arrays[0], curves, arrays[1])


def merge_progress(groups: Sequence[Progress]) -> Progress:
    """Concatenates groups of runs that are at the same epoch."""
    if len(groups) == 1:
        return groups[0]
    epoch = groups[0].epoch
    shapes = [(len(group.runs), epoch) for group in groups]
    return Progress(
        tuple(run for group in groups for run in group.runs),
        epoch,
        jax.tree.map(lambda *leaves: np.concatenate(leaves), *(group.state for group in groups)),
        concatenate_curves([group.curves for group in groups], shapes, axis=0),
        np.concatenate([group.seconds for group in groups]),
    )


def concatenate_curves(
    chunks: Sequence[CurveArrays], shapes: Sequence[tuple[int, int]], axis: int
) -> CurveArrays:
    """Concatenates curves along runs or epochs.

    Args:
      chunks: The curves. A metric that a chunk lacks is filled with NaN.
      shapes: The numbers of runs and epochs in each chunk.
      axis: 0 for runs, or 1 for epochs.

    Returns:
      The curves of every metric, in order of first appearance.
    """
    metrics = dict.fromkeys(metric for chunk in chunks for metric in chunk)
    fillers = [np.full(shape, np.nan) for shape in shapes]
    return {
        metric: np.concatenate(
            [chunk.get(metric, filler) for chunk, filler in zip(chunks, fillers, strict=True)], axis
        )
        for metric in metrics
    }


def list_curve_points(progress: Progress, index: int) -> list[dict[str, float]]:
    """Returns the finite metrics of each epoch of the run in row `index`."""
    rows = {metric: values[index].tolist() for metric, values in progress.curves.items()}
    return [
        {metric: row[epoch] for metric, row in rows.items() if math.isfinite(row[epoch])}
        for epoch in range(progress.epoch)
    ]
