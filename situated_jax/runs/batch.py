"""Jobs, their division into batches, and the initialisation and scoring of a batch."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from situated_jax.nn.batches import apply_in_batches
from situated_jax.runs.checkpoint_format import Placement
from situated_jax.runs.learner import Learner, Outcome, Scores
from situated_jax.runs.program import Program, RunState, make_epoch_key, stack_runs, take_run
from situated_jax.runs.progress import Progress, init_progress
from situated_jax.runs.run import Run
from situated_jax.xla import is_cpu_backend

MAX_SCORING_BATCH_SIZE = 50  # runs that one vmapped call scores


class Job(NamedTuple):
    """Runs that differ only in their seeds and hyperparameters, and so share a learner."""

    learner: Learner[Any, Any]
    runs: Mapping[Run, dict[str, float]]  # with their hyperparameters


class Batch(NamedTuple):
    """Runs that one program trains together.

    Attributes:
      runs: The hyperparameters of each run.
      learner: Their learner.
      program: Its compiled epoch.
      size: The padded number of runs. It is constant as runs end, to avoid recompilation.
      placement: Where `--seed_axis=auto` chose to train, if there was a choice.
    """

    runs: Mapping[Run, dict[str, float]]
    learner: Learner[Any, Any]
    program: Program
    size: int
    placement: Placement | None = None


def split_job(job: Job, devices: Sequence[Any], is_vmapped: bool) -> list[Batch]:
    """Divides a job into batches that share one program.

    Args:
      job: The runs.
      devices: The devices to use. Runs that are not vmapped use only the first.
      is_vmapped: Whether a batch has as many runs as fit in memory, or only one.

    Returns:
      The batches.
    """
    learner = job.learner
    program = Program(learner, devices[: len(job.runs) if is_vmapped else 1])
    size = 1
    if is_vmapped and learner.epochs:
        example = RunState(learner.init(make_epoch_key(0, 0)), 0, next(iter(job.runs.values())))
        size = program.find_batch_size(example, len(job.runs), learner.max_batch_size)
    chunks = itertools.batched(job.runs.items(), size, strict=False)
    return [Batch(dict(chunk), learner, program, size) for chunk in chunks]


def init_runs(learner: Learner[Any, Any], runs: Sequence[Run]) -> Progress:
    """Returns the initial states of `runs`, stacked on the host."""

    def init_run(seed: Any) -> Any:
        return learner.init(make_epoch_key(seed, 0))

    seeds = [run.seed for run in runs]
    if len(runs) > 1 and learner.can_vmap_score:
        return init_progress(runs, jax.device_get(jax.vmap(init_run)(np.array(seeds))))
    return init_progress(runs, stack_runs([init_run(seed) for seed in seeds]))


def get_run_states(batch: Batch, progress: Progress) -> RunState:
    """Returns the stacked states of `progress` with their seeds and hyperparameters."""
    hyperparameters = stack_runs([batch.runs[run] for run in progress.runs])
    return RunState(progress.state, np.array([run.seed for run in progress.runs]), hyperparameters)


def score_runs(batch: Batch, progress: Progress) -> Iterator[Outcome]:
    """Yields the final scores of each run of `progress`."""
    learner, run_count = batch.learner, len(progress.runs)
    # A CPU scores vmapped runs several times slower than it scores them in turn.
    if run_count == 1 or not learner.can_vmap_score or is_cpu_backend():
        for index, run in enumerate(progress.runs):
            yield learner.score(take_run(progress.state, index), **batch.runs[run])
        return

    def score_run(run: RunState) -> Scores:
        scores = learner.score(run.state, **run.hyperparameters).scores
        return collections.OrderedDict(scores)  # `vmap` would sort a plain dict's keys

    size = min(batch.size, MAX_SCORING_BATCH_SIZE)
    scores = apply_in_batches(jax.vmap(score_run), get_run_states(batch, progress), [size])
    for index in range(run_count):
        yield Outcome({metric: values[index] for metric, values in scores.items()})
