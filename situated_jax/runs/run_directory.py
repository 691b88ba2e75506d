"""The run directory: where each file is stored, and the selection of a trained model from it."""

import dataclasses
import numbers
import re
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import filelock
import msgspec

from situated_jax.errors import InputError
from situated_jax.io import manifest as output_manifest
from situated_jax.io.atomic import write_bytes_atomically
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.outputs import RUN_DIRECTORY_CONTENT, validate_output_path
from situated_jax.io.paths import PathLike, as_path, split_paths
from situated_jax.io.text import read_text
from situated_jax.runs import checkpoint_index, fingerprint, manifest
from situated_jax.runs.checkpoint_index import CheckpointFile
from situated_jax.runs.manifest import Manifest
from situated_jax.runs.run import Run

CONFIG_NAME = "config.json"
TRAINING_OUTPUTS = (CONFIG_NAME, "results.csv", "curves.csv", "timings.csv", "report.html")


class Record(msgspec.Struct, frozen=True):
    """The result of a finished run, from which the CSV files are built.

    Attributes:
      scores: The finite final scores.
      details: `Outcome.details`.
      curves: The finite metrics of each epoch.
      seconds: The training time, including compilation.
      device: The kind of device that finished the run.
      not_finite: The metrics that `scores` lacks because they were NaN or infinite.
    """

    scores: dict[str, float]
    details: Any
    curves: list[dict[str, float]]
    seconds: float
    device: str
    not_finite: list[str] = []


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """A run directory, with the content of its config.json."""

    PAGE_NAMES: ClassVar = ("report.html", "comparison.html", "differences.html")

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: PathLike | None, kind: str | None = None) -> Self:
        """Opens an existing run directory.

        Args:
          path: The directory, or None for `runs/KIND`.
          kind: The package that must have trained it, or None for any.

        Returns:
          The run directory.
        """
        path = as_path(f"runs/{kind}" if path is None and kind else path)  # type: ignore[arg-type]
        config_path = path / CONFIG_NAME
        if not config_path.is_file():
            hint = f"run `situated {kind} train` first" if kind else "train first"
            raise InputError(f"{path}: not a run directory, as it has no config.json; {hint}")
        version = _read_json(config_path, dict).get("format")
        if isinstance(version, int) and version > manifest.FORMAT:
            raise InputError(f"{config_path}: format {version} needs a newer situated_jax")
        directory = cls(path, _read_json(config_path, Manifest))
        if kind not in (None, directory.manifest.kind):
            raise InputError(f"{path}: holds {directory.manifest.kind} runs, not {kind} runs")
        return directory

    @classmethod
    def open_or_plan(cls, path: PathLike, kind: str) -> Self:
        """Opens the run directory at `path`, or returns an empty one without creating it."""
        path = as_path(path)
        if has_manifest(path):
            return cls.open(path, kind)
        if path.is_file():
            raise InputError(f"{path}: is a file, but --workdir needs a directory")
        for name in RUN_DIRECTORY_CONTENT:
            if (path / name).exists(follow_symlinks=False):
                raise InputError(
                    f"{path}: not a run directory, and its {name} would be overwritten"
                )
        validate_output_path(path / CONFIG_NAME)  # rejects a path inside another run directory
        return cls(path, manifest.create_manifest(kind))

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Excludes other processes while the files that all runs share are changed."""
        self.path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.path / ".lock"):
            yield

    def save_manifest(self) -> None:
        """Writes config.json."""
        content = msgspec.json.format(msgspec.json.encode(self.manifest))
        write_bytes_atomically(self.path / CONFIG_NAME, content + b"\n")

    def validate_outputs(self, names: Collection[str] = TRAINING_OUTPUTS) -> None:
        """Raises `InputError` if rewriting these files, or report.html's figures, would lose data.

        Releases before 0.5.0 recorded no checksums, so a file of a type that they wrote may be
        replaced without one.
        """
        named_paths = [self.path / name for name in names]
        figure_paths = self.path.glob("figures/*.p[nd][gf]") if "report.html" in names else ()
        paths = dict.fromkeys([*named_paths, *figure_paths])
        parents = {path.parent for path in paths}
        manifests = {parent: output_manifest.Manifest(parent) for parent in parents}
        for path in paths:
            recorded = manifests[path.parent]
            recorded.validate_writable()
            if path.is_symlink():
                raise InputError(f"{path}: is a link, whose target would be overwritten; remove it")
            if not path.exists():
                continue
            if not path.stat().st_mode & stat.S_IWUSR:
                raise InputError(f"{path}: is write-protected, and would be rewritten")
            if recorded.get_latest_entry(path.name) is None:
                is_new_type = path.suffix == ".pdf" or path.name == "differences.html"
                if is_new_type and path in named_paths:
                    raise InputError(f"{path}: is not a recorded output; move or delete it")
            elif not recorded.has_checksum(path.name, compute_checksum(path)):
                raise InputError(f"{path}: was edited after it was written; move or delete it")

    def write_outputs(self, contents: Mapping[str, bytes]) -> None:
        """Writes tables, pages and figures by relative path, and records their checksums."""
        self.validate_outputs(contents.keys())
        for name, content in contents.items():
            path = self.path / name
            path.parent.mkdir(exist_ok=True)
            checksums = {path.name: compute_checksum(content)}
            output_manifest.Manifest(path.parent).append(checksums, "train", is_derived=True)
            write_bytes_atomically(path, content)

    def list_inputs(self) -> set[str]:
        """Returns the paths that the conditions were trained on, as the user gave them."""
        raw_values = {
            str(condition.settings[name])
            for condition in self.manifest.conditions.values()
            for name in condition.checksums
            if condition.settings.get(name)
        }
        return raw_values | {path for value in raw_values for path in split_paths(value)}

    def get_settings(self, condition: str) -> dict[str, Any]:
        """Returns the fields of a condition's config."""
        return self.manifest.conditions[condition].settings

    def get_columns(self, condition: str) -> dict[str, Any]:
        """Returns the settings for tables, in which a package's only model has its name."""
        return {"model": self.manifest.kind} | self.get_settings(condition)

    def validate_code(self, condition: str, code: object) -> None:
        """Raises `InputError` if `code`, a user's model or None, did not train `condition`."""
        stored = self.manifest.conditions[condition].code
        is_comparable = code is not None and stored and stored.method == fingerprint.METHOD
        if is_comparable and fingerprint.compute_fingerprint(code) != stored:
            raise InputError(
                f"{self.path}: the code of {condition} has changed since it was trained; restore "
                "it or, if no result changes, repeat `train` with --allow_code_change"
            )

    def save_assets(self, condition: str, assets: Any) -> None:
        """Stores a condition's `Learner.assets`."""
        path = self.path / "records" / condition / "assets.json"
        write_bytes_atomically(path, msgspec.json.encode(assets))

    def read_assets[T](self, condition: str, assets_type: type[T]) -> T:
        """Reads a condition's `Learner.assets` as `assets_type`."""
        return _read_json(self.path / "records" / condition / "assets.json", assets_type)

    def save_record(self, run: Run, record: Record) -> None:
        """Marks `run` as finished."""
        write_bytes_atomically(self._get_record_path(run), msgspec.json.encode(record))

    def read_record(self, run: Run) -> Record:
        """Reads a finished run's scores and curves."""
        return _read_json(self._get_record_path(run), Record)

    def save_failure(self, run: Run, reason: str) -> None:
        """Marks `run` as failed, so that it is not trained again."""
        write_bytes_atomically(self._get_record_path(run, ".failed"), reason.encode())

    def read_failures(self) -> dict[Run, str]:
        """Returns the reason for each failed run."""
        return {
            run: read_text(self._get_record_path(run, ".failed"), limit_mb=1)
            for run in self._list_runs("records", ".failed")
        }

    def reopen_run(self, run: Run) -> None:
        """Deletes the record or failure of `run`, which then resumes from its checkpoints."""
        for suffix in (".json", ".failed"):
            self._get_record_path(run, suffix).unlink(missing_ok=True)

    def list_finished_runs(self) -> list[Run]:
        """Returns the runs that have scores."""
        return self._list_runs("records", ".json")

    def list_planned_runs(self) -> list[Run]:
        """Returns every run that a command has requested."""
        # A copy may lack the empty directories of runs whose checkpoints are in a batch's.
        runs = *self._list_runs("checkpoints", ""), *self.list_finished_runs()
        return list(dict.fromkeys(runs))

    def list_ended_runs(self) -> set[Run]:
        """Returns the runs that failed, or that finished and still have their final checkpoint."""
        index = self.scan_checkpoints(self.list_finished_runs())
        finished = {run for run, files in index.items() if self._find_checkpoint(run, files, None)}
        return finished | self.read_failures().keys()

    def list_started_conditions(self) -> set[str]:
        """Returns the conditions that have a checkpoint, a score or a failure."""
        index = self.scan_checkpoints(self.list_planned_runs())
        saved = [run for run, files in index.items() if files]
        return {
            run.condition for run in (*saved, *self.list_finished_runs(), *self.read_failures())
        }

    @property
    def checkpoint_root(self) -> Path:
        """The directory of all checkpoints."""
        return self.path / "checkpoints"

    def get_checkpoint_directory(self, run: Run) -> Path:
        """Returns the directory of `run`'s own checkpoints, which also marks it as planned."""
        return checkpoint_index.get_run_checkpoint_directory(self.checkpoint_root, run)

    def scan_checkpoints(self, runs: Collection[Run]) -> dict[Run, list[CheckpointFile]]:
        """Returns the checkpoints of each of `runs`, newest first."""
        return checkpoint_index.scan_checkpoints(self.checkpoint_root, runs)

    def prune_checkpoints(self, runs: Collection[Run], retains_final_state: bool) -> None:
        """Deletes the training states that are no longer needed.

        An unfinished run retains two, so that damage to the newest loses only its own epochs.

        Args:
          runs: Runs of one learner, which the caller is training.
          retains_final_state: Whether a finished run retains its last training state.
        """

        def get_retained_count(run: Run) -> int:
            if self._get_record_path(run).exists():
                return int(retains_final_state)
            return 0 if self._get_record_path(run, ".failed").exists() else 2

        checkpoint_index.prune_checkpoints(self.checkpoint_root, runs, get_retained_count)

    def load_state(self, run: Run, epoch: int | None = None) -> Any:
        """Loads a finished run's model.

        Args:
          run: The run.
          epoch: An epoch that `--keep_every` retained; by default the last.

        Returns:
          The state, or its `Learner.export`, as nested dicts and lists of JAX arrays.

        Raises:
          InputError: There is no checkpoint of that epoch, or it is damaged.
        """
        from situated_jax.runs import checkpoints  # it imports JAX, which `status` does without

        _validate_integer("epoch", epoch)
        files = self.scan_checkpoints([run])[run]
        if file := self._find_checkpoint(run, files, epoch):
            return checkpoints.load_state(file, run)
        if epoch is None:
            raise InputError(f"{self.path}: the checkpoint of {run} is missing; train again")
        retained = {file.epoch for file in files if file.epoch and not file.is_resumable}
        epochs = ", ".join(map(str, sorted(retained | {len(self.read_record(run).curves)})))
        raise InputError(
            f"{self.path}: {run} has no checkpoint of --epoch={epoch}, only of {epochs}; "
            "to retain others, train into a new --workdir with --keep_every"
        )

    def select(
        self, where: Mapping[str, Any], seed: int | None = None, baseline_model: str = ""
    ) -> Run:
        """Finds one finished run.

        Args:
          where: Values of settings, which must identify one condition.
          seed: The seed; by default the first.
          baseline_model: A model that is selected only if no other matches.

        Returns:
          The run.
        """
        _validate_integer("seed", seed)
        runs = self.list_finished_runs()
        if not runs:
            raise InputError(f"{self.path}: no run has finished; see `situated status`")
        conditions = list(dict.fromkeys(run.condition for run in runs))
        for name, value in where.items():
            choices = self._format_values(conditions, name)
            conditions = [key for key in conditions if self.get_settings(key).get(name) == value]
            if not conditions:
                raise InputError(f"{self.path}: no run has --{name}={value}; there is {choices}")
        preferred = [key for key in conditions if self.get_columns(key)["model"] != baseline_model]
        conditions = preferred or conditions
        for name in self.get_settings(conditions[0]):
            if len({self.get_settings(key).get(name) for key in conditions}) > 1:
                choices = self._format_values(conditions, name)
                raise InputError(f"{self.path}: choose a --{name} from {choices}")
        for run in runs:
            if run.condition == conditions[0] and seed in (None, run.seed):
                return run
        raise InputError(f"{self.path}: --seed={seed} has not been trained")

    def _find_checkpoint(
        self, run: Run, files: Sequence[CheckpointFile], epoch: int | None
    ) -> CheckpointFile | None:
        """Returns the file for inference at `epoch`, or at the final epoch if that is None."""
        final_epoch = len(self.read_record(run).curves)
        if epoch is None or epoch == final_epoch:
            matches = [file for file in files if file.epoch in (final_epoch, None)]
            return min(matches, key=lambda file: file.is_resumable, default=None)
        return next((file for file in files if file.epoch == epoch and not file.is_resumable), None)

    def _get_record_path(self, run: Run, suffix: str = ".json") -> Path:
        return self.path / "records" / run.condition / f"seed-{run.seed}{suffix}"

    def _list_runs(self, subdirectory: str, suffix: str) -> list[Run]:
        pattern, runs = re.compile(rf"seed-(\d+){re.escape(suffix)}"), list[Run]()
        for condition in self.manifest.conditions:
            paths = (self.path / subdirectory / condition).glob("seed-*")
            matches = (pattern.fullmatch(path.name) for path in paths)
            runs += sorted(Run(condition, int(match[1])) for match in matches if match)
        return runs

    def _format_values(self, conditions: Sequence[str], name: str) -> str:
        return ", ".join(dict.fromkeys(str(self.get_settings(key).get(name)) for key in conditions))


def has_manifest(path: PathLike) -> bool:
    """Returns whether training has created a run directory at `path`."""
    return (as_path(path) / CONFIG_NAME).exists()


def reject_selection(
    settings: Mapping[str, Any], seed: int | None, epoch: int | None = None
) -> None:
    """Raises `InputError` if a model that comes from a single file is given a selection.

    Args:
      settings: The argument `where` of `RunFolder.select`, which must be empty.
      seed: Must be None.
      epoch: Must be None.
    """
    selection = {**settings, "seed": seed, "epoch": epoch}
    if names := [
        name for name, value in selection.items() if name in settings or value is not None
    ]:
        raise InputError(f"--{names[0]} selects a model of a run directory; name one as --workdir")


def _validate_integer(name: str, value: Any) -> None:
    if value is not None and not isinstance(value, numbers.Integral):
        raise InputError(f"{name}={value!r}: expected an integer")


def _read_json[T](path: Path, value_type: type[T]) -> T:
    try:
        return msgspec.json.decode(read_text(path, limit_mb=200), type=value_type)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: damaged, or not a file of situated_jax ({error})") from None
