"""The lexicon of spatial predicates, shared by `sprl label` and `layout`."""

import functools
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

LEXICON_PATH = Path(__file__).with_suffix(".toml")
OTHER_GROUP = "other"

_LIST_FIELDS = ("phrases", "verbs", "excludes", "unlike", "all_of", "any_of")
_DIRECTION_TEMPLATES = tuple(
    f"{prefix}{{}}{suffix}"
    for prefix in ("", "to the ", "on the ", "at the ", "to ", "on ")
    for suffix in (" of", " side of", " hand side of", " from")
)
# A leading distance or degree, which does not change the predicate: "5 km", "just", "a mile".
_DEGREE_PATTERN = re.compile(
    r"(?:(?:just|directly|immediately|slightly|due|about|some|very|straight"
    r"|(?:(?:\d+ )+|\d+|\w+ )(?:k?m|cm|(?:kilo)?met(?:er|re)s?|miles?|feet|yards?|blocks?)) )+"
)


class Predicate(NamedTuple):
    """An entry of predicates.toml, which documents the fields."""

    name: str
    group: str = OTHER_GROUP
    phrases: tuple[str, ...] = ()  # includes `name` and `verbs`
    verbs: tuple[str, ...] = ()
    converse: str | None = None
    mirror: str | None = None
    excludes: tuple[str, ...] = ()
    unlike: tuple[str, ...] = ()
    order: str | None = None
    all_of: tuple[str, ...] = ()
    any_of: tuple[str, ...] = ()


@functools.cache
def load_predicates() -> dict[str, Predicate]:
    """Returns the lexicon's predicates by canonical name."""
    entries = tomllib.loads(LEXICON_PATH.read_text(encoding="utf-8"))
    return {name: _parse_entry(name, entry) for name, entry in entries.items()}


def get_predicate(name: str) -> Predicate:
    """Looks up a predicate.

    Args:
      name: A canonical name.

    Returns:
      The lexicon's entry, or an entry with no properties if `name` is not listed.
    """
    return load_predicates().get(name) or Predicate(name, phrases=(name,))


@functools.cache
def get_phrases() -> dict[tuple[str, ...], str]:
    """Returns the canonical name of each listed sequence of lower-case words."""
    return {
        tuple(phrase.split()): name
        for name, predicate in load_predicates().items()
        for phrase in predicate.phrases
    }


def find_predicate(indicator: str) -> str | None:
    """Maps the text of a spatial indicator to its canonical name.

    Case, hyphens, a leading distance or degree and a missing final "of" are ignored. All other
    words must belong to one listed phrase, so "north north east of" is not "north east of".

    Args:
      indicator: For example "5 km north-east of" or "to the left".

    Returns:
      The canonical name, such as "north east of", or None.
    """
    text = " ".join(re.findall(r"[^\W_]+", indicator.lower()))
    if degree := _DEGREE_PATTERN.match(text):
        text = text[degree.end() :]
    words = tuple(text.split())
    return get_phrases().get(words) or get_phrases().get((*words, "of"))


def split_list(text: str) -> tuple[str, ...]:
    """Splits a comma-separated list of phrases.

    Args:
      text: The list. It may span lines.

    Returns:
      The non-empty items, with normalized whitespace.
    """
    return tuple(" ".join(item.split()) for item in text.split(",") if item.strip())


def _parse_entry(name: str, entry: dict[str, Any]) -> Predicate:
    lists = {field: split_list(entry.get(field, "")) for field in _LIST_FIELDS}
    direction_phrases = (
        template.format(direction)
        for direction in split_list(entry.pop("directions", ""))
        for template in _DIRECTION_TEMPLATES
    )
    phrases = (name, *lists["phrases"], *direction_phrases, *lists["verbs"])
    fields: dict[str, Any] = entry | lists | {"phrases": tuple(dict.fromkeys(phrases))}
    return Predicate(name, **fields)
