"""A model's test scores, and the baseline of one threshold rule per relation."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from situated_jax.layout import checking, geometry, logic, vrd
from situated_jax.layout.data import Corpus, LabelledStatement
from situated_jax.layout.examples import Example, add_equivalents
from situated_jax.layout.pairs import BATCH_SIZE, PairModel
from situated_jax.nn.batches import apply_in_batches
from situated_jax.sprl.predicates import OTHER_GROUP, get_predicate

DENSITY_METRICS = ("log density, statements", "log density, captions")
VRD_METRICS = ("depth order", "occlusion", "occlusion F1")

_compute_features = jax.jit(jax.vmap(lambda boxes: geometry.compute_pair_features(*boxes)))


class Rule(NamedTuple):
    """A threshold on one of `geometry.compute_pair_features`."""

    feature_index: int
    threshold: float
    is_true_above: bool


def score_model(model: PairModel, corpus: Corpus) -> dict[str, float]:
    """Scores a model on the test sets.

    Args:
      model: The trained networks.
      corpus: The data.

    Returns:
      The accuracies, in which a null is incorrect, and the mean log densities of true pairs.
    """
    predictions = (None if p is None else p > 0.5 for p in _check_test(model, corpus))
    scores = _compute_accuracies(corpus.test, predictions)
    true_pairs = [pair for row in corpus.test for pair in row.extract_examples() if pair.label]
    for name, pairs in zip(DENSITY_METRICS, (true_pairs, corpus.test_captions), strict=True):
        if pairs := [pair for pair in pairs if pair.triplet.predicate in model.predicates]:
            scores[name] = float(model.compute_log_densities(*_to_arrays(model, pairs)).mean())
    if corpus.test_rated_pairs:
        test_sets = _build_vrd_sets(corpus.test_rated_pairs)
        outputs = [
            model.classify_pairs(*_to_arrays(model, examples)) > 0.5 for examples in test_sets
        ]
        scores |= _score_vrd(test_sets, outputs)
    return scores


def count_test_rows(model: PairModel, corpus: Corpus) -> dict[str, int]:
    """Counts the test sets' rows.

    Args:
      model: The trained networks.
      corpus: The data.

    Returns:
      The non-zero sizes of the test sets and of each group of relations.
    """
    sizes = {
        "test statements": len(corpus.test),
        "test statements with a null result": _check_test(model, corpus).count(None),
        "test pairs from captions": len(corpus.test_captions),
        "test pairs from 2.5VRD": len(corpus.test_rated_pairs),
    }
    return collections.Counter(map(_get_group, corpus.test)) | collections.Counter(sizes)


def score_rules(corpus: Corpus) -> dict[str, float]:
    """Fits and scores the rule baseline. A relation without a rule is predicted true.

    Args:
      corpus: The data.

    Returns:
      The accuracies of `score_model`.
    """
    rules = fit_rules(add_equivalents(corpus.statements))
    # Taken as true, a statement gives the label that it requires of each of its pairs.
    requirements = [row._replace(label=True).extract_examples() for row in corpus.test]
    outputs = iter(_apply_rules(rules, [pair for pairs in requirements for pair in pairs]))
    predictions = [all([next(outputs) == pair.label for pair in pairs]) for pairs in requirements]  # noqa: C419
    scores = _compute_accuracies(corpus.test, predictions)
    if corpus.test_rated_pairs:
        test_sets = _build_vrd_sets(corpus.test_rated_pairs)
        rules = fit_rules([pair for pairs in _build_vrd_sets(corpus.rated_pairs) for pair in pairs])
        scores |= _score_vrd(test_sets, [_apply_rules(rules, examples) for examples in test_sets])
    return scores


def fit_rules(examples: Sequence[Example]) -> dict[str, Rule]:
    """Fits a decision stump for each predicate.

    Args:
      examples: The training examples.

    Returns:
      The most accurate threshold on one feature, by predicate.
    """
    features = _extract_features(examples)
    predicates = np.array([example.triplet.predicate for example in examples])
    labels = np.array([example.label for example in examples])
    rules = {}
    for predicate in set(predicates.tolist()):
        rows = predicates == predicate
        thresholds = np.quantile(features[rows], np.linspace(0, 1, 41), axis=0)
        accuracies = np.array(
            [((features[rows] > t) == labels[rows, None]).mean(0) for t in thresholds]
        )
        best = np.unravel_index(abs(accuracies - 0.5).argmax(), accuracies.shape)
        rules[predicate] = Rule(int(best[1]), thresholds[best], accuracies[best] > 0.5)
    return rules


def _apply_rules(rules: dict[str, Rule], examples: Sequence[Example]) -> np.ndarray:
    def apply_rule(example: Example, features: np.ndarray) -> bool:
        if (rule := rules.get(example.triplet.predicate)) is None:
            return example.label  # the label that the statement requires
        return (features[rule.feature_index] > rule.threshold) == rule.is_true_above

    features = _extract_features(examples) if examples else []
    return np.array(list(map(apply_rule, examples, features, strict=True)))


def _extract_features(examples: Sequence[Example]) -> np.ndarray:
    boxes = np.array([example.boxes for example in examples], np.float32)
    return apply_in_batches(_compute_features, boxes, [BATCH_SIZE])


def _to_arrays(model: PairModel, examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray]:
    indices = model.index_triplets([example.triplet for example in examples])
    return indices, np.array([example.boxes for example in examples])


def _build_vrd_sets(pairs: Sequence[vrd.RatedPair]) -> tuple[list[Example], list[Example]]:
    depth_examples = vrd.iter_depth_examples(pairs)
    return list(depth_examples), list(vrd.iter_occlusion_examples(pairs))


def _score_vrd(
    test_sets: Sequence[Sequence[Example]], outputs: Sequence[np.ndarray]
) -> dict[str, float]:
    depth, occlusion = (np.array([example.label for example in examples]) for examples in test_sets)
    f1 = 2 * (occlusion & outputs[1]).sum() / max(1, occlusion.sum() + outputs[1].sum())
    values = (depth == outputs[0]).mean(), (occlusion == outputs[1]).mean(), f1
    return dict(zip(VRD_METRICS, map(float, values), strict=True))


def _check_test(model: PairModel, corpus: Corpus) -> list[float | None]:
    matched = [(row.sentence, row.scene) for row in corpus.test if row.scene]
    results = checking.check_statements(
        model, [row[0] for row in matched], [row[1] for row in matched]
    )
    return [next(results)["probability"] if row.scene else None for row in corpus.test]


def _compute_accuracies(
    test: Sequence[LabelledStatement], predictions: Iterable[bool | None]
) -> dict[str, float]:
    outcomes = collections.defaultdict(list)
    for row, prediction in zip(test, predictions, strict=True):
        for name in ("accuracy", _get_group(row)):
            outcomes[name].append(prediction == row.label)
    return {name: float(np.mean(values)) for name, values in outcomes.items()}


def _get_group(row: LabelledStatement) -> str:
    relations = list(logic.iter_relations(row.reading.formula)) if row.reading else []
    return get_predicate(relations[0][0].predicate).group if len(relations) == 1 else OTHER_GROUP
