"""The labels of one text, and which kinds of label are complete."""

import dataclasses
import enum
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from situated_jax.sprl.relations import Motion, Relation, Span

# The annotation schemes of the public corpora, which disagree on what is a relation or a trajector.
SCHEMES = ("iapr", "confluence", "spaceeval")


class Layer(enum.Flag):
    """Kinds of label. In a complete layer, a missing label is a negative."""

    NONE = 0
    RELATIONS = enum.auto()
    MEASURES = enum.auto()
    MOTIONS = enum.auto()
    ALL = RELATIONS | MEASURES | MOTIONS


class Sense(NamedTuple):
    """A preposition, and whether it has a spatial sense."""

    span: Span
    is_spatial: bool


@dataclasses.dataclass(frozen=True)
class Annotation:
    """A text with its labels.

    Attributes:
      text: The text that all spans index.
      relations: Its static relations.
      motions: Its motions.
      complete: The layers that are fully labelled. In the others, a missing label is unknown.
      senses: Preposition senses.
      phrases: Spans that are known to be complete phrases, with or without a role.
      undecided: Spatial words that the corpus's scheme excludes from relations and motions, as
        SpaceEval excludes "near". Their targets are masked in training.
      fields: The other fields of its record, such as an id.
      document: The name of the document that it is part of.
      scheme: One of `SCHEMES`, or "" for the labeller's default convention.
    """

    text: str
    relations: tuple[Relation, ...] = ()
    motions: tuple[Motion, ...] = ()
    complete: Layer = Layer.RELATIONS
    senses: tuple[Sense, ...] = ()
    phrases: tuple[Span, ...] = ()
    undecided: tuple[Span, ...] = ()
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    document: str = dataclasses.field(default="", compare=False)
    scheme: str = dataclasses.field(default="", compare=False)

    @property
    def triplets(self) -> tuple[Relation, ...]:
        """The relations that have an indicator and a trajector."""
        return tuple(relation for relation in self.relations if relation.is_triplet)

    def map_spans(self, text: str, transform: Callable[[Span], Span]) -> Annotation:
        """Returns the same labels on `text`, where `transform` maps each span into `text`."""
        return dataclasses.replace(
            self,
            text=text,
            relations=tuple(relation.map_spans(transform) for relation in self.relations),
            motions=tuple(motion.map_spans(transform) for motion in self.motions),
            senses=tuple(Sense(transform(span), is_spatial) for span, is_spatial in self.senses),
            phrases=tuple(map(transform, self.phrases)),
            undecided=tuple(map(transform, self.undecided)),
        )

    def strip(self) -> Annotation:
        """Returns the annotation without white space at the ends of its text."""
        indent = len(self.text) - len(self.text.lstrip())
        return self.map_spans(self.text.strip(), lambda span: (span[0] - indent, span[1] - indent))
