"""A list of a labeller's errors, each formatted in its sentence."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from situated_jax.errors import InputError
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import frames
from situated_jax.sprl.corpora.frames import Frame
from situated_jax.sprl.evaluation import pairing
from situated_jax.sprl.evaluation.matching import (
    SCORED_MOTION_ROLES,
    get_matcher,
    match_items,
    normalize_relation,
)
from situated_jax.sprl.evaluation.pairing import Corpus, Pair
from situated_jax.sprl.preprocessing import syntax
from situated_jax.sprl.preprocessing.sentences import split_sentences
from situated_jax.sprl.relations import ROLES, Motion, Relation, is_overlapping

NO_FRAME = "nothing"


class _Error(NamedTuple):
    name: str
    predicted: Frame | None
    gold: Frame | None


def list_errors(gold: Corpus, predicted: Corpus, matching: str = "overlap") -> pd.DataFrame:
    """Lists the differences between two sets of labels for the same texts.

    Args:
      gold: The gold labels: paths, a DataFrame of the flat table, or annotations.
      predicted: The predicted labels, in any of those forms.
      matching: "head", "exact" or "overlap".

    Returns:
      A row per error: its `document`, its text's number as `item`, the `error`, and under `gold`
      and `predicted` the sentence with each role in brackets.
    """
    rules = pairing.parse_rules(matching)
    if len(rules) != 1:
        raise InputError("--errors takes one --matching")
    predictions, references = pairing.read_aligned(gold, predicted)
    texts = (line.text for line in references)
    parses = syntax.parse(texts) if rules == ["head"] else itertools.repeat([])
    rows = []
    lines = zip(predictions, references, parses, strict=False)
    for item, (prediction, reference, words) in enumerate(lines, start=1):
        errors = itertools.chain(
            _find_relation_errors(prediction, reference, rules[0], words),
            _find_motion_errors(prediction, reference),
        )
        for name, *sides in errors:
            predicted_text, gold_text = (_format_frame(reference.text, frame) for frame in sides)
            rows.append((reference.document, item, name, gold_text, predicted_text))
    return pd.DataFrame(rows, columns=["document", "item", "error", "gold", "predicted"])


def _find_relation_errors(
    predicted: Annotation, gold: Annotation, rule: str, words: syntax.Parse
) -> Iterator[_Error]:
    has_measures = Layer.MEASURES in gold.complete & predicted.complete
    roles, is_match = [*ROLES, "measure"] if has_measures else ROLES, get_matcher(rule)

    def list_differences(*relations: Relation) -> list[str]:
        first, second = (normalize_relation(relation, rule, words) for relation in relations)
        names = [
            role for role in roles if not is_match([getattr(first, role)], [getattr(second, role)])
        ]
        for field, name in (("negated", "denial"), ("type", "type")):
            if len({getattr(first, field), getattr(second, field)} - {None}) > 1:
                names.append(name)
        return names

    for pair in _merge_near_misses(pairing.pair_triplets(predicted, gold, rule, words)):
        sides = (relation and frames.from_relation(relation) for relation in pair)
        if not (pair.predicted and pair.gold):
            yield _Error("missed relation" if pair.gold else "spurious relation", *sides)
        elif differences := list_differences(pair.predicted, pair.gold):
            yield _Error(f"wrong {' and '.join(differences)}", *sides)


def _merge_near_misses(pairs: Sequence[Pair]) -> list[Pair]:
    """Pairs a missed and a spurious triplet that share an indicator, as they are one error."""
    spurious = [pair.predicted for pair in pairs if pair.predicted and not pair.gold]
    missed = [pair.gold for pair in pairs if pair.gold and not pair.predicted]
    matches = match_items(
        [[triplet.indicator] for triplet in spurious], [[triplet.indicator] for triplet in missed]
    )
    unmatched = dict(enumerate(missed))
    merged = [pair for pair in pairs if all(pair)]
    merged += [
        Pair(triplet, unmatched.pop(matches[index]) if index in matches else None)
        for index, triplet in enumerate(spurious)
    ]
    merged += [Pair(None, triplet) for triplet in unmatched.values()]
    return sorted(merged, key=lambda pair: next(item.indicator or (0, 0) for item in pair if item))


def _find_motion_errors(predicted: Annotation, gold: Annotation) -> Iterator[_Error]:
    """Compares the roles in `SCORED_MOTION_ROLES`, by overlap."""
    if Layer.MOTIONS not in predicted.complete & gold.complete:
        return
    unmatched = list(gold.motions)
    for motion in predicted.motions:
        candidates = (other for other in unmatched if is_overlapping(other.trigger, motion.trigger))
        if (reference := next(candidates, None)) is None:
            yield _Error("spurious motion", frames.from_motion(motion), None)
            continue
        unmatched.remove(reference)
        if roles := [
            role for role in SCORED_MOTION_ROLES if _is_different(motion, reference, role)
        ]:
            sides = frames.from_motion(motion), frames.from_motion(reference)
            yield _Error(f"wrong {' and '.join(roles)}", *sides)
    yield from (_Error("missed motion", None, frames.from_motion(motion)) for motion in unmatched)


def _is_different(predicted: Motion, gold: Motion, role: str) -> bool:
    first, second = ([[span] for span in getattr(motion, role)] for motion in (predicted, gold))
    return not len(match_items(first, second)) == len(first) == len(second)


def _format_frame(text: str, frame: Frame | None) -> str:
    """Returns, for example, "[Bo: trajector] is not [in: indicator] [Oslo: landmark] (negated)"."""
    if frame is None:
        return NO_FRAME
    insertions: dict[int, str] = collections.defaultdict(str)
    for role, (start, end) in frame.role_spans:
        insertions[start] += "["
        insertions[end] = f": {role}]" + insertions[end]
    sentence_starts = [start for start, _ in split_sentences(text)]
    first = max((start for start in sentence_starts if start <= min(insertions)), default=0)
    stop = min((start for start in sentence_starts if start >= max(insertions)), default=len(text))
    bracketed = "".join(insertions[index] + text[index] for index in range(first, stop))
    attributes = ", ".join(filter(None, ["negated" if frame.negated else None, frame.type]))
    return " ".join((bracketed + insertions[stop]).split()) + (attributes and f" ({attributes})")
