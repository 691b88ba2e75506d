"""Jobs on Slurm or in local processes, through submitit."""

import logging
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from situated_jax import extras
from situated_jax.errors import InputError
from situated_jax.runs import sbatch, scheduling
from situated_jax.runs.launch import Launch
from situated_jax.xla import is_cpu_backend

log = logging.getLogger(__name__)

MAX_TIMEOUT_COUNT = 20  # requeues after reaching the time limit; pre-emptions do not count


class _RequeueableTask:
    """submitit requeues a task that has `checkpoint`. The state is already in the run directory."""

    def __init__(self, task: Callable[[], None]) -> None:
        self._task = task

    def __call__(self) -> None:
        self._task()

    def checkpoint(self) -> Any:
        return _import_submitit().helpers.DelayedSubmission(self)


class Submitter:
    """Submits tasks as jobs. The constructor validates the options, and writes nothing.

    Args:
      launch: Its launcher is `slurm` or `local`.
      log_directory: The directory for the jobs' scripts, tasks and logs.
      name: The jobs' name in Slurm's queue.
    """

    def __init__(self, launch: Launch, log_directory: Path, name: str) -> None:
        _import_submitit()
        self._log_directory = log_directory
        self._is_local = launch.launcher == "local"
        if self._is_local:
            _prepare_local_devices()
            self._parameters: dict[str, Any] = {"timeout_min": launch.minutes}
        else:
            self._parameters = {"job_name": name, "time": launch.minutes}
            self._parameters |= sbatch.parse_executor_parameters(launch.sbatch or "")
            for program in ("sbatch", "srun"):
                if not shutil.which(program):
                    raise InputError(f"--launcher=slurm: there is no {program} on this machine")

    def run(self, tasks: Sequence[Callable[[], None]]) -> None:
        """Submits the tasks, and waits for them to end."""
        if self._is_local:
            executor = _import_submitit().LocalExecutor(
                self._log_directory, MAX_TIMEOUT_COUNT, python=_build_python_command()
            )
            # A job spreads over all the GPUs by itself, and needs all their memory.
            max_parallel_jobs = scheduling.get_core_count() if is_cpu_backend() else 1
        else:
            executor = _import_submitit().SlurmExecutor(self._log_directory, MAX_TIMEOUT_COUNT)
            max_parallel_jobs = max(1, len(tasks))  # one array, which Slurm queues
        executor.update_parameters(**self._parameters)
        for start in range(0, len(tasks), max_parallel_jobs):
            try:
                jobs = executor.submit_array(
                    list(map(_RequeueableTask, tasks[start : start + max_parallel_jobs]))
                )
            except RuntimeError as error:
                raise OSError(f"the jobs were not accepted: {error.__cause__ or error}") from error
            job_ids = " ".join(job.job_id for job in jobs)
            log.info("Submitted %s. They continue if this command is stopped.", job_ids)
            for job in jobs:
                job.wait()


def serialize(value: object) -> bytes:
    """Pickles `value` for a job, including any lambdas and functions of the main script."""
    return extras.import_extra("cloudpickle", extra="cluster").dumps(value)


def _import_submitit() -> Any:
    return extras.import_extra("submitit", extra="cluster")


def _prepare_local_devices() -> None:
    """Prevents this process, which only validates inputs, from reserving the jobs' devices."""
    if os.name != "posix":
        raise InputError("--launcher=local needs Linux or macOS; train without it")
    # By default, the first process to use a GPU takes three quarters of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.default_backend() == "tpu":
        raise InputError("--launcher=local: only one process can use a TPU; train without it")


def _build_python_command() -> str:
    """Returns the command for a local job's Python, with the same GPUs as this process.

    submitit sets CUDA_VISIBLE_DEVICES from a list of indices, which is empty by default and cannot
    express "all" or a UUID.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return shlex.join(["env", "-u", "CUDA_VISIBLE_DEVICES", sys.executable])
    return shlex.join(["env", f"CUDA_VISIBLE_DEVICES={visible}", sys.executable])
