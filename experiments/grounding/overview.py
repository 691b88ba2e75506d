"""python experiments/grounding/overview.py DATA [OUTPUT]

Draws the README's figure, docs/overview.png: the bundled referent listener's attention in a made-up
scene, and the gaze that it predicts beside people's, on RefCOCO-Gaze's validation split.
"""

import sys
from pathlib import Path

import numpy as np
import scene_gaze
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from situated_jax import grounding
from situated_jax.gaze.fitting import validation
from situated_jax.reporting.style import COLORS, plot_style

PHRASE = "the cup to the right of the laptop"
WORD_INDICES = (1, 4, 7)
SCENE = grounding.Scene(
    ["cup", "cup", "cup", "laptop", "cat"],
    np.array(
        [
            [0.04, 0.6, 0.16, 0.26],
            [0.22, 0.14, 0.15, 0.24],
            [0.8, 0.6, 0.16, 0.26],
            [0.36, 0.46, 0.36, 0.42],
            [0.62, 0.06, 0.32, 0.32],
        ]
    ),
)


def plot_attention(axes: Axes, words: list[str], probabilities: np.ndarray) -> None:
    for name, (x, y, width, height), probability in zip(*SCENE, probabilities, strict=True):
        fill = COLORS[1], 0.85 * probability
        axes.add_patch(Rectangle((x, y), width, height, facecolor=fill, edgecolor="0.35"))
        axes.text(
            x + width / 2,
            y + height / 2,
            f"{name}\n{probability:.2f}",
            ha="center",
            va="center",
            size=8.5,
        )
    axes.set(xlim=(0, 1), ylim=(1, 0), xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="0.75")
    axes.set_title(f"“{' '.join(words)}{'' if words == PHRASE.split() else ' …'}”", size=10.5)


def plot_gaze(axes: Axes, data_directory: str) -> None:
    study = scene_gaze.read_study(data_directory, "val")
    counts, times, stimuli = study.observed.counts, study.timeline.times, study.stimuli
    predicted = validation.predict(study.initial_linking.rule, study.observed)
    names = np.full(stimuli.is_present.shape, "", object)
    for row, trial in zip(names, stimuli.trials, strict=True):
        row[: len(trial.objects)] = [label.rstrip("0123456789 ") for label in trial.objects]
    is_target = stimuli.areas["target"]
    is_competitor = (names == names[is_target][:, None]) & ~is_target
    areas = {
        "referent": is_target,
        "same category": is_competitor,
        "other objects": ~is_target & ~is_competitor,
    }
    totals, is_shown = counts.sum(axis=2, keepdims=True), (times >= 0) & (times < scene_gaze.END_MS)
    for (name, mask), color in zip(areas.items(), (COLORS[1], COLORS[0], "0.5"), strict=True):
        for values, style in ((counts, "-"), (predicted * totals, "--")):
            curve = (values * mask[:, None]).sum(axis=(0, 2))[is_shown] / totals.sum(axis=(0, 2))[
                is_shown
            ]
            axes.plot(times[is_shown], curve, style, color=color)
        axes.text(times[is_shown][-1] + 40, curve[-1], name, color=color, va="center", size=9)
    axes.plot([], [], "-", color="black", label="people")
    axes.plot([], [], "--", color="black", label="model")
    axes.legend(frameon=False, loc="upper left", ncols=2)
    axes.set(xlabel="ms from the first word", ylabel="proportion of looks", ylim=(0, 0.8))
    axes.set_title(f"Gaze in {len(names)} held-out spoken descriptions of photographs", size=10.5)


@plot_style()
def main(data_directory: str, output: str | None = None) -> None:
    figure = Figure(figsize=(13, 3.1), layout="constrained")
    *scene_axes, gaze_axes = figure.subplots(1, 4, width_ratios=(1, 1, 1, 1.55))
    (prediction,) = grounding.load_referent().predict([(SCENE, PHRASE)])
    for axes, index in zip(scene_axes, WORD_INDICES, strict=True):
        plot_attention(axes, prediction.words[: index + 1], prediction.probabilities[index])
    scene_axes[1].set_xlabel("The referent listener's probability for each box, word by word")
    plot_gaze(gaze_axes, data_directory)
    figure.savefig(output or Path(__file__).parents[2] / "docs/overview.png", dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
