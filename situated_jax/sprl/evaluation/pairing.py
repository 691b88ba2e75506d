"""Alignment of predictions with gold labels: text by text, and triplet by triplet."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from situated_jax.errors import InputError
from situated_jax.io.sources import get_source_name, is_dataframe
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.config import MATCHINGS
from situated_jax.sprl.corpora import reader
from situated_jax.sprl.documents import Labelled
from situated_jax.sprl.evaluation import matching
from situated_jax.sprl.preprocessing import markup, syntax
from situated_jax.sprl.relations import Relation

type Corpus = reader.Paths | Labelled | Iterable[Annotation]


class Pair(NamedTuple):
    """Two matched triplets, or an unmatched one with None."""

    predicted: Relation | None
    gold: Relation | None


def parse_rules(raw_rules: Any) -> list[str]:
    """Validates one matching rule or several, and returns them as a list."""
    rules = list(raw_rules) if isinstance(raw_rules, list | tuple) else [str(raw_rules)]
    if not all(rule in MATCHINGS for rule in rules):
        raise InputError(
            f"--matching={','.join(map(str, rules))}: choose from {', '.join(MATCHINGS)}"
        )
    return rules


def read_aligned(gold: Corpus, predicted: Corpus) -> tuple[list[Annotation], list[Annotation]]:
    """Returns the predicted and the gold lines, with all spans as offsets into the gold texts.

    Corresponding texts may differ only in white space and emphasis.
    """
    references, gold_name = _read_corpus(gold, "--gold")
    predictions, name = _read_corpus(predicted, "--predicted")
    if len(predictions) != len(references):
        raise InputError(
            f"{name}: has {len(predictions)} lines of text, and {gold_name} has {len(references)}"
        )
    aligned = []
    for number, (prediction, reference) in enumerate(zip(predictions, references, strict=True), 1):
        if not (line := markup.align(prediction, reference.text)):
            texts = f"is {prediction.text[:60]!r}, but in {gold_name} {reference.text[:60]!r}"
            raise InputError(f"{name}: text {number} {texts}")
        aligned.append(line)
    return aligned, references


def _read_corpus(corpus: Any, flag: str) -> tuple[list[Annotation], str]:
    """Returns the non-empty lines, and the corpus's name for error messages."""
    if isinstance(corpus, Labelled):
        corpus = corpus.annotations()
    if isinstance(corpus, Iterable) and not (isinstance(corpus, str) or is_dataframe(corpus)):
        corpus = list(corpus)
        if all(isinstance(line, Annotation) for line in corpus):
            return [line for line in corpus if line.text.strip()], flag
    return reader.read_annotations(corpus), get_source_name(corpus)


def pair_triplets(
    predicted: Annotation, gold: Annotation, rule: str, words: syntax.Parse
) -> list[Pair]:
    """Matches one text's triplets, as `matching.count_triplets` does.

    Args:
      predicted: The predicted labels.
      gold: The gold labels.
      rule: "head", "exact" or "overlap".
      words: The text's parse, which only the rule "head" reads.

    Returns:
      A pair for each distinct prediction, and then one for each missed gold triplet.
    """
    if Layer.RELATIONS not in gold.complete:
        return []
    predictions, references = (
        {matching.normalize_relation(item, rule, words).spans: item for item in line.triplets}
        for line in (predicted, gold)
    )
    matches = matching.match_items(predictions, references, matching.get_matcher(rule))
    unmatched = dict(enumerate(references.values()))
    pairs = [
        Pair(triplet, unmatched.pop(matches[index]) if index in matches else None)
        for index, triplet in enumerate(predictions.values())
    ]
    return pairs + [Pair(None, triplet) for triplet in unmatched.values()]
