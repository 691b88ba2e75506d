"""`--seed_axis=auto` on a machine with an accelerator: where each job is trained.

A few small networks train faster on the CPU's cores, and many or large ones on the accelerator. The
choice is made by timing one epoch, and is stored in the checkpoints.
"""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax

from situated_jax.runs import checkpoint_format
from situated_jax.runs.batch import Batch, Job, get_run_states, init_runs, split_job
from situated_jax.runs.checkpoint_format import DamagedCheckpointError, Placement
from situated_jax.runs.program import make_epoch_key, take_run
from situated_jax.runs.run_directory import RunFolder

log = logging.getLogger(__name__)

# Compiling and timing an accelerator's epoch takes about 10 s, which a shorter sweep cannot repay.
MIN_SECONDS_TO_ACCELERATE = 60
# An epoch cannot be interrupted, and with more data and state than this, a CPU's may take minutes.
MAX_CPU_PROBE_BYTES = 16 * 2**20


class CpuCost(NamedTuple):
    """The projected cost of a job on the CPU."""

    run_seconds: float  # of one run on one core
    run_count: int


def get_accelerators() -> list[Any]:
    """Returns this process's GPUs or TPU chips."""
    return [] if jax.default_backend() == "cpu" else jax.local_devices()


def project_cpu_seconds(costs: Sequence[CpuCost], core_count: int) -> float:
    """Returns the time until the cores have trained all the jobs: at least their longest run."""
    core_seconds = sum(cost.run_seconds * cost.run_count for cost in costs)
    return max([core_seconds / core_count, *(cost.run_seconds for cost in costs)])


def select_accelerated_jobs(
    cpu_costs: Mapping[int, CpuCost], core_count: int, project_accelerator: Callable[[int], float]
) -> set[int]:
    """Moves jobs to the accelerator, costliest first, for as long as that shortens the sweep.

    Args:
      cpu_costs: The cost of each job, by index.
      core_count: The number of CPU cores, which train while the accelerator does.
      project_accelerator: Measures a job on the accelerator, and returns its projected seconds.

    Returns:
      The indices of the jobs to train on the accelerator.
    """
    remaining, accelerator_seconds = dict(cpu_costs), 0.0
    for index in sorted(cpu_costs, key=lambda index: -math.prod(cpu_costs[index])):
        cpu_seconds = project_cpu_seconds(list(remaining.values()), core_count)
        if cpu_seconds < max(MIN_SECONDS_TO_ACCELERATE, accelerator_seconds):
            break
        accelerator_seconds += project_accelerator(index)
        if accelerator_seconds >= cpu_seconds:
            break
        del remaining[index]
    return cpu_costs.keys() - remaining.keys()


def assign_devices(directory: RunFolder, jobs: Sequence[Job], core_count: int) -> list[Batch]:
    """Divides each job into batches for the CPU's cores or the accelerators, and logs which.

    Args:
      directory: The run directory, whose checkpoints record earlier choices.
      jobs: The jobs.
      core_count: The number of CPU cores.

    Returns:
      The batches of all the jobs.
    """
    accelerators = get_accelerators()
    try:
        cpus = jax.local_devices(backend="cpu")
    except RuntimeError:  # JAX_PLATFORMS excludes the CPU
        return [batch for job in jobs for batch in split_job(job, accelerators, is_vmapped=True)]
    cache: dict[tuple[int, Placement], list[Batch]] = {}

    def get_batches(index: int, placement: Placement) -> list[Batch]:
        if (index, placement) not in cache:
            is_cpu = placement == "cpu"
            batches = split_job(jobs[index], cpus if is_cpu else accelerators, not is_cpu)
            cache[index, placement] = [batch._replace(placement=placement) for batch in batches]
        return cache[index, placement]

    placements, reasons = {}, {}
    for index, job in enumerate(jobs):
        with jax.default_device(cpus[0]):
            placements[index], reasons[index] = _choose_without_timing(directory, job)

    def project_seconds(index: int, placement: Placement) -> float:
        """Returns the seconds to train one batch."""
        return measure_epoch_seconds(get_batches(index, placement)[0]) * jobs[index].learner.epochs

    def project_accelerator(index: int) -> float:
        seconds = project_seconds(index, "accelerator") * len(get_batches(index, "accelerator"))
        reasons[index] += f" and {seconds:,.0f} s on the accelerator"
        return seconds

    undecided = [index for index, placement in placements.items() if placement is None]
    with futures.ThreadPoolExecutor(core_count) as pool:
        run_seconds = pool.map(project_seconds, undecided, ["cpu"] * len(undecided))
        cpu_costs = {
            index: CpuCost(seconds, len(jobs[index].runs))
            for index, seconds in zip(undecided, run_seconds, strict=True)
        }
    for index, cost in cpu_costs.items():
        reasons[index] = f"projected {project_cpu_seconds([cost], core_count):,.0f} s on the CPU"
    accelerated = select_accelerated_jobs(cpu_costs, core_count, project_accelerator)

    batches = []
    for index, job in enumerate(jobs):
        placement = placements[index] or ("accelerator" if index in accelerated else "cpu")
        device_name = "the CPU's cores" if placement == "cpu" else accelerators[0].device_kind
        name = f"{next(iter(job.runs)).condition} ({len(job.runs):,} run(s))"
        log.info("%s trains on %s: %s.", name, device_name, reasons[index])
        batches += get_batches(index, placement)
    return batches


def measure_epoch_seconds(batch: Batch) -> float:
    """Compiles a batch's program, and times one epoch of it from an initial state."""
    with batch.program.select_backend():
        runs = get_run_states(batch, init_runs(batch.learner, [next(iter(batch.runs))]))
        batch.program.trace(take_run(runs, 0), batch.size).lower().compile()
        runs = jax.block_until_ready(batch.program.shard_runs(runs, batch.size))
        start_time = time.perf_counter()
        jax.block_until_ready(batch.program(runs, 1))
        return time.perf_counter() - start_time


def _choose_without_timing(directory: RunFolder, job: Job) -> tuple[Placement | None, str]:
    """Returns the placement and its reason, or None if the job must be timed."""
    paths = (
        file.path
        for files in directory.scan_checkpoints(job.runs).values()
        for file in files
        if file.is_resumable and not file.is_orbax
    )
    for path in dict.fromkeys(paths):
        with contextlib.suppress(DamagedCheckpointError):  # the training loop reports it
            if placement := checkpoint_format.read_summary(path)[0].placement:
                return placement, "as before it was resumed"
    if not job.learner.epochs:
        return "cpu", "it is only scored"
    if _count_bytes(job.learner.data) > MAX_CPU_PROBE_BYTES:
        return "accelerator", "its data are too large to time an epoch on the CPU"
    if _count_bytes(job.learner.init(make_epoch_key(0, 0))) > MAX_CPU_PROBE_BYTES:
        return "accelerator", "its state is too large to time an epoch on the CPU"
    return None, ""


def _count_bytes(tree: Any) -> int:
    return sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(tree))
