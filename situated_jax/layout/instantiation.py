"""From a logical form to the objects and literals of one scene that satisfies it."""

import collections
import graphlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from situated_jax.layout.logic import (
    DISTINCT,
    TRUE,
    And,
    Count,
    Exists,
    ForAll,
    Formula,
    Interpretation,
    Not,
    NounPhrase,
    Or,
    Quantifier,
    Relation,
    UnanswerableError,
    get_conjuncts,
)
from situated_jax.sprl.predicates import get_predicate

MAX_OBJECTS = 30

type _Assignment = Mapping[int, int]  # from variables to objects


class Literal(NamedTuple):
    """A relation between objects, given by index, that must be true or false."""

    predicate: str
    trajector: int
    landmarks: tuple[int, ...]
    is_negated: bool = False

    @property
    def objects(self) -> tuple[int, ...]:
        return self.trajector, *self.landmarks


class Instance(NamedTuple):
    objects: list[NounPhrase]  # in order of mention; "three cats" occurs three times
    literals: list[Literal]


def instantiate_formula(reading: Interpretation) -> Instance:
    """Chooses the fewest objects that a reading requires, and the first branch of each "or".

    Args:
      reading: Any reading.

    Returns:
      The objects, and the literals that their boxes must satisfy.

    Raises:
      UnanswerableError: There are too many objects, or the literals contradict each other.
    """
    builder = _InstanceBuilder(reading.noun_phrases)
    builder.add_formula(reading.formula, {}, is_true=True)
    while builder.deferred:
        builder.add_formula(*builder.deferred.popleft(), is_deferred=True)
    order = sorted(range(len(builder.variables)), key=builder.variables.__getitem__)
    instance = Instance(
        [reading.noun_phrases[builder.variables[index]] for index in order],
        [
            Literal(
                predicate, order.index(trajector), tuple(map(order.index, landmarks)), is_negated
            )
            for predicate, trajector, landmarks, is_negated in dict.fromkeys(builder.literals)
        ],
    )
    _validate_consistency(instance)
    return instance


class _InstanceBuilder:
    """Formulas about all objects of a type are deferred until the other objects exist."""

    def __init__(self, noun_phrases: Mapping[int, NounPhrase]) -> None:
        self.variables: list[int] = []  # the variable that introduced each object
        self.literals: list[Literal] = []
        self.deferred = collections.deque[tuple[Formula, _Assignment, bool]]()
        self._phrases = noun_phrases
        self._witnesses: dict[int, Iterator[int]] = {}

    def add_formula(
        self, formula: Formula, assignment: _Assignment, is_true: bool, is_deferred: bool = False
    ) -> None:
        is_presupposition = (
            isinstance(formula, Exists)
            and formula.body == TRUE
            and all(
                self._phrases[variable].quantifier == Quantifier.DEFINITE
                for variable in formula.variables
            )
        )
        is_general = not is_true or isinstance(formula, ForAll) or is_presupposition
        if is_general and not is_deferred:
            self.deferred.append((formula, assignment, is_true))
            return
        for operand, inner, is_operand_true in self._expand(
            formula, assignment, is_true, is_presupposition
        ):
            self.add_formula(operand, inner, is_operand_true, is_deferred)

    def _expand(
        self, formula: Formula, assignment: _Assignment, is_true: bool, is_presupposition: bool
    ) -> Iterator[tuple[Formula, _Assignment, bool]]:
        """Adds the formula's objects or literal, and yields the subformulas that must follow."""
        match formula:
            case Relation(predicate):
                trajector, *landmarks = objects = [assignment[v] for v in formula.variables]
                if predicate != DISTINCT and len(set(objects)) == len(objects):
                    self.literals.append(
                        Literal(predicate, trajector, tuple(landmarks), not is_true)
                    )
            case Not(operand):
                yield operand, assignment, not is_true
            case And(operands) | Or(operands):
                spatial = [op for op in operands if getattr(op, "predicate", None) != DISTINCT]
                needs_all = isinstance(formula, And) == is_true
                for operand in spatial if needs_all else spatial[:1] if is_true else spatial[-1:]:
                    yield operand, assignment, is_true
            case Exists(variables, body) if is_true and not is_presupposition:
                witnesses = {variable: self._select_witness(variable) for variable in variables}
                yield body, {**assignment, **witnesses}, True
            case Exists(variables, body):
                for choice in itertools.product(*map(self._find_or_create, variables)):
                    yield (
                        body,
                        {**assignment, **dict(zip(variables, choice, strict=True))},
                        is_true,
                    )
            case Count(variable, minimum, maximum, body):
                count = max(minimum, int(maximum != 0))
                for index in self._create(variable, count) if is_true else ():
                    yield body, {**assignment, variable: index}, True
            case ForAll(variable, restriction, body):
                is_restricted = any(
                    getattr(c, "predicate", None) != DISTINCT for c in get_conjuncts(restriction)
                )
                objects = (
                    self._create(variable) if is_restricted else self._find_or_create(variable)
                )
                for index in objects if is_true else objects[:1]:
                    yield restriction, {**assignment, variable: index}, True
                    yield body, {**assignment, variable: index}, is_true

    def _create(self, variable: int, count: int | None = None) -> list[int]:
        """Returns the variable's own objects, which the first call creates."""
        if variable not in self.variables:
            count = 1 + self._phrases[variable].is_plural if count is None else count
            if len(self.variables) + count > MAX_OBJECTS:
                raise UnanswerableError(f"it has over {MAX_OBJECTS} objects")
            self.variables += [variable] * count
        return [index for index, owner in enumerate(self.variables) if owner == variable]

    def _select_witness(self, variable: int) -> int:
        """Cycles through the objects, so that in "two men riding horses" each has his own."""
        if variable not in self._witnesses:
            self._witnesses[variable] = itertools.cycle(self._create(variable))
        return next(self._witnesses[variable])

    def _find_or_create(self, variable: int) -> list[int]:
        phrase = self._phrases[variable]
        matches = [
            i for i, owner in enumerate(self.variables) if phrase.subsumes(self._phrases[owner])
        ]
        return (
            matches if matches or phrase.quantifier == Quantifier.NONE else self._create(variable)
        )


def _validate_consistency(instance: Instance) -> None:
    """Rejects a literal with its negation or an excluded relation, and cycles in an order."""
    affirmed = [literal for literal in instance.literals if not literal.is_negated]
    entailed = {*affirmed, *filter(None, map(_get_converse, affirmed))}
    for literal in instance.literals:
        if literal.is_negated and literal._replace(is_negated=False) in entailed:
            raise _make_contradiction(instance, [literal._replace(is_negated=False), literal])
        for name in () if literal.is_negated else get_predicate(literal.predicate).excludes:
            if literal._replace(predicate=name) in entailed:
                raise _make_contradiction(instance, [literal, literal._replace(predicate=name)])
    edges: dict[str, dict[tuple[int, ...], Literal]] = collections.defaultdict(dict)
    for literal in affirmed:
        for form in filter(None, (literal, _get_converse(literal))):
            if order := get_predicate(form.predicate).order:
                edges[order][form.objects] = literal
    for literals in edges.values():
        sorter = graphlib.TopologicalSorter[int]()
        for first, second in literals:
            sorter.add(second, first)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            cycle = [literals[edge] for edge in itertools.pairwise(error.args[1])]
            raise _make_contradiction(instance, cycle) from None


def _get_converse(literal: Literal) -> Literal | None:
    converse = get_predicate(literal.predicate).converse
    return Literal(converse, literal.landmarks[0], (literal.trajector,)) if converse else None


def _make_contradiction(instance: Instance, literals: Sequence[Literal]) -> UnanswerableError:
    def format_literal(literal: Literal) -> str:
        trajector, *landmarks = (instance.objects[index].name for index in literal.objects)
        predicate = "not " * literal.is_negated + literal.predicate
        return f"{trajector} {predicate} {' and '.join(landmarks)}".strip()

    return UnanswerableError(f"it is a contradiction: {', '.join(map(format_literal, literals))}")
