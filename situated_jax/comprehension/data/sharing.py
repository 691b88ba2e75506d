"""Makes two events of a scene share a constituent (section 2.1 of the paper).

The two relations are a common patient, and one event's agent as the other's patient.
"""

import numpy as np
from jaxtyping import Float, Int

from situated_jax.comprehension.world.definition import AGENT, PATIENT, Events, World
from situated_jax.errors import InputError


def share_constituents(
    rng: np.random.Generator,
    world: World,
    pool: Events,
    indices: Int[np.ndarray, "scenes columns"],
    event_counts: Int[np.ndarray, " scenes"],
    shared_rate: float,
) -> Int[np.ndarray, "scenes columns"]:
    """Replaces two events of some scenes with a pair that shares a constituent.

    Each relation that `pool` allows is equally probable. Given the relation, a pair's probability
    is proportional to the product of its frequencies. The scene's events are then shuffled, so
    that nothing identifies the described one.

    Args:
      rng: The random number generator.
      world: Provides the frequencies.
      pool: The events of one split.
      indices: Each scene's distinct events, as indices into `pool`.
      event_counts: The number of columns of `indices` that each scene uses.
      shared_rate: The probability that a scene of at least two events is changed.

    Returns:
      The new indices.
    """
    if indices.shape[1] < 2:
        return indices
    weights = world.compute_frequencies(pool)
    anchor_weights = {
        role: weights * _sum_partner_weights(pool, weights, role, world.nothing)
        for role in (AGENT, PATIENT)
    }
    roles = [role for role, values in anchor_weights.items() if values.any()]
    if not roles:
        raise InputError(
            f"--shared_rate={shared_rate}: no two of a split's {len(pool)} events have a common "
            "patient, or one's agent as the other's patient; add events or use --split=seen"
        )
    rows = np.flatnonzero((rng.random(len(indices)) < shared_rate) & (event_counts >= 2))
    pairs = np.empty((len(rows), 2), int)
    row_roles = rng.choice(roles, len(rows))
    for role in roles:
        is_selected = row_roles == role
        probabilities = anchor_weights[role] / anchor_weights[role].sum()
        anchors = rng.choice(len(pool), is_selected.sum(), p=probabilities)
        partners = _sample_partners(rng, pool, weights, role, anchors)
        pairs[is_selected] = np.column_stack([anchors, partners])

    # The remaining events are the scene's original ones that differ from both of the pair.
    is_duplicate = (indices[rows, :, None] == pairs[:, None]).any(axis=2)
    others = np.take_along_axis(indices[rows], np.argsort(is_duplicate, stable=True), axis=1)
    scenes = np.column_stack([pairs, others[:, :-2]])
    is_padding = np.arange(indices.shape[1]) >= event_counts[rows, None]
    order = np.argsort(rng.random(scenes.shape) + is_padding)
    indices = indices.copy()
    indices[rows] = np.take_along_axis(scenes, order, axis=1)
    return indices


def _sum_partner_weights(
    pool: Events, weights: Float[np.ndarray, " events"], role: int, null_id: int
) -> Float[np.ndarray, " events"]:
    """For each event, sums the weights of the other events whose patient fills its `role`."""
    totals = np.bincount(pool[:, PATIENT], weights, null_id + 1)[pool[:, role]]
    # An event is its own partner only for PATIENT, since nothing acts on itself.
    return (totals - weights * (role == PATIENT)) * (pool[:, role] != null_id)


def _sample_partners(
    rng: np.random.Generator,
    pool: Events,
    weights: Float[np.ndarray, " events"],
    role: int,
    anchors: Int[np.ndarray, " pairs"],
) -> Int[np.ndarray, " pairs"]:
    """For each anchor, samples another event whose patient fills the anchor's `role`."""
    partners = np.empty_like(anchors)
    shared_objects = pool[anchors, role]
    for shared_object in np.unique(shared_objects):
        rows = np.flatnonzero(shared_objects == shared_object)
        candidates = np.flatnonzero(pool[:, PATIENT] == shared_object)
        # The Gumbel-max trick, with the anchor itself excluded.
        scores = np.log(weights[candidates]) + rng.gumbel(size=(len(rows), len(candidates)))
        scores[anchors[rows, None] == candidates] = -np.inf
        partners[rows] = candidates[scores.argmax(axis=1)]
    return partners
