"""Extracts the event of a trial's sentence, before a world exists to parse it with."""

import collections
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from situated_jax.comprehension.data.trials import split_scene
from situated_jax.comprehension.world.definition import Names
from situated_jax.comprehension.world.reader import tokenize
from situated_jax.errors import InputError

PLACEHOLDERS = ("{agent}", "{action}", "{patient}")

type Event = tuple[str, ...]  # agent, action and, if there is one, patient


class Row(NamedTuple):
    """A tokenised trial. `verb` and `agent` are empty unless the table has those columns."""

    scene_items: list[Names]
    words: Names
    verb: Names
    agent: Names

    @classmethod
    def from_cells(cls, scene: str, sentence: str, verb: str, agent: str) -> Self:
        """Tokenises the cells of one row."""
        items = [tokenize(text) for text in split_scene(scene)]
        for item in items:
            if len(item) > 3:
                raise InputError(
                    f"scene: {' '.join(item)[:50]!r} is neither an object nor an event"
                )
        return cls(items, tokenize(sentence), tokenize(verb), tokenize(agent))

    @property
    def objects(self) -> set[str]:
        return {word for item in self.scene_items for word in item[::2]}

    @property
    def events(self) -> list[Event]:
        return [item for item in self.scene_items if len(item) > 1]

    @property
    def depicted(self) -> Event | None:
        """The scene's first event whose words are all in the sentence."""
        return next((event for event in self.events if set(event) <= set(self.words)), None)

    def make_template(self, event: Event) -> Names:
        """Returns the sentence with a placeholder for each word of `event`."""
        placeholders = dict(zip(event, PLACEHOLDERS, strict=False))
        return tuple(placeholders.get(word, word) for word in self.words)


class EventFinder:
    """Infers the event that a row's sentence describes, using statistics of all rows."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.objects = {name for row in rows for name in row.objects}
        counts = collections.Counter(word for row in rows for word in set(row.words))
        half = max(len(rows), 2) / 2
        self._common_words = {word for word, count in counts.items() if count > half}
        self._depicted_templates = {row.make_template(row.depicted) for row in rows if row.depicted}

    def __call__(self, row: Row) -> Event:
        """Takes roles from the scene, `agent`, a depicted row's template, or else noun order."""
        nouns = [word for word in row.words if word in self.objects]
        _validate_events(row, self.objects, nouns)
        if row.depicted:
            return row.depicted
        _validate_spellings(row, self.objects, nouns)
        verb = self._find_verb(row)
        if len(nouns) not in (1, 2):
            raise InputError(
                f"the sentence must name one or two objects, not {format_words(nouns)}"
            )
        if len(nouns) == 1:
            if row.words.index(nouns[0]) > row.words.index(verb):
                raise InputError(f"no object comes before {verb!r}; put its agent in the scene")
            return nouns[0], verb
        first, second = nouns
        in_order, reverse = (first, verb, second), (second, verb, first)
        if row.agent:
            return reverse if second in row.agent and first not in row.agent else in_order
        templates = self._depicted_templates
        is_reverse = (
            row.make_template(reverse) in templates and row.make_template(in_order) not in templates
        )
        return reverse if is_reverse else in_order

    def _find_verb(self, row: Row) -> str:
        others = [word for word in row.words if word not in self.objects]
        verbs = (
            [word for word in others if word in row.verb]
            or [event[1] for event in row.events if event[1] in others]
            or [word for word in others if word not in self._common_words]
            or others
        )
        if not verbs:
            raise InputError("the sentence has no verb")
        if len(set(verbs)) > 1:
            raise InputError(
                f"which of {format_words(verbs)} is the verb? Name it in a column `verb`"
            )
        return verbs[0]


def _validate_events(row: Row, objects: Collection[str], nouns: Sequence[str]) -> None:
    """Rejects an object of several words, such as "toy car", which would parse as an event."""
    for event in row.events:
        is_part_of_sentence = event == row.depicted and not set(nouns) <= set(event)
        if event[1] in objects or is_part_of_sentence:
            raise InputError(
                f"scene: if {' '.join(event)!r} is one object, write {'-'.join(event)!r}, "
                "there and in the sentence"
            )


def _validate_spellings(row: Row, objects: Collection[str], nouns: Sequence[str]) -> None:
    """Rejects a sentence that spells an object of its scene differently from the scene."""
    sentence = f" {' '.join(row.words)} "
    for name in sorted(row.objects - set(nouns)):
        spaced = name.replace("-", " ")
        forms = [spaced] if f" {spaced} " in sentence else []
        if len(nouns) < 2:  # otherwise both roles are filled, and no noun is missing
            forms += [
                word
                for word in row.words
                if word not in objects and word not in row.verb and _is_form_of(word, name)
            ]
        if forms:
            raise InputError(
                f"the sentence has {forms[0]!r} and the scene {name!r}; spell an object the same "
                "in both or, if that is the verb, name it in a column `verb`"
            )


def _is_form_of(word: str, name: str) -> bool:
    """Returns whether one is the other's regular plural, or `word` is the head of `name`."""
    return word in _iter_plurals(name) or name in _iter_plurals(word) or name.endswith(f"-{word}")


def _iter_plurals(noun: str) -> Iterator[str]:
    yield from (noun + ending for ending in ("s", "es"))
    for singular, plural in (("y", "ies"), ("f", "ves"), ("fe", "ves"), ("man", "men")):
        if noun.endswith(singular):
            yield noun.removesuffix(singular) + plural


def format_words(words: Iterable[str]) -> str:
    """Quotes the first few `words`, for a message."""
    return ", ".join(repr(word[:30]) for word in list(words)[:8]) or "none"
