"""The documented functions under a user's transformations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

from situated_jax import InputError, comprehension
from situated_jax.comprehension import asrn
from situated_jax.comprehension.report import clustering
from situated_jax.comprehension.train import build_learner


@pytest.fixture(scope="module")
def listener(trained):
    return comprehension.load(trained, model="asrn_bck")


def test_loaded_networks_vmap_over_seeds(trained, listener):
    networks = [listener.model, comprehension.load(trained, model="asrn_bck", seed=1).model]
    scenes = listener.corpus.held_out.select(slice(5))
    compute_hidden = jax.vmap(lambda network: asrn.compute_activations(network, scenes).hidden)
    actual = compute_hidden(jax.tree.map(lambda *leaves: jnp.stack(leaves), *networks))
    expected = [asrn.compute_activations(network, scenes).hidden for network in networks]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert not np.allclose(*expected, atol=0.1)


def test_closed_over_arguments_under_jit(listener):
    scenes = listener.parse("boy chases dog; house", "boy chases dog")
    actual = jax.jit(lambda x: x * asrn.compute_activations(listener.model, scenes).output)(2)
    expected = 2 * asrn.compute_activations(listener.model, scenes).output
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_scene_gradient_matches_finite_difference(listener):
    scenes = listener.parse("boy chases dog; house", "boy chases")
    scene = asrn.encode_scenes(listener.model.codes, scenes)[0]

    @jax.jit
    def sum_output(scene):
        return asrn.forward(listener.model, scenes.words[0], scene).output[-1].sum()

    gradient = jax.grad(sum_output)(scene)
    step = 0.01 * gradient / jnp.linalg.norm(gradient)
    expected = (sum_output(scene + step) - sum_output(scene - step)) / 0.02
    assert jnp.linalg.norm(gradient) == pytest.approx(float(expected), rel=0.02)


def test_trial_scores_average_to_results(trained, listener):
    scenes, network = listener.corpus.held_out, listener.model
    scores = asrn.score_trials(network, listener.world.possible, scenes)
    results = pd.read_csv(trained / "results.csv").query("model == 'asrn_bck' and seed == 0")
    expected = results.set_index("metric")["value"]
    for name, values in scores.items():
        assert np.nanmean(values) == pytest.approx(expected[name], abs=1e-4)
    is_intransitive = scenes.major[:, 2] == listener.world.nothing
    np.testing.assert_array_equal(np.isnan(scores["EVp1"]), is_intransitive)
    lesioned = network._replace(architecture=asrn.Architecture(asrn.GATES["srn"]))
    assert (
        asrn.score_trials(lesioned, listener.world.possible, scenes)["EV"].mean() < expected["EV"]
    )


def test_scoring_unlabelled_scenes_rejected(listener):
    with pytest.raises(InputError, match="read_scenes"):
        asrn.score_trials(listener.model, listener.world.possible, listener.parse("", "boy"))


@pytest.mark.slow
def test_user_epoch_equals_learner_epoch(farm):
    config = comprehension.Config(world=farm, scenes=30, hidden=8, scene_rate=0.5, model="asrn")
    learner, keys = build_learner(config), jax.random.split(jax.random.key(0))
    expected, _ = jax.jit(learner.train_epoch)(learner.data, learner.init(keys[0]), keys[1], 1)

    world, gate = comprehension.load_world(farm), asrn.GATES["asrn"]
    corpus = comprehension.sample_corpus(world, config)
    codes = asrn.learn_codes(world, corpus.train_events)

    @jax.jit
    def train(init_key, epoch_key):
        weights = asrn.init_weights(init_key, gate, len(world.words), codes.size, hidden_size=8)
        stream = asrn.sample_stream(epoch_key, codes, corpus.train, scene_rate=0.5)
        return asrn.train_stream(
            asrn.Architecture(gate), asrn.init_train_state(gate, weights), stream
        )

    assert_close = functools.partial(np.testing.assert_allclose, atol=1e-6)
    jax.tree.map(assert_close, train(*keys)[0], expected.online)


@pytest.mark.parametrize("class_sizes", [(5, 9, 4), (1, 6)])
def test_silhouette_matches_scikit_learn(class_sizes):
    classes = np.repeat(np.arange(len(class_sizes)), class_sizes)
    vectors = np.random.default_rng(0).normal(size=(len(classes), 3)) + classes[:, None]
    expected = silhouette_score(vectors, classes)
    assert clustering.compute_silhouette(vectors, classes) == pytest.approx(expected)


def test_feature_correlation_of_feature_vectors(listener):
    world = listener.world
    vectors = np.pad(world.object_features[:-1], ((0, len(world.actions)), (0, 0)))
    word_ids = np.arange(len(vectors))
    scores = clustering.score_clustering(world, clustering.WordVectors(word_ids, vectors))
    assert scores["feature correlation"] == pytest.approx(1)
    shuffled = clustering.WordVectors(word_ids, np.random.default_rng(0).permutation(vectors))
    assert clustering.score_clustering(world, shuffled)["feature correlation"] < 0.3
