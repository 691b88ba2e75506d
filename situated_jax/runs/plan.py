"""A sweep's conditions checked against its run directory, and the jobs that remain."""

import collections
import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from situated_jax.errors import InputError, error_context
from situated_jax.runs import fingerprint, manifest, results
from situated_jax.runs.launch import Launch
from situated_jax.runs.learner import Learner
from situated_jax.runs.manifest import EPOCHS
from situated_jax.runs.run import Run
from situated_jax.runs.run_directory import RunFolder
from situated_jax.runs.run_report import Sections
from situated_jax.settings import Settings, Sweep, expand_sweep

MAX_RUN_COUNT = 100_000


@dataclasses.dataclass(frozen=True)
class Experiment[ConfigT: Settings]:
    """The interface between a model package and a sweep.

    Attributes:
      kind: The package's name in config.json.
      checksums: Returns the checksum of the input that each of a config's path settings names.
      learner: Builds the learner of a config.
      sections: Builds the tables and figures of the report.
      companions: Returns conditions that are scored whenever a config is, such as baselines.
      code: Returns the function or class that a user has registered for a config's model, or None.
        An edit to it prevents resuming. The default is `learner`, if a user wrote that.
    """

    kind: str
    checksums: Callable[[ConfigT], dict[str, str]]
    learner: Callable[[ConfigT], Learner[Any, Any]]
    sections: Sections
    companions: Callable[[ConfigT], Iterable[ConfigT]] = lambda config: ()
    code: Callable[[ConfigT], object] | None = None

    def get_user_code(self, config: ConfigT) -> object:
        """Returns the code of the model of `config` if a user wrote it, or else None."""
        if self.code:
            return self.code(config)
        modules = fingerprint.list_defining_modules(self.learner)
        return None if all(map(fingerprint.is_built_in, modules)) else self.learner

    def compute_fingerprint(self, config: ConfigT) -> fingerprint.Fingerprint | None:
        """Returns the fingerprint of the result of `get_user_code`, if there is one."""
        code = self.get_user_code(config)
        return None if code is None else fingerprint.compute_fingerprint(code)


@dataclasses.dataclass(frozen=True)
class Plan[ConfigT: Settings]:
    """A validated sweep. Only `save` writes anything.

    Attributes:
      experiment: The model package.
      launch: Where and how it runs.
      original: The run directory as it was on disk.
      directory: The run directory with the sweep's conditions.
      configs: The sweep's configs, by condition.
      continued: The conditions whose `epochs` the sweep increases.
    """

    experiment: Experiment[ConfigT]
    launch: Launch
    original: RunFolder
    directory: RunFolder
    configs: dict[str, ConfigT]
    continued: frozenset[str]

    @property
    def runs(self) -> list[Run]:
        """Every run of the sweep, trained or not."""
        return [Run(name, seed) for name in self.configs for seed in range(self.launch.seeds)]

    def group_pending_runs(self, runs: Iterable[Run]) -> list[list[Run]]:
        """Groups those of `runs` that have not ended by the compiled program that trains them."""
        stale = self._list_stale_conditions()
        ended = {run for run in self.directory.list_ended_runs() if run.condition not in stale}
        keys = {name: _get_static_settings(config) for name, config in self.configs.items()}
        groups = collections.defaultdict(list)
        for run in runs:
            if run not in ended:
                groups[keys[run.condition]].append(run)
        return list(groups.values())

    def list_jobs(self) -> list[tuple[Run, ...]]:
        """Splits the pending runs into jobs of at most `launch.runs_per_job`."""
        return [
            job
            for group in self.group_pending_runs(self.runs)
            for job in itertools.batched(group, self.launch.runs_per_job, strict=False)
        ]

    def tabulate_jobs(self) -> pd.DataFrame:
        """Returns a row for each job, with its runs' values of each swept setting."""
        labels = results.get_label_columns([self.directory])
        rows = []
        for index, runs in enumerate(self.list_jobs()):
            table = pd.DataFrame(results.make_run_row(self.directory, run, labels) for run in runs)
            values = {name: ",".join(map(str, table[name].unique())) for name in table}
            rows.append({"job": index, "runs": len(runs)} | values)
        return pd.DataFrame(rows)

    def save(self) -> None:
        """Writes config.json and a directory for each run. The run directory must be locked."""
        on_disk = RunFolder.open_or_plan(self.directory.path, self.experiment.kind)
        if on_disk != self.directory:  # else another host or job of this sweep has saved it
            if on_disk != self.original:
                raise InputError(f"{on_disk.path}: another command has just changed this directory")
            # Before config.json, so that no kill leaves old scores under the new `epochs`.
            for run in self.runs:
                if run.condition in self.continued:
                    self.directory.reopen_run(run)
            self.directory.save_manifest()
        for run in self.runs:
            self.directory.get_checkpoint_directory(run).mkdir(parents=True, exist_ok=True)

    def _list_stale_conditions(self) -> set[str]:
        """Returns the continued conditions whose records `save` has not yet deleted."""
        if not self.continued:
            return set()
        on_disk = RunFolder.open(self.directory.path)
        return {
            name
            for name in self.continued
            if on_disk.get_settings(name)[EPOCHS] != self.directory.get_settings(name)[EPOCHS]
        }


def create_plan[ConfigT: Settings](
    experiment: Experiment[ConfigT], config: ConfigT, sweep: Sweep, launch: Launch
) -> Plan[ConfigT]:
    """Validates a sweep against its run directory, without writing anything.

    Args:
      experiment: The model package.
      config: The settings that are not swept.
      sweep: Lists of values by setting. Each combination and its companions are conditions.
      launch: The run directory and the number of seeds.

    Returns:
      The plan.

    Raises:
      InputError: The sweep is invalid, or contradicts the directory.
    """
    swept = expand_sweep(config, sweep)
    companions = [other.resolved() for base in swept for other in experiment.companions(base)]
    configs = list(dict.fromkeys(swept + companions))
    if (run_count := len(configs) * launch.seeds) > MAX_RUN_COUNT:
        raise InputError(f"the sweep has {run_count:,} runs, but the limit is {MAX_RUN_COUNT:,}")
    by_model = {getattr(config, "model", None): config for config in configs}
    code = {model: experiment.compute_fingerprint(config) for model, config in by_model.items()}
    requested = [
        manifest.create_condition(
            config, experiment.checksums(config), code[getattr(config, "model", None)]
        )
        for config in configs
    ]

    original = RunFolder.open_or_plan(launch.workdir, experiment.kind)
    protected_names = set() if launch.allow_code_change else original.list_started_conditions()
    with error_context(original.path):
        current = manifest.upgrade_manifest(original.manifest, type(config))
        continuations = manifest.find_continuations(current, requested)
        current = copy.replace(current, conditions=current.conditions | continuations)
        current, names = manifest.add_conditions(current, requested)
        current = manifest.record_code(current, requested, protected_names)
        plan = Plan(
            experiment,
            launch,
            original,
            RunFolder(original.path, current),
            dict(zip(names, configs, strict=True)),
            frozenset(continuations),
        )
        _validate_continuation(plan)
    return plan


def _validate_continuation(plan: Plan[Any]) -> None:
    seeds = [
        run.seed for run in plan.original.list_planned_runs() if run.condition in plan.continued
    ]
    by_program = {_get_static_settings(plan.configs[name]): name for name in sorted(plan.continued)}
    for name in by_program.values():
        if not plan.experiment.learner(plan.configs[name]).can_continue:
            old, new = (side.get_settings(name)[EPOCHS] for side in (plan.original, plan.directory))
            raise InputError(
                f"{name} was trained with --epochs={old}, and cannot continue to {new} because its "
                f"schedule depends on the total; choose another --workdir, or give "
                f"--epochs={old},{new} to train both"
            )
    if seeds and max(seeds) >= plan.launch.seeds:
        raise InputError(
            f"a larger --epochs continues every seed of a condition; give --seeds={max(seeds) + 1}"
        )


def _get_static_settings(config: Settings) -> tuple[tuple[str, Any], ...]:
    """Returns a key that is equal for configs that one compiled program can train."""
    return tuple((vars(config) | dict.fromkeys(config.get_hyperparameters())).items())
