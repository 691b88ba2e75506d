"""Publication figures of fixation proportions over time.

`curves` is a table of `source` ("model" or "people"), `condition`, `area`, `time_ms` and `share`,
with a row for each unit, such as a participant or an item. Bands are 95% intervals over units.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from situated_jax.gaze.stimuli.trial_table import NO_WORD, Stimuli
from situated_jax.gaze.stimuli.words import tokenize_words
from situated_jax.reporting.style import COLORS, plot_style, render_figure
from situated_jax.reporting.summaries import compute_margin_of_error

MAX_PANELS = 12
MAX_LINES = 8
MAX_ANNOTATIONS = 12
# Paul Tol's muted palette, so that no area has the colour of a condition in another figure.
AREA_COLORS = (
    "#332288", "#CC6677", "#44AA99", "#999933", "#882255", "#88CCEE", "#117733", "#AA4499",
)  # fmt: skip
# Lines get thinner in drawing order, so that coinciding curves all remain visible.
LINE_WIDTH_RANGE = (3.0, 1.1)


class Annotation(NamedTuple):
    """A word's mean onset over trials."""

    time_ms: float
    label: str
    is_assumed: bool = False


class Layout(NamedTuple):
    """The column of `curves` that selects the panel, and the one that selects the line."""

    panels: str
    lines: str


BY_CONDITION, BY_AREA = Layout("condition", "area"), Layout("area", "condition")


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        return render_figure(self)


def compute_word_annotations(stimuli: Stimuli, mask: np.ndarray | None = None) -> list[Annotation]:
    """Computes the word onsets that hold for all the selected trials.

    Sentences are aligned by word index. A word is labelled by its text only if every sentence has
    it there, and otherwise by its column or number. Beyond the aligned words, only those that the
    table singles out are marked, and the end.

    Args:
      stimuli: The trials.
      mask: The trials to average over; by default all.

    Returns:
      The annotations in order of time.
    """
    rows = np.arange(len(stimuli.trials)) if mask is None else np.flatnonzero(mask)
    lengths = stimuli.lengths[rows]
    landmarks = {name: indices[rows] for name, indices in stimuli.landmarks.items()}

    def annotate(label: str, word_indices: np.ndarray) -> Annotation:
        index = rows[word_indices != NO_WORD], word_indices[word_indices != NO_WORD]
        is_assumed = bool(stimuli.is_time_assumed[index].any())
        return Annotation(float(stimuli.edges[index].mean()), label, is_assumed)

    sentences = (["-".join(tokenize_words(x)) for x in stimuli.trials[row].words] for row in rows)
    columns = list(zip(*sentences, strict=False))
    is_shared = [len(set(map(str.lower, words))) == 1 for words in columns]
    if lengths.min() < lengths.max():  # words are aligned only until just after a shared one
        columns = columns[: max(np.flatnonzero(is_shared) + 2, default=0)]
    annotations = []
    for index, words in enumerate(columns if len(columns) <= MAX_ANNOTATIONS else []):
        names = [name for name, indices in landmarks.items() if (indices == index).all()]
        landmarks = {name: indices for name, indices in landmarks.items() if name not in names}
        label = words[0] if is_shared[index] else f"[{names[0] if names else f'word {index + 1}'}]"
        annotations.append(annotate(label, np.full(len(rows), index)))
    annotations += [
        annotate(f"[{name}]", indices)
        for name, indices in landmarks.items()
        if (indices >= len(annotations)).any()
    ]
    return sorted([*annotations, annotate("[end]", lengths)])


def compute_condition_annotations(stimuli: Stimuli) -> dict[str, list[Annotation]]:
    """Returns `compute_word_annotations` for each plotted condition of `stimuli`."""
    conditions = stimuli.design["condition"]
    return {
        name: compute_word_annotations(stimuli, (conditions == name).to_numpy())
        for name in conditions.unique()[:MAX_PANELS]
    }


@plot_style()
def plot_curves(
    curves: pd.DataFrame,
    layout: Layout,
    annotations: Mapping[str, Sequence[Annotation]],
    window: tuple[float, float] | None = None,
) -> Figure:
    """Plots mean curves. Where there are two sources, people's curves are dashed.

    Args:
      curves: The table that this module's docstring describes.
      layout: `BY_CONDITION` or `BY_AREA`.
      annotations: The word onsets of each panel.
      window: An analysis window to shade.

    Returns:
      The figure. Its title says so if it omits panels or lines.
    """
    all_panels = curves[layout.panels].unique()
    panels = all_panels[:MAX_PANELS]
    means = curves.groupby(layout.lines, sort=False, observed=True)["share"].mean()
    lines = list(means.index[means.index.isin(means.nlargest(MAX_LINES).index)])
    # Conditions are coloured by name, so that row order and commands do not change their colours.
    is_by_condition = layout.lines == "condition"
    palette = (
        zip(sorted(lines), COLORS, strict=False)
        if is_by_condition
        else zip(lines, AREA_COLORS, strict=False)
    )
    colors = dict(palette)
    widths = dict(zip(lines[::-1], np.linspace(*LINE_WIDTH_RANGE[::-1], len(lines)), strict=True))
    has_model = (curves["source"] == "model").any()

    column_count = len(panels) if len(panels) < 4 else min(math.ceil(len(panels) / 2), 3)
    row_count = math.ceil(len(panels) / column_count)
    size = max(4 * column_count, 6), 2.9 * row_count + 0.5
    figure, legend = NotebookFigure(figsize=size, layout="constrained"), {}
    for number, title in enumerate(panels, start=1):
        shared = figure.axes[0] if figure.axes else None
        axes = figure.add_subplot(row_count, column_count, number, sharex=shared, sharey=shared)
        panel_curves = curves[(curves[layout.panels] == title) & curves[layout.lines].isin(lines)]
        groups = panel_curves.groupby(["source", layout.lines], sort=False, observed=True)
        for (source, line), points in groups:
            is_dashed = has_model and source != "model"
            label = f"{line} (people)" if is_dashed else line
            legend[label] = _plot_mean(axes, points, colors[line], widths[line], is_dashed)
        axes.set(title=title, ylabel="Fixation proportion", xmargin=0)
        axes.locator_params(nbins=5)
        annotate_axes(axes, annotations.get(title, ()), window)
    if figure.axes:
        figure.axes[0].set_ylim(0, min(1.05, 1.2 * max(axes.dataLim.y1 for axes in figure.axes)))
    counts = {layout.panels: (len(panels), len(all_panels)), layout.lines: (len(lines), len(means))}
    if omissions := [f"{a} of {b} {name}s" for name, (a, b) in counts.items() if a < b]:
        figure.suptitle(f"Showing {' and '.join(omissions)}", size="medium")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    return figure


def annotate_axes(
    axes: Axes, annotations: Sequence[Annotation], window: tuple[float, float] | None
) -> None:
    """Marks word onsets and the analysis window, and labels the time axis.

    Args:
      axes: A panel with time on its x axis.
      annotations: The onsets. Assumed ones are dotted, and the axis label says so.
      window: The interval to shade, if any.
    """
    if window:
        axes.axvspan(*window, color="0.93", zorder=-1)
    for time_ms, label, is_assumed in annotations:
        style = ":" if is_assumed else "-"
        axes.axvline(time_ms, color="0.7", linestyle=style, linewidth=0.7, zorder=0)
        axes.annotate(
            label[:20],
            (time_ms, 1),
            (2, -1),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            rotation=90,
            va="top",
            size=8,
            color="0.3",
            in_layout=False,
        )
    has_assumed = any(annotation.is_assumed for annotation in annotations)
    axes.set_xlabel("Time (ms); dotted word times are assumed" if has_assumed else "Time (ms)")


def _plot_mean(
    axes: Axes, points: pd.DataFrame, color: str, width: float, is_dashed: bool
) -> Artist:
    by_time = points.groupby("time_ms")["share"]
    mean, margin = by_time.mean(), compute_margin_of_error(by_time.count(), by_time.sem())
    low, high = (mean - margin).clip(0, 1), (mean + margin).clip(0, 1)
    axes.fill_between(mean.index, low, high, color=color, alpha=0.15, linewidth=0)
    style = "--" if is_dashed else "-"
    # A dashed line lies above every solid one, which shows through its gaps.
    return axes.plot(mean, color=color, linewidth=width, linestyle=style, zorder=2 + is_dashed)[0]
