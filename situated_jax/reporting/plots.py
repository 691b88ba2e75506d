"""The figures of every sweep: learning curves, and scores against a swept setting."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from situated_jax.reporting.style import COLORS

MAX_LINE_COUNT = 24  # with more conditions than this, each model gets one line
LOG_AXIS_RATIO = 30  # the max / min of a setting at which its axis becomes logarithmic
MAX_FIGURE_INCHES = 12
LEGEND_CHARACTERS_PER_INCH = 12
LINE_STYLES = ("-", "--", ":", "-.")


def plot_learning_curves(curves: pd.DataFrame, labels: Sequence[str]) -> Figure:
    """Plots each metric's mean over seeds, with a band from their minimum to their maximum.

    Args:
      curves: A tidy table with the columns `labels`, `epoch`, `metric` and `value`.
      labels: The columns that identify a condition, including `model`. Each condition is a line.

    Returns:
      A figure with a panel for each metric.
    """
    figure, panels = _create_panels(curves, "epoch", panel_inches=3.2)
    for style, line in _iter_lines(curves, labels):
        for metric, points in line.groupby("metric"):
            stats = points.groupby("epoch")["value"].agg(["mean", "min", "max"])
            panels[metric].fill_between(
                stats.index, stats["min"], stats["max"], color=style["color"], alpha=0.15, lw=0
            )
            panels[metric].plot(stats["mean"], marker="." if len(stats) < 20 else None, **style)
            panels[metric].locator_params(axis="x", integer=True, min_n_ticks=1)
    _add_legend(figure)
    return figure


def plot_sweep(name: str, scores: pd.DataFrame, labels: Sequence[str]) -> Figure:
    """Plots each metric's mean and standard deviation against a setting.

    Args:
      name: The swept setting on the x axis.
      scores: A tidy table with the columns `labels`, `metric` and `value`.
      labels: The columns that identify a condition, including `model` and `name`.

    Returns:
      A figure with a panel for each metric.
    """
    numbers = pd.to_numeric(scores[name].astype(str), errors="coerce")
    is_numeric = numbers.nunique() > 1
    if is_numeric:  # a model that ignores the setting has no x value
        scores = scores.assign(**{name: numbers}).dropna(subset=name)
    else:  # paths are shortened to their file names, if those are unique
        paths = scores[name].astype(str)
        file_names = paths.str.rsplit("/", n=1).str[-1]
        is_unique = file_names.nunique() == paths.nunique()
        scores = scores.assign(**{name: file_names if is_unique else paths})
    figure, panels = _create_panels(scores, name, panel_inches=2.5)
    for style, line in _iter_lines(scores, [label for label in labels if label != name]):
        for metric, points in line.groupby("metric"):
            stats = points.groupby(name, sort=is_numeric)["value"].agg(["mean", "std"])
            panels[metric].errorbar(stats.index, stats["mean"], stats["std"], marker=".", **style)
    for panel in panels.values():
        if not is_numeric:
            panel.tick_params(axis="x", labelrotation=15)
        elif numbers.min() > 0 and numbers.max() / numbers.min() >= LOG_AXIS_RATIO:
            panel.set_xscale("log")
    _add_legend(figure)
    return figure


def _create_panels(
    table: pd.DataFrame, x_label: str, panel_inches: float
) -> tuple[Figure, dict[Any, Axes]]:
    """Uses a fixed grid, because a layout engine takes seconds for dozens of panels."""
    metrics = table["metric"].unique()
    row_count = math.ceil(len(metrics) / (MAX_FIGURE_INCHES // panel_inches))
    column_count = math.ceil(len(metrics) / row_count)
    figure = Figure(figsize=(max(panel_inches * column_count, 5), 2.5 * row_count))
    margins: Any = {"left": 0, "right": 1, "bottom": 0.22 / row_count, "top": 1}
    grid = figure.add_gridspec(row_count, column_count, wspace=0.35, hspace=0.55, **margins)
    panels = {metric: figure.add_subplot(grid[index]) for index, metric in enumerate(metrics)}
    for metric, panel in panels.items():
        panel.set_title(metric, fontsize=10, y=1)
        panel.set_xlabel(x_label)
    return figure, panels


def _iter_lines(
    table: pd.DataFrame, labels: Sequence[str]
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yields each line's style and rows. Colour encodes the model, if there are several."""
    if table.groupby(list(labels)).ngroups > MAX_LINE_COUNT:
        labels = ["model"]
    models = list(table["model"].unique())
    line_counts = collections.Counter[str]()
    for line_index, (values, line) in enumerate(table.groupby(list(labels), sort=False)):
        model = line["model"].iloc[0]
        label = ", ".join(
            str(value) if column == "model" else f"{column}={value}"
            for column, value in zip(labels, values, strict=True)
        )
        color_index = models.index(model) if len(models) > 1 else line_index
        style_index = line_counts[model] + color_index // len(COLORS)
        style = {
            "color": COLORS[color_index % len(COLORS)],
            "linestyle": LINE_STYLES[style_index % len(LINE_STYLES)],
            "label": label,
        }
        yield style, line
        line_counts[model] += 1


def _add_legend(figure: Figure) -> None:
    handles = {
        label: handle
        for panel in figure.axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    entry_width = 8 + max(map(len, handles), default=0)  # 8 characters for the line sample
    figure.legend(
        handles.values(),
        handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=max(1, int(LEGEND_CHARACTERS_PER_INCH * figure.get_figwidth()) // entry_width),
        frameon=False,
        fontsize="small",
    )
