"""Precision, recall and F1 of a corpus of predictions, or of a run."""

import collections
import itertools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from situated_jax.errors import InputError
from situated_jax.runs.learner import Outcome, Scores
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.config import GROUPINGS, MATCHINGS
from situated_jax.sprl.corpora import reader
from situated_jax.sprl.evaluation import matching, pairing
from situated_jax.sprl.evaluation.matching import ITEMS, METRICS, Counts, compute_metrics
from situated_jax.sprl.evaluation.pairing import Corpus
from situated_jax.sprl.preprocessing import markup, syntax
from situated_jax.sprl.relations import Relation, Sentence

log = logging.getLogger(__name__)

type Parses = Sequence[syntax.Parse] | None
type Totals = dict[str, np.ndarray]  # the matched, predicted and gold counts, by item


def score(
    gold: Corpus, predicted: Corpus, matchings: Sequence[str] = MATCHINGS, *, by: str | None = None
) -> pd.DataFrame:
    """Scores one corpus against another that has the same texts in the same order.

    Args:
      gold: The gold labels: paths, a DataFrame of the flat table, or annotations.
      predicted: The predicted labels, in any of those forms.
      matchings: The matching rules, from "head", "exact" and "overlap".
      by: "indicator", "document" or a field of the gold records, to score triplets by group.

    Returns:
      Precision, recall and F1 for each rule, and each role and triplets or each group. Without
      `by`, there are also rows for whichever of negation, measures, motions and prepositions the
      gold corpus labels.
    """
    rules = pairing.parse_rules(matchings)
    predictions, references = pairing.read_aligned(gold, predicted)
    if by is not None:
        return _score_groups(by, predictions, references, rules)
    rows = []
    triplets, sentences = _extract_triplets(predictions, references)
    if sentences:
        counts = _count_by_rule(triplets, sentences, _parse_for_rules(rules, sentences))
        for rule in (rule for rule in rules if rule in counts):
            by_item = zip(ITEMS, compute_metrics(counts[rule].sum(axis=0)), strict=True)
            rows += [(rule, item, *values) for item, values in by_item]
    if "overlap" in rules:
        totals = _count_attributes(predictions, references)
        totals |= _count_motions_and_prepositions(predictions, references)
        rows += [("overlap", item, *compute_metrics(total)) for item, total in totals.items()]
    return pd.DataFrame(rows, columns=["matching", "item", *METRICS])


def _score_groups(
    by: str, predicted: Sequence[Annotation], gold: Sequence[Annotation], rules: Sequence[str]
) -> pd.DataFrame:
    """Scores triplets by group. Indicators are sorted by frequency, other groups by position."""
    valid_names = dict.fromkeys([*GROUPINGS, *(name for line in gold for name in line.fields)])
    if by not in valid_names:
        raise InputError(f"--by={by}: choose from {', '.join(valid_names):.200}")
    parses = _parse_for_rules(rules, gold)
    rows = []
    for rule in (rule for rule in rules if parses or rule != "head"):
        totals: Totals = collections.defaultdict(lambda: np.zeros(3, int))
        lines = zip(predicted, gold, parses or itertools.repeat([]), strict=False)
        for prediction, reference, words in lines:
            for pair in pairing.pair_triplets(prediction, reference, rule, words):
                counts = all(pair), bool(pair.predicted), bool(pair.gold)
                totals[_get_group(by, reference, pair)] += counts
        order = sorted(totals, key=lambda group: -totals[group][2]) if by == "indicator" else totals
        for group in order:
            _, predicted_count, gold_count = totals[group]
            rows.append((rule, group, gold_count, predicted_count, *compute_metrics(totals[group])))
    return pd.DataFrame(rows, columns=["matching", by, "gold", "predicted", *METRICS])


def _get_group(by: str, line: Annotation, pair: pairing.Pair) -> str:
    """Returns a pair's group. A matched pair counts under the text of its gold indicator."""
    if by == "indicator":
        indicator = next(triplet.indicator for triplet in (pair.gold, pair.predicted) if triplet)
        assert indicator is not None
        return " ".join(markup.PlainText(line.text[slice(*indicator)]).text.lower().split())
    return line.document if by == "document" else str(line.fields.get(by, ""))


def _extract_triplets(
    predicted: Sequence[Annotation], gold: Sequence[Annotation]
) -> tuple[list[Sequence[Relation]], list[Sentence]]:
    """Returns the predicted and gold triplets of the lines whose gold relations are complete."""
    is_complete = [Layer.RELATIONS in line.complete for line in gold]
    sentences = reader.extract_triplets(list(itertools.compress(gold, is_complete)))
    return [line.triplets for line in itertools.compress(predicted, is_complete)], sentences


def _count_attributes(predicted: Sequence[Annotation], gold: Sequence[Annotation]) -> Totals:
    counters = {"denial": matching.count_negations, "measure": matching.count_measures}
    return _sum_counts(
        {item: list(map(count, predicted, gold, strict=True)) for item, count in counters.items()}
    )


def _count_motions_and_prepositions(
    predicted: Sequence[Annotation], gold: Sequence[Annotation]
) -> Totals:
    pairs = list(zip(predicted, gold, strict=True))
    motions = [
        matching.count_motions(prediction.motions, reference.motions)
        for prediction, reference in pairs
        if Layer.MOTIONS in prediction.complete & reference.complete
    ]
    prepositions = [
        matching.count_prepositions(prediction, reference.senses)
        for prediction, reference in pairs
        if reference.senses
    ]
    return _sum_counts({"motion": motions, "preposition": prepositions})


def _sum_counts(counts: dict[str, list[np.ndarray]]) -> Totals:
    """Sums over lines. Items with no gold instance are omitted, as their F1 would always be 0."""
    totals = {item: np.sum(by_line, axis=0) for item, by_line in counts.items() if by_line}
    return {item: total for item, total in totals.items() if total[-1]}


def _parse_for_rules(rules: Sequence[str], lines: Sequence[Sentence | Annotation]) -> Parses:
    if "head" not in rules:
        return None
    return list(syntax.parse(line.text for line in lines)) if len(rules) == 1 else try_parse(lines)


def try_parse(lines: Sequence[Sentence | Annotation]) -> list[syntax.Parse] | None:
    """Returns the parses for head matching, or logs a warning and returns None if spaCy fails."""
    try:
        return list(syntax.parse(line.text for line in lines))
    except InputError as error:
        log.warning("Head matching is skipped: %s", error)
        return None


def _count_by_rule(
    predicted: Sequence[Sequence[Relation]], gold: Sequence[Any], parses: Parses
) -> dict[str, Counts]:
    lines = list(zip(predicted, gold, parses or [[]] * len(gold), strict=True))
    return {
        rule: np.array(
            [
                matching.count_triplets(triplets, reference.relations, rule, words)
                for triplets, reference, words in lines
            ]
        )
        for rule in MATCHINGS
        if parses or rule != "head"
    }


def score_triplets(
    predicted: Sequence[Sequence[Relation]], gold: Sequence[Any], parses: Parses
) -> Outcome:
    """Scores a run's triplets.

    Args:
      predicted: Each line's predicted triplets.
      gold: Lines whose `relations` are the gold triplets.
      parses: The lines' parses, or None to skip head matching.

    Returns:
      The result of `build_outcome`, with the accuracy of type and negation over the triplets that
      overlap a gold one, where both state them.
    """
    scores, details = build_outcome(_count_by_rule(predicted, gold, parses))
    matched_pairs = [
        pair
        for triplets, line in zip(predicted, gold, strict=True)
        for pair in itertools.product(triplets, line.relations)
        if matching.is_overlap_match(pair[0].spans, pair[1].spans)
    ]
    for field, metric in (("type", "type_accuracy"), ("negated", "denial_accuracy")):
        values = [[getattr(triplet, field) for triplet in pair] for pair in matched_pairs]
        if agreements := [pair[0] == pair[1] for pair in values if None not in pair]:
            scores[metric] = np.mean(agreements)
    return Outcome(scores, details)


def score_annotations(predicted: Sequence[Annotation], gold: Sequence[Annotation]) -> Outcome:
    """Extends `score_triplets` with motions, prepositions and calibration, if `gold` has them."""
    scores: Scores = {}
    details = None
    triplets, sentences = _extract_triplets(predicted, gold)
    if sentences:
        scores, details = score_triplets(triplets, sentences, try_parse(sentences))
        confidences, is_correct = matching.evaluate_confidences(predicted, gold)
        if any(confidences):
            scores["calibration_error"] = matching.compute_calibration_error(
                confidences, is_correct
            )
    for item, total in _count_motions_and_prepositions(predicted, gold).items():
        scores |= _build_scores("overlap", item, total)
    return Outcome(scores, details)


def build_outcome(counts: dict[str, Counts]) -> Outcome:
    """Returns the metrics of each rule's `counts`. The head counts are kept for the bootstrap."""
    scores: Scores = {}
    for rule, by_sentence in counts.items():
        # The role model has no counts for the last item, triplets.
        for item, total in zip(ITEMS, by_sentence.sum(axis=0), strict=False):
            scores |= _build_scores(rule, item, total)
    return Outcome(scores, counts["head"].tolist() if "head" in counts else None)


def _build_scores(rule: str, item: str, total: np.ndarray) -> Scores:
    by_metric = zip(METRICS, compute_metrics(total), strict=True)
    return {f"{rule}_{item}_{metric}": value for metric, value in by_metric}
