"""Sentence templates, such as `the {patient} is {action} by the {agent:human}`."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.comprehension.world.definition import (
    ACTION,
    AGENT,
    ANY,
    PATIENT,
    ROLES,
    Events,
    World,
)
from situated_jax.errors import InputError, error_context

NO_WORD = -1  # pads a sentence
NO_ROLE = -1  # the role of a function word, and of padding
MAX_WORD_COUNT = 50
CHUNK_SIZE = 10_000
DEFAULT_TEMPLATES = {"{agent} {action}": 1.0, "{agent} {action} {patient}": 1.0}
_PLACEHOLDER = re.compile(r"\{(?P<role>agent|action|patient)(?::(?P<restriction>.+))?\}")


class _Template(NamedTuple):
    words: list[int]
    roles: list[int]
    fillers: list[Bool[np.ndarray, " _"]]


@dataclasses.dataclass(frozen=True, eq=False)
class Grammar:
    """A world's templates as arrays.

    Attributes:
      world: The world.
      weights: Each template's relative frequency, among those that match an event.
      words: The function word at each position of each template, or `NO_WORD`.
      roles: The role that fills each position, or `NO_ROLE`.
      fillers: For each role, which fillers each template accepts.
    """

    world: World
    weights: Float[np.ndarray, " templates"]
    words: Int[np.ndarray, "templates words"]
    roles: Int[np.ndarray, "templates words"]
    fillers: list[Bool[np.ndarray, "fillers templates"]]

    def match_templates(self, events: Events) -> Bool[np.ndarray, "events templates"]:
        """Returns which templates can express each event."""
        agents, actions, patients = self.fillers
        return agents[events[:, AGENT]] & actions[events[:, ACTION]] & patients[events[:, PATIENT]]

    def compute_template_probabilities(
        self, events: Events
    ) -> Float[np.ndarray, "events templates"]:
        """Returns P(template | event), or zeros for an event that no template matches."""
        weights = self.weights * self.match_templates(events)
        return weights / weights.sum(axis=1, keepdims=True).clip(1e-300)

    def fill_templates(
        self, events: Events, templates: Int[np.ndarray, " events"]
    ) -> Int[np.ndarray, "events words"]:
        """Returns the sentence of each event in the template of the same row."""
        role_words = events + np.array([0, self.world.nothing, 0])  # actions follow the objects
        roles = self.roles[templates]
        filled = role_words[np.arange(len(events))[:, None], roles]
        return np.where(roles == NO_ROLE, self.words[templates], filled).astype(np.int32)

    def sample_sentences(
        self, events: Events, rng: np.random.Generator
    ) -> Int[np.ndarray, "events words"]:
        """Returns a sentence for each event, with its template sampled by weight."""
        sentences = []
        for chunk in split_into_chunks(events):
            cumulative = self.compute_template_probabilities(chunk).cumsum(axis=1)
            templates = (cumulative > rng.random((len(chunk), 1))).argmax(axis=1)
            sentences.append(self.fill_templates(chunk, templates))
        return np.concatenate(sentences)


def split_into_chunks(rows: np.ndarray) -> list[np.ndarray]:
    """Splits `rows`, to bound the memory of arrays over rows and templates or objects."""
    return np.split(rows, range(CHUNK_SIZE, len(rows), CHUNK_SIZE))


@functools.lru_cache(maxsize=8)
def build_grammar(world: World) -> Grammar:
    """Compiles the templates of `world`, which default to `agent action [patient]`."""
    weights = world.templates or DEFAULT_TEMPLATES
    templates = []
    for text in weights:
        with error_context(repr(text)):
            templates.append(_parse_template(world, text.split()))
    return Grammar(
        world,
        weights=np.array(list(weights.values())),
        words=pad_rows([template.words for template in templates], NO_WORD),
        roles=pad_rows([template.roles for template in templates], NO_ROLE),
        fillers=[
            np.stack([template.fillers[role] for template in templates], axis=1)
            for role in (AGENT, ACTION, PATIENT)
        ],
    )


def pad_rows[T](rows: Sequence[Sequence[T]], padding: T) -> np.ndarray:
    """Stacks `rows` of different lengths into an int32 array of at least one column."""
    width = max(1, *map(len, rows))
    return np.array([[*row, *[padding] * (width - len(row))] for row in rows], np.int32)


def _parse_template(world: World, tokens: list[str]) -> _Template:
    if len(tokens) > MAX_WORD_COUNT:
        raise InputError(f"exceeds the limit of {MAX_WORD_COUNT} words")
    words, roles, restrictions = [], [], {}
    for token in tokens:
        if placeholder := _PLACEHOLDER.fullmatch(token):
            restrictions[placeholder["role"]] = placeholder["restriction"] or ANY
            words.append(NO_WORD)
            roles.append(ROLES.index(placeholder["role"]))
        elif "{" in token or "}" in token:
            raise InputError(
                f"{token!r} is not {{agent}}, {{action}} or {{patient}} with a space on each side"
            )
        elif token in world.objects or token in world.actions:
            raise InputError(f"{token!r} is an object or action; write it as {{ROLE:{token}}}")
        else:
            words.append(world.words[token])
            roles.append(NO_ROLE)
    used_roles = sorted(role for role in roles if role != NO_ROLE)
    if used_roles not in ([AGENT, ACTION], [AGENT, ACTION, PATIENT]):
        raise InputError("needs {agent} and {action} once each, and {patient} once at most")
    agents, actions, patients = (
        world.match_fillers(role, restrictions.get(role, ANY)) for role in ROLES
    )
    is_null = np.arange(world.nothing + 1) == world.nothing
    patients = patients & ~is_null if PATIENT in used_roles else is_null
    return _Template(words, roles, [agents, actions, patients])
