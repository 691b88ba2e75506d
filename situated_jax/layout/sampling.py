"""Boxes that satisfy a set of literals, by sequential importance resampling.

Each particle is a layout, which grows by one object at a time. The density network proposes each
box given one that is already placed, and the classifier weights the particles.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.layout import atoms
from situated_jax.layout.geometry import compute_iou
from situated_jax.layout.instantiation import Literal
from situated_jax.layout.logic import BETWEEN
from situated_jax.layout.model import Mixture
from situated_jax.layout.pairs import BATCH_SIZE, PairModel, Triplet
from situated_jax.sprl.predicates import get_predicate

PARTICLE_COUNT = BATCH_SIZE
LIKELIHOOD_EXPONENT = 8  # applied to each literal's probability in a particle's weight
OVERLAP_PENALTY = 10  # log-weight penalty per unit of IoU between unrelated boxes
SIZE_STD = 0.7  # of the log area ratio of two objects, around that of their typical sizes
MIN_VERTICAL_OFFSET = 0.1  # between the centres in a clear layout of "on" or "under"
VERTICAL_OFFSET_STD = 0.03
REFINEMENT_STEP_COUNT = 3  # perturb-and-resample steps
POSITION_STD = 0.04  # of a perturbation
LOG_SCALE_STD = 0.1
MIN_SIDE = 0.03
PROPOSAL_PREDICATES = ("with", "next to")  # for pairs with an unknown relation, and with none

type Particles = dict[int, Float[np.ndarray, "particles 4"]]  # by object


class _Proposal(NamedTuple):
    """An object to place, and its relation to the object on which its box is conditioned."""

    target: int
    predicate: str
    other: int
    is_trajector: bool


class LayoutSampler:
    """Samples layouts for one sentence.

    Args:
      model: The trained networks.
      nouns: The noun of each object.
      literals: The constraints. A predicate that the model lacks only places its objects close by.
    """

    def __init__(self, model: PairModel, nouns: Sequence[str], literals: Sequence[Literal]) -> None:
        self._model = model
        self._nouns = nouns
        self._literals = [*literals, *_iter_implied_negations(literals)]
        self._proposals = list(_order_proposals(model, len(nouns), literals))
        noun_indices = model.embeddings.index_nouns(nouns)
        self._log_areas = list(map(model.embeddings.get_log_area, noun_indices))

    def sample_layout(
        self, rng: np.random.Generator, *, is_typical: bool, attempt: int = 0
    ) -> Float[np.ndarray, "objects 4"]:
        """Samples one layout in the unit square.

        Args:
          rng: The source of randomness.
          is_typical: Return the particle nearest to the mean, rather than a random one.
          attempt: The number of earlier failures. Each shrinks the boxes and adds refinement steps.

        Returns:
          A box for each object.
        """
        scale = min(1, (2.5 / len(self._nouns)) ** 0.5) * 0.8**attempt
        particles: Particles = {}
        for target, predicate, other, is_trajector in self._proposals:
            pair = (target, other) if is_trajector else (other, target)
            triplet = Triplet(predicate, *(self._nouns[index] for index in pair))
            mixtures = self._model.predict_mixtures(triplet, is_trajector, particles.get(other))
            particles[target] = _sample_boxes(mixtures, scale, rng)
            particles = _resample(particles, self.compute_log_weights(particles, target), rng)
        for _ in range(REFINEMENT_STEP_COUNT * (is_typical + attempt)):
            particles = {index: _perturb_boxes(boxes, rng) for index, boxes in particles.items()}
            items = list(particles.items())
            log_weights = sum(
                self.compute_log_weights(dict(items[:count]), newest)
                for count, newest in enumerate(particles, start=1)
            )
            particles = _resample(particles, log_weights, rng)
        layouts = np.stack([particles[index] for index in range(len(self._nouns))], axis=1)
        distances = ((layouts - layouts.mean(axis=0)) ** 2).sum(axis=(1, 2))
        return layouts[distances.argmin() if is_typical else 0]

    def compute_log_weights(
        self, particles: Particles, newest: int
    ) -> Float[np.ndarray, " particles"]:
        """Computes the terms of the log weights that involve one object.

        Args:
          particles: The boxes placed so far.
          newest: The object that was placed last.

        Returns:
          The sum of its literals' log probabilities, its size prior and its overlap penalty.
        """
        log_weights = np.zeros(len(particles[newest]))
        related = {newest}
        for literal in self._literals:
            if newest in literal.objects and particles.keys() >= set(literal.objects):
                if not literal.is_negated:
                    related.update(literal.objects)
                    log_weights += _compute_vertical_prior(literal, particles)
                if (probabilities := self._evaluate_literal(literal, particles)) is not None:
                    probabilities = 1 - probabilities if literal.is_negated else probabilities
                    log_weights += LIKELIHOOD_EXPONENT * np.log(probabilities + 1e-9)
        for other in particles.keys() - related:
            log_weights -= OVERLAP_PENALTY * compute_iou(particles[newest], particles[other])
        others = particles.keys() - {newest}
        for other in others:
            log_weights += self._compute_size_prior(particles, newest, other) / len(others)
        return log_weights

    def _compute_size_prior(
        self, particles: Particles, first: int, second: int
    ) -> np.ndarray | float:
        log_area, other_log_area = self._log_areas[first], self._log_areas[second]
        if log_area is None or other_log_area is None:
            return 0.0
        log_ratios = np.log(particles[first][:, 2:] / particles[second][:, 2:]).sum(axis=1)
        return -0.5 * ((log_ratios - (log_area - other_log_area)) / SIZE_STD) ** 2

    def _evaluate_literal(self, literal: Literal, particles: Particles) -> np.ndarray | None:
        """Returns the atom's probability in each particle, or None if the model cannot tell."""
        if not literal.landmarks:
            region = literal.predicate.removesuffix("most")
            boxes = particles[literal.trajector]
            return (
                atoms.compute_position_probabilities(region, boxes)
                if region in atoms.REGIONS
                else None
            )

        def classify(predicate: str, landmark_index: int) -> np.ndarray:
            pair = literal.trajector, literal.landmarks[landmark_index]
            triplet = Triplet(predicate, *(self._nouns[index] for index in pair))
            boxes = np.stack([particles[index] for index in pair], axis=1)
            return self._model.classify_pairs(self._model.index_triplets([triplet]), boxes)

        if literal.predicate == BETWEEN:
            return atoms.compute_between_probabilities(classify)
        return (
            classify(literal.predicate, 0) if literal.predicate in self._model.predicates else None
        )


def _compute_vertical_prior(literal: Literal, particles: Particles) -> np.ndarray | float:
    """Separates the centres, as the classifier also accepts "on" for concentric boxes."""
    predicate = get_predicate(literal.predicate)
    if predicate.order == "vertical":
        upper, lower = literal.objects
    elif predicate.converse and get_predicate(predicate.converse).order == "vertical":
        lower, upper = literal.objects
    else:
        return 0.0
    upper_y, lower_y = (particles[i][:, 1] + particles[i][:, 3] / 2 for i in (upper, lower))
    shortfall = (MIN_VERTICAL_OFFSET - (lower_y - upper_y)).clip(0)
    return -0.5 * (shortfall / VERTICAL_OFFSET_STD) ** 2


def _iter_implied_negations(literals: Sequence[Literal]) -> Iterator[Literal]:
    """A clear layout for "above" is not also "left of", unless the sentence says both."""
    affirmed = [
        literal for literal in literals if len(literal.landmarks) == 1 and not literal.is_negated
    ]
    pair_counts = collections.Counter(frozenset(literal.objects) for literal in affirmed)
    for literal in affirmed:
        if pair_counts[frozenset(literal.objects)] == 1:
            for name in get_predicate(literal.predicate).unlike:
                yield literal._replace(predicate=name, is_negated=True)


def _order_proposals(
    model: PairModel, object_count: int, literals: Sequence[Literal]
) -> Iterator[_Proposal]:
    """Yields each object once, if possible after one that it is related to. Landmarks go first."""

    def select_known(*predicates: str) -> str:
        return next(
            (name for name in predicates if name in model.predicates), next(iter(model.predicates))
        )

    edges = [
        _Proposal(
            target,
            select_known(literal.predicate.replace(BETWEEN, "near"), *PROPOSAL_PREDICATES),
            other,
            is_trajector,
        )
        for literal in literals
        if not literal.is_negated
        for landmark in literal.landmarks
        for target, other, is_trajector in (
            (landmark, literal.trajector, False),
            (literal.trajector, landmark, True),
        )
    ]
    placed: list[int] = []
    while unplaced := [index for index in range(object_count) if index not in placed]:
        open_edges = [edge for edge in edges if edge.target in unplaced]
        connected = [edge for edge in open_edges if edge.other in placed]
        unrelated = _Proposal(
            unplaced[0], select_known(PROPOSAL_PREDICATES[-1]), (placed or unplaced)[-1], True
        )
        proposal = (connected or open_edges or [unrelated])[0]
        placed.append(proposal.target)
        yield proposal


def _resample(particles: Particles, log_weights: np.ndarray, rng: np.random.Generator) -> Particles:
    weights = np.exp(log_weights - log_weights.max())
    ancestors = rng.choice(PARTICLE_COUNT, PARTICLE_COUNT, p=weights / weights.sum())
    return {index: boxes[ancestors] for index, boxes in particles.items()}


def _perturb_boxes(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds Gaussian noise to the position and log scale of `boxes`, within the unit square."""
    sides = (boxes[:, 2:] * np.exp(rng.normal(0, LOG_SCALE_STD, (len(boxes), 1)))).clip(MIN_SIDE, 1)
    corners = rng.normal(boxes[:, :2] + (boxes[:, 2:] - sides) / 2, POSITION_STD)
    return np.hstack([corners.clip(0, 1 - sides), sides])


def _sample_boxes(mixtures: Mixture, scale: float, rng: np.random.Generator) -> np.ndarray:
    """Samples one box from each mixture, scales its sides, and clips it to the unit square."""
    components = (mixtures.log_weights + rng.gumbel(size=mixtures.log_weights.shape)).argmax(axis=1)
    selected = np.arange(len(components)), components
    coordinates = rng.normal(mixtures.means[selected], mixtures.stds[selected])
    centres = coordinates[:, :2].clip(MIN_SIDE, 1 - MIN_SIDE)
    half_sides = (scale * np.exp(coordinates[:, 2:].clip(max=0))).clip(MIN_SIDE) / 2
    top_left, bottom_right = (centres - half_sides).clip(0), (centres + half_sides).clip(max=1)
    return np.hstack([top_left, bottom_right - top_left])
