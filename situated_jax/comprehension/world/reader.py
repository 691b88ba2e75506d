"""Reads and validates world files."""

import functools
import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from situated_jax.comprehension.world.definition import Action, Names, World
from situated_jax.comprehension.world.grammar import build_grammar, split_into_chunks
from situated_jax.errors import InputError, error_context, format_suggestion
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.text import read_text

BUILTIN_PATH = Path(__file__).parent / "builtin.toml"
LIMIT_MB = 1
MAX_OBJECT_COUNT = 500
MAX_ACTION_COUNT = 200
MAX_FEATURE_COUNT = 1000
MAX_PATTERN_COUNT = 500  # of frequencies, and of templates
MAX_FREQUENCY_RATIO = 1e9  # between the most and the least frequent event
MAX_SENTENCE_COUNT = 5_000_000  # The ideal observer holds all of a world's in memory.
# Whitespace and semicolons delimit a scene, and a sentence's punctuation is dropped.
SEPARATORS = re.compile(r'[\s;,.!?…"“”„«»]+')
# A single quote may be an apostrophe, so it is dropped only where a pair encloses the whole text.
_IN_SINGLE_QUOTES = re.compile(r"['‘‚](.*)['’‘][.!?…]*", re.DOTALL)


def normalize_word(word: str) -> str:
    """Returns `word` in lower case and Unicode NFC, without surrounding whitespace."""
    return unicodedata.normalize("NFC", word).strip().lower()


@functools.lru_cache(2**14)  # trials repeat their words and phrases
def tokenize(text: str) -> tuple[str, ...]:
    """Returns the normalised words of `text`, without punctuation."""
    text = normalize_word(text)
    if quoted := _IN_SINGLE_QUOTES.fullmatch(text):
        text = quoted[1]
    return tuple(word for word in SEPARATORS.split(text) if word)


def load_world(path: PathLike | None = None) -> World:
    """Reads a world file.

    Args:
      path: The TOML file; by default the built-in world.

    Returns:
      The validated world.
    """
    path = BUILTIN_PATH if path is None else as_path(path)
    text = read_text(path, LIMIT_MB)
    with error_context(path):
        return parse_world(text)


def parse_world(text: str) -> World:
    """Parses the `text` of a world file. An error raises `InputError` with its section."""
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None
    sections = _parse_table(
        document, required=("objects", "actions"), optional=("frequencies", "templates")
    )
    with error_context("[objects]"):
        objects = _parse_objects(sections["objects"])
    with error_context("[actions]"):
        entries = _parse_lexicon(sections["actions"], MAX_ACTION_COUNT)
    actions = {}
    for name, entry in entries.items():
        with error_context(f"[actions.{name}]"):
            actions[name] = _parse_action(name, entry, objects)
    with error_context("[actions]"):
        _validate_features({name: action.features for name, action in actions.items()})
    weights_by_section = {}
    for name in ("frequencies", "templates"):
        with error_context(f"[{name}]"):
            weights_by_section[name] = _parse_weights(sections.get(name, {}))
    world = World(objects, actions, **weights_by_section)
    for index, name in enumerate(actions):
        if not world.possible[:, index].any():
            raise InputError(f"[actions.{name}]: its only patient is its only agent")
    _validate_size(np.count_nonzero(world.possible), "events")
    with error_context("[frequencies]"):
        _validate_frequencies(world)
    with error_context("[templates]"):
        _validate_templates(world)
    return world


def compute_world_checksum(world: World) -> str:
    """Hashes the content of `world`, so that editing a comment does not prevent resuming."""
    sections = {name: section for name, section in msgspec.to_builtins(world).items() if section}
    return compute_checksum(msgspec.json.encode(sections))


def _parse_table(
    value: Any, required: Collection[str] = (), optional: Collection[str] = ()
) -> dict[str, Any]:
    """Normalises a TOML table's keys. If any keys are listed, no others are valid."""
    if not isinstance(value, dict):
        raise InputError("expected a table of names and values")
    table: dict[str, Any] = {}
    valid_keys = [*required, *optional]
    for key, entry in zip(map(normalize_word, value), value.values(), strict=True):
        if key in table:
            raise InputError(f"{key!r} appears twice")
        if valid_keys and key not in valid_keys:
            raise InputError(f"unknown key {key!r}{format_suggestion(key, valid_keys)}")
        table[key] = entry
    for key in required:
        if key not in table:
            raise InputError(f"{key!r} is missing")
    return table


def _parse_lexicon(value: Any, limit: int) -> dict[str, Any]:
    """Returns each word's entry, sorted so that the order of a file's lines affects no result."""
    table = _parse_table(value)
    if not 1 <= len(table) <= limit:
        raise InputError(f"has {len(table):,} entries; expected 1 to {limit}")
    for word in table:
        if not word or SEPARATORS.search(word):
            raise InputError(f"{word!r} is not one word; join its parts with hyphens")
    return dict(sorted(table.items()))


def _parse_names(value: Any, key: str) -> Names:
    """Parses a list of names, or a single name, into a sorted tuple."""
    names = [value] if isinstance(value, str) and not SEPARATORS.search(value) else value
    if not (isinstance(names, list) and all(isinstance(n, str) and n.strip() for n in names)):
        raise InputError(f'{key}: expected a list of names, such as ["human", "small"]')
    return tuple(sorted(set(map(normalize_word, names))))


def _parse_objects(value: Any) -> dict[str, Names]:
    objects = {
        name: _parse_names(entry, name)
        for name, entry in _parse_lexicon(value, MAX_OBJECT_COUNT).items()
    }
    _validate_features(objects)
    return objects


def _parse_action(name: str, value: Any, objects: Mapping[str, Names]) -> Action:
    if name in objects:
        raise InputError(f"{name!r} is also an object")
    table = _parse_table(value, required=("features", "agents"), optional=("patients",))
    action = Action(
        *(_parse_names(table.get(key, []), key) for key in ("features", "agents", "patients"))
    )
    if not action.agents:
        raise InputError("agents: the list is empty")
    valid_names = set(objects).union(*objects.values())
    for role, fillers in (("agents", action.agents), ("patients", action.patients)):
        for filler in fillers:
            if filler not in valid_names:
                hint = format_suggestion(filler, valid_names)
                raise InputError(f"{role}: {filler!r} is not an object or a feature of one{hint}")
    return action


def _validate_features(words: Mapping[str, Names]) -> None:
    words_by_features: dict[Names, str] = {}
    for word, features in words.items():
        if not features:
            raise InputError(f"{word!r} has no features")
        if words_by_features.setdefault(features, word) != word:
            raise InputError(
                f"{words_by_features[features]!r} and {word!r} have the same features; "
                "add one that differs"
            )
    if len(set().union(*words_by_features)) > MAX_FEATURE_COUNT:
        raise InputError(f"exceeds the limit of {MAX_FEATURE_COUNT:,} features")


def _parse_weights(value: Any) -> dict[str, float]:
    """Returns the weight of each pattern or template, whose punctuation is dropped."""
    table = _parse_table(value)
    weights: dict[str, float] = {}
    if len(table) > MAX_PATTERN_COUNT:
        raise InputError(f"exceeds the limit of {MAX_PATTERN_COUNT} entries")
    for text, weight in table.items():
        if type(weight) not in (int, float) or not 1e-6 <= weight <= 1e6:
            raise InputError(f"{text!r}: expected a number from 0.000001 to 1000000")
        if (words := SEPARATORS.sub(" ", text).strip()) in weights:
            raise InputError(f"{words!r} appears twice")
        weights[words] = float(weight)
    return dict(sorted(weights.items()))


def _validate_frequencies(world: World) -> None:
    if not world.frequencies:  # Avoids enumerating a large world's events.
        return
    for pattern in world.frequencies:
        if not world.match_pattern(pattern, world.events).any():
            raise InputError(f"{pattern!r}: the actions allow no such event")
    with np.errstate(over="ignore"):
        weights = world.compute_frequencies(world.events)
    if not weights.max() / MAX_FREQUENCY_RATIO < weights.min() < np.inf:
        raise InputError(
            f"one event is over {MAX_FREQUENCY_RATIO:,.0f} times as frequent as another"
        )


def _validate_templates(world: World) -> None:
    if not world.templates:
        return
    grammar = build_grammar(world)
    # Each role is checked alone, so that every article may be paired with every other, even if
    # no verb takes some pair of nouns.
    for role, fillers in enumerate(grammar.fillers):
        is_usable = fillers[np.unique(world.events[:, role])].any(axis=0)
        if not is_usable.all():
            text = list(world.templates)[is_usable.argmin()]
            raise InputError(f"{text!r} matches no event that the actions allow")
    sentence_count = 0
    for events in split_into_chunks(world.events):
        is_match = grammar.match_templates(events)
        unmatched = events[~is_match.any(axis=1)]
        if len(unmatched):
            raise InputError(f"no template matches the event {world.format_event(unmatched[0])!r}")
        sentence_count += int(is_match.sum())
    _validate_size(sentence_count, "sentences")


def _validate_size(count: int | np.integer, unit: str) -> None:
    if count > MAX_SENTENCE_COUNT:
        raise InputError(
            f"the world allows {count:,} {unit}, and the limit is {MAX_SENTENCE_COUNT:,}; "
            "give its actions fewer agents or patients"
        )
