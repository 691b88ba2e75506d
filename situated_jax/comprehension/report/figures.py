"""Plots the paper's Figures 2, 5 and 6 from a trained network."""

import math

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from scipy.cluster import hierarchy

from situated_jax.comprehension.asrn.codes import encode_target
from situated_jax.comprehension.asrn.inference import Network, compute_activations
from situated_jax.comprehension.report.clustering import WordVectors
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import World
from situated_jax.comprehension.world.grammar import NO_WORD
from situated_jax.xla import UNOPTIMISED, make_tuned_jit

MAX_PLOTTED_OBJECTS = 60
GRID_SIDE = 0.76  # of a grid of units, as a fraction of its cell


def _create_canvas(figure: Figure, column_count: int, row_count: int) -> Axes:
    """Adds one blank `Axes` with a cell per image. An `Axes` per image would take a second."""
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, column_count), ylim=(row_count, 0))
    axes.set_axis_off()
    return axes


def _plot_units(axes: Axes, units: np.ndarray, column: int, row: int) -> AxesImage:
    """Plots `units` as a nearly square grid, which is the true shape of the map."""
    width = math.isqrt(len(units))
    grid = np.pad(units, (0, -len(units) % width), constant_values=np.nan).reshape(-1, width)
    left, top = column + (1 - GRID_SIDE) / 2, row + (1 - GRID_SIDE) / 2
    axes.add_patch(Rectangle((left, top), GRID_SIDE, GRID_SIDE, fill=False, linewidth=0.8))
    extent = left, left + GRID_SIDE, top + GRID_SIDE, top
    return axes.imshow(grid, vmin=0, vmax=1, cmap="Greys", extent=extent)


def _add_title(axes: Axes, text: str, column: int, row: int) -> None:
    top = row + (1 - GRID_SIDE) / 2
    axes.text(column + 0.5, top - 0.02, text, fontsize=9, ha="center", va="bottom")


def plot_object_codes(world: World, network: Network) -> Figure:
    """Plots Figure 2: each object's three active units, ordered by winning unit."""
    codes, names = np.asarray(network.codes.objects)[:-1], list(world.objects)
    object_ids = np.argsort(codes.argmax(axis=1))[:: math.ceil(len(codes) / MAX_PLOTTED_OBJECTS)]
    column_count = min(10, len(object_ids))
    row_count = math.ceil(len(object_ids) / column_count)
    figure = Figure(figsize=(1.1 * column_count, 1.1 * row_count))
    axes = _create_canvas(figure, column_count, row_count)
    for index, object_id in enumerate(object_ids):
        row, column = divmod(index, column_count)
        _plot_units(axes, codes[object_id], column, row)
        _add_title(axes, names[object_id], column, row)
    return figure


def plot_processing(world: World, network: Network, trial: Scenes) -> Figure:
    """Plots Figure 5.

    Args:
      world: The vocabulary.
      network: The trained network.
      trial: One labelled scene, with a leading axis of length 1.

    Returns:
      The gated scene and the output at each word, beside the target.
    """
    activations = jax.device_get(compute_activations(network, trial))
    vocabulary, map_size = list(world.words), network.codes.map_size
    words = [vocabulary[word] for word in trial.words[0] if word != NO_WORD]
    target = np.asarray(make_tuned_jit(encode_target, UNOPTIMISED)(network.codes, trial.major[0]))
    columns = [
        *((f"input at\n“{word}”", activations.attended[0, i]) for i, word in enumerate(words)),
        *((f"output at\n“{word}”", activations.output[0, i]) for i, word in enumerate(words)),
        ("target", target),
    ]
    figure = Figure(figsize=(1.4 * len(columns), 2.8))
    axes = _create_canvas(figure, len(columns), row_count=2)
    for column, (title, units) in enumerate(columns):
        _add_title(axes, title, column, row=0)
        _plot_units(axes, units[:map_size], column, row=0)
        image = _plot_units(axes, units[map_size:], column, row=1)
    for row, label in enumerate(("objects", "event")):
        axes.text(0.1, row + 0.5, label, rotation="vertical", ha="right", va="center")
    figure.colorbar(image, cax=axes.inset_axes((1, 0.06, 0.012, 0.88)), label="activation")
    return figure


def plot_word_clusters(world: World, word_vectors: WordVectors) -> Figure:
    """Plots Figure 6: a dendrogram of `word_vectors`."""
    vocabulary, (word_ids, vectors) = list(world.words), word_vectors
    figure = Figure(figsize=(7, min(1 + 0.16 * len(word_ids), 60)), layout="constrained")
    axes = figure.subplots()
    hierarchy.dendrogram(
        hierarchy.linkage(vectors, method="average"),
        labels=[vocabulary[word] for word in word_ids],
        orientation="right",
        leaf_font_size=9,
        ax=axes,
    )
    axes.set_xlabel("Euclidean distance, average linkage")
    return figure
