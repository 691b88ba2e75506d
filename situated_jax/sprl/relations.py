"""Spatial relations and motions, as character spans."""

import collections
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from situated_jax.errors import InputError

ROLES = ("indicator", "trajector", "landmark")
MOTION_ROLES = ("mover", "source", "path", "goal", "signals")
TYPES = ("region", "direction", "distance")

type Span = tuple[int, int]  # start and end offsets, in characters


class Relation(NamedTuple):
    """A static spatial relation. An implicit role is None.

    Attributes:
      indicator: The words that express the relation, such as "in front of".
      trajector: The located entity.
      landmark: The reference entity.
      type: One of `TYPES`, or None if unknown.
      confidence: A labeller's probability that the three roles are correct.
      negated: Whether the text negates the relation, or None if unknown.
      measure: A distance such as "10 km".
    """

    indicator: Span | None
    trajector: Span | None
    landmark: Span | None
    type: str | None = None
    confidence: float | None = None
    negated: bool | None = None
    measure: Span | None = None

    @property
    def spans(self) -> tuple[Span | None, Span | None, Span | None]:
        """The three roles, in the order of `ROLES`."""
        return self.indicator, self.trajector, self.landmark

    @property
    def is_triplet(self) -> bool:
        """Whether it has an indicator and a trajector. Only triplets are scored."""
        return self.indicator is not None and self.trajector is not None

    def map_spans(self, transform: Callable[[Span], Span | None]) -> Relation:
        """Returns the relation with `transform` applied to each span."""
        spans = {name: getattr(self, name) for name in (*ROLES, "measure")}
        mapped: dict[str, Any] = {name: transform(span) for name, span in spans.items() if span}
        return self._replace(**mapped)


class Motion(NamedTuple):
    """A change of location, such as "she walked from the station to the hotel".

    Attributes:
      trigger: The verb or noun of motion.
      mover: The entities that move. Empty if implicit, as in an imperative.
      source: Where the motion starts.
      path: What the mover goes through, along or past.
      goal: Where the motion ends.
      signals: Words such as "from", "through" and "back".
      negated: Whether the text negates the motion, or None if unknown.
    """

    trigger: Span
    mover: tuple[Span, ...] = ()
    source: tuple[Span, ...] = ()
    path: tuple[Span, ...] = ()
    goal: tuple[Span, ...] = ()
    signals: tuple[Span, ...] = ()
    negated: bool | None = None

    @classmethod
    def from_fillers(
        cls, trigger: Span, fillers: Iterable[tuple[str, Span]], negated: bool | None = None
    ) -> Motion:
        """Builds a motion from (role, span) pairs, which may be unordered and repeated."""
        pairs = sorted(set(fillers))
        roles = [tuple(span for name, span in pairs if name == role) for role in MOTION_ROLES]
        return cls._make([trigger, *roles, negated])

    @property
    def fillers(self) -> list[tuple[str, Span]]:
        """A (role, span) pair for each span except the trigger."""
        return [(role, span) for role in MOTION_ROLES for span in getattr(self, role)]

    def map_spans(self, transform: Callable[[Span], Span]) -> Motion:
        """Returns the motion with `transform` applied to each span."""
        fillers = [(role, transform(span)) for role, span in self.fillers]
        return Motion.from_fillers(transform(self.trigger), fillers, self.negated)


class Sentence(NamedTuple):
    """One line of text with its relations. In running text, a line is a paragraph."""

    text: str
    relations: tuple[Relation, ...]


def parse_type(raw_type: object, skipped: collections.Counter[str]) -> str | None:
    """Returns the member of `TYPES` that `raw_type` names, in any case, or counts it as skipped."""
    name = str(raw_type or "").strip().lower()
    if name and name not in TYPES:
        skipped[f"type(s) other than {', '.join(TYPES)}"] += 1
    return name if name in TYPES else None


def trim_span(text: str, start: int, end: int) -> Span:
    """Removes leading and trailing white space from a span.

    Args:
      text: The text that the span indexes.
      start: The span's start.
      end: The span's end.

    Returns:
      The trimmed span.
    """
    covered = text[start:end]
    return start + len(covered) - len(covered.lstrip()), start + len(covered.rstrip())


def validate_span(text: str, role: str, span: Span) -> Span:
    """Checks that a span from a file covers some text.

    Args:
      text: The text that the span indexes.
      role: The span's role, for the error message.
      span: The offsets in the file.

    Returns:
      The trimmed span.
    """
    if not (0 <= span[0] < span[1] <= len(text) and text[slice(*span)].strip()):
        raise InputError(f"the {role} {list(span)} covers no text")
    return trim_span(text, *span)


def is_overlapping(first: Span, second: Span) -> bool:
    """Returns whether two spans share a character."""
    return first[0] < second[1] and second[0] < first[1]
