"""The figure of contrasts over time."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from situated_jax.gaze import figures
from situated_jax.gaze.analysis.effects import TimeCourse, get_bin_time
from situated_jax.gaze.analysis.observations import Observations
from situated_jax.reporting.style import COLORS, plot_style


@plot_style()
def plot_differences(
    courses: Mapping[str, TimeCourse],
    observations: Observations,
    annotations: Sequence[figures.Annotation],
    window: tuple[float, float] | None,
    alpha: float,
) -> Figure:
    """Plots each contrast with its 95% interval, its significant clusters and its onset.

    Args:
      courses: The results by contrast name. The first `figures.MAX_PANELS` are shown.
      observations: Gives the bins' times.
      annotations: The word onsets to mark.
      window: Shaded, if given.
      alpha: The significance level.

    Returns:
      A figure with a panel for each contrast.
    """
    times, names = observations.times, list(courses)[: figures.MAX_PANELS]
    column_count = 2 if len(names) > 1 else 1
    row_count = math.ceil(len(names) / column_count)
    size = (max(4.5 * column_count, 6), 2.8 * row_count + 0.4)
    figure, legend = figures.NotebookFigure(figsize=size, layout="constrained"), {}
    for index, name in enumerate(names, start=1):
        axes, course = figure.add_subplot(row_count, column_count, index), courses[name]
        effect, margin = course.curve.effect, course.curve.margin
        figures.annotate_axes(axes, annotations, window)
        axes.axhline(0, color="0.6", linewidth=0.7)
        axes.fill_between(
            times, effect - margin, effect + margin, color=COLORS[0], alpha=0.15, lw=0
        )
        (legend["difference"],) = axes.plot(times, effect, color=COLORS[0], label="difference")
        for start, stop, _, p_value in course.clusters:
            if p_value <= alpha:
                span, label = (
                    [times[start], times[stop - 1] + observations.bin_ms],
                    "significant cluster",
                )
                (legend[label],) = axes.plot(
                    span, [0, 0], color=COLORS[1], linewidth=4, solid_capstyle="butt", label=label
                )
        if course.first_cluster:
            bounds = [get_bin_time(times, bound) for bound in course.onset_bounds]
            axes.plot(bounds, np.full(2, 0.05), "k-", transform=axes.get_xaxis_transform())
            (legend["divergence point"],) = axes.plot(
                times[course.first_cluster.start], 0.05, "ko", transform=axes.get_xaxis_transform(),
                label="divergence point",
            )  # fmt: skip
        axes.set(ylabel="Difference in proportion", xmargin=0)
        axes.set_title(name, fontsize="medium", wrap=True)
    if not names:
        figure.suptitle("Nothing is compared; give --contrast, or --area two areas.")
    else:
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    return figure
