"""Object codes from a self-organising map (section 2.1.1)."""

import math

import numpy as np
from jaxtyping import Float
from minisom import MiniSom
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

EPOCH_COUNT = 100


def train_map(
    features: Float[np.ndarray, "objects features"], seed: int
) -> Float[np.ndarray, "units features"]:
    """Trains a square map of about two units per object, with a distinct winner for each object."""
    side = math.ceil(math.sqrt(2 * len(features)))
    som = MiniSom(
        side,
        side,
        features.shape[1],
        sigma=side / 2,
        learning_rate=0.5,
        decay_function="linear_decay_to_zero",
        sigma_decay_function="linear_decay_to_one",
        random_seed=seed,
    )
    som.train(features, EPOCH_COUNT * len(features), random_order=True)
    prototypes = som.get_weights().reshape(side * side, -1).copy()
    # Each object is assigned a unit, which moves halfway to it until it wins. Moving all the way
    # would remove the overlap between neighbours, which helps the networks to generalise.
    _, winners = linear_sum_assignment(cdist(features, prototypes, "sqeuclidean"))
    is_moving = np.ones(len(features), bool)
    while is_moving.any():
        prototypes[winners[is_moving]] = (prototypes[winners[is_moving]] + features[is_moving]) / 2
        is_moving = cdist(features, prototypes).argmin(axis=1) != winners
    return prototypes


def encode_objects(
    prototypes: Float[np.ndarray, "units features"],
    features: Float[np.ndarray, "objects features"],
    active_count: int,
) -> Float[np.ndarray, "objects units"]:
    """Computes each object's sparse code.

    Args:
      prototypes: The trained map.
      features: The objects.
      active_count: The number of nearest units that are nonzero.

    Returns:
      exp(-distance) at those units, scaled to a maximum of 1.
    """
    activations = np.exp(-cdist(features, prototypes))
    np.put_along_axis(activations, np.argsort(activations)[:, :-active_count], 0, axis=1)
    return (activations / activations.max(axis=1, keepdims=True)).astype(np.float32)
