"""Training every condition and seed of a sweep into a run directory."""

import contextlib
import copy
import functools
import logging
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import jax
import pandas as pd

from situated_jax.errors import InputError, format_suggestion
from situated_jax.io.paths import PathLike, as_path
from situated_jax.reporting.report import Table
from situated_jax.runs import (
    cluster,
    fingerprint,
    hosts,
    results,
    run_locks,
    scheduling,
    tensorboard,
    user_imports,
)
from situated_jax.runs.batch import Job
from situated_jax.runs.launch import Launch
from situated_jax.runs.plan import Experiment, Plan, create_plan
from situated_jax.runs.run import Run
from situated_jax.runs.run_directory import RunFolder
from situated_jax.runs.run_report import Report, write_report
from situated_jax.runs.user_imports import UserImport
from situated_jax.settings import Settings, Sweep
from situated_jax.xla import configure_jax

log = logging.getLogger(__name__)


class Train[ConfigT](Protocol):
    """The type of a package's `train`."""

    def __call__(
        self,
        config: ConfigT | None = None,
        sweep: Sweep | None = None,
        workdir: PathLike | None = None,
        seeds: int | None = None,
        **launch: Any,
    ) -> Report: ...


def make_train_function[ConfigT: Settings](
    config_class: type[ConfigT],
    build_experiment: Callable[[ConfigT], Experiment[ConfigT]],
    default_workdir: str,
    default_seeds: int,
) -> Train[ConfigT]:
    """Makes a model package's `train`.

    Args:
      config_class: The package's config.
      build_experiment: Builds its experiment from the settings that are not swept.
      default_workdir: Its default run directory.
      default_seeds: Its default number of seeds.

    Returns:
      The function to export.
    """

    def train(
        config: ConfigT | None = None,
        sweep: Sweep | None = None,
        workdir: PathLike | None = None,
        seeds: int | None = None,
        **launch: Any,
    ) -> Report:
        """Trains the runs that the run directory lacks, and writes its results and report.

        Args:
          config: This package's `Config`; by default, its defaults.
          sweep: Lists of values by setting. Each combination overrides `config`.
          workdir: The run directory; by default, the command's.
          seeds: The number of seeds, which start at 0; by default, the command's.
          **launch: The other fields of `runs.Launch`, such as `keep_every=10`.

        Returns:
          The report of the entire run directory.
        """
        config = config_class() if config is None else config
        if not isinstance(config, config_class):
            expected, actual = _format_type(config_class), _format_type(type(config))
            raise InputError(f"train takes a {expected}, not a {actual}")
        for name in launch:
            if name in config_class.get_names():
                raise InputError(f"{name} is a setting; give it as Config({name}=...)")
            if name not in Launch.get_names():
                hint = format_suggestion(name, ["sweep", *Launch.get_names()])
                raise InputError(f"{name} is not an argument of train{hint}")
        if workdir is None:
            workdir = default_workdir
        elif workdir != "":  # `Launch` rejects an empty one, which as a path would be "."
            workdir = as_path(workdir)
        options = Launch(str(workdir), default_seeds if seeds is None else seeds, **launch)
        return run_sweep(build_experiment(config), config, sweep, options)

    return train


def _format_type(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}".removeprefix("builtins.")


def run_sweep[ConfigT: Settings](
    experiment: Experiment[ConfigT], config: ConfigT, sweep: Sweep | None, launch: Launch
) -> Report:
    """Trains the runs that the run directory lacks, and writes its results and report.

    Args:
      experiment: The model package.
      config: The settings that are not swept.
      sweep: Lists of values by setting. Each combination is a condition.
      launch: The run directory, the number of seeds, and where to train.

    Returns:
      The report of the entire directory or, for a dry run, a table of the remaining jobs.
    """
    for value, cls in ((experiment, Experiment), (config, Settings), (launch, Launch)):
        if not isinstance(value, cls):
            raise InputError(f"expected a runs.{cls.__name__}, not a {_format_type(type(value))}")
    if launch.tensorboard:
        tensorboard.import_tensorboardx()
    plan = create_plan(experiment, config, {} if sweep is None else sweep, launch)
    if launch.dry_run:
        return Report(None, pd.DataFrame(), [Table("Jobs", "", plan.tabulate_jobs())])
    plan.directory.validate_outputs()
    if plan.original.manifest.conditions and not launch.spans_hosts:  # before reading the inputs
        with plan.directory.lock():
            run_locks.raise_if_busy(plan.directory)
    if launch.spans_hosts:
        _train_on_hosts(plan)
    elif launch.launcher == "here":
        _train_runs(plan, plan.runs, is_exclusive=True)
    else:
        _submit_jobs(plan)
    return _write_report(plan)


def _train_runs(plan: Plan[Any], runs: Sequence[Run], is_exclusive: bool) -> None:
    with _acquire_jobs(plan, runs, is_exclusive) as jobs:
        if jobs:
            scheduling.train_jobs(plan.directory, jobs, plan.launch)
        else:
            log.info("Every run is already trained.")


@contextlib.contextmanager
def _acquire_jobs(
    plan: Plan[Any], runs: Sequence[Run], is_exclusive: bool, locks_runs: bool = True
) -> Iterator[list[Job]]:
    """Saves the plan and marks the directory as busy. On exit, it writes the CSV files.

    Args:
      plan: The sweep.
      runs: This process's subset of its runs.
      is_exclusive: Whether to reject a directory in which another process is training.
      locks_runs: False if the runs are submitted, and so must stay available to the jobs.

    Yields:
      The jobs of those of `runs` that have neither ended nor been locked by another process.
    """
    configure_jax()
    directory, groups = plan.directory, plan.group_pending_runs(runs)
    # Before anything is written, so that an error in an input changes nothing on disk.
    learners = [plan.experiment.learner(plan.configs[group[0].condition]) for group in groups]
    hyperparameters = {name: config.get_hyperparameters() for name, config in plan.configs.items()}
    with contextlib.ExitStack() as stack:
        with directory.lock():
            if is_exclusive:
                run_locks.raise_if_busy(directory)
            plan.save()
            unavailable = directory.list_ended_runs().union(*run_locks.list_locked_runs(directory))
            jobs = []
            for learner, group in zip(learners, groups, strict=True):
                available = [run for run in group if run not in unavailable]
                if available:
                    jobs.append(
                        Job(learner, {run: hyperparameters[run.condition] for run in available})
                    )
                for condition in {run.condition for run in available}:
                    directory.save_assets(condition, learner.assets)
            locked_runs = [run for job in jobs for run in job.runs] if locks_runs else []
            stack.enter_context(run_locks.lock_runs(directory, locked_runs))
        try:
            if plan.launch.tensorboard:  # runs that finished without the flag
                for run in set(runs).intersection(directory.list_finished_runs()):
                    tensorboard.write_events(directory, run, directory.read_record(run).curves)
            yield jobs
        finally:
            with directory.lock():
                results.write_tables(directory)


def _write_report(plan: Plan[Any]) -> Report:
    with plan.directory.lock():
        return write_report([plan.directory], plan.experiment.sections)


def _train_on_hosts(plan: Plan[Any]) -> None:
    """Runs exchange no data, so each host batches a subset of them over its own devices."""
    hosts.connect_hosts(plan.launch)
    _train_runs(plan, plan.runs[jax.process_index() :: jax.process_count()], is_exclusive=False)
    while plan.group_pending_runs(plan.runs):  # if a host dies, JAX stops the others
        time.sleep(1)


def _submit_jobs(plan: Plan[Any]) -> None:
    log_directory = plan.directory.path / "jobs"
    submitter = cluster.Submitter(plan.launch, log_directory, f"situated-{plan.experiment.kind}")
    imports, pickled_plan = _list_job_imports(plan), cluster.serialize(plan)
    with _acquire_jobs(plan, plan.runs, is_exclusive=True, locks_runs=False):
        run_job = functools.partial(_run_submitted_job, imports, pickled_plan)
        submitter.run([functools.partial(run_job, runs) for runs in plan.list_jobs()])
    if unfinished_count := sum(map(len, plan.group_pending_runs(plan.runs))):
        raise OSError(f"{unfinished_count} run(s) did not finish; see the logs in {log_directory}")


def _list_job_imports(plan: Plan[Any]) -> list[UserImport]:
    """Returns the imports that register the sweep's user-defined models in a job's process."""
    imports = list(user_imports.list_imports())
    for name, config in plan.configs.items() if plan.experiment.code else ():
        modules = fingerprint.list_defining_modules(plan.experiment.get_user_code(config))
        if "__main__" in modules:
            raise InputError(
                f"{name} is defined in the main script or notebook, which jobs cannot import; "
                "register it in a file, and load that with runs.import_code or --import"
            )
        imports += [UserImport(module, str(Path.cwd())) for module in sorted(modules) if module]
    return list(dict.fromkeys(imports))


def _run_submitted_job(
    imports: Sequence[UserImport], pickled_plan: bytes, runs: Sequence[Run]
) -> None:
    """Trains one job. The last job to end writes the report, in case no command is waiting."""
    for user_import in imports:
        user_imports.run_import(user_import)
    plan = pickle.loads(pickled_plan)  # only now, as it may refer to the imported modules
    directory = RunFolder.open(plan.directory.path)  # it may have grown while the job was queued
    submitted = plan.directory.manifest.conditions
    plan = copy.replace(plan, original=directory, directory=directory, continued=frozenset())
    for name in {run.condition for run in runs}:
        condition, config = directory.manifest.conditions[name], plan.configs[name]
        if condition.identity != submitted[name].identity:
            raise InputError(f"the settings of {name} have changed since this job was submitted")
        if plan.experiment.checksums(config) != condition.checksums:
            raise InputError("an input has changed since this job was submitted")
        # Code in the main script is pickled by value, and so cannot have changed.
        modules = fingerprint.list_defining_modules(plan.experiment.get_user_code(config))
        if (
            "__main__" not in modules
            and plan.experiment.compute_fingerprint(config) != condition.code
        ):
            raise InputError("the model's code has changed since this job was submitted")
    _train_runs(plan, runs, is_exclusive=False)
    if not plan.group_pending_runs(plan.runs):
        _write_report(plan)
