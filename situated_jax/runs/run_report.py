"""The report of one or more run directories."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from situated_jax.errors import InputError
from situated_jax.io.outputs import validate_output_path, write_output
from situated_jax.io.paths import PathLike, as_path
from situated_jax.reporting import plots
from situated_jax.reporting import report as base
from situated_jax.reporting.comparison import compare_conditions
from situated_jax.reporting.latex import format_latex
from situated_jax.reporting.provenance import Provenance, collect_provenance
from situated_jax.reporting.report import PAGE_NAME, Plot, Table
from situated_jax.reporting.style import plot_style
from situated_jax.runs import results
from situated_jax.runs.run_directory import RunFolder

log = logging.getLogger(__name__)

# Builds a model package's tables and figures for run directories that have finished runs.
type Sections = Callable[[Sequence[RunFolder]], Iterable[Table | Plot]]


@dataclasses.dataclass(frozen=True, repr=False)
class Report(base.Report):
    """The result of `train` and `report`. It prints as Markdown, and shows as HTML in a notebook.

    Attributes:
      page: The file that was written, or None for a dry run.
      scores: The final scores as a tidy table.
      tables: The tables, in the order of the page.
      failures: The number of runs that diverged.
      plots: The figures.
    """

    COMMAND: ClassVar[str] = "report"
    TITLE: ClassVar[str] = "Runs"
    TEMPLATE: ClassVar[str] = "runs/report"
    MAX_ROW_COUNT: ClassVar[int | None] = None

    page: Path | None
    scores: pd.DataFrame
    tables: Sequence[Table]
    failures: int = 0
    plots: Sequence[Plot] = ()
    title: str = TITLE
    inputs: Sequence[str] = ()
    provenance: Provenance = dataclasses.field(default_factory=lambda: collect_provenance({}, {}))

    def build_tables(self) -> Iterable[Table]:
        return self.tables

    def build_plots(self) -> Iterable[Plot]:
        return self.plots

    def get_template_values(self) -> Mapping[str, Any]:
        return {"title": self.title}


def make_report_function(kind: str, workdir: str, sections: Sections) -> Callable[..., Report]:
    """Makes a model package's `report`.

    Args:
      kind: The package's name in config.json.
      workdir: Its default run directory.
      sections: Builds its tables and figures.

    Returns:
      The function to export.
    """

    def report(
        *workdirs: PathLike | None,
        out: PathLike | None = None,
        compare: bool | str | Sequence[Any] = False,
        **unknown: Any,
    ) -> Report:
        """Rewrites a run directory's report, or writes a joint report of several.

        Args:
          *workdirs: Run directories; by default, the one that `train` uses.
          out: An .html page, or a .tex file of the tables; by default, a page in the first
            directory.
          compare: If true, the report gives each metric's difference from the first condition or
            directory. Values of one setting, such as `["srn", "asrn"]`, select the conditions.

        Returns:
          The report.
        """
        if unknown:
            raise InputError(
                "report takes run directories by position, out= and compare=; "
                f"not {', '.join(unknown)}"
            )
        directories = [RunFolder.open(path, kind) for path in workdirs or [workdir]]
        if compare:
            levels = compare.split(",") if isinstance(compare, str) else compare
            return write_differences(
                directories, [] if levels is True else [*map(str, levels)], out
            )
        return write_report(directories, sections, out)

    return report


def write_report(
    directories: Sequence[RunFolder], sections: Sections, out: PathLike | None = None
) -> Report:
    """Writes one directory's report.html and figures/, or the comparison.html of several.

    Args:
      directories: Run directories of one kind.
      sections: Builds that kind's tables and figures.
      out: An .html or .tex file to write instead, with no figure files.

    Returns:
      The report.
    """
    default_name = PAGE_NAME if len(directories) == 1 else "comparison.html"
    page = _resolve_output_path(directories, out, default_name)
    scores, labels = results.read_scores(directories), results.get_label_columns(directories)
    parts: list[Table | Plot] = []
    if scored := [directory for directory in directories if directory.list_finished_runs()]:
        with plot_style():
            parts += [*sections(scored), *_build_common_plots(scored, scores, labels)]
    return _save_report(directories, page, scores, parts)


def write_differences(
    directories: Sequence[RunFolder], levels: Sequence[str], out: PathLike | None = None
) -> Report:
    """Writes each metric's difference between conditions, by default as differences.html.

    Args:
      directories: Run directories of one kind. If there are several, they are the default factor.
      levels: As for `compare_conditions`.
      out: An .html or .tex file to write instead.

    Returns:
      A report whose last table holds the differences.
    """
    page = _resolve_output_path(directories, out, "differences.html")
    scores, labels = results.read_scores(directories), results.get_label_columns(directories)
    if scores.empty:
        raise InputError("--compare needs finished runs, but all have diverged")
    if len(directories) > 1:
        labels = list(dict.fromkeys(["folder", *labels]))
    caption = (
        "The difference is mean minus baseline, and low and high bound its 95% confidence interval "
        "over seeds, which needs at least two. There is no correction for multiple comparisons."
    )
    table = Table("Differences", caption, compare_conditions(scores, labels, levels))
    return _save_report(directories, page, scores, [table])


def _resolve_output_path(
    directories: Sequence[RunFolder], out: PathLike | None, default_name: str
) -> Path:
    """Returns the path to write, after checking that there is a report and that it may go there."""
    for directory in directories:
        if not directory.list_finished_runs() and not directory.read_failures():
            raise InputError(f"{directory.path}: no run has finished; train again to resume")
    if len({directory.path.resolve() for directory in directories}) < len(directories):
        raise InputError("a run directory is listed more than once")
    default_path = directories[0].path / default_name
    if out is None or as_path(out).absolute() == default_path.absolute():
        directories[0].validate_outputs([default_name])
        return default_path
    if as_path(out).suffix.lower() not in (".html", ".htm", ".tex"):
        raise InputError(f"{out}: the name of a report must end in .html or .tex")
    return validate_output_path(out, _list_inputs(directories))


def _save_report(
    directories: Sequence[RunFolder], page: Path, scores: pd.DataFrame, parts: list[Table | Plot]
) -> Report:
    first = directories[0]
    failures = results.tabulate_failures(directories)
    columns = [*results.get_label_columns(directories), "seed", "metric", "value"]
    paths = ", ".join(str(directory.path) for directory in directories)
    report = Report(
        page,
        scores.reindex(columns=columns),
        tables=[
            *_build_warning_tables(failures, results.tabulate_nonfinite_scores(directories)),
            *(part for part in parts if isinstance(part, Table)),
        ],
        failures=len(failures),
        plots=[part for part in parts if isinstance(part, Plot)],
        title=f"{first.manifest.kind}: {paths}",
        inputs=_list_inputs(directories),
        provenance=_collect_provenance(directories),
    )
    if page.suffix.lower() == ".tex":
        write_output(page, format_latex(report.format_tables(), report.provenance), report.inputs)
    elif page.parent == first.path and page.name in first.PAGE_NAMES:
        figures = report.render_figures() if page.name == PAGE_NAME else {}
        contents = {f"figures/{name}": content for name, content in figures.items()}
        first.write_outputs(contents | {page.name: report.render_html().encode(errors="replace")})
    else:
        write_output(page, report.render_html(), report.inputs)
    log.info("Report: %s", page)
    return report


def _list_inputs(directories: Sequence[RunFolder]) -> list[str]:
    return [path for directory in directories for path in directory.list_inputs()]


def _build_warning_tables(failures: pd.DataFrame, nonfinite: pd.DataFrame) -> Iterator[Table]:
    if len(failures):
        caption = "These are excluded from all scores. A smaller learning rate usually helps."
        yield Table("Failed runs", caption, failures)
    if len(nonfinite):
        caption = "These runs are excluded from the means of these metrics."
        yield Table("Scores that were NaN or infinite", caption, nonfinite)


def _build_common_plots(
    directories: Sequence[RunFolder], scores: pd.DataFrame, labels: Sequence[str]
) -> Iterator[Plot]:
    if len(curves := results.read_curves(directories)):
        figure = plots.plot_learning_curves(curves, labels)
        yield Plot("Learning curves", "Means and ranges over seeds.", "learning_curves", figure)
    caption = "Means and standard deviations over seeds, and over any setting not in the legend."
    for name in results.get_swept_settings(directories) if len(scores) else ():
        figure = plots.plot_sweep(name, scores, labels)
        yield Plot(f"Scores against {name}", caption, f"sweep_{name}", figure)


def _collect_provenance(directories: Sequence[RunFolder]) -> Provenance:
    """Lists each setting with all its values. A model-specific default names its model."""
    values: dict[str, dict[str, None]] = {}  # the inner dicts are ordered sets
    models = {}
    for directory in directories:
        conditions = directory.manifest.conditions.values()
        for condition in conditions:
            for name, value in condition.settings.items():
                if value is not None:
                    suffix = f" ({condition.model})" if name in condition.model_defaults else ""
                    values.setdefault(name, {})[f"{value}{suffix}"] = None
        names = dict.fromkeys(
            (condition.model or directory.manifest.kind)
            + (f" (user code, sha256 {condition.code.checksum[:12]})" if condition.code else "")
            for condition in conditions
        )
        versions = ", ".join(map(" ".join, directory.manifest.versions.items()))
        models[str(directory.path)] = f"{', '.join(names)}; created with {versions}"
    return collect_provenance({name: ", ".join(texts) for name, texts in values.items()}, models)
