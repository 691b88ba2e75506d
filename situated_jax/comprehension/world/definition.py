"""A world: its words, their features, and its possible events."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError, error_context, format_suggestion

ROLES = ("agent", "action", "patient")
AGENT, ACTION, PATIENT = range(3)  # indices into an event; `[AGENT::2]` selects its two objects
ANY = "*"

type Names = tuple[str, ...]
type Events = Int[np.ndarray, "events 3"]


@dataclasses.dataclass(frozen=True)
class Action:
    """A verb, with the agents and patients that it takes."""

    features: Names
    agents: Names  # objects or features; any one of them qualifies
    patients: Names  # empty for an intransitive verb


@dataclasses.dataclass(frozen=True)
class World:
    """The vocabulary of a world file, and the events that it allows.

    Token ids list objects first, then actions, then function words. An event is three ids: its
    agent, its action (counted from 0) and its patient, which may be `nothing`.
    """

    objects: dict[str, Names]
    actions: dict[str, Action]
    frequencies: dict[str, float] = dataclasses.field(default_factory=dict)  # by pattern
    templates: dict[str, float] = dataclasses.field(default_factory=dict)  # with their weights

    def __hash__(self) -> int:
        return hash((*self.objects.items(), *self.actions.items()))

    @functools.cached_property
    def words(self) -> dict[str, int]:
        """Each word's token id."""
        tokens = (token for template in self.templates for token in template.split())
        function_words = sorted(token for token in tokens if "{" not in token)
        words = dict.fromkeys([*self.objects, *self.actions, *function_words])
        return {word: token_id for token_id, word in enumerate(words)}

    @functools.cached_property
    def nothing(self) -> int:
        """The id that stands for no object: one more than the last object's."""
        return len(self.objects)

    @property
    def null_event(self) -> tuple[int, int, int]:
        """The event that pads a scene."""
        return self.nothing, 0, self.nothing

    @functools.cached_property
    def object_features(self) -> Float[np.ndarray, "fillers features"]:
        """A binary row for each object, and a final zero row for `nothing`."""
        return _encode_features([*self.objects.values(), ()])

    @functools.cached_property
    def action_features(self) -> Float[np.ndarray, "actions features"]:
        """Binary rows with each feature duplicated, to weight actions in an event's code."""
        return np.tile(_encode_features([action.features for action in self.actions.values()]), 2)

    @functools.cached_property
    def possible(self) -> Bool[np.ndarray, "objects actions fillers"]:
        """A mask of the events that satisfy the constraints. Nothing acts on itself."""
        actions = self.actions.values()
        agents = np.stack([self._match_objects(action.agents) for action in actions], axis=1)
        # An intransitive verb has `nothing`, in the last column, as its only patient.
        patients = np.array(
            [[*self._match_objects(action.patients), not action.patients] for action in actions]
        )
        is_distinct = ~np.eye(self.nothing, self.nothing + 1, dtype=bool)
        return agents[:, :, None] & patients[None] & is_distinct[:, None, :]

    @functools.cached_property
    def events(self) -> Events:
        """Every possible event."""
        return np.argwhere(self.possible).astype(np.int32)

    def compute_frequencies(self, events: Events) -> Float[np.ndarray, " events"]:
        """Returns each event's relative frequency: the product of its patterns' factors."""
        product = np.ones(len(events))
        for pattern, factor in self.frequencies.items():
            product[self.match_pattern(pattern, events)] *= factor
        return product

    def match_pattern(self, pattern: str, events: Events) -> Bool[np.ndarray, " events"]:
        """Returns which `events` match `pattern`, which is a key of `frequencies`."""
        agents, actions, patients = self._patterns[pattern]
        return agents[events[:, AGENT]] & actions[events[:, ACTION]] & patients[events[:, PATIENT]]

    @functools.cached_property
    def _patterns(self) -> dict[str, list[np.ndarray]]:
        """For each pattern, the fillers that it accepts in each role."""
        patterns = {}
        for pattern in self.frequencies:
            with error_context(repr(pattern)):
                names = pattern.split()
                if len(names) not in (2, 3):
                    raise InputError("expected 'agent action' or 'agent action patient'")
                if len(names) == 2:
                    names.append(ANY)
                patterns[pattern] = list(map(self.match_fillers, ROLES, names, strict=True))
        return patterns

    def match_fillers(self, role: str, name: str) -> Bool[np.ndarray, " fillers"]:
        """Returns which fillers of `role` are the word `name`, or have it as a feature.

        The fillers of the role "action" are the actions. Those of the other roles are the objects
        and then `nothing`, which only `ANY` matches.
        """
        if role == "action":
            entries = [(word, *action.features) for word, action in self.actions.items()]
        else:
            entries = [*((word, *features) for word, features in self.objects.items()), ()]
        is_match = np.array([name == ANY or name in entry for entry in entries])
        if not is_match.any():
            word_type = "action" if role == "action" else "object"
            hint = format_suggestion(name, set().union(*entries))
            raise InputError(f"{name!r} is not an {word_type} or a feature of one{hint}")
        return is_match

    def _match_objects(self, names: Names) -> Bool[np.ndarray, " objects"]:
        """Returns which objects are in `names`, or have a feature that is."""
        accepted_names = set(names)
        entries = ((word, *features) for word, features in self.objects.items())
        return np.array([not accepted_names.isdisjoint(entry) for entry in entries])

    def get_event_words(self, event: Iterable[int]) -> dict[str, str | None]:
        """Returns the word in each role. An intransitive event's patient is None."""
        agent, action, patient = event
        names = self._names
        return {
            "agent": names[agent],
            "action": names[self.nothing + action],
            "patient": None if patient == self.nothing else names[patient],
        }

    def format_event(self, event: Iterable[int]) -> str:
        """Formats `event` as in a scene, such as "boy chases dog"."""
        return " ".join(filter(None, self.get_event_words(event).values()))

    @functools.cached_property
    def _names(self) -> Names:
        return tuple(self.words)


def _encode_features(rows: list[Names]) -> Float[np.ndarray, "rows features"]:
    features = sorted({feature for row in rows for feature in row})
    return np.array([np.isin(features, row) for row in rows], np.float32)
