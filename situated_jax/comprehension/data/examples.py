"""Reads a user's own labelled scenes, and splits them into a corpus."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from situated_jax.comprehension.config import Config
from situated_jax.comprehension.data import corpus
from situated_jax.comprehension.data.corpus import Corpus
from situated_jax.comprehension.data.trials import (
    Event,
    Trial,
    parse_event,
    parse_trial,
    stack_trials,
)
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import AGENT, Events, World
from situated_jax.comprehension.world.grammar import NO_WORD, build_grammar
from situated_jax.errors import InputError, error_context
from situated_jax.io import tables
from situated_jax.io.sources import Source

SPLITS = ("train", "test")


class Example(NamedTuple):
    """A trial, the event that its sentence describes, and its split if the table has one."""

    trial: Trial
    event: Event
    split: str | None


def read_scenes(world: World, source: Source) -> Scenes:
    """Reads labelled scenes, to train or score a network on them.

    Args:
      world: The vocabulary and sentence templates.
      source: A file or DataFrame in the format of `--scenes_file`.

    Returns:
      All its rows, in order.
    """
    return _stack_examples(world, read_examples(world, source))


def read_examples(world: World, source: Source) -> tuple[Example, ...]:
    """Reads a table with the columns `scene` and `sentence`, and optionally `event` and `split`."""
    rows = tables.read_table(source, ("scene", "sentence"), optional=("event", "split"))
    find_events = functools.cache(functools.partial(_find_matching_events, world))

    def parse_row(row: Mapping[str, str]) -> Example:
        trial = parse_trial(world, row["scene"], row["sentence"])
        split = row["split"].lower() if "split" in row else None
        if split not in (*SPLITS, None):
            raise InputError(f"split: expected train or test, not {row['split']!r:.50}")
        if row.get("event"):
            with error_context("event"):
                return Example(trial, _parse_label(world, row["event"], trial.words), split)
        return Example(trial, _select_event(world, find_events(trial.words), trial), split)

    return tuple(tables.parse_rows(source, rows, parse_row))


def _parse_label(world: World, text: str, words: Sequence[int]) -> Event:
    """The metrics locate the event's words in the sentence, so all of them must occur there."""
    event = parse_event(world, text)
    for word in world.format_event(event).split():
        if world.words[word] not in words:
            raise InputError(f"{word!r} is not in the sentence")
    return event


def _find_matching_events(world: World, words: tuple[int, ...]) -> list[Event]:
    """Returns every event, possible or not, that one of the world's templates gives `words`."""
    null_id, grammar = world.nothing, build_grammar(world)
    nouns = [word for word in words if word < null_id]
    actions = [word - null_id for word in words if 0 <= word - null_id < len(world.actions)]
    if len(actions) != 1 or len(nouns) not in (1, 2):
        return []
    pairs = itertools.permutations(nouns) if len(nouns) == 2 else [(nouns[0], null_id)]
    candidates = np.array([(agent, actions[0], patient) for agent, patient in pairs])
    rows, templates = np.nonzero(grammar.match_templates(candidates))
    sentences = grammar.fill_templates(candidates[rows], templates)
    is_match = np.array([tuple(ids[ids != NO_WORD]) == words for ids in sentences], bool)
    return sorted(set(map(tuple, candidates[rows[is_match]].tolist())))


def _select_event(world: World, candidates: list[Event], trial: Trial) -> Event:
    """The scene resolves a sentence that has two interpretations."""
    if not candidates:
        raise InputError(
            "sentence: matches no template of the world; give its event in a column `event`"
        )
    candidates = [event for event in candidates if event in trial.events] or candidates
    if len(candidates) > 1:
        alternatives = " or ".join(repr(world.format_event(event)) for event in candidates)
        raise InputError(f"sentence: can mean {alternatives}; give its event in a column `event`")
    return candidates[0]


def _stack_examples(world: World, examples: Sequence[Example]) -> Scenes:
    scenes = stack_trials(world, [example.trial for example in examples])
    return scenes._replace(major=np.array([example.event for example in examples], np.int32))


def build_corpus(world: World, config: Config, examples: Sequence[Example]) -> Corpus:
    """Builds the corpus of a condition.

    Args:
      world: The world.
      config: Its `split` and `data_seed` apply to `examples`.
      examples: The content of `config.scenes_file`. If it is empty, scenes are sampled.

    Returns:
      The corpus.
    """
    if not examples:
        return corpus.sample_corpus(world, config)
    rng = np.random.default_rng(config.data_seed)
    scenes = _stack_examples(world, examples)
    if examples[0].split:
        if config.split == "seen":
            raise InputError("--split=seen contradicts the column `split`; remove one of them")
        is_held_out = np.array([example.split == "test" for example in examples])
    elif config.split == "seen":
        held_out_count = round(len(examples) * corpus.HELD_OUT_FRACTION)
        is_held_out = rng.permutation(len(examples)) < held_out_count
    else:
        is_held_out = _hold_out_events(rng, scenes.major, corpus.HELD_OUT_FRACTION)
    if config.split == "validation":
        scenes = scenes.select(~is_held_out)
        is_held_out = _hold_out_events(rng, scenes.major, corpus.VALIDATION_FRACTION)
    if is_held_out.all() or not is_held_out.any():
        raise InputError(
            f"has {(~is_held_out).sum()} training and {is_held_out.sum()} held-out rows; "
            "expected at least one of each"
        )
    train, held_out = scenes.select(~is_held_out), scenes.select(is_held_out)
    # Shuffled, because the learning curves score only the first held-out scenes.
    held_out = held_out.select(rng.permutation(len(held_out.words)))
    return Corpus(train, held_out, _list_events(world, train), _list_events(world, held_out))


def _hold_out_events(rng: np.random.Generator, described: Events, fraction: float) -> np.ndarray:
    """Returns a mask of the rows whose described event is in a random `fraction` of the events."""
    events = np.unique(described, axis=0)
    if len(events) < 2:
        raise InputError(f"describes {len(events)} event(s); a split by event needs at least 2")
    held_out = set(map(tuple, corpus.split_events(rng, events, fraction)[1].tolist()))
    return np.array([tuple(event) in held_out for event in described.tolist()])


def _list_events(world: World, scenes: Scenes) -> Events:
    """Returns the distinct events that `scenes` depict or describe."""
    events = np.unique(np.concatenate([scenes.events.reshape(-1, 3), scenes.major]), axis=0)
    return events[events[:, AGENT] != world.nothing]
