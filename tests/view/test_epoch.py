import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from situated_jax.view import batching, epoch, lstm, objectives, sentence_encoder
from situated_jax.view.data import Examples
from situated_jax.view.model import Shape

from references import padded_lstm

SHAPE = Shape(words=40, embedding_size=3, lstm_size=4, slots=2, activation="tanh")
CAPTIONS, BATCH, STEPS = 22, 4, 6
RNG = np.random.default_rng(0)
IS_WORD = np.arange(STEPS) >= RNG.integers(0, STEPS, (CAPTIONS, 1))
EXAMPLES = Examples(
    RNG.integers(2, SHAPE.words, (CAPTIONS, STEPS)) * IS_WORD, RNG.integers(0, 2, (CAPTIONS, 3))
)
BY_LENGTH = batching.batch_by_length(EXAMPLES, BATCH)
BATCHES = batching.localize_vocabularies(BY_LENGTH)
BUCKETS, BUCKET_INDICES = batching.choose_buckets(BATCHES, bucket_cost=4)
DATA = jax.device_put(epoch.Data(BATCHES, BUCKET_INDICES, BY_LENGTH, np.ones(SHAPE.slots, bool)))
SETUP = epoch.Setup(SHAPE, "hinge", "float32", BUCKETS, ("relation",))
HYPERPARAMETERS = {"learning_rate": 0.01, "dropout": 0.0, "word_dropout": 0.0, "averaging": 0.3}

train_epoch = jax.jit(functools.partial(epoch.train_epoch, SETUP, DATA))
plan_steps = jax.jit(functools.partial(epoch.plan_steps, DATA, None))


@pytest.fixture(scope="module")
def start():
    return jax.jit(epoch.init_state, static_argnums=0)(SHAPE, jax.random.key(0))


@jax.jit
@jax.grad
def compute_dense_gradients(params, tokens, labels):
    weights = sentence_encoder.Weights(
        *map(params.get, ("embedding", "inward", "recurrent", "bias"))
    )
    outputs = padded_lstm.encode(weights, tokens)
    for name, layer in params["mlp"].items():
        outputs = outputs @ layer["kernel"] + layer["bias"]
        outputs = outputs if name == "layer3" else jnp.tanh(outputs)
    return (jax.vmap(objectives.compute_hinge_loss)(outputs, labels) * (labels[:, 0] >= 0)).mean()


class ReferenceTrainer:
    """Adam on whole arrays in NumPy, masked to the batch's words, and the usual running average."""

    def __init__(self, params):
        leaves, self.structure = jax.tree.flatten_with_path(jax.device_get(params))
        self.names = [path[-1].key for path, _ in leaves]
        self.params = [leaf.astype(float) for _, leaf in leaves]
        self.average = [param.copy() for param in self.params]
        self.first_moments = [np.zeros_like(param) for param in self.params]
        self.second_moments = [np.zeros_like(param) for param in self.params]
        self.steps = 0

    def step(self, tokens, labels):
        self.steps += 1
        gradients = compute_dense_gradients(self.structure.unflatten(self.params), tokens, labels)
        arrays = self.params, self.first_moments, self.second_moments, self.average
        for name, gradient, (param, first, second, average) in zip(
            self.names,
            jax.device_get(jax.tree.leaves(gradients)),
            zip(*arrays, strict=True),
            strict=True,
        ):
            rows = np.unique(tokens) if name == "embedding" else slice(None)
            first[rows] = 0.9 * first[rows] + 0.1 * gradient[rows]
            second[rows] = 0.999 * second[rows] + 0.001 * gradient[rows] ** 2
            scale = np.sqrt(second[rows] / (1 - 0.999**self.steps)) + 1e-8
            param[rows] -= (
                HYPERPARAMETERS["learning_rate"] * first[rows] / (1 - 0.9**self.steps) / scale
            )
            if name == "kernel":
                param /= np.maximum(np.linalg.norm(param, axis=0), 1)
            average += max(1 - HYPERPARAMETERS["averaging"], 10 / (self.steps + 9)) * (
                param - average
            )


def test_sparse_updates_equal_reference(start):
    assert len(BUCKETS) == 2
    state, reference = start, ReferenceTrainer(start.train.params)
    for epoch_number in (1, 2):
        key = jax.random.key(epoch_number)
        with jax.default_matmul_precision("highest"):
            state, _ = train_epoch(state, key, epoch_number, **HYPERPARAMETERS)
            for batch in plan_steps(key).batch_index.tolist():
                reference.step(BY_LENGTH.tokens[batch], BY_LENGTH.labels[batch])
        (adam, _), _ = state.train.opt_state
        for actual, expected, tolerance in (
            (state.train.params, reference.params, 1e-4),
            (state.average, reference.average, 1e-4),
            (adam.mu, reference.first_moments, 1e-4),
            (adam.nu, reference.second_moments, 1e-6),
        ):
            for array, expected_array in zip(jax.tree.leaves(actual), expected, strict=True):
                np.testing.assert_allclose(array, expected_array, rtol=1e-3, atol=tolerance)


def test_accelerator_epoch_is_branch_free_and_equal(start, monkeypatch):
    arguments = start, jax.random.key(1), 1
    expected = train_epoch(*arguments, **HYPERPARAMETERS)
    for module in (epoch, lstm, sentence_encoder):
        monkeypatch.setattr(module, "is_cpu_backend", lambda: False)
    jax.clear_caches()
    traced = jax.jit(functools.partial(epoch.train_epoch, SETUP, DATA)).trace(
        *arguments, **HYPERPARAMETERS
    )
    assert not re.search(r"\b(cond|while)\[", str(traced.jaxpr))
    actual = traced.lower().compile()(*arguments, **HYPERPARAMETERS)
    jax.clear_caches()
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), actual, expected)


def test_neuron_norms_are_bounded(start):
    state = start
    for epoch_number in range(1, 6):
        with jax.default_matmul_precision("highest"):
            state, _ = train_epoch(
                state,
                jax.random.key(epoch_number),
                epoch_number,
                **HYPERPARAMETERS | {"learning_rate": 0.3},
            )
        for params in (state.train.params, state.average):
            norms = [
                np.linalg.norm(layer["kernel"], axis=0).max() for layer in params["mlp"].values()
            ]
            assert 0.9 < min(norms) <= max(norms) <= 1 + 1e-6
    # Only the MLP is constrained.
    assert np.linalg.norm(state.train.params["recurrent"], axis=0).max() > 1


def test_seeds_share_bucket_order():
    plans = [plan_steps(jax.random.key(seed)) for seed in range(4)]
    for plan in plans:
        assert sorted(plan.batch_index.tolist()) == list(range(len(BUCKET_INDICES)))
        np.testing.assert_array_equal(plan.bucket_index, BUCKET_INDICES[plan.batch_index])
        np.testing.assert_array_equal(plan.bucket_index, plans[0].bucket_index)
    assert len({tuple(plan.batch_index.tolist()) for plan in plans}) > 1
