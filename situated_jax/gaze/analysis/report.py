"""`gaze analyze` and its report."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import pandas as pd
from matplotlib.figure import Figure

from situated_jax.gaze import figures
from situated_jax.gaze.analysis import contrasts, effects, tables
from situated_jax.gaze.analysis.config import AnalyzeConfig
from situated_jax.gaze.analysis.data import Dataset, read_dataset
from situated_jax.gaze.analysis.figures import plot_differences
from situated_jax.gaze.analysis.observations import Observations
from situated_jax.gaze.analysis.windows import resolve_window
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.io.sources import Source
from situated_jax.reporting.provenance import Provenance, collect_provenance
from situated_jax.reporting.report import Plot, Report, Table

log = logging.getLogger(__name__)

MAX_AREA_COUNT = 12  # in the curves and the long table, besides the tested areas
MAX_TRACKLOSS_ROW_COUNT = 10
DIVERGENCE_CAPTION = (
    "The start of the first significant cluster, with a 95% bootstrap interval. A cluster is a "
    "run of time bins in which the t test is significant; the run's summed t is tested by "
    "permutation."
)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Analysis(Report):
    """Descriptive and inferential statistics of recordings.

    Attributes:
      effects: A row for each contrast, with its tests over the window and its divergence point.
      clusters: A row for each cluster: `effect`, `start_ms`, `end_ms`, `mass`, `p` and `unit`.
      curves: The mean `share` by condition, area and `time_ms`, with a 95% interval.
      window_means: Each recording's mean proportion on each area in the window.
      trackloss: Each recording's proportion of lost time, and whether it was excluded.
    """

    TITLE: ClassVar = "Analysis of eye movements"
    COMMAND: ClassVar = "gaze analyze"
    FILE_NAMES: ClassVar = (
        "effects.csv",
        "clusters.csv",
        "curves.csv",
        "window_means.csv",
        "binned.csv",
        "trackloss.csv",
        "trackloss_by_participant.csv",
    )
    FIGURE_NAMES: ClassVar = ("by_area", "by_condition", "differences")
    FIGURE_FORMATS: ClassVar = ("png", "pdf", "svg")

    effects: pd.DataFrame
    clusters: pd.DataFrame
    curves: pd.DataFrame
    window_means: pd.DataFrame
    trackloss: pd.DataFrame
    inputs: Sequence[Source | None]
    provenance: Provenance
    _config: AnalyzeConfig
    _span: tuple[float, float] | None
    _stimuli: Stimuli | None
    _observations: Observations
    _participant_curves: pd.DataFrame
    _courses: Mapping[str, effects.TimeCourse]

    @functools.cached_property
    def binned(self) -> pd.DataFrame:
        """A row for each recording and tracked bin, for growth curves and mixed models in R."""
        return tables.tabulate_bins(self._observations, self._areas)

    @functools.cached_property
    def figure(self) -> Figure:
        """A panel for each area, with the conditions overlaid."""
        return self._plot_curves(figures.BY_AREA)

    def build_files(self) -> dict[str, pd.DataFrame]:
        by_participant = tables.summarize_trackloss(self.trackloss)
        contents = self.effects, self.clusters, self.curves, self.window_means, self.binned
        return dict(zip(self.FILE_NAMES, (*contents, self.trackloss, by_participant), strict=True))

    def build_tables(self) -> Iterator[Table]:
        denominator = "tracked samples" if self._config.among == "samples" else "looks at objects"
        window = f"{self._config.window} ms".replace(",", " to ") if self._config.window else None
        scope = f"Proportions of {denominator}, over {window or 'the whole recording'}"
        if not self.effects.empty:
            caption = (
                f"{scope}, with the 95% interval and p of the test that the design calls for. "
                "Nothing is corrected for the number of effects."
            )
            columns = ["effect", "estimate", "low", "high", "p", "test", "design"]
            columns += ["participant_p", "item_p", "quasi_f_p"]
            yield Table("Effects", caption, format_p_values(self.effects[columns]))
            columns = ["effect", *self.effects.filter(like="divergence")]
            yield Table("Divergence points", DIVERGENCE_CAPTION, self.effects[columns])
        if not self.clusters.empty:
            caption = "Each p is corrected for the number of time bins."
            yield Table("Clusters", caption, format_p_values(self.clusters))
        keys = [*self.curves.columns.intersection(["condition", "group"]), "participant"]
        means = self.window_means.groupby(keys)[self._areas].mean().rename_axis(columns="area")
        means = tables.summarize_participants(means.stack().dropna().reset_index(name="share"))
        yield Table("Means", f"{scope}, with 95% intervals over participants.", means)
        mean = self.trackloss["trackloss"].mean()
        caption = f"The participants with the most lost time. The mean proportion is {mean:.1%}."
        by_participant = tables.summarize_trackloss(self.trackloss)
        yield Table("Track loss", caption, by_participant.head(MAX_TRACKLOSS_ROW_COUNT))

    def build_plots(self) -> Iterator[Plot]:
        caption = "Means over participants, with 95% intervals."
        yield Plot("Each area", caption, "by_area", self.figure)
        annotations = self._list_annotations()
        figure = plot_differences(
            self._courses, self._observations, annotations, self._span, self._config.alpha
        )
        yield Plot("Each effect", DIVERGENCE_CAPTION, "differences", figure)
        yield Plot(
            "Each condition", caption, "by_condition", self._plot_curves(figures.BY_CONDITION)
        )

    @property
    def _areas(self) -> list[str]:
        return list(self.curves["area"].unique())

    def _list_annotations(self) -> list[figures.Annotation]:
        return figures.compute_word_annotations(self._stimuli) if self._stimuli else []

    def _plot_curves(self, layout: figures.Layout) -> Figure:
        curves = self._participant_curves.assign(source="people")
        if "group" in curves:
            curves["condition"] += ":" + curves["group"]
        by_panel = dict.fromkeys(curves[layout.panels].unique(), self._list_annotations())
        return figures.plot_curves(curves, layout, by_panel, self._span)


def analyze(people: Source, trials: Source | None = None, **settings: Any) -> Analysis:
    """Computes curves, window tests, cluster tests and divergence points. It uses no model.

    Args:
      people: The recordings: a file, a directory or a DataFrame, in a format of docs/people.md.
      trials: An optional sheet, which supplies items, conditions, areas, onsets and boxes.
      **settings: The flags of `situated gaze analyze`, such as `window=(400, 900)`.

    Returns:
      The tables and figures.
    """
    config = AnalyzeConfig(**settings)
    dataset = read_dataset(
        people, trials, config, config.bin_ms, among_objects=config.among == "objects"
    )
    observations, stimuli = dataset.observations, dataset.stimuli
    window = resolve_window(config.window, observations, stimuli)
    rows, courses = [], {}
    for contrast in contrasts.list_contrasts(config, observations, stimuli):
        selection = effects.ContrastData.select(observations, contrast, window.cells)
        course = effects.analyze_time_course(selection, window.bins, observations.bin_ms, config)
        divergence = effects.tabulate_divergence(
            course, observations.times, window.bins, "divergence"
        )
        rows.append(effects.tabulate_window_tests(selection) | divergence)
        courses[contrast] = course
    if not rows:
        log.info("Nothing is compared; give --contrast two conditions, or --area two areas.")

    requested = contrasts.parse_areas(config.area, observations.areas) if config.area else ()
    tested = [area for contrast in courses for area in contrast.areas]
    areas = list(dict.fromkeys([*requested, *tested, *_list_displayed_areas(dataset)]))
    has_groups = any(contrast.has_groups for contrast in courses)
    factors = ["condition", "group"] if has_groups else ["condition"]
    participant_curves = tables.compute_participant_curves(observations, areas, factors)
    return Analysis(
        pd.DataFrame(rows) if rows else pd.DataFrame(columns=["effect", "estimate", "p"]),
        effects.tabulate_clusters(courses.items(), observations),
        tables.summarize_participants(participant_curves),
        tables.tabulate_window_means(observations, areas, window.cells),
        dataset.trackloss,
        dataset.sources,
        collect_provenance(config, {}),
        config,
        window.span,
        stimuli,
        observations,
        participant_curves,
        {contrast.name: course for contrast, course in courses.items()},
    )


def format_p_values(table: pd.DataFrame) -> pd.DataFrame:
    """Formats the columns `p` and `*_p` as text, so that a small value is not shown as 0."""

    def format_p_value(p: float) -> str:
        return "<0.001" if p < 0.001 else f"{p:.3f}"

    columns = table.filter(regex="(^|_)p$")
    return table.assign(**dict(columns.map(format_p_value, na_action="ignore").items()))


def _list_displayed_areas(dataset: Dataset) -> list[str]:
    """Omits a family of areas, such as `Distractor`, if its numbered members are available."""
    names, stimuli = list(dataset.observations.areas), dataset.stimuli
    if stimuli is not None:
        members = [name for name in names if name in stimuli.areas]
        names = [x for x in names if x in members or not any(m.startswith(x) for m in members)]
    return names[:MAX_AREA_COUNT]
