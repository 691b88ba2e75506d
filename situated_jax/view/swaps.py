"""A test of Figure 5's claim: whether `below` follows a swap of a caption's two objects."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from situated_jax.coco.names import NameMatcher
from situated_jax.coco.words import tokenise
from situated_jax.view.batch_inference import Inferred
from situated_jax.view.data import MAX_WORDS, Slots
from situated_jax.view.spatial import RELATIONS

ON = {"on", "atop"}
UNDER = {"under", "underneath", "beneath", "below"}
MAX_GAP = 5  # words between the two names
METRICS = ("swap_original", "swap_swapped", "swap_follows", "swap_stays")


class Swap(NamedTuple):
    original: list[str]
    swapped: list[str]
    lower: int  # the slot of the object that the original caption puts below the other
    upper: int


def find_swaps(sentences: Sequence[list[str]], slots: Slots) -> Iterator[Swap]:
    """Yields a swap for each caption whose first two categories are joined by "on" or "under"."""
    matcher = NameMatcher(
        {
            tuple(tokenise(name + ending)): slot
            for slot, name in enumerate(slots)
            if name
            for ending in ("es", "s", "")
        }
    )
    for words in sentences:
        names = list(matcher.find_all(words[:MAX_WORDS]))
        if len(names) < 2:
            continue
        first, second = names[:2]
        between = words[first.end : second.start]
        prepositions = [word for word in between if word in ON | UNDER]
        if first.value == second.value or len(prepositions) != 1 or len(between) > MAX_GAP:
            continue
        swapped = [
            *words[: first.start],
            *words[second.start : second.end],
            *between,
            *words[first.start : first.end],
            *words[second.end :],
        ]
        lower, upper = (second, first) if prepositions[0] in ON else (first, second)
        yield Swap(words, swapped, lower.value, upper.value)


def score_swaps(
    run: Callable[[Sequence[list[str]]], Inferred], swaps: Sequence[Swap]
) -> dict[str, float]:
    """Measures how often the prediction matches the caption, before and after the swap.

    Args:
      run: The model, as a function of tokenised captions.
      swaps: The caption pairs.

    Returns:
      `swap_original` and `swap_swapped`, as proportions of all captions. Among those that are
      correct before the swap, `swap_follows` is the proportion also correct after it, and
      `swap_stays` the proportion whose prediction is unchanged. Undefined metrics are omitted.
    """
    if not swaps:
        return {}
    before = run([swap.original for swap in swaps]).labels
    after = run([swap.swapped for swap in swaps]).labels
    below = RELATIONS.index("below")
    original_targets = np.array([(below, swap.lower, swap.upper) for swap in swaps])
    swapped_targets = np.array([(below, swap.upper, swap.lower) for swap in swaps])
    is_correct_before = (before == original_targets).all(axis=1)
    is_correct_after = (after == swapped_targets).all(axis=1)
    is_unchanged = (after == before).all(axis=1)
    outcomes = {
        "swap_original": is_correct_before,
        "swap_swapped": is_correct_after,
        "swap_follows": is_correct_after[is_correct_before],
        "swap_stays": is_unchanged[is_correct_before],
    }
    return {name: cases.mean() for name, cases in outcomes.items() if len(cases)}
