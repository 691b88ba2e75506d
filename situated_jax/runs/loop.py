"""The training loop: a batch of runs, from their checkpoints to their records."""

import dataclasses
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from situated_jax.runs import checkpoints, tensorboard
from situated_jax.runs.batch import Batch, get_run_states, init_runs, score_runs
from situated_jax.runs.learner import Learner
from situated_jax.runs.program import are_finite, make_epoch_key, stack_runs, take_run
from situated_jax.runs.progress import (
    Progress,
    concatenate_curves,
    filter_runs,
    list_curve_points,
    merge_progress,
)
from situated_jax.runs.run import Run
from situated_jax.runs.run_directory import Record, RunFolder

log = logging.getLogger(__name__)

type RunMask = Bool[np.ndarray, " runs"]


@dataclasses.dataclass(frozen=True)
class LoopContext:
    """What the batches of one command share.

    Attributes:
      directory: The run directory.
      keep_every: See `Launch`.
      writes_events: Whether to write TensorBoard's event files.
      stop: When it is set, each batch saves after its current epoch and returns.
      count_epochs: Receives the number of newly completed epochs, summed over runs.
      reported_gaps: The run and metric of each curve with a gap that has been logged.
    """

    directory: RunFolder
    keep_every: int | None
    writes_events: bool
    stop: threading.Event
    count_epochs: Callable[[int], object]
    reported_gaps: set[tuple[Run, str]] = dataclasses.field(default_factory=set)


def get_checkpoint_interval(save_seconds: float) -> float:
    """Returns the seconds between checkpoints: at least 10, and 10 times as long as a save."""
    return 10 * max(1, save_seconds)


def train_batch(context: LoopContext, batch: Batch) -> None:
    """Trains a batch until its runs have ended, or `context.stop` is set."""
    with batch.program.select_backend():
        groups = _restore_groups(context.directory, batch)
        context.count_epochs(sum(group.epoch * len(group.runs) for group in groups))
        save_seconds = 0.0
        while groups:
            # Resumed runs may be at different epochs. The earliest train until they can merge.
            epoch = min(group.epoch for group in groups)
            progress = merge_progress([group for group in groups if group.epoch == epoch])
            groups = [group for group in groups if group.epoch > epoch]

            is_done = _are_done(batch.learner, progress)
            if is_done.any():
                _finish_runs(context, batch, filter_runs(progress, is_done))
            if is_done.all():
                continue
            if context.stop.is_set():
                return
            last_epoch = min([batch.learner.epochs, *(group.epoch for group in groups)])
            deadline = time.monotonic() + get_checkpoint_interval(save_seconds)
            progress = filter_runs(progress, ~is_done)
            progress = _train_segment(context, batch, progress, last_epoch, deadline)
            if progress.runs:
                start_time = time.monotonic()
                _save_segment(context, batch, progress)
                save_seconds = time.monotonic() - start_time
                groups.append(progress)


def _restore_groups(directory: RunFolder, batch: Batch) -> list[Progress]:
    """Restores the runs that have a checkpoint, and initialises the others."""
    learner, runs = batch.learner, list(batch.runs)
    for run in runs:
        directory.reopen_run(run)  # it has a record if its final checkpoint was deleted
    groups = []
    if any(directory.scan_checkpoints(runs).values()):
        template = learner.init(make_epoch_key(0, 0))
        root = directory.checkpoint_root
        groups = checkpoints.restore_progress(root, runs, template, learner.renamed)
    restored_runs = {run for group in groups for run in group.runs}
    if new_runs := [run for run in runs if run not in restored_runs]:
        groups.append(init_runs(learner, new_runs))
    return groups


def _are_done(learner: Learner[Any, Any], progress: Progress) -> RunMask:
    is_done = np.full(len(progress.runs), progress.epoch >= learner.epochs)
    if learner.stops_early:
        for index in np.flatnonzero(~is_done):
            is_done[index] = learner.stops_early(list_curve_points(progress, index))
    return is_done


def _train_segment(
    context: LoopContext, batch: Batch, progress: Progress, last_epoch: int, deadline: float
) -> Progress:
    """Trains until a checkpoint is due or a run ends, and returns the runs that did not diverge.

    The state stays on the devices. The host waits for them once, after each epoch.
    """
    run_count = len(progress.runs)
    runs = batch.program.shard_runs(get_run_states(batch, progress), batch.size)
    progress = progress._replace(state=None)
    start_time = time.monotonic()
    while True:
        epoch = progress.epoch + 1
        runs, metrics = batch.program(runs, epoch)
        is_finite = are_finite(runs.state)[:run_count]
        points = {
            metric: np.asarray(values, float)[:run_count].reshape(run_count, 1)
            for metric, values in jax.device_get(metrics).items()
        }
        shapes = [(run_count, progress.epoch), (run_count, 1)]
        curves = concatenate_curves([progress.curves, points], shapes, axis=1)
        progress = progress._replace(epoch=epoch, curves=curves)
        for metric, values in points.items():
            for index in np.flatnonzero(is_finite & ~np.isfinite(values[:, 0])):
                _log_gap(context, progress.runs[index], metric)
        context.count_epochs(run_count)
        is_due = (
            time.monotonic() > deadline
            or _is_snapshot_epoch(context, epoch)
            or context.stop.is_set()
        )
        has_ended = not is_finite.all() or _are_done(batch.learner, progress).any()
        if is_due or has_ended or epoch == last_epoch:
            break

    state = jax.tree.map(lambda leaf: leaf[:run_count], jax.device_get(runs.state))
    seconds = progress.seconds + (time.monotonic() - start_time) / run_count
    for index in np.flatnonzero(~is_finite):
        reason = f"diverged in epoch {epoch}"
        log.warning("%s: %s.", progress.runs[index], reason)
        context.directory.save_failure(progress.runs[index], reason)
        context.count_epochs(batch.learner.epochs - epoch)
    return filter_runs(progress._replace(state=state, seconds=seconds), is_finite)


def _log_gap(context: LoopContext, run: Run, metric: str) -> None:
    if (run, metric) not in context.reported_gaps:
        context.reported_gaps.add((run, metric))
        log.warning("%s: the curve of %s has gaps, where it was NaN or infinite.", run, metric)


def _is_snapshot_epoch(context: LoopContext, epoch: int) -> bool:
    return context.keep_every is not None and epoch % context.keep_every == 0


def _retains_final_state(learner: Learner[Any, Any]) -> bool:
    return learner.export is None or learner.can_continue


def _save_segment(context: LoopContext, batch: Batch, progress: Progress) -> None:
    """Writes the model snapshot before the state, so that no kill makes training skip it."""
    directory, learner = context.directory, batch.learner
    if _is_snapshot_epoch(context, progress.epoch):
        _save_model(directory, learner, progress)
    if context.writes_events:
        for index, run in enumerate(progress.runs):
            tensorboard.write_events(directory, run, list_curve_points(progress, index))
    active = filter_runs(progress, ~_are_done(learner, progress))
    if active.runs:  # `_finish_runs` saves the others
        checkpoints.save_progress(directory.checkpoint_root, active, placement=batch.placement)
        directory.prune_checkpoints(active.runs, _retains_final_state(learner))


def _save_model(directory: RunFolder, learner: Learner[Any, Any], progress: Progress) -> None:
    if learner.export:
        states = (take_run(progress.state, index) for index in range(len(progress.runs)))
        progress = progress._replace(state=stack_runs(list(map(learner.export, states))))
    checkpoints.save_progress(directory.checkpoint_root, progress, is_resumable=False)


def _finish_runs(context: LoopContext, batch: Batch, progress: Progress) -> None:
    """Saves the final checkpoint, and then the records, which mark the runs as finished."""
    directory, learner = context.directory, batch.learner
    context.count_epochs(len(progress.runs) * (learner.epochs - progress.epoch))
    if learner.export:
        _save_model(directory, learner, progress)
    if _retains_final_state(learner):
        checkpoints.save_progress(directory.checkpoint_root, progress, placement=batch.placement)
    device = batch.program.devices[0].device_kind
    for index, (all_scores, details) in enumerate(score_runs(batch, progress)):
        run = progress.runs[index]
        values = {name: float(value) for name, value in all_scores.items()}
        scores = {name: value for name, value in values.items() if np.isfinite(value)}
        if not_finite := [name for name in values if name not in scores]:
            log.warning("%s: excluded as NaN or infinite: %s.", run, ", ".join(not_finite))
        points, seconds = list_curve_points(progress, index), float(progress.seconds[index])
        directory.save_record(run, Record(scores, details, points, seconds, device, not_finite))
    directory.prune_checkpoints(progress.runs, _retains_final_state(learner))
