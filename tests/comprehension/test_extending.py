"""Users' gates and networks."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from situated_jax import InputError, comprehension
from situated_jax.comprehension import Config, Gate, Scenes, beliefs
from situated_jax.comprehension.asrn.derivatives import validate_gate
from situated_jax.comprehension.asrn.gates import GATES
from situated_jax.comprehension.belief.networks import NETWORKS


@pytest.fixture(autouse=True)
def restore_registries():
    copies = [(registry, dict(registry)) for registry in (GATES, NETWORKS)]
    yield
    for registry, original in copies:
        registry.clear()
        registry.update(original)


class Identity(nnx.Module):
    def __init__(self, shape, rngs):
        pass

    def __call__(self, scene):
        return scene


def test_scene_order_does_not_leak_label():
    comprehension.add_network("identity", Identity)
    shape = beliefs.Shape("identity", comprehension.load_world(), 1)
    events, objects = np.array([[5, 1, 2], [5, 0, 7], [30, 0, 30]]), np.array([5, 2, 5, 7, 30])
    first, second = (
        beliefs.compute_beliefs(
            shape, {}, Scenes(events[a], objects[b], np.array([5]), events[a[0]])
        )
        for a, b in (([0, 1, 2], [0, 1, 2, 3, 4]), ([1, 0, 2], [2, 3, 0, 1, 4]))
    )
    jax.tree.map(np.testing.assert_array_equal, first, second)
    assert sorted(first.events.tolist()) == sorted(events.tolist())


def make_constant_network(agent):
    class Constant(Identity):
        def __call__(self, scene):
            return (beliefs.Beliefs(*[jax.nn.one_hot(np.array([agent]), 31)] * 3),)

    return Constant


def test_reregistering_replaces_compiled_network():
    shape = beliefs.Shape("constant", comprehension.load_world(), 1)
    scenes = Scenes(np.zeros((1, 1, 3), int), np.zeros((1, 2), int), np.zeros((1, 1), int), None)
    for agent in (3, 4):
        comprehension.add_network("constant", make_constant_network(agent))
        assert beliefs.predict(shape, {}, scenes).events[0, 0, 0] == agent
    defaults = Config(model="slot").resolved()
    assert Config(model="constant").resolved() == copy.replace(defaults, model="constant")


@pytest.mark.parametrize(
    ("register", "name", "value", "message"),
    [
        (comprehension.add_network, "slot", Identity, "belongs to another model"),
        (comprehension.add_network, "a/b", Identity, "lower-case letters"),
        (comprehension.add_network, "new", print, "flax.nnx.Module"),
        (comprehension.add_gate, "srn", Gate("A", "output"), "belongs to another model"),
        (comprehension.add_gate, "new", jnp.square, "expected a comprehension.Gate"),
        (comprehension.add_gate, "new", Gate("A", None), "Gate.layer"),
        (comprehension.add_gate, "new", Gate("A", "output", 0.5), "Gate.gate_activation"),
    ],
)
def test_invalid_registration_rejected(register, name, value, message):
    with pytest.raises(InputError, match=message):
        register(name, value)
    assert (tuple(GATES), list(NETWORKS)) == (comprehension.MODELS, ["slot"])


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (Gate("A", "output", lambda x, gamma: jax.nn.softmax(x), True), "is not elementwise"),
        (Gate("A", "output", lambda x, gamma: x.mean(), True), "is not elementwise"),
        (Gate("A", "output", lambda x, gamma: x[:3]), r"shape \(10,\), got \(3,\)"),
        (Gate("A", "output", lambda x, gamma: jnp.log(x - 1)), "NaN"),
        (Gate("A", "output", lambda x: x), "positional argument"),
        (Gate("A", "output", lambda x, gamma: np.square(x)), "__array__"),
        (Gate("A", "output", lambda *x: x[0], init_params=lambda key, size: 1.0), "dict of arrays"),
    ],
)
def test_invalid_gate_function_rejected(gate, message):
    with pytest.raises(InputError, match=f"gate 'A': .*{message}"):
        validate_gate(gate, scene_size=10)


@pytest.mark.parametrize(
    ("function", "expected"),
    [(lambda x, gamma: x**2, None), (lambda *args: args[0], None), (jnp.maximum, 0.3)],
)
def test_gamma_is_a_setting_only_if_used(function, expected):
    comprehension.add_gate("custom", Gate("Custom", "output", function))
    assert Config(model="custom").resolved().gamma == expected


def apply_threshold(output, gamma, params):
    return jax.nn.sigmoid(4 * (output - params["threshold"]))


def test_gate_parameters_train_and_load(farm, tmp_path):
    gate = Gate(
        "Threshold", "backward", apply_threshold, init_params=lambda key, size: {"threshold": 0.5}
    )
    comprehension.add_gate("threshold", gate)
    config = Config(model="threshold", world=farm, scenes=60, hidden=8, epochs=2, learning_rate=0.1)
    comprehension.train(config, workdir=tmp_path / "run", seeds=1)
    listener = comprehension.load(tmp_path / "run")
    threshold = listener.model.weights.gate["threshold"]
    assert abs(threshold - 0.5) > 1e-3
    scenes = listener.parse("boy eats hay", "boy eats")
    activations = comprehension.asrn.compute_activations(listener.model, scenes)
    factors = apply_threshold(activations.feedback[0, 0], None, {"threshold": threshold})
    np.testing.assert_allclose(
        activations.attended[0, 1], activations.attended[0, 0] * factors, 1e-5
    )

    html = (tmp_path / "run/report.html").read_bytes()
    edited = gate._replace(gate_activation=lambda output, gamma, params: output)
    comprehension.add_gate("threshold", edited)
    with pytest.raises(InputError, match="has changed"):
        comprehension.load(tmp_path / "run")
    del GATES["threshold"]
    for call in (comprehension.load, comprehension.report):
        with pytest.raises(InputError, match=r"--model=threshold: .*--import=FILE\.py"):
            call(tmp_path / "run")
    assert (tmp_path / "run/report.html").read_bytes() == html
