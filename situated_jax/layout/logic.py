"""The logical form of a statement: first-order logic with counting, over an image's boxes."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

BETWEEN = "between"
DISTINCT = "distinct from"
UNKNOWN_PREDICATE = "related to"  # stands for a verb or preposition that is not in the lexicon


class UnanswerableError(Exception):
    """A sentence gets a null result. The message is its `reason`."""


class Quantifier(enum.Enum):
    SOME = enum.auto()
    DEFINITE = enum.auto()
    COUNT = enum.auto()
    ALL = enum.auto()
    NONE = enum.auto()


@dataclasses.dataclass(frozen=True)
class NounPhrase:
    """The description and quantifier of a variable."""

    name: str  # the words after the determiner, such as "red cups"
    lemma: str  # the singular head noun, such as "cup"
    categories: tuple[str, ...] = ()  # the categories whose boxes it can denote
    attributes: tuple[str, ...] = ()  # words that distinguish it from others of its category
    positions: tuple[str, ...] = ()  # unary predicates, such as "left" and "largest"
    is_plural: bool = False
    has_determiner: bool = True
    quantifier: Quantifier = Quantifier.SOME
    minimum: int = 1  # bounds on the number of objects, for COUNT and ALL
    maximum: int | None = None

    def shares_category(self, other: NounPhrase) -> bool:
        """Tests whether one box could satisfy both phrases.

        Args:
          other: The other phrase.

        Returns:
          True if the phrases have a common category or the same head noun.
        """
        return self.lemma == other.lemma or not set(self.categories).isdisjoint(other.categories)

    def subsumes(self, other: NounPhrase) -> bool:
        """Tests whether this phrase describes every object that `other` describes.

        Args:
          other: For example "red cup", which "cup" subsumes.

        Returns:
          True if the categories overlap and `other` has all attributes of this phrase.
        """
        return self.shares_category(other) and set(self.attributes) <= set(other.attributes)


@dataclasses.dataclass(frozen=True)
class Relation:
    """An atom. Variables are indices of noun phrases. A unary predicate has no landmarks."""

    predicate: str
    trajector: int
    landmarks: tuple[int, ...] = ()

    @property
    def variables(self) -> tuple[int, ...]:
        return self.trajector, *self.landmarks


@dataclasses.dataclass(frozen=True)
class Not:
    operand: Any


@dataclasses.dataclass(frozen=True)
class And:
    operands: tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Or:
    operands: tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Exists:
    variables: tuple[int, ...]
    body: Formula


@dataclasses.dataclass(frozen=True)
class Count:
    """The number of boxes that satisfy `body` is from `minimum` to `maximum`."""

    variable: int
    minimum: int
    maximum: int | None
    body: Formula


@dataclasses.dataclass(frozen=True)
class ForAll:
    """At least one box satisfies `restriction`, and all that do satisfy `body`."""

    variable: int
    restriction: Formula
    body: Formula


type Formula = Relation | Not | And | Or | Exists | Count | ForAll

TRUE = And(())


class Interpretation(NamedTuple):
    """One reading of a sentence."""

    formula: Formula
    noun_phrases: Mapping[int, NounPhrase]  # by variable
    unchecked: tuple[str, ...]  # words that boxes cannot verify
    unknown: tuple[str, ...]  # words that were not understood
    ambiguous: tuple[str, ...]  # words at which another reading branches off


def conjoin(operands: Iterable[Any]) -> Any:
    """Builds a flat conjunction without duplicates.

    Args:
      operands: Formulas or syntax nodes.

    Returns:
      An `And`, or the operand itself if there is only one.
    """
    unique = tuple(dict.fromkeys(item for operand in operands for item in get_conjuncts(operand)))
    return unique[0] if len(unique) == 1 else And(unique)


def get_conjuncts(formula: Any) -> tuple[Any, ...]:
    """Splits a conjunction.

    Args:
      formula: Any formula.

    Returns:
      The operands of an `And`, or else the formula alone.
    """
    return formula.operands if isinstance(formula, And) else (formula,)


def iter_relations(formula: Formula, is_negated: bool = False) -> Iterator[tuple[Relation, bool]]:
    """Traverses the atoms of a formula.

    Args:
      formula: Any formula.
      is_negated: Whether `formula` is itself under an odd number of negations.

    Yields:
      Each atom, and whether it is under an odd number of negations.
    """
    match formula:
        case Relation():
            yield formula, is_negated
        case Not(operand):
            yield from iter_relations(operand, not is_negated)
        case And(operands) | Or(operands):
            for operand in operands:
                yield from iter_relations(operand, is_negated)
        case Exists(body=body) | Count(body=body):
            yield from iter_relations(body, is_negated)
        case ForAll(_, restriction, body):
            yield from iter_relations(And((restriction, body)), is_negated)


def format_variable(variable: int, noun_phrase: NounPhrase) -> str:
    """Names a variable.

    Args:
      variable: Its index.
      noun_phrase: Its description.

    Returns:
      For example "teddy_bear2".
    """
    return f"{noun_phrase.lemma.replace(' ', '_')}{variable + 1}"


def format_formula(formula: Formula, noun_phrases: Mapping[int, NounPhrase]) -> str:
    """Formats a formula for users.

    Args:
      formula: Any formula.
      noun_phrases: The description of each of its variables.

    Returns:
      For example "exists couch2: (exactly 3 cat1: on(cat1, couch2))".
    """

    def format_variables(*variables: int) -> str:
        return ", ".join(format_variable(index, noun_phrases[index]) for index in variables)

    def format_operand(operand: Formula) -> str:
        text = format_formula(operand, noun_phrases)
        return text if isinstance(operand, Relation | Not) else f"({text})"

    def format_body(prefix: str, body: Formula) -> str:
        if body == TRUE:
            return ""
        is_flat = isinstance(body, And | Or)
        return prefix + (format_formula(body, noun_phrases) if is_flat else format_operand(body))

    match formula:
        case Relation(predicate):
            return f"{predicate.replace(' ', '_')}({format_variables(*formula.variables)})"
        case Not(operand):
            return f"not {format_operand(operand)}"
        case And(operands):
            return " and ".join(map(format_operand, operands)) or "true"
        case Or(operands):
            return " or ".join(map(format_operand, operands))
        case Exists(variables, body):
            return f"exists {format_variables(*variables)}{format_body(': ', body)}"
        case Count(variable, minimum, maximum, body):
            bounds = _format_bounds(minimum, maximum)
            return f"{bounds} {format_variables(variable)}{format_body(': ', body)}"
        case ForAll(variable, restriction, body):
            conditions = format_body(" where ", restriction) + format_body(": ", body)
            return f"all {format_variables(variable)}{conditions}"


def _format_bounds(minimum: int, maximum: int | None) -> str:
    if maximum is None:
        return f"at least {minimum}"
    return f"exactly {minimum}" if minimum == maximum else f"at most {maximum}"
