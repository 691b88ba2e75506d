"""Checking statements against scenes."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from situated_jax.coco.detections import Scene
from situated_jax.layout import atoms, logic, truth
from situated_jax.layout.atoms import AtomTables, Candidates
from situated_jax.layout.logic import Exists, Interpretation, Relation, UnanswerableError
from situated_jax.layout.nouns import NounMatcher, normalize_category
from situated_jax.layout.pairs import PairModel
from situated_jax.layout.semantics import iter_interpretations

DECIMALS = 4
MAX_READINGS = 32
MAX_PENDING_PAIRS = 100_000  # more pairs are classified before further statements are read

type Result = dict[str, Any]


class _Task(NamedTuple):
    """A statement whose pairs of boxes are registered."""

    scene: Scene
    readings: Sequence[Interpretation]
    candidates: Sequence[dict[int, Candidates]]  # for each reading


class StatementParser:
    """Parses statements for checking, and caches the results."""

    def __init__(self) -> None:
        self._get_matcher = functools.cache(NounMatcher)
        self._cache: dict[tuple[str, frozenset[str]], list[Interpretation] | str] = {}

    def parse_statement(self, sentence: str, categories: frozenset[str]) -> list[Interpretation]:
        """Parses a statement, and rejects it unless boxes of `categories` can decide it.

        Args:
          sentence: The statement.
          categories: The categories that boxes can have.

        Returns:
          Its readings, the most likely first.

        Raises:
          UnanswerableError: With the word that is not understood or not a category.
        """
        key = sentence, categories
        if key not in self._cache:
            try:
                readings = iter_interpretations(
                    sentence, self._get_matcher(categories), skip_scenery=True
                )
                self._cache[key] = list(map(_validate_reading, enumerate(readings)))
            except UnanswerableError as error:
                self._cache[key] = str(error)
        if isinstance(cached := self._cache[key], str):
            raise UnanswerableError(cached)
        return cached


def check_statements(
    model: PairModel, sentences: Sequence[str], scenes: Sequence[Scene]
) -> Iterator[Result]:
    """Evaluates each statement on its scene.

    Args:
      model: The trained networks.
      sentences: The statements.
      scenes: The scene of each.

    Yields:
      For each statement its "probability", "form", "unchecked", "relations" and "objects", or a
      "probability" of None and a "reason".
    """
    parser, tables = StatementParser(), AtomTables(model)
    select_candidates = _CandidateSelector(model)
    pending: list[_Task | str] = []
    for index, (sentence, scene) in enumerate(zip(sentences, scenes, strict=True), start=1):
        try:
            readings = parser.parse_statement(sentence, scene.categories)
            candidates = [select_candidates(reading, scene) for reading in readings]
            for reading, reading_candidates in zip(readings, candidates, strict=True):
                tables.add_formula(reading.formula, reading_candidates)
            pending.append(_Task(scene, readings, candidates))
        except UnanswerableError as error:
            pending.append(str(error))
        if index == len(sentences) or tables.pair_count > MAX_PENDING_PAIRS:
            tables.classify_pairs()
            yield from (_build_result(task, tables) for task in pending)
            pending, tables = [], AtomTables(model)


def compute_probability(
    formula: logic.Formula, candidates: dict[int, Candidates], tables: AtomTables
) -> float:
    """Evaluates a formula whose pairs have been classified.

    Args:
      formula: A closed formula.
      candidates: The boxes of each variable.
      tables: The probabilities of its atoms.

    Returns:
      Its truth value.
    """
    counts = {variable: len(boxes.indices) for variable, boxes in candidates.items()}
    return truth.evaluate_formula(formula, counts, lambda atom: tables.get_table(atom, candidates))


def describe_relations(reading: Interpretation) -> Iterable[tuple[Relation, Result]]:
    """Lists the spatial atoms of a reading for users.

    Args:
      reading: Any reading.

    Returns:
      Each distinct atom, with its "trajector", "relation", "landmarks" and "negated".
    """
    return [
        (
            relation,
            {
                "trajector": reading.noun_phrases[relation.trajector].name,
                "relation": relation.predicate,
                "landmarks": [
                    reading.noun_phrases[variable].name for variable in relation.landmarks
                ],
                "negated": is_negated,
            },
        )
        for relation, is_negated in dict.fromkeys(logic.iter_relations(reading.formula))
        if relation.predicate != logic.DISTINCT
    ]


def _validate_reading(indexed_reading: tuple[int, Interpretation]) -> Interpretation:
    index, reading = indexed_reading
    reasons = [f"{word!r} was not understood" for word in reading.unknown[:1]]
    phrases = reading.noun_phrases
    if names := [repr(phrase.name) for phrase in phrases.values() if not phrase.categories]:
        reasons.append(f"no category is called {' or '.join(dict.fromkeys(names))}")
    if reasons:
        raise UnanswerableError(", and ".join(reasons))
    if index == MAX_READINGS:
        raise UnanswerableError(f"it has over {MAX_READINGS} readings; split it into sentences")
    # Counting or excluding "red cups" and "blue cups" separately needs their colours.
    existential = reading.formula.variables if isinstance(reading.formula, Exists) else ()
    quantified = [phrase for variable, phrase in phrases.items() if variable not in existential]
    for first, second in itertools.combinations(quantified, 2):
        if first.shares_category(second) and first.attributes != second.attributes:
            raise UnanswerableError(f"boxes cannot distinguish {first.name!r} from {second.name!r}")
    return reading


class _CandidateSelector:
    """Selects each variable's boxes. Equal selections are one object, so that they share tables."""

    def __init__(self, model: PairModel) -> None:
        self._embeddings = model.embeddings
        # A category that the model was trained on keeps its spelling.
        nouns = set(model.assets.vocabulary.nouns)
        self._normalize = functools.cache(
            lambda name: name if name in nouns else normalize_category(name)
        )
        self._cache: dict[tuple[int, tuple[str, ...], bool], Candidates] = {}

    def __call__(self, reading: Interpretation, scene: Scene) -> dict[int, Candidates]:
        relations = [relation for relation, _ in logic.iter_relations(reading.formula)]
        if not scene.has_size and any(
            relation.predicate in atoms.REGIONS for relation in relations
        ):
            raise UnanswerableError("a position in the image needs the image's width and height")
        # Embedding a new category loads the text encoder, which presence and counts do not need.
        needs_nouns = any(relation.landmarks for relation in relations)
        return {
            variable: self._select(scene, phrase.categories, needs_nouns)
            for variable, phrase in reading.noun_phrases.items()
        }

    def _select(self, scene: Scene, categories: tuple[str, ...], needs_nouns: bool) -> Candidates:
        key = id(scene), categories, needs_nouns
        if key not in self._cache:
            indices = [index for index, name in enumerate(scene.names) if name in categories]
            names = (self._normalize(scene.names[index]) for index in indices)
            noun_indices = (
                self._embeddings.index_nouns(names) if needs_nouns else [0] * len(indices)
            )
            self._cache[key] = Candidates(
                np.array(indices, int), np.array(noun_indices, int), scene.normalized_boxes[indices]
            )
        return self._cache[key]


def _build_result(task: _Task | str, tables: AtomTables) -> Result:
    if isinstance(task, str):
        return {"probability": None, "reason": task}
    reading, candidates = task.readings[0], task.candidates[0]
    try:
        probability, *alternatives = (
            compute_probability(other.formula, other_candidates, tables)
            for other, other_candidates in zip(task.readings, task.candidates, strict=True)
        )
    except UnanswerableError as error:
        return _build_result(str(error), tables)
    for other, other_probability in zip(task.readings[1:], alternatives, strict=True):
        if (other_probability > 0.5) != (probability > 0.5):
            forms = (logic.format_formula(r.formula, r.noun_phrases) for r in (reading, other))
            return _build_result("it is ambiguous between '{}' and '{}'".format(*forms), tables)
    return {
        "probability": round(probability, DECIMALS),
        "form": logic.format_formula(reading.formula, reading.noun_phrases),
        "unchecked": list(reading.unchecked),
        "relations": [
            description | _describe_best_boxes(relation, description["negated"], task, tables)
            for relation, description in describe_relations(reading)
        ],
        "objects": {
            logic.format_variable(variable, phrase): task.scene.boxes[
                candidates[variable].indices
            ].tolist()
            for variable, phrase in reading.noun_phrases.items()
        },
    }


def _describe_best_boxes(
    relation: Relation, is_negated: bool, task: _Task, tables: AtomTables
) -> Result:
    """Returns the probability of one atom by itself, and the boxes that satisfy it best."""
    candidates = task.candidates[0]
    table = tables.get_table(relation, candidates)
    probability, boxes = 0.0, None
    if table.size:
        best = np.unravel_index(table.argmax(), table.shape)
        indices = [candidates[v].indices[i] for v, i in zip(relation.variables, best, strict=True)]
        probability, boxes = float(table[best]), task.scene.boxes[indices].tolist()
    probability = 1 - probability if is_negated else probability
    return {"probability": round(probability, DECIMALS), "boxes": boxes}
