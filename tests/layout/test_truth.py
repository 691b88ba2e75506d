"""The evaluator against enumeration of all assignments."""

import itertools

import numpy as np
import pytest

from situated_jax.layout import truth
from situated_jax.layout.logic import (
    And,
    Count,
    Exists,
    ForAll,
    Not,
    Or,
    Relation,
    UnanswerableError,
)

VARIABLE_COUNT = 5


def sample_formula(rng, bound, depth):
    free = [variable for variable in range(VARIABLE_COUNT) if variable not in bound]
    choice = rng.integers(6) if len(bound) >= 2 else rng.integers(3, 6)
    if len(bound) >= 2 and (depth <= 0 or (choice >= 3 and not free)):
        trajector, landmark = rng.choice(bound, 2, replace=False).tolist()
        return Relation("r", trajector, (landmark,))
    if choice == 0:
        return Not(sample_formula(rng, bound, depth - 1))
    if choice < 3:
        return (And, Or)[choice - 1](tuple(sample_formula(rng, bound, depth - 1) for _ in "ab"))
    variables = rng.permutation(free)[: 3 if choice == 3 else 1].tolist()
    bodies = [sample_formula(rng, bound + variables, depth - 1) for _ in range(3)]
    if choice == 3:
        return Exists(tuple(variables), And(tuple(bodies)))
    if choice == 4:
        minimum = int(rng.integers(3))
        return Count(variables[0], minimum, [None, minimum][rng.integers(2)], bodies[0])
    return ForAll(variables[0], *bodies[:2])


def evaluate_classically(formula, assignment, counts, tables, threshold):
    def evaluate(operand, bindings=()):
        return evaluate_classically(operand, assignment | dict(bindings), counts, tables, threshold)

    match formula:
        case Relation():
            return tables[formula.variables][*map(assignment.get, formula.variables)] > threshold
        case Not(operand):
            return not evaluate(operand)
        case And(operands):
            return all(map(evaluate, operands))
        case Or(operands):
            return any(map(evaluate, operands))
        case Exists(variables, body):
            choices = itertools.product(*(range(counts[variable]) for variable in variables))
            return any(evaluate(body, zip(variables, choice, strict=True)) for choice in choices)
        case Count(variable, minimum, maximum, body):
            count = sum(evaluate(body, {variable: index}) for index in range(counts[variable]))
            return minimum <= count <= (count if maximum is None else maximum)
        case ForAll(variable, restriction, body):
            domain = [i for i in range(counts[variable]) if evaluate(restriction, {variable: i})]
            return bool(domain) and all(evaluate(body, {variable: index}) for index in domain)


def test_threshold_matches_classical_logic():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(300):
        counts = dict(enumerate(rng.choice(4, VARIABLE_COUNT, p=[0.05, 0.25, 0.35, 0.35]).tolist()))
        tables = {
            pair: rng.random([counts[variable] for variable in pair], np.float32) ** 0.5
            for pair in itertools.permutations(counts, 2)
        }
        formula = sample_formula(rng, [], depth=3)
        value = truth.evaluate_formula(formula, counts, lambda r, t=tables: t[r.variables])
        outcomes.append(evaluate_classically(formula, {}, counts, tables, 0.5))
        assert (value > 0.5) == outcomes[-1]
    assert 0.15 < np.mean(outcomes) < 0.85


def test_chain_is_eliminated_and_clique_is_rejected():
    counts, table = dict.fromkeys(range(4), 200), np.full((200, 200), 0.75, np.float32)

    def evaluate(pairs):
        atoms = tuple(Relation("r", first, (second,)) for first, second in pairs)
        return truth.evaluate_formula(Exists(tuple(counts), And(atoms)), counts, lambda _: table)

    assert evaluate([(1, 0), (0, 2), (0, 3)]) == 0.75
    with pytest.raises(UnanswerableError, match="combinations of boxes"):
        evaluate(itertools.combinations(counts, 2))
