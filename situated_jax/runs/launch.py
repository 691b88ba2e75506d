"""The options that say where and how a sweep runs."""

import dataclasses
import functools

from situated_jax.errors import InputError
from situated_jax.settings import Settings, setting

_define_option = functools.partial(setting, sweepable=False)


@dataclasses.dataclass(frozen=True)
class Launch(Settings):
    """Where and how a sweep runs. Beyond rounding, none of this changes what a seed learns."""

    workdir: str = _define_option("runs", "The run directory; an existing one is resumed.")
    seeds: int = _define_option(1, "Train seeds 0 to N-1.", within=(1, 10_000))
    seed_axis: str = _define_option(
        "auto",
        "Train one run on each core, or one vmapped program over the devices. With an "
        "accelerator, auto times an epoch and trains each job where it is faster.",
        choices=("auto", "cores", "vmap"),
    )
    dry_run: bool = _define_option(False, "Print the jobs, and neither train nor write anything.")
    launcher: str = _define_option(
        "here",
        "Train in this process, or through submitit as a Slurm array or as local processes.",
        choices=("here", "slurm", "local"),
    )
    runs_per_job: int = _define_option(
        10_000, "The most runs in a submitted job.", within=(1, 10**8)
    )
    minutes: int = _define_option(120, "A submitted job's time limit.", within=(2, 10**6))
    sbatch: str | None = _define_option(None, "Options for Slurm, such as '-p gpu --gres=gpu:1'.")
    distributed: bool = _define_option(
        False, "Divide the runs among hosts that all run this command."
    )
    coordinator: str | None = _define_option(
        None, "HOST:PORT of process 0, where JAX cannot find it."
    )
    process_count: int | None = _define_option(None, "With --coordinator.", within=(1, 100_000))
    process_id: int | None = _define_option(None, "With --coordinator.", within=(0, 99_999))
    allow_code_change: bool = _define_option(
        False, "Resume after an edit to your model's code that changes no result."
    )
    keep_every: int | None = _define_option(
        None, "Retain the model of every Nth epoch, for --epoch.", within=(1, 10**9)
    )
    tensorboard: bool = _define_option(
        False, "Write the learning curves as event files in the run directory's tensorboard/."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        hosts = (self.coordinator, self.process_count, self.process_id)
        is_incomplete = 0 < hosts.count(None) < len(hosts)
        if is_incomplete or (self.process_id or 0) >= (self.process_count or 1):
            raise InputError("--coordinator needs --process_count and a smaller --process_id")
        if self.coordinator and not self.coordinator.rpartition(":")[2].isdecimal():
            raise InputError(f"--coordinator={self.coordinator}: expected HOST:PORT")
        if self.spans_hosts and self.launcher != "here":
            raise InputError("give either --launcher or several hosts")
        if self.sbatch and self.launcher != "slurm":
            raise InputError("--sbatch needs --launcher=slurm")

    @property
    def spans_hosts(self) -> bool:
        """Whether several hosts share the runs."""
        return self.distributed or self.coordinator is not None
