"""Confusion matrices, and the paper's Figures 4 and 5."""

from collections.abc import Sequence

import numpy as np
import textalloc
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from situated_jax.coco.words import tokenise
from situated_jax.view.inference import Predictor
from situated_jax.view.spatial import RELATIONS

MAX_PLOTTED_CATEGORIES = 15
MAX_PLOTTED_WORDS = 70
SENTENCE_PAIRS = (
    ("a cat sleeping on a couch", "a couch with a cat asleep on it"),
    ("a man riding a horse", "a horse with a man on its back"),
    ("a bus next to a car", "a car beside a bus"),
    ("a laptop on top of a book", "a book on top of a laptop"),
)

type Counts = Sequence[Sequence[int]]  # rows of true class, predicted class and count


def plot_confusions(counts: Sequence[Counts], slots: Sequence[str | None]) -> Figure:
    """Plots the three row-normalised confusion matrices.

    Args:
      counts: From `evaluate.count_confusions`, for the relation and each object.
      slots: The category at each slot.
    """
    figure = Figure(figsize=(13, 5), layout="constrained")
    panels = figure.subplots(1, 3, width_ratios=[1, 2.2, 2.2])
    classes = {"relation": RELATIONS, "first object": slots, "second object": slots}
    for panel, (title, names), rows in zip(panels, classes.items(), counts, strict=True):
        proportions, labels = _normalize_confusions(rows, names)
        image = panel.imshow(proportions, vmin=0, vmax=1, cmap="Blues")
        panel.set(title=title, xlabel="predicted", ylabel="true")
        panel.set_xticks(range(len(labels)), labels, rotation=90, fontsize=9)
        panel.set_yticks(range(len(proportions)), labels[: len(proportions)], fontsize=9)
        if len(labels) <= len(RELATIONS):
            for (row, column), proportion in np.ndenumerate(proportions):
                colour = "white" if proportion > 0.6 else "black"
                panel.text(column, row, f"{proportion:.2f}", ha="center", va="center", color=colour)
    figure.colorbar(image, ax=panels, label="proportion of the true class", shrink=0.7)
    return figure


def _normalize_confusions(
    rows: Counts, names: Sequence[str | None]
) -> tuple[np.ndarray, list[str | None]]:
    """Returns a row for each of the most frequent true classes, and the column labels.

    Predictions of rarer classes are pooled in a last column, "other".
    """
    true, predicted, count = np.array(rows, int).reshape(-1, 3).T
    totals = np.bincount(true, count, minlength=len(names))
    plotted = [
        int(element) for element in np.argsort(-totals)[:MAX_PLOTTED_CATEGORIES] if totals[element]
    ]
    position = np.full(len(names), len(plotted))
    position[plotted] = np.arange(len(plotted))
    matrix = np.zeros((len(plotted) + 1, len(plotted) + 1))
    np.add.at(matrix, (position[true], position[predicted]), count)
    labels = [names[element] for element in plotted]
    if matrix[:, -1].any() or not plotted:
        labels.append("other")
    proportions = matrix / matrix.sum(axis=1, keepdims=True).clip(1)
    return proportions[: max(len(plotted), 1), : len(labels)], labels


def _project_pca(vectors: np.ndarray) -> np.ndarray:
    """Projects `vectors` onto their first two principal components."""
    if len(vectors) < 2:
        return np.zeros((len(vectors), 2))
    centred = vectors - vectors.mean(axis=0)
    return centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T


def _create_pca_figure(size: tuple[float, float]) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    panel = figure.subplots()
    panel.set(xlabel="first principal component", ylabel="second principal component")
    panel.margins(0.1)
    return figure, panel


def plot_object_words(predictor: Predictor) -> Figure:
    """Plots Figure 4: the vectors of one-word category names, or else of frequent words."""
    vectors = predictor.vectors
    names = dict.fromkeys(" ".join(tokenise(name)) for name in predictor.assets.slots if name)
    words = [name for name in names if name in vectors.words]
    if len(words) <= 2:
        words = list(vectors.words)
    words = words[:MAX_PLOTTED_WORDS]
    points = _project_pca(np.stack([vectors[word] for word in words]))
    figure, panel = _create_pca_figure((10, 8))
    panel.plot(*points.T, ".")
    figure.draw_without_rendering()  # textalloc needs the final size of the axes
    x, y = points.T
    textalloc.allocate(
        panel, x, y, words, x_scatter=x, y_scatter=y, textsize=8, linecolor="0.7", linewidth=0.5,
        margin=0.002, min_distance=0.004, nbr_candidates=800,
    )  # fmt: skip
    return figure


def plot_sentence_pairs(predictor: Predictor) -> Figure:
    """Plots Figure 5: three pairs of paraphrases, and one pair with swapped objects."""
    vectors = predictor.run(
        [tokenise(element) for pair in SENTENCE_PAIRS for element in pair]
    ).vectors
    points = _project_pca(vectors)
    figure, panel = _create_pca_figure((8, 5.5))
    for index, pair in enumerate(SENTENCE_PAIRS):
        both = slice(2 * index, 2 * index + 2)
        distance = np.linalg.norm(np.subtract(*vectors[both]))
        style = "s--" if pair == SENTENCE_PAIRS[-1] else "o-"
        panel.plot(*points[both].T, style, label=f"{pair[0]} / {pair[1]} ({distance:.2f})")
    figure.legend(loc="outside lower center", frameon=False)
    return figure
