"""Parses scenes and sentences from text."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import World
from situated_jax.comprehension.world.grammar import MAX_WORD_COUNT, NO_WORD, pad_rows
from situated_jax.comprehension.world.reader import tokenize
from situated_jax.errors import InputError, error_context, format_suggestion
from situated_jax.io import tables
from situated_jax.io.sources import Source, get_source_name

MAX_SCENE_ITEM_COUNT = 50
MISSING_VALUES = ("na", "-")  # in a column of objects
NEW_WORD_HINT = " New words need a new world, which `situated comprehension world --trials` drafts."

type Event = tuple[int, int, int]


class Trial(NamedTuple):
    """One scene and its sentence, as the ids of a world."""

    events: tuple[Event, ...]
    objects: tuple[int, ...]
    words: tuple[int, ...]


def parse_trial(world: World, scene: str, sentence: str) -> Trial:
    """Parses one trial.

    Args:
      world: The vocabulary.
      scene: Events and objects, such as `boy chases dog; girl walks; house`. It may be empty.
      sentence: The words.

    Returns:
      The trial, without duplicate events or objects.
    """
    for name, text in (("scene", scene), ("sentence", sentence)):
        if not isinstance(text, str):
            raise InputError(f"{name}: expected text, such as 'boy chases dog', not {text!r:.50}")
    with error_context("sentence"):
        words = _encode_words(world, sentence)
        if not 1 <= len(words) <= MAX_WORD_COUNT:
            raise InputError(f"has {len(words):,} words; expected 1 to {MAX_WORD_COUNT}")
    with error_context("scene"):
        items = [(text, _encode_words(world, text)) for text in split_scene(scene)]
        if len(items) > MAX_SCENE_ITEM_COUNT:
            raise InputError(f"exceeds the limit of {MAX_SCENE_ITEM_COUNT} events and objects")
        events = [
            parse_event(world, text) for text, ids in items if ids[1:] or ids[0] >= world.nothing
        ]
    objects = [word for _, ids in items for word in ids if word < world.nothing]
    return Trial(tuple(dict.fromkeys(events)), tuple(dict.fromkeys(objects)), words)


def parse_event(world: World, text: str) -> Event:
    """Parses `agent action [patient]`. Impossible events are valid, as experiments depict them."""
    ids = _encode_words(world, text)
    word_types = [_get_word_type(world, word) for word in ids]
    if word_types not in (["object", "action"], ["object", "action", "object"]):
        raise InputError(
            f"{text.strip()[:50]!r} is not 'agent action [patient]'; "
            "separate a scene's events and objects with semicolons"
        )
    return ids[0], ids[1] - world.nothing, ids[2] if len(ids) == 3 else world.nothing


def split_scene(scene: str) -> list[str]:
    """Returns the text of each event and each standalone object in `scene`."""
    return [text for text in re.split("[;,]", scene) if tokenize(text)]


def read_trials(world: World, source: Source) -> tuple[tables.Rows, list[Trial]]:
    """Returns the rows of the trial table `source`, and the parsed trial of each."""
    rows = read_trial_rows(source, areas=None)
    return rows, tables.parse_rows(
        source, rows, lambda row: parse_trial(world, row["scene"], row["sentence"])
    )


def read_trial_rows(source: Source, areas: str | None) -> tables.Rows:
    """Reads a trial table, and applies `ensure_scene_column`."""
    rows = tables.read_table(source, ("sentence",), optional=("scene",))
    return ensure_scene_column(source, rows, areas)


def ensure_scene_column(source: Source, rows: tables.Rows, areas: str | None) -> tables.Rows:
    """Provides the column `scene`.

    Args:
      source: The table, for messages.
      rows: Its rows.
      areas: The comma-separated columns of objects, which form the scene if it is missing.

    Returns:
      The rows, with that column.
    """
    if column := tables.find_column(rows, "scene"):
        return {
            line: {"scene" if name == column else name: cell for name, cell in row.items()}
            for line, row in rows.items()
        }
    if not areas:
        raise InputError(
            f"{get_source_name(source)}: has no column 'scene'; add one or, for `gaze` and "
            "`world`, name all the columns of objects, as in --areas=agent,target,distractor"
        )
    columns = [tables.require_column(source, rows, name) for name in areas.split(",")]
    scenes = tables.parse_rows(source, rows, lambda row: _join_objects(row, columns))
    return {line: rows[line] | {"scene": scene} for line, scene in zip(rows, scenes, strict=True)}


def _join_objects(row: Mapping[str, str], columns: Sequence[str]) -> str:
    objects = [text.strip() for name in columns for text in split_scene(row[name])]
    for text in objects:
        if len(tokenize(text)) > 1:
            raise InputError(
                f"{text[:50]!r}: join an object's words with hyphens, or separate objects by commas"
            )
    return "; ".join(text for text in objects if text.lower() not in MISSING_VALUES)


def _encode_words(world: World, text: str) -> tuple[int, ...]:
    words = tokenize(text)
    for word in words:
        if word not in world.words:
            hint = (
                format_suggestion(word, world.words)
                or format_suggestion(word, world.words, cutoff=0) + NEW_WORD_HINT
            )
            raise InputError(f"{word[:50]!r} is not a word of this world{hint}")
    return tuple(world.words[word] for word in words)


def _get_word_type(world: World, word: int) -> str:
    if word < len(world.objects):
        return "object"
    return "action" if word < len(world.objects) + len(world.actions) else "function word"


def stack_trials(world: World, trials: Sequence[Trial]) -> Scenes:
    """Returns `trials` as padded arrays. The described event, `major`, is None."""
    events = pad_rows([trial.events for trial in trials], world.null_event)
    objects = pad_rows([trial.objects for trial in trials], world.nothing)
    words = pad_rows([trial.words for trial in trials], NO_WORD)
    return Scenes(events, objects, words, major=None)
