"""Finished runs as tidy tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from situated_jax.io.atomic import reserve_temporary_path
from situated_jax.io.spreadsheets import write_csv
from situated_jax.reporting.comparison import UNSET
from situated_jax.runs.manifest import Condition
from situated_jax.runs.run import Run
from situated_jax.runs.run_directory import Record, RunFolder

type Row = dict[str, Any]
type RecordRows = Callable[[Record], Iterable[tuple[Any, ...]]]

SCORE_COLUMNS = ("metric", "value")
CURVE_COLUMNS = ("epoch", "metric", "value")
TIMING_COLUMNS = ("trained_epochs", "seconds", "on")


def get_swept_settings(directories: Sequence[RunFolder]) -> list[str]:
    """Returns the settings, other than the model, that differ between conditions."""
    conditions = [
        condition
        for directory in directories
        for condition in directory.manifest.conditions.values()
    ]
    names = dict.fromkeys(name for condition in conditions for name in condition.settings)
    return [name for name in names if name != "model" and _is_swept(name, conditions)]


def _is_swept(name: str, conditions: Sequence[Condition]) -> bool:
    """Whether it varies within a model, or between models other than by model-specific defaults."""
    conditions = [condition for condition in conditions if name in condition.settings]
    models = {condition.model for condition in conditions}
    pairs = {(condition.model, condition.identity[name]) for condition in conditions}
    shared_values = {
        condition.identity[name] for condition in conditions if name not in condition.model_defaults
    }
    return len(pairs) > len(models) or len(shared_values) > 1


def get_label_columns(directories: Sequence[RunFolder]) -> list[str]:
    """Returns the columns that identify a condition, with `folder` only if settings do not."""
    labels = ["model", *get_swept_settings(directories)]
    conditions = _list_condition_columns(directories)
    distinct = {tuple(columns.get(name) for name in labels) for columns in conditions}
    return labels if len(distinct) == len(conditions) else ["folder", *labels]


def _list_condition_columns(directories: Sequence[RunFolder]) -> list[Row]:
    return [
        directory.get_columns(name)
        for directory in directories
        for name in directory.manifest.conditions
    ]


def make_run_row(directory: RunFolder, run: Run, names: Iterable[str]) -> Row:
    """Builds the cells that identify a run in a table.

    Args:
      directory: Its run directory.
      run: The run.
      names: Settings, or `folder`.

    Returns:
      The value of each of `names`, followed by `seed`.
    """
    values = {"folder": str(directory.path)} | directory.get_columns(run.condition)
    cells = {name: UNSET if values.get(name) is None else values[name] for name in names}
    return cells | {"seed": run.seed}


def read_scores(directories: Sequence[RunFolder]) -> pd.DataFrame:
    """Returns a row for each final score, with every setting as a column."""
    return _build_table(directories, lambda record: record.scores.items(), SCORE_COLUMNS)


def read_curves(directories: Sequence[RunFolder]) -> pd.DataFrame:
    """Returns a row for each point of a learning curve, with the label columns."""
    labels = get_label_columns(directories)
    return _build_table(directories, _iter_curve_rows, CURVE_COLUMNS, labels)


def tabulate_failures(directories: Sequence[RunFolder]) -> pd.DataFrame:
    """Returns a row for each failed run, with its `cause`."""
    labels = get_label_columns(directories)
    return pd.DataFrame(
        make_run_row(directory, run, labels) | {"cause": reason}
        for directory in directories
        for run, reason in directory.read_failures().items()
    )


def tabulate_nonfinite_scores(directories: Sequence[RunFolder]) -> pd.DataFrame:
    """Returns a row for each run with final scores that are not finite, with those `metrics`."""

    def list_rows(record: Record) -> list[tuple[str]]:
        return [(", ".join(record.not_finite),)] if record.not_finite else []

    return _build_table(directories, list_rows, ["metrics"], get_label_columns(directories))


def write_tables(directory: RunFolder) -> None:
    """Writes results.csv, curves.csv and timings.csv from the runs that have finished."""
    if not directory.list_finished_runs() and not (directory.path / "results.csv").exists():
        return
    labels = ["model", *get_swept_settings([directory])]
    tables: dict[str, tuple[RecordRows, Sequence[str]]] = {
        "results.csv": (lambda record: record.scores.items(), SCORE_COLUMNS),
        "curves.csv": (_iter_curve_rows, CURVE_COLUMNS),
        "timings.csv": (_iter_timing_rows, TIMING_COLUMNS),
    }
    for name, (iter_rows, columns) in tables.items():
        with reserve_temporary_path(directory.path, ".csv") as temporary_path:
            write_csv(temporary_path, _build_table([directory], iter_rows, columns, labels))
            directory.write_outputs({name: temporary_path.read_bytes()})


def _build_table(
    directories: Sequence[RunFolder],
    iter_rows: RecordRows,
    columns: Sequence[str],
    labels: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Joins each record's rows to its run's `labels`, which by default are all the settings."""
    if labels is None:
        settings = (name for columns in _list_condition_columns(directories) for name in columns)
        labels = ["folder", *dict.fromkeys(settings)]
    run_rows, rows, row_counts = [], [], []
    for directory in directories:
        for run in directory.list_finished_runs():
            record_rows = list(iter_rows(directory.read_record(run)))
            run_rows.append(make_run_row(directory, run, labels))
            rows += record_rows
            row_counts.append(len(record_rows))
    run_table = pd.DataFrame(run_rows, columns=[*labels, "seed"])
    repeated = run_table.take(np.repeat(np.arange(len(run_rows)), row_counts))
    return repeated.reset_index(drop=True).assign(**pd.DataFrame(rows, columns=list(columns)))


def _iter_curve_rows(record: Record) -> Iterator[tuple[int, str, float]]:
    for epoch, point in enumerate(record.curves, start=1):
        for metric, value in point.items():
            yield epoch, metric, value


def _iter_timing_rows(record: Record) -> Iterator[tuple[int, float, str]]:
    yield len(record.curves), record.seconds, record.device
