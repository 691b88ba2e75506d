"""Labelled pairs of boxes, and the examples that are derived or generated from them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.coco.detections import Scene
from situated_jax.layout import geometry
from situated_jax.layout.logic import (
    Exists,
    ForAll,
    Formula,
    Interpretation,
    Not,
    Relation,
    get_conjuncts,
)
from situated_jax.layout.pairs import Triplet
from situated_jax.sprl.predicates import get_predicate, load_predicates

# The axis of each direction, and the sign of the trajector's offset along it.
DIRECTIONS = {"left of": (0, -1), "right of": (0, 1), "above": (1, -1), "below": (1, 1)}
DEPTH_PREDICATES = ("in front of", "behind")
MIN_DIRECTION_SLOPE = 0.35  # a generated positive's offset along its axis, over that across it
MAX_ALIGNED_OFFSET = 0.1  # a generated negative's offset along the axis, over the boxes' mean side
MIN_CLEARANCE = 0.08  # between generated boxes that are not in contact


class Example(NamedTuple):
    """A true or false relation between two boxes."""

    triplet: Triplet
    boxes: Float[np.ndarray, "2 4"]  # the trajector's and the landmark's, as fractions of the image
    label: bool


def extract_examples(reading: Interpretation, scene: Scene, label: bool) -> list[Example]:
    """Finds the pairs of boxes whose relation a labelled statement determines.

    Args:
      reading: The statement.
      scene: Its image.
      label: Whether it is true.

    Returns:
      An example for each entailed literal whose two nouns have exactly one box each. A false
      statement with several relations gives none, as it does not say which is false.
    """
    box_indices = {
        variable: [index for index, name in enumerate(scene.names) if name in phrase.categories]
        for variable, phrase in reading.noun_phrases.items()
    }
    if not (label or all(box_indices.values())):
        return []
    examples = []
    for relation, is_true in _iter_entailed_literals(reading.formula, label):
        indices = [index for variable in relation.variables for index in box_indices[variable]]
        is_pair = all(len(box_indices[variable]) == 1 for variable in relation.variables)
        if (
            is_pair
            and len(set(indices)) == len(indices) == 2
            and relation.predicate in load_predicates()
        ):
            nouns = (scene.names[index] for index in indices)
            examples.append(
                Example(
                    Triplet(relation.predicate, *nouns), scene.normalized_boxes[indices], is_true
                )
            )
    return examples


def _iter_entailed_literals(formula: Formula, is_true: bool) -> Iterator[tuple[Relation, bool]]:
    """Yields the literals that follow if each variable has exactly one box."""
    conjuncts = [part for part in get_conjuncts(formula) if not _is_presence(part)]
    for conjunct in conjuncts if is_true or len(conjuncts) == 1 else ():
        match conjunct:
            case Relation():
                yield conjunct, is_true
            case Not(operand):
                yield from _iter_entailed_literals(operand, not is_true)
            case Exists(body=body):
                yield from _iter_entailed_literals(body, is_true)
            case ForAll(_, restriction, body) if not get_conjuncts(restriction):
                yield from _iter_entailed_literals(body, is_true)


def _is_presence(formula: Formula) -> bool:
    return isinstance(formula, Exists) and not get_conjuncts(formula.body)


def add_equivalents(examples: Iterable[Example]) -> list[Example]:
    """Augments examples by symmetry.

    Args:
      examples: Any examples.

    Returns:
      Each example, its converse if its predicate has one, and the mirror images of both.
    """
    augmented = []
    for example in examples:
        augmented.append(example)
        predicate, trajector, landmark = example.triplet
        if converse := get_predicate(predicate).converse:
            triplet = Triplet(converse, landmark, trajector)
            augmented.append(Example(triplet, example.boxes[::-1], example.label))
    mirrored_boxes = geometry.mirror_boxes(np.reshape([e.boxes for e in augmented], (-1, 2, 4)))
    return augmented + [
        Example(Triplet(get_predicate(predicate).mirror or predicate, *nouns), boxes, label)
        for ((predicate, *nouns), _, label), boxes in zip(augmented, mirrored_boxes, strict=True)
    ]


def sample_contradictions(examples: Iterable[Example], rng: np.random.Generator) -> list[Example]:
    """Derives negative examples from the lexicon.

    Args:
      examples: Any examples.
      rng: Selects among the excluded predicates.

    Returns:
      For each true example, the same boxes with one predicate that its own excludes.
    """
    return [
        Example(triplet._replace(predicate=excluded[rng.integers(len(excluded))]), boxes, False)
        for triplet, boxes, label in examples
        if label and (excluded := get_predicate(triplet.predicate).excludes)
    ]


def sample_displacements(examples: Sequence[Example], rng: np.random.Generator) -> list[Example]:
    """Derives negative examples for captions, which state only true relations.

    Args:
      examples: True examples.
      rng: Samples the positions.

    Returns:
      Each example with its trajector at a uniformly random position.
    """
    boxes = np.reshape([example.boxes for example in examples], (-1, 2, 4))
    boxes[:, 0, :2] = rng.random((len(examples), 2)) * (1 - boxes[:, 0, 2:])
    return [Example(e.triplet, pair, False) for e, pair in zip(examples, boxes, strict=True)]


def generate_clear_examples(
    predicates: Collection[str], nouns: Sequence[str], count: int, rng: np.random.Generator
) -> list[Example]:
    """Generates pairs of random boxes, and keeps those whose label geometry alone decides.

    Photographs rarely show well separated or exactly aligned objects, but generated images do.

    Args:
      predicates: The model's predicates. Only those of direction, depth and contact are used.
      nouns: The nouns to sample.
      count: The number of pairs to sample.
      rng: The source of randomness.

    Returns:
      At most `count` examples.
    """
    directions = [name for name in DIRECTIONS if name in predicates]
    contacts = [name for name in sorted(predicates) if _needs_contact(name)]
    depths = [name for name in DEPTH_PREDICATES if name in predicates]
    if not (pool := directions * max(1, len(contacts) // 2) + depths * 3 + contacts):
        return []
    names = rng.choice(pool, count)
    sides = np.exp(
        rng.uniform(np.log(0.04), np.log(0.6), (count, 2, 1)) + rng.normal(0, 0.25, (count, 2, 2))
    )
    sides = sides.clip(max=0.95)
    centres = sides / 2 + rng.random((count, 2, 2)) * (1 - sides)
    is_aligned = rng.random((count, 2)) < 0.25
    aligned_centres = centres[:, 1] + rng.normal(0, 0.01, (count, 2))
    centres[:, 0] = np.where(is_aligned, aligned_centres, centres[:, 0])
    level_centres = centres[:, 1, 1] + (sides[:, 1, 1] - sides[:, 0, 1]) / 2
    centres[:, 0, 1] = np.where(np.isin(names, depths), level_centres, centres[:, 0, 1])
    centres = centres.clip(sides / 2, 1 - sides / 2)
    all_boxes = np.concatenate([centres - sides / 2, sides], axis=-1)
    examples = []
    for name, boxes, noun_pair in zip(
        names.tolist(), all_boxes, rng.choice(nouns, (count, 2)).tolist(), strict=True
    ):
        if (label := _get_clear_label(name, boxes)) is not None:
            examples.append(Example(Triplet(name, *noun_pair), boxes, label))
    return examples


def _needs_contact(name: str) -> bool:
    predicate = get_predicate(name)
    return "far from" in predicate.excludes and predicate.group != "distance"


def _get_clear_label(predicate: str, boxes: np.ndarray) -> bool | None:
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    offset, mean_sides = centres[0] - centres[1], boxes[:, 2:].mean(axis=0)
    if predicate in DEPTH_PREDICATES:  # side by side, on one level within the image
        bottoms = boxes[:, 1] + boxes[:, 3]
        is_level = np.isclose(*bottoms) and bottoms[0] < 0.95
        return False if is_level and abs(offset[0]) > mean_sides[0] else None
    if predicate not in DIRECTIONS:
        return False if (abs(offset) - mean_sides).max() > MIN_CLEARANCE else None
    axis, sign = DIRECTIONS[predicate]
    along, across = sign * offset[axis], abs(offset[1 - axis])
    if along < MAX_ALIGNED_OFFSET * mean_sides[axis]:
        return False
    return True if along > max(mean_sides[axis], MIN_DIRECTION_SLOPE * across) else None
