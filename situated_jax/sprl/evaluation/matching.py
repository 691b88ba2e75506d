"""Matching of predicted labels to gold labels, and metrics from the resulting counts."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy.optimize import linear_sum_assignment

from situated_jax.sprl.annotations import Annotation, Layer, Sense
from situated_jax.sprl.preprocessing import syntax
from situated_jax.sprl.relations import ROLES, Motion, Relation, Span, is_overlapping

ITEMS = (*ROLES, "triplet")
METRICS = ("precision", "recall", "f1")
SCORED_MOTION_ROLES = ("mover", "source", "goal")
CALIBRATION_BINS = 10

type Counts = Int[np.ndarray, "*sentences items 3"]  # matched, predicted, gold
type Spans = Sequence[Span | None]
type Matcher = Callable[[Spans, Spans], bool]


def is_overlap_match(predicted: Spans, gold: Spans) -> bool:
    """Returns whether each span overlaps its counterpart. None matches only None."""
    return all(
        is_overlapping(first, second) if first and second else first == second
        for first, second in zip(predicted, gold, strict=True)
    )


def get_matcher(rule: str) -> Matcher:
    """Returns the test of `rule` on the spans of two results of `normalize_relation`."""
    return is_overlap_match if rule == "overlap" else operator.eq


def normalize_relation(relation: Relation, rule: str, words: syntax.Parse) -> Relation:
    """Prepares a relation for comparison.

    Args:
      relation: A predicted or gold relation.
      rule: "head", "exact" or "overlap".
      words: The text's parse, which only the rule "head" reads.

    Returns:
      For "head", the relation with each span reduced to its head word; otherwise `relation`.
    """
    if rule != "head":
        return relation
    return relation.map_spans(lambda span: words[syntax.find_head(words, span)].span)


def match_items(
    predicted: Collection[Spans], gold: Collection[Spans], is_match: Matcher = is_overlap_match
) -> dict[int, int]:
    """Finds a maximum one-to-one matching.

    Args:
      predicted: The predicted items.
      gold: The gold items.
      is_match: Whether two items may be matched.

    Returns:
      The index of the gold item of each matched prediction, by the prediction's index.
    """
    pair_results = [
        is_match(prediction, reference) for prediction in predicted for reference in gold
    ]
    matches = np.array(pair_results, bool).reshape(len(predicted), len(gold))
    rows, columns = linear_sum_assignment(matches, maximize=True)
    is_pair = matches[rows, columns]
    return dict(zip(rows[is_pair].tolist(), columns[is_pair].tolist(), strict=True))


def _count_matches(
    predicted: Collection[Spans], gold: Collection[Spans], is_match: Matcher = is_overlap_match
) -> list[int]:
    return [len(match_items(predicted, gold, is_match)), len(predicted), len(gold)]


def count_triplets(
    predicted: Sequence[Relation], gold: Sequence[Relation], rule: str, words: syntax.Parse
) -> Counts:
    """Counts the distinct roles and triplets of one text.

    Args:
      predicted: The predicted triplets.
      gold: The gold triplets.
      rule: "head", "exact" or "overlap".
      words: The text's parse, which only the rule "head" reads.

    Returns:
      The matched, predicted and gold counts of each of `ITEMS`.
    """

    def list_items(relations: Sequence[Relation]) -> list[Collection[Spans]]:
        triplets = {normalize_relation(relation, rule, words).spans for relation in relations}
        roles = [
            {(spans[role],) for spans in triplets if spans[role]} for role in range(len(ROLES))
        ]
        return [*roles, triplets]

    item_pairs = zip(list_items(predicted), list_items(gold), strict=True)
    return np.array([_count_matches(*pair, get_matcher(rule)) for pair in item_pairs])


def count_motions(predicted: Sequence[Motion], gold: Sequence[Motion]) -> Int[np.ndarray, "3"]:
    """Counts one text's (trigger, role, filler) items in `SCORED_MOTION_ROLES`, by overlap."""

    def list_items(motions: Sequence[Motion], role: str) -> set[Spans]:
        return {(motion.trigger, span) for motion in motions for span in getattr(motion, role)}

    counts = [
        _count_matches(list_items(predicted, role), list_items(gold, role))
        for role in SCORED_MOTION_ROLES
    ]
    return np.sum(counts, axis=0)


def count_negations(predicted: Annotation, gold: Annotation) -> Int[np.ndarray, "3"]:
    """Counts one text's negated triplets, by overlap."""

    def list_items(line: Annotation) -> set[Spans]:
        return {triplet.spans for triplet in line.triplets if triplet.negated}

    return np.array(_count_matches(list_items(predicted), list_items(gold)))


def count_measures(predicted: Annotation, gold: Annotation) -> Int[np.ndarray, "3"]:
    """Counts one text's (indicator, measure) pairs, by overlap."""

    def list_items(line: Annotation) -> set[Spans]:
        return {
            (triplet.indicator, triplet.measure) for triplet in line.triplets if triplet.measure
        }

    return np.array(_count_matches(list_items(predicted), list_items(gold)))


def count_prepositions(predicted: Annotation, gold: Sequence[Sense]) -> Int[np.ndarray, "3"]:
    """Counts one text's spatial prepositions. A predicted one overlaps an indicator or signal."""
    spans = [relation.indicator for relation in predicted.relations if relation.indicator]
    spans += [span for motion in predicted.motions for span in motion.signals]
    is_predicted = np.array(
        [any(is_overlapping(sense.span, span) for span in spans) for sense in gold]
    )
    is_spatial = np.array([sense.is_spatial for sense in gold])
    return np.array([(is_predicted & is_spatial).sum(), is_predicted.sum(), is_spatial.sum()])


def evaluate_confidences(
    predicted: Sequence[Annotation], gold: Sequence[Annotation], *, skip_undecided: bool = False
) -> tuple[list[float], list[bool]]:
    """Pairs the confidence of each predicted triplet with its correctness, by overlap.

    Args:
      predicted: The predictions.
      gold: The gold labels of the same texts. Texts with incomplete relations are skipped.
      skip_undecided: Whether to skip an unmatched triplet whose indicator is `undecided`.

    Returns:
      The confidences, and whether each triplet is matched.
    """
    confidences, is_correct = [], []
    for prediction, reference in zip(predicted, gold, strict=True):
        if Layer.RELATIONS not in reference.complete:
            continue
        gold_spans = {triplet.spans for triplet in reference.triplets}
        matches = match_items([triplet.spans for triplet in prediction.triplets], gold_spans)
        for index, triplet in enumerate(prediction.triplets):
            is_undecided = any(
                is_overlap_match([triplet.indicator], [span]) for span in reference.undecided
            )
            if index in matches or not (skip_undecided and is_undecided):
                confidences.append(triplet.confidence or 0.0)
                is_correct.append(index in matches)
    return confidences, is_correct


def compute_calibration_error(confidences: Sequence[float], is_correct: Sequence[bool]) -> float:
    """Returns the expected calibration error, over `CALIBRATION_BINS` bins of equal width."""
    bins = np.minimum(np.multiply(confidences, CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    differences = np.bincount(bins, weights=np.subtract(confidences, is_correct))
    return float(abs(differences).sum() / len(confidences))


def compute_metrics(counts: Any) -> np.ndarray:
    """Maps a last axis of (matched, predicted, gold) counts to (precision, recall, F1)."""
    matched, predicted, gold = np.moveaxis(counts, -1, 0)
    denominators = np.stack([predicted, gold, (predicted + gold) / 2], axis=-1)
    return matched[..., None] / np.where(denominators > 0, denominators, 1)
