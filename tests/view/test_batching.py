import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from situated_jax.coco.words import PAD, UNKNOWN
from situated_jax.view import batching
from situated_jax.view.data import Examples

STEPS = 8


def make_examples(seed, count=50):
    """Returns random captions, whose labels are their indices."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, STEPS + 1, (count, 1))
    tokens = rng.integers(1, 40, (count, STEPS)) * (np.arange(STEPS) >= STEPS - lengths)
    return Examples(tokens, np.tile(np.arange(count)[:, None], 3))


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([1, 8, 10, 64]))
def test_batches_partition_captions_by_length(seed, size):
    examples = make_examples(seed)
    batches = batching.localize_vocabularies(batching.batch_by_length(examples, size))
    assert batches.tokens.shape[1] == min(size, 50)
    assert (batches.words[:, :2] == [PAD, UNKNOWN]).all()
    indices = batches.labels[batches.is_caption][:, 0]
    assert sorted(indices) == list(range(50))
    tokens = np.stack([words[local_ids] for words, local_ids, _ in zip(*batches, strict=True)])
    np.testing.assert_array_equal(tokens[batches.is_caption], examples.tokens[indices])
    assert (np.diff(batching.count_words(tokens).ravel()) >= 0).all()


@pytest.mark.parametrize("bucket_cost", [0.1, 3, 10, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_buckets_equal_exhaustive_search(seed, bucket_cost):
    batches = batching.localize_vocabularies(batching.batch_by_length(make_examples(seed), 4))
    buckets, indices = batching.choose_buckets(batches, bucket_cost)
    longest = (batches.tokens != PAD).sum(axis=2).max(axis=1)
    for tokens, length, index in zip(batches.tokens, longest, indices, strict=True):
        assert length <= buckets[index].length
        assert tokens.max() < buckets[index].words

    def compute_cost(lengths):
        steps = sum(min(bound for bound in lengths if bound >= length) for length in longest)
        return steps + bucket_cost * len(lengths)

    choices = (
        (*shorter, longest.max())
        for count in range(STEPS)
        for shorter in itertools.combinations(range(1, longest.max()), count)
    )
    assert compute_cost([bucket.length for bucket in buckets]) == pytest.approx(
        min(map(compute_cost, choices))
    )
