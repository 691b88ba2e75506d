import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.special import expit
from scipy.stats import spearmanr

from situated_jax.comprehension import Config, evaluate, load_world
from situated_jax.comprehension.asrn import som
from situated_jax.comprehension.asrn.codes import (
    decode_event,
    encode_scene,
    encode_target,
    learn_codes,
)
from situated_jax.comprehension.asrn.evaluate import score_outputs
from situated_jax.comprehension.data.corpus import sample_corpus
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.grammar import build_grammar

WORLD = load_world()
CORPUS = sample_corpus(WORLD, Config(scenes=400, events="2-3"))
encode_targets = jax.jit(jax.vmap(encode_target, in_axes=(None, 0)))


@pytest.fixture(scope="module")
def codes():
    with jax.default_matmul_precision("highest"):
        yield learn_codes(WORLD, CORPUS.train_events, seed=0)


def get_targets(codes, events):
    return np.array(encode_targets(codes, events))


def test_layer_sizes_match_paper(codes):
    assert (codes.map_size, codes.events.encoder.shape, codes.size) == (64, (96, 48), 112)


def test_map_is_topographic(codes):
    positions = np.column_stack(np.divmod(codes.objects[:-1].argmax(axis=1), 8))
    assert spearmanr(pdist(positions), pdist(WORLD.object_features[:-1])).statistic > 0.6


@settings(max_examples=15)
@given(st.sets(st.integers(1, 63), min_size=2, max_size=25), st.integers(0, 100))
def test_distinct_winners_and_sparse_codes(bit_patterns, seed):
    features = np.array(
        [[pattern >> bit & 1 for bit in range(6)] for pattern in bit_patterns], float
    )
    object_codes = som.encode_objects(som.train_map(features, seed), features, 3)
    assert len(set(object_codes.argmax(axis=1))) == len(features)
    assert (object_codes.max(axis=1) == 1).all()
    assert ((object_codes > 0).sum(axis=1) == 3).all()


def test_autoassociator_generalizes(codes):
    events = CORPUS.held_out_events
    decoded = jax.vmap(decode_event, in_axes=(None, 0))(codes, get_targets(codes, events))
    assert (decoded == events).all(axis=1).mean() >= 0.99


def test_scene_encoding_is_order_invariant(codes):
    for events, objects, _ in itertools.islice(zip(*CORPUS.train[:3], strict=True), 6):
        total = get_targets(codes, events[events[:, 0] != WORLD.nothing])[:, 64:].sum(axis=0)
        expected = np.concatenate([codes.objects[objects].max(axis=0), total / total.max()])
        scene = encode_scene(codes, events[::-1], objects[::-1])
        np.testing.assert_allclose(scene, expected, atol=1e-6)


def compute_reference_metrics(codes, event, outputs):
    """Computes Table I by looping over the lexicon.

    Args:
      codes: The encoding, as NumPy arrays.
      event: The described event.
      outputs: The output after the subject, the verb and the last word.
    """
    allowed = {tuple(item) for item in np.argwhere(WORLD.possible)}
    objects, nothing = range(WORLD.nothing), WORLD.nothing

    def read_event(output):
        features = expit(output[64:] @ codes.events.decoder + codes.events.decoder_bias)
        return tuple(
            np.linalg.norm(table - part, axis=1).argmin()
            for table, part in (
                (WORLD.object_features[:-1], features[:40]),
                (WORLD.action_features, features[40:56]),
                (WORLD.object_features, features[56:]),
            )
        )

    def are_objects_correct(output):
        candidates = [[item] for item in objects] + list(
            map(list, itertools.combinations(objects, 2))
        )
        best = min(candidates, key=lambda c: np.linalg.norm(codes.objects[c].max(0) - output[:64]))
        return set(best) == {agent, patient} - {nothing}

    agent, action, patient = event
    first, second, last = map(read_event, outputs)
    target = get_targets(codes, event[None])[0]
    scores = {
        "cos": outputs[2] @ target / np.linalg.norm(outputs[2]) / np.linalg.norm(target),
        "EV": last == tuple(event),
        "OBJ": are_objects_correct(outputs[2]),
        "EVa1": first[1] == action,
        "EVa1_W": any(item[:2] == (agent, first[1]) for item in allowed),
    }
    transitive = {
        "EVp1": first[2] == patient,
        "EVp2": second[2] == patient,
        "OBJ1": are_objects_correct(outputs[0]),
        "OBJ2": are_objects_correct(outputs[1]),
        "EVp1_W": any(item[::2] == (agent, first[2]) for item in allowed),
        "EVp2_W": (agent, action, second[2]) in allowed,
    }
    return scores | (dict.fromkeys(transitive, np.nan) if patient == nothing else transitive)


def test_metrics_match_reference(codes):
    rng, events = np.random.default_rng(0), CORPUS.held_out_events
    correct, incorrect = (
        get_targets(codes, events)[:, None],
        get_targets(codes, rng.permutation(events))[:, None],
    )
    mix = rng.random((len(events), 3, 1), np.float32)
    outputs = np.array(mix * correct + (1 - mix) * incorrect)
    words = build_grammar(WORLD).sample_sentences(events, rng)
    outputs[:, 2] = np.where(events[:, 2:] == WORLD.nothing, outputs[:, 1], outputs[:, 2])
    measure = jax.jit(jax.vmap(score_outputs, (None, None, 0, 0, 0)))
    actual = measure(codes, WORLD.possible, events, words, outputs)
    means = evaluate.average_scores(actual, Scenes(None, None, words, events), WORLD.nothing)
    on_host = jax.device_get(codes)
    expected = [
        compute_reference_metrics(on_host, *item) for item in zip(events, outputs, strict=True)
    ]
    assert actual.keys() == expected[0].keys()
    for name, values in actual.items():
        reference = np.array([float(item[name]) for item in expected])
        applies = ~np.isnan(reference)
        assert 0.1 < reference[applies].mean() < 0.99, "each metric must both pass and fail"
        np.testing.assert_allclose(values, reference, atol=1e-5)
        assert means[name] == pytest.approx(reference[applies].mean(), abs=1e-5)
