"""From a sentence to its logical forms: quantifier scope, presupposition and distinctness."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

from situated_jax.layout.chunking import chunk_tokens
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
    conjoin,
)
from situated_jax.layout.nouns import NounMatcher
from situated_jax.layout.syntax import Clause, Mention, Node, Parser, Predication
from situated_jax.layout.tagging import tag_sentence
from situated_jax.sprl.predicates import get_predicate

MAX_CHARACTERS = 2000
MAX_NOUN_PHRASES = 30  # the evaluator uses one array axis for each

_SINGULAR_QUANTIFIERS = (Quantifier.SOME, Quantifier.DEFINITE)


def iter_interpretations(
    sentence: str, noun_matcher: NounMatcher, *, skip_scenery: bool
) -> Iterator[Interpretation]:
    """Parses a sentence.

    Args:
      sentence: One or more English sentences or noun phrases.
      noun_matcher: Finds the names of categories.
      skip_scenery: Record "in a kitchen" and "wearing a hat" as unchecked, without a variable.

    Yields:
      Each reading of `sentence`, the most likely first.

    Raises:
      UnanswerableError: The sentence has no logical form.
    """
    if len(sentence) > MAX_CHARACTERS:
        raise UnanswerableError(f"it has over {MAX_CHARACTERS:,} characters")
    tokens = chunk_tokens(tag_sentence(sentence, noun_matcher))
    if (
        sum(token.tag in ("NOUN", "PRONOUN", "FALSE_THAT") for token in tokens)
        > 2 * MAX_NOUN_PHRASES
    ):
        raise UnanswerableError(f"it has over {MAX_NOUN_PHRASES} noun phrases")
    pending_choices: list[tuple[bool, ...]] = [()]
    while pending_choices:
        choices = pending_choices.pop()
        parser = Parser(tokens, choices, skip_scenery)
        yield _build_interpretation(parser, parser.parse_text())
        pending_choices += [
            (*choices, *[False] * skipped, True)
            for skipped in range(len(parser.ambiguous) - len(choices))
        ]


def _build_interpretation(parser: Parser, tree: Node) -> Interpretation:
    if len(parser.noun_phrases) > MAX_NOUN_PHRASES:
        raise UnanswerableError(f"it has over {MAX_NOUN_PHRASES} noun phrases")
    translator, root = _Translator(parser.noun_phrases), _Scope()
    translator.add_node(tree, root, subject=None)
    if not translator.used_variables:
        raise UnanswerableError("it names no object")
    return Interpretation(
        translator.add_distinctness(root.close(), ()),
        {variable: parser.noun_phrases[variable] for variable in sorted(translator.used_variables)},
        tuple(dict.fromkeys(parser.unchecked)),
        tuple(dict.fromkeys(parser.unknown)),
        tuple(parser.ambiguous),
    )


@dataclasses.dataclass
class _Scope:
    """Existential variables and their conditions: a discourse representation structure.

    Attributes:
      bound_variable: The variable of the `Count` or `ForAll` whose body this is. A definite noun
        phrase takes scope outside such a quantifier.
      is_negated_predicate: A definite noun phrase in this scope must also exist outside it.
    """

    parent: Self | None = None
    bound_variable: int | None = None
    is_negated_predicate: bool = False
    variables: list[int] = dataclasses.field(default_factory=list)
    conditions: list[Formula] = dataclasses.field(default_factory=list)

    def iter_ancestors(self) -> Iterator[Self]:
        yield self
        if self.parent:
            yield from self.parent.iter_ancestors()

    def list_definite_hosts(self) -> list[Self]:
        return [scope for scope in self.iter_ancestors() if scope.bound_variable is None]

    def binds(self, variable: int) -> bool:
        return any(
            variable in scope.variables or variable == scope.bound_variable
            for scope in self.iter_ancestors()
        )

    def close(self) -> Formula:
        body = conjoin(self.conditions)
        return Exists(tuple(sorted(self.variables)), body) if self.variables else body


class _Translator:
    """Translates a syntax tree to a formula."""

    def __init__(self, noun_phrases: Sequence[NounPhrase]) -> None:
        self.used_variables: set[int] = set()
        self._noun_phrases = noun_phrases
        self._subjects: set[int] = set()

    def add_node(self, node: Node, scope: _Scope, subject: int | None) -> None:
        """Adds the conditions of `node`, whose predications apply to `subject`, to `scope`."""
        match node:
            case And(operands):
                for operand in operands:
                    self.add_node(operand, scope, subject)
            case Or(operands):
                is_negated = scope.list_definite_hosts()[0].is_negated_predicate
                branches = (
                    self._translate(operand, _Scope(scope, None, is_negated), subject)
                    for operand in operands
                )
                scope.conditions.append(Or(tuple(branches)))
            case Not(operand):
                inner = _Scope(scope, is_negated_predicate=subject is not None)
                scope.conditions.append(Not(self._translate(operand, inner, subject)))
            case Clause(mention, predicate):
                self._subjects.add(mention.variable)
                # "The cat is not on the bed" is the negation of "the cat is on the bed".
                is_universal = isinstance(predicate, Not) and mention.restriction == TRUE
                self._bind(
                    mention,
                    scope,
                    lambda inner: self.add_node(predicate, inner, mention.variable),
                    is_universal,
                )
            case Predication(predicate, landmarks) if subject is not None:
                variables = tuple(landmark.variable for landmark in landmarks)
                self._bind_all(landmarks, scope, _expand(Relation(predicate, subject, variables)))

    def add_distinctness(self, formula: Formula, outer: tuple[int, ...]) -> Formula:
        """Requires different boxes for "a red cup and a blue cup" and "two men and a woman"."""
        match formula:
            case Not(operand):
                return Not(self.add_distinctness(operand, outer))
            case And(operands) | Or(operands):
                return type(formula)(tuple(self.add_distinctness(op, outer) for op in operands))
            case Exists(variables, body):
                return Exists(variables, self._constrain_body(variables, body, outer))
            case Count(variable, minimum, maximum, body):
                return Count(
                    variable, minimum, maximum, self._constrain_body([variable], body, outer)
                )
            case ForAll(variable, restriction, body):
                restriction = self._constrain_body([variable], restriction, outer)
                return ForAll(
                    variable, restriction, self.add_distinctness(body, (*outer, variable))
                )
        return formula

    def _constrain_body(
        self, variables: Sequence[int], body: Formula, outer: tuple[int, ...]
    ) -> Formula:
        atoms = [
            Relation(DISTINCT, variable, (other,))
            for index, variable in enumerate(variables)
            for other in (*outer, *variables[:index])
            if self._must_differ(variable, other, is_same_scope=other in variables)
        ]
        return conjoin([self.add_distinctness(body, (*outer, *variables)), *atoms])

    def _must_differ(self, variable: int, other: int, is_same_scope: bool) -> bool:
        phrase, other_phrase = self._noun_phrases[variable], self._noun_phrases[other]
        if variable == other or not phrase.shares_category(other_phrase):
            return False
        if phrase.attributes != other_phrase.attributes:
            return is_same_scope or bool(phrase.attributes)
        return is_same_scope and self._subjects >= {variable, other}

    def _translate(self, node: Node, scope: _Scope, subject: int | None) -> Formula:
        self.add_node(node, scope, subject)
        return scope.close()

    def _bind_all(self, mentions: Sequence[Mention], scope: _Scope, condition: Formula) -> None:
        if mentions:
            self._bind(mentions[0], scope, lambda s: self._bind_all(mentions[1:], s, condition))
        else:
            scope.conditions.append(condition)

    def _bind(
        self,
        mention: Mention,
        scope: _Scope,
        add_body: Callable[[_Scope], None],
        is_universal: bool = False,
    ) -> None:
        """Introduces the mention's variable, and calls `add_body` on a scope that binds it."""
        variable, restriction = mention
        phrase = self._noun_phrases[variable]
        quantifier = phrase.quantifier
        self.used_variables.add(variable)
        if scope.binds(variable):
            self.add_node(restriction, scope, variable)
            add_body(scope)
        elif quantifier == Quantifier.ALL or (is_universal and quantifier in _SINGULAR_QUANTIFIERS):
            condition = self._translate(restriction, _Scope(scope, variable), variable)
            add_body(body := _Scope(scope, variable))
            if phrase.maximum is not None:  # "both", "all three"
                scope.conditions.append(Count(variable, phrase.minimum, phrase.maximum, condition))
            scope.conditions.append(ForAll(variable, condition, body.close()))
        elif quantifier in _SINGULAR_QUANTIFIERS:
            host = (
                self._host_definite(variable, scope) if quantifier == Quantifier.DEFINITE else scope
            )
            host.variables.append(variable)
            self.add_node(restriction, host, variable)
            add_body(scope)
        else:
            is_count = quantifier == Quantifier.COUNT
            body = (
                _Scope(scope, variable)
                if is_count
                else _Scope(scope, is_negated_predicate=True, variables=[variable])
            )
            self.add_node(restriction, body, variable)
            add_body(body)
            scope.conditions.append(
                Count(variable, phrase.minimum, phrase.maximum, body.close())
                if is_count
                else Not(body.close())
            )

    def _host_definite(self, variable: int, scope: _Scope) -> _Scope:
        """Returns the scope of a definite noun phrase, and adds its existence presupposition."""
        hosts = scope.list_definite_hosts()
        if hosts[0].is_negated_predicate:
            asserted = next(host for host in hosts if not host.is_negated_predicate)
            asserted.conditions.append(Exists((variable,), TRUE))
        return hosts[0]


def _expand(relation: Relation) -> Formula:
    """Replaces a composite predicate such as "north east of" by its definition."""

    def replace_predicate(names: Iterable[str]) -> tuple[Relation, ...]:
        return tuple(dataclasses.replace(relation, predicate=name) for name in names)

    predicate = get_predicate(relation.predicate)
    if predicate.any_of:
        return Or(replace_predicate(predicate.any_of))
    return conjoin(replace_predicate(predicate.all_of or [relation.predicate]))
