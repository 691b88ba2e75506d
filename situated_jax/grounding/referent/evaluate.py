"""Accuracy, anticipation and calibration of the referent listener, and its baselines."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from situated_jax.grounding.mentions import MentionFinder
from situated_jax.grounding.referent.data import NO_REFERENT, Expression
from situated_jax.grounding.referent.inference import ReferentListener

CALIBRATION_BIN_COUNT = 10
TEMPERATURES = np.geomspace(0.5, 4, 64)
# The position rule's words, each with the weights of a box center's x and y.
POSITION_WORDS = {
    **dict.fromkeys(("left", "leftmost"), (-1, 0)),
    **dict.fromkeys(("right", "rightmost"), (1, 0)),
    **dict.fromkeys(("top", "upper", "back"), (0, -1)),
    **dict.fromkeys(("bottom", "lower", "front", "closest"), (0, 1)),
}
CENTER_WORDS = frozenset(("middle", "center"))
MIN_RULE_AREA_RATIO = 0.2  # the position rule ignores boxes below this fraction of the largest


def predict_probabilities(
    listener: ReferentListener, expressions: Sequence[Expression]
) -> list[Float[np.ndarray, "words boxes"]]:
    """Returns the word-by-word probabilities of `listener` for each of `expressions`."""
    queries = [(expression.scene, expression.words) for expression in expressions]
    return [prediction.probabilities for prediction in listener.predict_tokenized(queries)]


def fit_temperature(listener: ReferentListener, expressions: Sequence[Expression]) -> float:
    """Finds the softmax temperature with the highest likelihood after the last word.

    Args:
      listener: A listener whose temperature is 1.
      expressions: Validation expressions.

    Returns:
      One of `TEMPERATURES`, or 1 if no expression has a referent.
    """
    expressions = select_answerable(expressions)
    log_likelihoods = np.zeros(len(TEMPERATURES))
    for expression, rows in zip(
        expressions, predict_probabilities(listener, expressions), strict=True
    ):
        logits = np.log(rows[-1] + 1e-300) / TEMPERATURES[:, None]
        log_likelihoods += logits[:, expression.referent_index] - np.logaddexp.reduce(
            logits, axis=1
        )
    return float(TEMPERATURES[log_likelihoods.argmax()]) if expressions else 1.0


def select_answerable(expressions: Sequence[Expression]) -> list[Expression]:
    """Returns those of `expressions` that have a referent."""
    return [expression for expression in expressions if expression.referent_index != NO_REFERENT]


def compute_calibration_error(
    confidences: Float[np.ndarray, " examples"], is_correct: Bool[np.ndarray, " examples"]
) -> float:
    """Returns the expected calibration error of `confidences`, in bins of equal width."""
    bins = np.minimum(confidences * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    return float(abs(np.bincount(bins, confidences - is_correct)).sum() / len(bins))


def score_listener(
    listener: ReferentListener, expressions: Sequence[Expression]
) -> dict[str, float]:
    """Scores a listener.

    Args:
      listener: The listener.
      expressions: Expressions that have a referent.

    Returns:
      `accuracy` and `calibration_error` after the last word, and `anticipation`: the accuracy
      after the earlier words, averaged within and then over the expressions that have any.
    """
    probabilities = predict_probabilities(listener, expressions)
    hits = [
        rows.argmax(axis=1) == expression.referent_index
        for rows, expression in zip(probabilities, expressions, strict=True)
    ]
    is_correct = np.array([row[-1] for row in hits])
    confidences = np.array([rows[-1].max() for rows in probabilities])
    scores = {
        "accuracy": float(is_correct.mean()),
        "calibration_error": compute_calibration_error(confidences, is_correct),
    }
    if early_accuracies := [row[:-1].mean() for row in hits if len(row) > 1]:
        scores["anticipation"] = float(np.mean(early_accuracies))
    return scores


def score_baselines(expressions: Sequence[Expression]) -> dict[str, float]:
    """Scores two rules that need no training.

    Args:
      expressions: Expressions that have a referent.

    Returns:
      The accuracy of the `largest_box`, and of the `position_rule`: among the boxes of the first
      category named, the furthest in the direction of the position words, or else the largest.
    """
    mentions = MentionFinder({name for item in expressions for name in item.scene.names})

    def choose_by_position(expression: Expression) -> int:
        (names, boxes), words = expression.scene, expression.words
        first_mention = next(mentions.iter_first_mentions(words, names), None)
        areas = boxes[:, 2] * boxes[:, 3]
        if first_mention:
            areas = areas * (np.array(names) == names[first_mention.slot])
        offsets = boxes[:, :2] + boxes[:, 2:] / 2 - 0.5
        direction = np.sum([POSITION_WORDS.get(word, (0, 0)) for word in words], axis=0)
        scores = offsets @ direction if direction.any() else areas
        if not direction.any() and not CENTER_WORDS.isdisjoint(words):
            scores = -np.linalg.norm(offsets, axis=1)
        return int(np.where(areas >= MIN_RULE_AREA_RATIO * areas.max(), scores, -np.inf).argmax())

    def compute_accuracy(choose: Callable[[Expression], int]) -> float:
        return float(np.mean([choose(item) == item.referent_index for item in expressions]))

    return {
        "largest_box": compute_accuracy(lambda item: item.scene.boxes[:, 2:].prod(axis=1).argmax()),
        "position_rule": compute_accuracy(choose_by_position),
    }
