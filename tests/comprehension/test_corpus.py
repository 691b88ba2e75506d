import collections
import hashlib
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from situated_jax import InputError
from situated_jax.comprehension import Config, load_world
from situated_jax.comprehension.data.corpus import sample_corpus
from situated_jax.comprehension.world.grammar import NO_WORD

WORLD = load_world()


def list_events(events):
    return [tuple(event) for event in events.reshape(-1, 3) if event[0] != WORLD.nothing]


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(["2", "2-3"]))
def test_scenes_satisfy_world_and_split(seed, events):
    corpus = sample_corpus(WORLD, Config(scenes=300, events=events, data_seed=seed))
    assert not set(list_events(corpus.train.events)) & set(list_events(corpus.held_out.events))
    assert set(corpus.train_events[:, 1]) == set(range(len(WORLD.actions)))
    names = list(WORLD.words)
    for scene_events, objects, words in zip(*corpus.train[:3], strict=True):
        depicted = list_events(scene_events)
        assert len(set(depicted)) == len(depicted) >= 2
        assert all(WORLD.possible[event] for event in depicted)
        constituents = {role for event in depicted for role in event[::2]} - {WORLD.nothing}
        distractors = [object_id for object_id in objects[-3:] if object_id != WORLD.nothing]
        assert set(objects[:-3]) - {WORLD.nothing} == constituents
        assert len(set(distractors) - constituents) == len(distractors)
        sentence = [names[word] for word in words if word != NO_WORD]
        assert sentence == list(filter(None, WORLD.get_event_words(depicted[0]).values()))


def test_default_corpus_proportions():
    corpus = sample_corpus(WORLD, Config(events="2-3"))
    assert (len(corpus.train.words), len(corpus.held_out.words)) == (7000, 3000)
    assert len(corpus.held_out_events) / WORLD.possible.sum() == pytest.approx(0.3, abs=0.002)
    events, objects, *_ = corpus.train
    assert (events[:, 2, 0] != WORLD.nothing).mean() == pytest.approx(0.5, abs=0.02)
    distractors = np.bincount((objects[:, -3:] != WORLD.nothing).sum(axis=1))
    assert distractors / 7000 == pytest.approx([0.25] * 4, abs=0.02)
    assert 0.02 < (events[:, 0, 0] == events[:, 1, 0]).mean() < 0.2


def test_validation_excludes_test_events():
    final, tuning = (sample_corpus(WORLD, Config(split=split)) for split in ("test", "validation"))
    train, held_out = (set(list_events(scenes.events)) for scenes in tuning[:2])
    assert not train & held_out
    assert train | held_out == set(list_events(final.train_events))


@pytest.mark.parametrize(
    ("has_frequencies", "changes", "checksum"),
    [
        (False, {}, "594b3b02bbe9"),
        (False, {"events": "2-3", "test_events": 6}, "f8c2a361fc17"),
        (False, {"split": "validation", "scenes": 40_000}, "eef106837b6a"),
        (True, {"split": "seen", "data_seed": 3}, "61b5e7ffff4c"),
    ],
)
def test_seed_reproduces_stored_corpus(free_order, has_frequencies, changes, checksum):
    """Stored runs are resumed and scored on scenes that are sampled again from their seed."""
    corpus = sample_corpus(load_world(free_order) if has_frequencies else WORLD, Config(**changes))
    arrays = (np.asarray(array, "<i4").tobytes() for array in (*corpus.train, *corpus.held_out))
    assert hashlib.sha256(b"".join(arrays)).hexdigest().startswith(checksum)


def get_relations(first, second):
    """Returns whether two events have a common patient, and whether an agent is a patient."""
    return first[2] == second[2] != WORLD.nothing, first[0] == second[2] or first[2] == second[0]


def test_shared_pairs_match_enumeration(free_order):
    world = load_world(free_order)
    scenes = sample_corpus(world, Config(scenes=200_000, shared_rate=1, split="seen")).train
    frequencies = world.compute_frequencies(world.events)
    weights = dict(zip(map(tuple, world.events.tolist()), frequencies, strict=True))
    pairs = list(itertools.permutations(weights, 2))
    relation_counts = [
        (a[2] == b[2] != world.nothing, (a[0] == b[2]) + (a[2] == b[0])) for a, b in pairs
    ]
    joint = np.array(relation_counts) * np.array([[weights[a] * weights[b]] for a, b in pairs])
    expected = (joint / joint.sum(axis=0)).mean(axis=1) * len(scenes.events)
    counts = collections.Counter(tuple(map(tuple, scene)) for scene in scenes.events.tolist())
    actual = np.array([counts[pair] for pair in pairs])
    assert actual.sum() == len(scenes.events)
    assert (np.abs(actual - expected) <= 4.5 * np.sqrt(expected)).all()


@pytest.mark.parametrize("events", ["2", "1-4"])
def test_shared_rate_preserves_split_and_distinctness(events):
    def compute_shared_fraction(rate):
        corpus = sample_corpus(WORLD, Config(scenes=4000, events=events, shared_rate=rate))
        assert set(list_events(corpus.held_out.events)) <= set(list_events(corpus.held_out_events))
        scenes = [list_events(scene) for scene in corpus.train.events]
        assert all(len(set(scene)) == len(scene) for scene in scenes)
        pair_lists = [list(itertools.combinations(scene, 2)) for scene in scenes if scene[1:]]
        return np.mean([any(any(get_relations(*p)) for p in pairs) for pairs in pair_lists])

    baseline, half, full = map(compute_shared_fraction, (0, 0.5, 1))
    assert baseline < 0.4
    assert full == 1
    assert half == pytest.approx((1 + baseline) / 2, abs=0.03)


def test_impossible_sharing_rejected(farm):
    with pytest.raises(InputError, match="needs --events of at least 2"):
        Config(events=1, shared_rate=0.5)
    farm.write_text("\n".join(x for x in farm.read_text().splitlines() if "patients" not in x))
    with pytest.raises(InputError, match=r"shared_rate=0\.5: no two"):
        sample_corpus(load_world(farm), Config(shared_rate=0.5))
