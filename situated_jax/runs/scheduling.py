"""Distributing batches over this process's cores and accelerators."""

import os
import sys
import threading
from collections.abc import Sequence
from concurrent import futures

import jax
from tqdm.auto import tqdm

from situated_jax.runs import loop, placement
from situated_jax.runs.batch import Batch, Job, split_job
from situated_jax.runs.launch import Launch
from situated_jax.runs.program import make_epoch_key
from situated_jax.runs.run_directory import RunFolder

POLL_SECONDS = 0.2  # on Windows, Ctrl-C does not interrupt a wait for a thread


def get_core_count() -> int:
    """Returns the cores that this process may use, which a scheduler may have restricted."""
    return os.process_cpu_count() or 1


def train_jobs(directory: RunFolder, jobs: Sequence[Job], launch: Launch) -> None:
    """Trains jobs with a progress bar. On Ctrl-C, the runs save first.

    Threads suffice to fill the cores, because compiled epochs release the GIL.

    Args:
      directory: The run directory.
      jobs: The jobs.
      launch: Its `seed_axis`, `keep_every` and `tensorboard` apply.
    """
    batches = _create_batches(directory, jobs, launch.seed_axis)
    bar = tqdm(
        desc=f"Training {sum(len(job.runs) for job in jobs)} run(s)",
        total=sum(len(job.runs) * job.learner.epochs for job in jobs),
        unit="epoch",
        mininterval=0.2 if sys.stderr.isatty() else 10,
        smoothing=0.05,
    )
    stop = threading.Event()
    context = loop.LoopContext(directory, launch.keep_every, launch.tensorboard, stop, bar.update)
    # A vmapped batch fills its devices and their memory, so those run one at a time.
    core_pool, serial_pool = (futures.ThreadPoolExecutor(count) for count in (get_core_count(), 1))
    try:
        pending = {
            (core_pool if _uses_one_core(batch) else serial_pool).submit(
                loop.train_batch, context, batch
            )
            for batch in batches
        }
        if sum(batch.learner.epochs > 0 for batch in batches) < get_core_count():
            by_program = {batch.program: batch for batch in batches if _uses_one_core(batch)}
            pending |= {core_pool.submit(_compile_scoring, batch) for batch in by_program.values()}
        while pending:
            done, pending = futures.wait(pending, POLL_SECONDS, futures.FIRST_EXCEPTION)
            for future in done:
                future.result()  # raises the thread's exception
    except KeyboardInterrupt:
        bar.write("Saving at the end of this epoch.", file=sys.stderr)
        raise
    finally:
        stop.set()
        for pool in (core_pool, serial_pool):
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in (core_pool, serial_pool):
            pool.shutdown()
        bar.close()


def _create_batches(directory: RunFolder, jobs: Sequence[Job], seed_axis: str) -> list[Batch]:
    if seed_axis == "auto" and placement.get_accelerators():
        return placement.assign_devices(directory, jobs, get_core_count())
    is_vmapped = seed_axis == "vmap" or (seed_axis == "auto" and jax.local_device_count() > 1)
    return [batch for job in jobs for batch in split_job(job, jax.local_devices(), is_vmapped)]


def _uses_one_core(batch: Batch) -> bool:
    return batch.size == 1 and batch.program.devices[0].platform == "cpu"


def _compile_scoring(batch: Batch) -> None:
    """Scores an untrained state on an idle core, so that scoring is compiled when training ends."""
    learner = batch.learner
    if learner.can_vmap_score:  # so it has no side effects
        with batch.program.select_backend():
            learner.score(learner.init(make_epoch_key(0, 0)), **next(iter(batch.runs.values())))
