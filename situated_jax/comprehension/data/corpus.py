"""Samples scenes and sentences from a world, split by event.

A run directory stores only the seed of its scenes, which are sampled again on resuming and
reporting. The order and type of the calls to `rng` are therefore part of the stored format.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from situated_jax.comprehension.config import Config
from situated_jax.comprehension.data.sharing import share_constituents
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import ACTION, AGENT, Events, World
from situated_jax.comprehension.world.grammar import build_grammar, split_into_chunks
from situated_jax.errors import InputError

MAX_DISTRACTOR_COUNT = 3
HELD_OUT_FRACTION = 0.3
VALIDATION_FRACTION = 0.15  # of the training events


class Corpus(NamedTuple):
    """Training and held-out scenes, and the distinct events from which each were sampled."""

    train: Scenes
    held_out: Scenes
    train_events: Events
    held_out_events: Events


def sample_corpus(world: World, config: Config) -> Corpus:
    """Samples the scenes of a condition, with NumPy.

    Args:
      world: The possible events and their sentences.
      config: Its `scenes`, `events`, `test_events`, `shared_rate`, `split` and `data_seed` apply.

    Returns:
      The corpus. Unless `split` is "seen", its two splits have no event in common.
    """
    if config.scenes_file:
        raise InputError("config.scenes_file is set: use Listener.corpus or read_scenes")
    rng = np.random.default_rng(config.data_seed)
    train_sizes, held_out_sizes = config.parse_event_counts()
    min_train, min_held_out = max(train_sizes), max(held_out_sizes)
    min_validation = min_held_out if config.split == "validation" else 0
    min_total = min_train + min_validation + min_held_out
    if len(world.events) < min_total:
        raise InputError(
            f"allows {len(world.events)} event(s), and separate training and held-out scenes of "
            f"{config.events} events need {min_total}; add objects or actions"
        )
    train, held_out = split_events(
        rng, world.events, HELD_OUT_FRACTION, min_held_out, min_total - min_held_out
    )
    if config.split == "seen":
        train = held_out = world.events
    elif config.split == "validation":
        train, held_out = split_events(rng, train, VALIDATION_FRACTION, min_validation, min_train)
    held_out_count = round(config.scenes * HELD_OUT_FRACTION)
    train_count = config.scenes - held_out_count
    return Corpus(
        _sample_scenes(rng, world, train, train_count, train_sizes, config.shared_rate),
        _sample_scenes(rng, world, held_out, held_out_count, held_out_sizes, config.shared_rate),
        train,
        held_out,
    )


def split_events(
    rng: np.random.Generator,
    events: Events,
    fraction: float,
    min_held_out: int = 1,
    min_retained: int = 1,
) -> tuple[Events, Events]:
    """Splits events at random, stratified by action so that every verb is trained.

    Args:
      rng: The random number generator.
      events: Distinct events.
      fraction: The fraction to hold out.
      min_held_out: The minimum number to hold out.
      min_retained: The minimum number to retain.

    Returns:
      The retained events and the held-out events.
    """
    events = rng.permutation(events)
    quantiles = np.empty(len(events))  # each event's rank within its action, in [0, 1)
    for action in np.unique(events[:, ACTION]):
        indices = np.flatnonzero(events[:, ACTION] == action)
        quantiles[indices] = np.arange(len(indices)) / len(indices)
    events = events[np.argsort(quantiles, kind="stable")]
    count = min(max(round(len(events) * fraction), min_held_out), len(events) - min_retained)
    return events[:-count], events[-count:]


def _sample_scenes(
    rng: np.random.Generator,
    world: World,
    pool: Events,
    scene_count: int,
    sizes: range,
    shared_rate: float,
) -> Scenes:
    """Each scene has a number of events from `sizes`, sampled from `pool`."""
    max_size = max(sizes)
    # With equal weights, both samplers have the same distribution. They give different scenes for
    # one seed, however, and stored runs depend on each of them.
    if world.frequencies or max_size > 3:
        indices = _sample_by_weight(rng, world.compute_frequencies(pool), scene_count, max_size)
    else:
        indices = _sample_by_rejection(rng, len(pool), scene_count, max_size)
    event_counts = rng.integers(min(sizes), max_size + 1, scene_count)
    if shared_rate:
        indices = share_constituents(rng, world, pool, indices, event_counts, shared_rate)
    events = pool[indices]
    events[np.arange(max_size) >= event_counts[:, None]] = world.null_event
    participants = events[..., AGENT::2].reshape(scene_count, -1)
    objects = np.concatenate([participants, _sample_distractors(rng, world, participants)], axis=1)
    described = events[:, 0]
    words = build_grammar(world).sample_sentences(described, rng.spawn(1)[0])
    return Scenes(events, objects, words, described)


def _sample_by_rejection(
    rng: np.random.Generator, population_size: int, row_count: int, column_count: int
) -> Int[np.ndarray, "rows columns"]:
    """Samples rows of distinct, uniformly distributed indices."""
    indices = np.empty((row_count, column_count), int)
    has_duplicate = np.ones(row_count, bool)
    while has_duplicate.any():
        shape = has_duplicate.sum(), column_count
        indices[has_duplicate] = rng.integers(population_size, size=shape)
        has_duplicate = (np.diff(np.sort(indices)) == 0).any(axis=1)
    return indices


def _sample_by_weight(
    rng: np.random.Generator,
    weights: Float[np.ndarray, " population"],
    row_count: int,
    column_count: int,
) -> Int[np.ndarray, "rows columns"]:
    """Samples rows of distinct indices by inverting the cumulative `weights`.

    Each row is then shuffled, so that all columns have the same distribution.
    """
    starts = weights.cumsum() - weights
    indices = np.empty((row_count, 0), int)
    for _ in range(column_count):
        points = rng.random(row_count) * (weights.sum() - weights[indices].sum(axis=1))
        for previous in np.sort(indices).T:  # Skips the intervals of the sampled indices.
            points += weights[previous] * (points >= starts[previous])
        indices = np.column_stack([indices, np.searchsorted(starts, points, side="right") - 1])
    return rng.permuted(indices, axis=1)


def _sample_distractors(
    rng: np.random.Generator, world: World, participants: Int[np.ndarray, "scenes participants"]
) -> Int[np.ndarray, "scenes distractors"]:
    """Samples up to three objects that are in none of the scene's events, with padding."""
    chunks = split_into_chunks(participants)
    objects = np.concatenate([_sample_nonparticipants(rng, world, chunk) for chunk in chunks])
    counts = rng.integers(MAX_DISTRACTOR_COUNT + 1, size=(len(objects), 1))
    return np.where(np.arange(objects.shape[1]) < counts, objects, world.nothing)


def _sample_nonparticipants(
    rng: np.random.Generator, world: World, participants: Int[np.ndarray, "scenes participants"]
) -> Int[np.ndarray, "scenes distractors"]:
    """Samples `MAX_DISTRACTOR_COUNT` other objects, padded if the world has too few."""
    sort_keys = rng.random((len(participants), world.nothing + 1), np.float32)
    np.put_along_axis(sort_keys, participants, np.inf, axis=1)
    sort_keys[:, world.nothing] = np.inf
    objects = np.argsort(sort_keys)[:, :MAX_DISTRACTOR_COUNT].astype(np.int32)
    is_available = np.isfinite(np.take_along_axis(sort_keys, objects, axis=1))
    return np.where(is_available, objects, world.nothing)
