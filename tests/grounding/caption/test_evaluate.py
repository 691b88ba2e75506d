import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from situated_jax.coco import Box, Image, Vocabulary
from situated_jax.grounding.caption import data, evaluate
from situated_jax.grounding.caption.data import NO_MENTION, Examples, Inputs
from situated_jax.grounding.caption.scenes import build_scene
from situated_jax.grounding.mentions import MentionFinder

CATEGORIES = ["cat", "lamp", "vase"]
LEXICON = data.Lexicon(Vocabulary.from_sentences([], 2), Vocabulary.from_sentences([CATEGORIES], 5))


def make_examples(*trials):
    """Each trial is the image's categories in descending order of size, and a caption."""
    parsed = []
    for categories, caption in trials:
        boxes = [
            Box(CATEGORIES.index(name), 0, 0, 50 - rank, 50)
            for rank, name in enumerate(categories.split())
        ]
        scene = build_scene(Image(100, 100, boxes), dict(enumerate(CATEGORIES)))
        parsed.append((scene, caption.split()))
    return data.build_examples(LEXICON, MentionFinder(CATEGORIES), parsed, max_word_count=20)


# Its five targets, each after its candidates:
TEST = make_examples(
    ("lamp cat vase", "a cat by a vase"),  # lamp, cat, vase: cat. Then lamp, vase: vase.
    ("cat lamp", "a cat and a lamp"),  # cat, lamp: cat. The lamp is then the only candidate.
    ("lamp vase", "the lamp"),  # lamp, vase: lamp.
    ("vase lamp cat", "cat on a lamp"),  # The first word is no target. Then vase, lamp: lamp.
)


def test_baselines_match_manual_counts():
    # The prior is targets over candidacies plus one: cat 2/3, vase 1/2, lamp 0/4.
    train = make_examples(
        ("lamp cat", "a cat"),
        ("lamp cat", "a cat"),
        ("lamp vase", "a vase"),
        ("lamp vase", "vase and a lamp"),  # has no target
    )
    assert evaluate.score_baselines(train, TEST, category_count=5) == pytest.approx(
        {"chance": (1 / 3 + 4 / 2) / 5, "largest_box": 2 / 5, "category_prior": 3 / 5}
    )


def test_accuracy_omits_empty_distances():
    log_probs = np.broadcast_to([0.0, -1, -2], (4, 5, 3))
    assert evaluate.compute_accuracies(log_probs, data.compute_targets(TEST)) == pytest.approx(
        {"accuracy": 2 / 5, "accuracy_2_before": 0, "accuracy_3_before": 0}
    )


@hypothesis.given(st.permutations([0, 2, 3, 6, NO_MENTION, NO_MENTION]), st.integers(1, 6))
def test_targets_match_reference(indices, slot_count):
    is_present = np.arange(6) < slot_count
    inputs = Inputs(np.ones((1, 8), int), None, is_present[None] * 5, None)
    targets = data.compute_targets(
        Examples(inputs, np.where(is_present, indices, NO_MENTION)[None])
    )
    for word_index in range(8):
        candidates = [slot for slot in range(slot_count) if indices[slot] > word_index]
        next_slot = min(candidates, key=indices.__getitem__, default=None)
        if len(candidates) >= 2 and indices[next_slot] != NO_MENTION:
            assert targets.next_slots[0, word_index] == next_slot
            assert targets.distances[0, word_index] == indices[next_slot] - word_index
        else:
            assert targets.distances[0, word_index] == 0
