"""Connecting the processes that share a sweep, as on a TPU slice or under Slurm's `srun`."""

import os
import re
from collections.abc import Mapping

import jax

from situated_jax.errors import InputError
from situated_jax.runs.launch import Launch

ALL_VISIBLE: list[int] = []  # with no ids, JAX hides no GPU


def connect_hosts(launch: Launch) -> None:
    """Starts JAX's distributed runtime, unless the program has done so itself."""
    if jax.distributed.is_initialized():
        return
    jax.config.update("jax_cpu_collectives_implementation", None)  # it would open ports
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(
            launch.coordinator,
            launch.process_count,
            launch.process_id,
            local_device_ids=select_srun_gpus(os.environ),
            coordinator_bind_address=launch.coordinator,  # not every interface, as by default
        )
    except ValueError as error:
        raise InputError(
            f"--distributed: JAX found no other hosts ({error}); start the command with srun or "
            "on a TPU slice, or give --coordinator, --process_count and --process_id"
        ) from None


def select_srun_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Returns the ids of this task's GPUs, or None to leave the choice to JAX.

    JAX assumes one task for each GPU, and would leave three of four idle on a node with one task.
    """
    if "SLURM_STEP_TASKS_PER_NODE" not in environment or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    task_counts = _parse_tasks_per_node(environment["SLURM_STEP_TASKS_PER_NODE"])
    task_count = task_counts[int(environment["SLURM_NODEID"])]
    if task_count == 1:
        return ALL_VISIBLE
    if "CUDA_VISIBLE_DEVICES" not in environment:
        return None
    visible_count = len(environment["CUDA_VISIBLE_DEVICES"].split(","))
    node_gpu_count = int(environment.get("SLURM_GPUS_ON_NODE", visible_count))
    has_dedicated_gpus = visible_count < node_gpu_count or "SLURM_GPUS_PER_TASK" in environment
    if has_dedicated_gpus or visible_count < task_count:
        return ALL_VISIBLE
    return list(range(int(environment["SLURM_LOCALID"]), visible_count, task_count))


def _parse_tasks_per_node(text: str) -> list[int]:
    """Parses Slurm's notation, in which `2(x3),1` is 2, 2, 2, 1."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(tasks) for tasks, repeats in groups for _ in range(int(repeats or 1))]
