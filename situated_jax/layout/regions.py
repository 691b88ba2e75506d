"""A figure of the region in which each relation holds."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from situated_jax.layout.pairs import PairModel, Triplet

GRID_SIZE = 32
COLUMN_COUNT = 7
LANDMARK = np.array([0.34, 0.34, 0.32, 0.32])
TRAJECTOR_SIDE = 0.18
NOUN_PAIR_COUNT = 4


def plot_regions(model: PairModel) -> Figure:
    """Plots each relation's probability as a small box moves around a larger one.

    Args:
      model: The trained networks.

    Returns:
      One panel per relation, averaged over a few fixed pairs of the model's nouns.
    """
    vocabulary = model.assets.vocabulary
    noun_pairs = np.random.default_rng(0).choice(vocabulary.nouns, (NOUN_PAIR_COUNT, 2)).tolist()
    positions = np.linspace(0, 1 - TRAJECTOR_SIDE, GRID_SIZE)
    corners = np.stack(np.meshgrid(positions, positions), axis=-1).reshape(-1, 2)
    trajectors = np.pad(corners, [(0, 0), (0, 2)], constant_values=TRAJECTOR_SIDE)
    boxes = np.stack(np.broadcast_arrays(trajectors, LANDMARK), axis=1)
    low, high = TRAJECTOR_SIDE / 2, 1 - TRAJECTOR_SIDE / 2  # the range of the centres

    row_count = math.ceil(len(vocabulary.relations) / COLUMN_COUNT)
    figure = Figure(figsize=(1.55 * COLUMN_COUNT, 1.7 * row_count))
    grid = figure.add_gridspec(
        row_count, COLUMN_COUNT, left=0, right=0.93, bottom=0, top=1, wspace=0.08, hspace=0.25
    )
    for index, predicate in enumerate(vocabulary.relations):
        maps = [
            model.classify_pairs(model.index_triplets([Triplet(predicate, *nouns)]), boxes)
            for nouns in noun_pairs
        ]
        axes = figure.add_subplot(grid[index], xticks=[], yticks=[])
        axes.set_title(predicate, fontsize=10, y=1)
        mean_map = np.mean(maps, axis=0).reshape(GRID_SIZE, GRID_SIZE)
        image = axes.imshow(mean_map, cmap="RdBu", vmin=0, vmax=1, extent=(low, high, high, low))
        axes.add_patch(Rectangle(tuple(LANDMARK[:2]), *LANDMARK[2:], fill=False))
    figure.colorbar(image, figure.add_axes((0.945, 0.3, 0.012, 0.4)), label="probability")
    return figure
