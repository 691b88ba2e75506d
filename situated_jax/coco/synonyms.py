"""The names of a data set's categories in captions: their labels, plurals and synonyms."""

import collections
import functools
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from situated_jax.coco.names import NameMatcher
from situated_jax.coco.words import tokenise

SYNONYMS = Path(__file__).parent / "synonyms.toml"
NOT_NAMES = ""  # the key of phrases, such as "bus stop", that contain a name but match no category


def build_category_matcher(categories: Iterable[str]) -> NameMatcher[list[str]]:
    """Returns a matcher whose values are each name's categories, in order of preference."""
    return NameMatcher(_map_names_to_categories(categories))


@functools.cache
def _read_synonyms() -> dict[str, list[str]]:
    listed = tomllib.loads(SYNONYMS.read_text(encoding="utf-8"))
    return {name: forms.split(",") for name, forms in listed.items()}


def _make_plural(name: str) -> str:
    if re.search("(s|x|z|ch|sh)$", name):
        return name + "es"
    return name[:-1] + "ies" if re.search("[^aeiou]y$", name) else name + "s"


def _map_names_to_categories(categories: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    labels = {category: " ".join(tokenise(category)) for category in sorted(categories)}
    categories_by_name: dict[tuple[str, ...], list[str]] = collections.defaultdict(list)
    for category, name in labels.items():
        for form in (name, _make_plural(name)):
            categories_by_name[tuple(tokenise(form))].append(category)
    for name, forms in _read_synonyms().items():
        owners = [category for category, label in labels.items() if label == name]
        if owners or name == NOT_NAMES:
            for form in forms:
                categories_by_name[tuple(tokenise(form))].extend(owners)
    return categories_by_name
