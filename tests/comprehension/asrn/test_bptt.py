import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from situated_jax.comprehension import MODELS, Gate, asrn
from situated_jax.comprehension.asrn import stream as stream_module
from situated_jax.comprehension.asrn.evaluate import CPU_OPTIONS
from situated_jax.comprehension.asrn.model import process_sentence
from situated_jax.xla import make_tuned_jit

from references import appendix_a

VOCABULARY_SIZE, SCENE_SIZE, HIDDEN_SIZE = 7, 10, 13
PAPER_NAMES = ("inL", "inS", "hid", "out", "bck")
GATES = asrn.GATES | {
    "softmax": Gate("Softmax", "output", lambda output, gamma: jax.nn.softmax(5 * output)),
    "gain": Gate(
        "Gain",
        "output",
        lambda output, gamma, params: jax.nn.sigmoid(params["gain"] * output),
        elementwise=True,
        init_params=lambda key, size: {"gain": 2 + jax.random.normal(key, (size,))},
    ),
}


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def make_stream(length):
    rng = np.random.default_rng(0)
    indices = np.repeat(np.arange(length), rng.integers(2, 5, length))[:length]
    scenes, targets = rng.random((2, length, SCENE_SIZE), np.float32)
    is_first = np.diff(indices, prepend=-1) > 0
    words = rng.integers(VOCABULARY_SIZE, size=length)
    return asrn.Stream(words, is_first, indices, scenes, targets)


def iter_steps(stream):
    scenes, targets = (array[stream.sentence_indices] for array in (stream.scenes, stream.targets))
    return zip(stream.words, stream.is_first, scenes, targets, strict=True)


def make_network(model, reset=False):
    sizes = VOCABULARY_SIZE, SCENE_SIZE, HIDDEN_SIZE
    weights = asrn.init_weights(jax.random.key(1), GATES[model], *sizes, scale=1.0)
    return asrn.Architecture(GATES[model], 0.3, reset), weights


def to_paper_weights(weights):
    matrices = dict(zip(PAPER_NAMES, weights[:5], strict=True)) | (weights.gate or {})
    return {name: np.array(matrix).T for name, matrix in matrices.items() if matrix is not None}


@pytest.mark.parametrize(
    ("model", "window_size", "reset", "is_vmapped"),
    [(model, 3, False, False) for model in GATES]
    + [("asrn", 1, False, False), ("asrn_bck", 5, False, False), ("asrn_plus", 3, True, False)]
    + [("asrn_bck", 3, False, True), ("gain", 2, False, True)],
)
def test_train_stream_matches_appendix_a(model, window_size, reset, is_vmapped):
    (architecture, weights), stream = make_network(model, reset), make_stream(50)

    def train(state, stream):
        train_at_rate = functools.partial(asrn.train_stream, architecture, state, stream)
        if not is_vmapped:
            return train_at_rate(0.5)
        return jax.tree.map(lambda x: x[1], jax.vmap(train_at_rate)(jnp.array([0.1, 0.5])))

    compiled = make_tuned_jit(train, CPU_OPTIONS)
    state, errors = asrn.init_train_state(architecture.gate, weights, window_size), []
    for half in (slice(25), slice(25, 50)):  # The window must persist across epochs.
        state, error = compiled(state, asrn.Stream(*(x[half] for x in stream[:3]), *stream[3:]))
        errors.append(error)

    initial = to_paper_weights(weights)
    expected, outputs = appendix_a.train(
        model, initial, iter_steps(stream), 0.5, window_size, reset=reset
    )
    for name, matrix in to_paper_weights(state.weights).items():
        assert np.abs(expected[name] - initial[name]).max() > 1e-3
        np.testing.assert_allclose(matrix, expected[name], atol=5e-6, err_msg=name)
    residuals = outputs - stream.targets[stream.sentence_indices]
    assert np.mean(errors) == pytest.approx((residuals**2).mean(), rel=1e-4)


@pytest.mark.parametrize("model", GATES)
def test_update_equals_gradient_at_fixed_weights(model):
    (architecture, weights), window_size = make_network(model), 3

    @jax.jit
    def compute_actual(state, inputs, target):
        state, _ = asrn.train_step(architecture, state, inputs, target, learning_rate=1.0)
        return state._replace(weights=weights), jax.tree.map(jnp.subtract, weights, state.weights)

    @jax.jit
    @jax.grad
    def compute_expected(weights, activations, window, target):
        # Step 3 reaches one layer before the window: the feedback that gated its oldest word.
        matrix = weights.output if weights.backward is None else weights.backward
        activations = activations._replace(feedback=jax.nn.sigmoid(activations.hidden @ matrix))
        for inputs in window:
            activations = asrn.step(architecture, weights, activations, inputs)
        return ((target - activations.output) ** 2).sum() / 2

    state, history, inputs = asrn.init_train_state(architecture.gate, weights, window_size), [], []
    for word, is_first, scene, target in iter_steps(make_stream(14)):
        history.append(state.activity)
        inputs.append(asrn.StepInput(word, is_first, scene))
        state, actual = compute_actual(state, inputs[-1], target)
        if len(inputs) >= window_size:
            start = -window_size
            expected = compute_expected(weights, history[start], inputs[start:], target)
            jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-6), actual, expected)


@pytest.mark.parametrize("model", MODELS)
def test_padded_sentence_matches_appendix_a(model):
    (architecture, weights), scene = make_network(model), make_stream(1).scenes[0]
    initial, words = asrn.init_activations(weights), jnp.array([4, 2, 5, -1])
    final, by_word = process_sentence(architecture, weights, initial, words, scene)
    stream = [(word, word == 4, scene, scene) for word in (4, 2, 5)]
    _, outputs = appendix_a.train(model, to_paper_weights(weights), stream, alpha=0)
    np.testing.assert_allclose(by_word.output, outputs[[0, 1, 2, 2]], atol=1e-6)
    np.testing.assert_allclose(final.output, outputs[-1], atol=1e-6)


@pytest.mark.slow
def test_learning_rate_gradient_matches_finite_difference():
    (architecture, weights), stream = make_network("asrn"), make_stream(12)
    state = asrn.init_train_state(architecture.gate, weights, window_size=2)

    def compute_error(learning_rate):
        return asrn.train_stream(architecture, state, stream, learning_rate)[1]

    expected = (compute_error(0.52) - compute_error(0.48)) / 0.04
    assert abs(expected) > 1e-3
    assert jax.grad(compute_error)(0.5) == pytest.approx(float(expected), rel=0.01)


def test_accelerator_loop_has_static_control_flow(monkeypatch):
    monkeypatch.setattr(stream_module, "select_cpu_implementation", lambda cpu, general: general)
    architecture, weights = make_network("asrn_bck")
    state = asrn.init_train_state(architecture.gate, weights)
    jaxpr = str(jax.make_jaxpr(asrn.train_stream.__wrapped__)(architecture, state, make_stream(9)))
    assert "scan[" in jaxpr
    assert "cond[" not in jaxpr
    assert "while[" not in jaxpr
