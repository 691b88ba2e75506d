"""Accuracy against baselines and by distance, and the effect of spatial words on attention."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from situated_jax.coco.words import PAD
from situated_jax.grounding.caption import model
from situated_jax.grounding.caption.corpus import Corpus
from situated_jax.grounding.caption.data import Examples, Inputs, Lexicon, Targets, compute_targets
from situated_jax.grounding.caption.scenes import X, Y
from situated_jax.grounding.mentions import NO_SLOT
from situated_jax.nn.params import Params
from situated_jax.runs import Outcome

DISTANCES = range(1, 7)
# Whether an offset from the last named slot is in the word's direction. y grows downwards.
DIRECTIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "on": lambda dx, dy: dy > abs(dx),
    "under": lambda dx, dy: -dy > abs(dx),
    "next_to": lambda dx, dy: abs(dx) > abs(dy),
}
MISSING_TOKEN_ID = -1  # equal to no token

type LogProbs = Float[np.ndarray, "captions words slots"]


def score_run(
    architecture: model.Architecture, params: Params, train: Examples, corpus: Corpus
) -> Outcome:
    """Scores a trained network on the test split.

    Args:
      architecture: The network's description.
      params: Its parameters.
      train: The examples that it was trained on, for the category prior.
      corpus: The source of the test split.

    Returns:
      The metrics, with the baselines, the spatial words' case counts and the coverage as details.
    """
    test = corpus.test
    log_probs = model.predict_in_batches(architecture, params, test.inputs)
    shuffled = model.predict_in_batches(architecture, params, _shuffle_positions(test.inputs))
    scores, counts = compute_accuracies(log_probs, compute_targets(test)), {}
    for word, count, metrics in _score_spatial_words(corpus.lexicon, test, log_probs, shuffled):
        scores |= metrics
        counts[word] = count
    baselines = score_baselines(train, test, architecture.categories)
    return Outcome(scores, {"baselines": baselines, "counts": counts, "coverage": corpus.coverage})


def compute_accuracies(log_probs: LogProbs, targets: Targets) -> dict[str, float]:
    """Computes the accuracy by distance to the mention.

    Args:
      log_probs: The network's outputs.
      targets: The targets of the same captions.

    Returns:
      `accuracy` one word before each mention, and `accuracy_N_before` for each N that has cases.
    """
    is_correct, scores = targets.is_correct(log_probs), {}
    for distance in DISTANCES:
        cases = is_correct[targets.distances == distance]
        if len(cases):
            name = "accuracy" if distance == 1 else f"accuracy_{distance}_before"
            scores[name] = float(cases.mean())
    return scores


def score_baselines(train: Examples, test: Examples, category_count: int) -> dict[str, float]:
    """Scores three rules that ignore the words, one word before each mention.

    Args:
      train: The examples that give the category prior: a category's count as the target, over its
        count as a candidate plus one.
      test: The examples to score.
      category_count: The size of the category vocabulary.

    Returns:
      The accuracy of `chance`, of the `largest_box` and of the `category_prior`.
    """
    category_ids, targets = _select_before_mentions(train)
    target_ids = np.take_along_axis(category_ids, targets.next_slots, axis=1)[:, 0]
    target_counts = np.bincount(target_ids, minlength=category_count)
    candidate_ids = category_ids[targets.is_candidate[:, 0]]
    prior = target_counts / (np.bincount(candidate_ids, minlength=category_count) + 1)

    category_ids, targets = _select_before_mentions(test)
    size_scores = -np.arange(category_ids.shape[1], dtype=float)  # slots are sorted by box size
    return {
        "chance": float(np.mean(1 / targets.is_candidate.sum(axis=2))),
        "largest_box": float(targets.is_correct(size_scores).mean()),
        "category_prior": float(targets.is_correct(prior[category_ids][:, None]).mean()),
    }


def _select_before_mentions(examples: Examples) -> tuple[np.ndarray, Targets]:
    """Returns each mention's category ids and its target, shaped as a one-word caption."""
    targets = compute_targets(examples)
    rows, word_indices = np.nonzero(targets.distances == 1)
    selected = jax.tree.map(lambda array: array[rows, word_indices, None], targets)
    return examples.inputs.category_ids[rows], selected


def _shuffle_positions(inputs: Inputs) -> Inputs:
    """Permutes the centers of each scene's slots, which keep their sizes."""
    is_padding = inputs.category_ids == PAD
    order = (np.random.default_rng(0).random(is_padding.shape) + is_padding).argsort()
    geometry = inputs.geometry.copy()
    geometry[..., [X, Y]] = np.take_along_axis(geometry[..., [X, Y]], order[..., None], axis=1)
    return inputs._replace(geometry=geometry)


class _Cases(NamedTuple):
    """The uses of a spatial word at which some, but not all, candidates lie in its direction."""

    rows: Int[np.ndarray, " cases"]
    before: Int[np.ndarray, " cases"]  # the index of the preceding word
    after: Int[np.ndarray, " cases"]  # the index of the spatial phrase's last word
    is_candidate: Bool[np.ndarray, "cases slots"]
    is_in_direction: Bool[np.ndarray, "cases slots"]

    def compute_proportion(self, log_probs: LogProbs, word_indices: np.ndarray) -> float:
        """Returns the mean proportion of the candidates' attention that is in the direction."""
        attention = np.exp(log_probs[self.rows, word_indices]) + 1e-30
        in_direction = (attention * self.is_in_direction).sum(axis=1)
        return float(np.mean(in_direction / (attention * self.is_candidate).sum(axis=1)))


def _find_cases(
    name: str, lexicon: Lexicon, inputs: Inputs, is_candidate: Any, anchors: np.ndarray
) -> _Cases:
    phrase = [lexicon.words.token_ids.get(word, MISSING_TOKEN_ID) for word in name.split("_")]
    next_token_ids = np.pad(inputs.token_ids[:, 1:], ((0, 0), (0, len(phrase))))
    windows = np.lib.stride_tricks.sliding_window_view(next_token_ids, len(phrase), axis=1)
    rows, before = np.nonzero((windows == phrase).all(axis=2) & (anchors != NO_SLOT))
    after = before + len(phrase)
    offsets = inputs.geometry[rows] - inputs.geometry[rows, anchors[rows, before], None]
    is_remaining = is_candidate[rows, after]
    is_in_direction = is_remaining & DIRECTIONS[name](offsets[..., X], offsets[..., Y])
    is_contested = is_in_direction.any(axis=1) & (is_remaining & ~is_in_direction).any(axis=1)
    cases = rows, before, after, is_remaining, is_in_direction
    return _Cases(*(array[is_contested] for array in cases))


def _score_spatial_words(
    lexicon: Lexicon, test: Examples, log_probs: LogProbs, shuffled: LogProbs
) -> Iterator[tuple[str, int, dict[str, float]]]:
    """Yields the name, case count and metrics of each spatial word that has cases.

    The effect is the rise of the proportion at the word, minus its rise in `shuffled`: the outputs
    after `_shuffle_positions`.
    """
    anchors = np.asarray(jax.jit(jax.vmap(model.find_last_named))(test.inputs.named_slots))
    is_candidate = compute_targets(test).is_candidate
    for name in DIRECTIONS:
        cases = _find_cases(name, lexicon, test.inputs, is_candidate, anchors)
        if not len(cases.rows):
            continue
        metrics = {
            "before": cases.compute_proportion(log_probs, cases.before),
            "after": cases.compute_proportion(log_probs, cases.after),
            "before_shuffled": cases.compute_proportion(shuffled, cases.before),
            "after_shuffled": cases.compute_proportion(shuffled, cases.after),
        }
        rise = metrics["after"] - metrics["before"]
        metrics["effect"] = rise - (metrics["after_shuffled"] - metrics["before_shuffled"])
        yield name, len(cases.rows), {f"{name}_{key}": value for key, value in metrics.items()}
