"""python experiments/sprl/scores.py [LABELLER | WORKDIR] [--schemes]

Prints the model card's figures for a labeller: by default the bundled one. With --schemes, it also
scores each XML corpus under that corpus's own annotation scheme. The sentences in phenomena/ are
model-written and model-labelled, and are in no training set.
"""

import sys
from pathlib import Path

import corpora
import numpy as np
import pandas as pd

from situated_jax import sprl
from situated_jax.sprl.annotations import SCHEMES, Layer
from situated_jax.sprl.evaluation import matching
from situated_jax.sprl.relations import is_overlapping

PHENOMENA = Path(__file__).parent / "phenomena"


def count_located_roles(predicted: sprl.Annotation, gold: sprl.Annotation) -> list[int]:
    """Counts the gold movers, sources and goals that any predicted role overlaps, in any frame."""
    spans = [span for relation in predicted.relations for span in relation.spans[1:] if span]
    spans += [
        span for motion in predicted.motions for role, span in motion.fillers if role != "signals"
    ]
    expected = [
        span
        for motion in gold.motions
        for role, span in motion.fillers
        if role in matching.SCORED_MOTION_ROLES
    ]
    matched = sum(any(is_overlapping(span, other) for other in spans) for span in expected)
    return [matched, matched, len(expected)]


def compute_scores(predicted: list[sprl.Annotation], gold: list[sprl.Annotation]) -> dict:
    """Returns precision, recall and F1 by overlap, for each item that `gold` labels."""
    table = sprl.score(gold, predicted, "overlap").set_index("item")[list(matching.METRICS)]
    rows = {
        item: row.tolist() for item, row in table.iterrows() if item not in sprl.Relation._fields
    }
    if gold[0].complete == Layer.MOTIONS:
        counts = np.sum(list(map(count_located_roles, predicted, gold, strict=True)), axis=0)
        rows["motion, in any role"] = [np.nan, matching.compute_metrics(counts)[1], np.nan]
    return rows


def print_corpus_scores(labeller: sprl.Labeller, test_sets: dict) -> None:
    rows, confidences, is_correct = {}, [], []
    for name, gold in test_sets.items():
        predicted = list(labeller.annotate(line.text for line in gold))
        rows |= {f"{name}, {item}": row for item, row in compute_scores(predicted, gold).items()}
        set_confidences, set_is_correct = matching.evaluate_confidences(predicted, gold)
        confidences += set_confidences
        is_correct += set_is_correct
    print(pd.DataFrame(rows, matching.METRICS).T.to_markdown(floatfmt=".3f"))
    if any(confidences):  # the structured model has none
        error = matching.compute_calibration_error(confidences, is_correct)
        print(f"Calibration error over {len(confidences)} triplets: {error:.3f}")


def has_correct_negation(predicted: sprl.Annotation, gold: sprl.Annotation) -> bool:
    """Returns whether the one gold relation is found, with the correct `negated`."""
    (expected,) = gold.relations
    matches = [
        relation
        for relation in predicted.relations
        if matching.is_overlap_match(relation.spans, expected.spans)
    ]
    return bool(matches) and all(bool(match.negated) == expected.negated for match in matches)


def is_exact_match(predicted: sprl.Annotation, gold: sprl.Annotation) -> bool:
    """Returns whether both have exactly the same spans in their relations and motions."""

    def collect_spans(line: sprl.Annotation) -> tuple[set, set]:
        relations = {(*relation.spans, relation.measure) for relation in line.relations}
        return relations, {motion._replace(negated=None) for motion in line.motions}

    return collect_spans(predicted) == collect_spans(gold)


def print_phenomenon_scores(labeller: sprl.Labeller) -> None:
    for path in sorted(PHENOMENA.glob("*.jsonl")):
        gold = sprl.read_annotations(path)
        is_correct = has_correct_negation if path.stem == "negation" else is_exact_match
        predicted = labeller.annotate(line.text for line in gold)
        print(f"{path.stem}: {sum(map(is_correct, predicted, gold, strict=True))} of {len(gold)}")


def main(*arguments: str) -> None:
    source = next((argument for argument in arguments if argument != "--schemes"), "shipped")
    load_arguments = {"workdir" if Path(source).is_dir() else "labeller": source}
    labeller, test_sets = sprl.load(**load_arguments), corpora.read_test_sets()
    print_corpus_scores(labeller, test_sets)
    print_phenomenon_scores(labeller)
    for name, gold in test_sets.items():
        if "--schemes" in arguments and name.lower() in SCHEMES:
            print(f"\n--scheme={name.lower()}")
            print_corpus_scores(sprl.load(**load_arguments, scheme=name.lower()), {name: gold})


if __name__ == "__main__":
    main(*sys.argv[1:])
