"""Drawing sentences: parse, instantiate, sample a layout, and verify it with the evaluator."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator

import numpy as np

from situated_jax.io.text import iter_chunks
from situated_jax.layout import checking, logic
from situated_jax.layout.atoms import AtomTables, Candidates
from situated_jax.layout.checking import DECIMALS, Result
from situated_jax.layout.instantiation import Instance, instantiate_formula
from situated_jax.layout.logic import (
    And,
    Formula,
    Interpretation,
    NounPhrase,
    Relation,
    UnanswerableError,
)
from situated_jax.layout.nouns import NounMatcher, find_hypernym
from situated_jax.layout.pairs import PairModel
from situated_jax.layout.sampling import LayoutSampler
from situated_jax.layout.semantics import iter_interpretations

CHUNK_SIZE = 2048  # sentences whose new nouns are embedded together
MAX_ATTEMPTS = 4


def draw_sentences(
    model: PairModel, sentences: Iterable[str], sample_count: int, seed: int
) -> Iterator[Result]:
    """Draws boxes for each sentence.

    Args:
      model: The trained networks.
      sentences: They are read lazily.
      sample_count: Above 1, each result also has that many "samples".
      seed: The same seed always gives the same layouts for a sentence.

    Yields:
      The "sentence", its "boxes", "form", "unchecked" and "relations"; or no boxes and a "reason".
    """
    nouns = model.assets.vocabulary.nouns
    # "Man" is a noun of the model, but its category in a drawing is `person`.
    matcher = NounMatcher(noun for noun in nouns if find_hypernym(noun) not in nouns)
    for chunk in iter_chunks(sentences, CHUNK_SIZE):
        parses = [_parse_sentence(sentence, matcher) for sentence in chunk]
        instances = (parse[1] for parse in parses if not isinstance(parse, str))
        model.embeddings.index_nouns(_get_noun(phrase) for i in instances for phrase in i.objects)
        for sentence, parse in zip(chunk, parses, strict=True):
            try:
                if isinstance(parse, str):
                    raise UnanswerableError(parse)
                yield {"sentence": sentence} | _draw_reading(model, *parse, sample_count, seed)
            except UnanswerableError as error:
                yield {"sentence": sentence, "boxes": [], "reason": str(error)}


def _parse_sentence(sentence: str, matcher: NounMatcher) -> tuple[Interpretation, Instance] | str:
    """Returns the most likely reading and its instance, or the reason why there is none."""
    try:
        reading = next(iter_interpretations(sentence, matcher, skip_scenery=False))
        instance = instantiate_formula(reading)
    except UnanswerableError as error:
        return str(error)
    return (reading, instance) if instance.objects else "it requires no object"


def _get_noun(phrase: NounPhrase) -> str:
    return phrase.categories[0] if phrase.categories else phrase.lemma


def _draw_reading(
    model: PairModel, reading: Interpretation, instance: Instance, sample_count: int, seed: int
) -> Result:
    sampler = LayoutSampler(model, list(map(_get_noun, instance.objects)), instance.literals)
    untrained = [
        relation.predicate
        for relation, _ in logic.iter_relations(reading.formula)
        if len(relation.landmarks) == 1
        and relation.predicate not in (*model.predicates, logic.DISTINCT)
    ]
    formula = _assume_predicates(reading.formula, frozenset(untrained), True)
    rng = np.random.default_rng(seed)

    def sample_verified_layout(is_typical: bool) -> list[Result]:
        for attempt in range(MAX_ATTEMPTS):
            layout = sampler.sample_layout(rng, is_typical=is_typical, attempt=attempt)
            boxes = np.floor(layout * 10**DECIMALS) / 10**DECIMALS  # stays within the square
            if _evaluate_layout(model, formula, reading, instance, boxes) > 0.5:
                return [
                    {
                        "name": phrase.name,
                        "box": box,
                        "category": next(iter(phrase.categories), None),
                    }
                    for phrase, box in zip(instance.objects, boxes.tolist(), strict=True)
                ]
        raise UnanswerableError("no layout was found that satisfies it; it may be a contradiction")

    layouts = [sample_verified_layout(is_typical=index == 0) for index in range(sample_count)]
    unchecked = [*reading.unchecked, *reading.unknown, *untrained]
    result = {
        "boxes": layouts[0],
        "form": logic.format_formula(reading.formula, reading.noun_phrases),
        "unchecked": [word for word in dict.fromkeys(unchecked) if word != logic.UNKNOWN_PREDICATE],
        "relations": [description for _, description in checking.describe_relations(reading)],
    }
    return result | {"samples": layouts} if sample_count > 1 else result


def _assume_predicates(formula: Formula, predicates: frozenset[str], is_positive: bool) -> Formula:
    """Replaces each atom with one of `predicates` by the truth value that the formula needs."""
    rewrite = functools.partial(_assume_predicates, predicates=predicates, is_positive=is_positive)
    match formula:
        case Relation(predicate) if predicate in predicates:
            return logic.TRUE if is_positive else logic.Not(logic.TRUE)
        case logic.Not(operand):
            return logic.Not(rewrite(operand, is_positive=not is_positive))
        case And(operands) | logic.Or(operands):
            return type(formula)(tuple(map(rewrite, operands)))
        case logic.ForAll(variable, restriction, body):
            return logic.ForAll(variable, rewrite(restriction), rewrite(body))
        case logic.Exists(body=body) | logic.Count(body=body):
            return dataclasses.replace(formula, body=rewrite(body))
    return formula


def _evaluate_layout(
    model: PairModel,
    formula: Formula,
    reading: Interpretation,
    instance: Instance,
    boxes: np.ndarray,
) -> float:
    """Evaluates the formula as `check` does, except that attributes such as colours are known."""
    noun_indices = np.array(model.embeddings.index_nouns(map(_get_noun, instance.objects)))
    candidates = {}
    for variable, phrase in reading.noun_phrases.items():
        (indices,) = np.nonzero(list(map(phrase.subsumes, instance.objects)))
        candidates[variable] = Candidates(indices, noun_indices[indices], boxes[indices])
    tables = AtomTables(model)
    tables.add_formula(formula, candidates)
    tables.classify_pairs()
    return checking.compute_probability(formula, candidates, tables)
