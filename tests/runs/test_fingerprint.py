"""Detection of edits to a user's model."""

import dataclasses
import importlib.util
import itertools
import json
import sys

import pytest

from situated_jax import InputError
from situated_jax.runs import Experiment, Launch, RunFolder, run_sweep
from situated_jax.runs.fingerprint import compute_fingerprint

from references.walk import Walk, build_walk_learner, read_snapshot

NETWORK = """
import functools, jax, numpy as np
from flax import nnx

SCALE = 2
SIZES = {"hidden": [8]}
TABLE = np.zeros(3)
KEY = jax.random.key(0)
CALLS = []
COUNT = 0

@jax.jit
def squash(x, floor=0.1):
    global COUNT
    COUNT += 1
    return jax.nn.relu(x) + floor

class Base(nnx.Module):
    depth = 3
    shift = staticmethod(lambda x: x + 7)

class Net(Base):
    def __call__(self, x):
        CALLS.append(x)
        y = functools.partial(squash, x)
        return [SCALE * y() for x in (x, y)], SIZES, TABLE, KEY

def unused():
    return 1
"""


@pytest.fixture
def import_source(tmp_path, monkeypatch):
    counter = itertools.count()

    def import_module(source, name="user_network"):
        path = tmp_path / f"module_{next(counter)}.py"
        path.write_text(source)
        spec = importlib.util.spec_from_file_location(name, path)
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    return import_module


@pytest.mark.parametrize(
    ("old", "new", "is_detected"),
    [
        ("SCALE * y()", "SCALE + y()", True),
        ("SCALE = 2", "SCALE = 3", True),
        ("[8]", "[9]", True),
        ("np.zeros", "np.ones", True),
        ("key(0)", "key(1)", True),
        ("relu", "gelu", True),
        ("floor=0.1", "floor=0.2", True),
        ("depth = 3", "depth = 4", True),
        ("x + 7", "x + 8", True),
        ("COUNT = 0", "COUNT = 5", False),
        ("return 1", "return 2", False),
        ("CALLS = []", "CALLS = [1]", False),
        ("SCALE = 2", "\n\nSCALE = 2  # a comment", False),
        ("        CALLS.append", '        """A docstring."""\n        CALLS.append', False),
        ("(squash, x)", "(\nsquash,\nx,\n)", False),
    ],
)
def test_fingerprint_covers_only_used_code(import_source, caplog, old, new, is_detected):
    before = compute_fingerprint(import_source(NETWORK).Net)
    after = compute_fingerprint(import_source(NETWORK.replace(old, new)).Net)
    assert (before != after) == is_detected
    assert not caplog.text


def test_fingerprint_follows_user_modules_only(import_source):
    def hash_model(helper, body):
        import_source(f"def f(): return {body}", helper)
        source = f"import sys; helper = sys.modules[{helper!r}]\ndef model(): return helper.f()"
        return compute_fingerprint(import_source(source).model)

    assert hash_model("helper", 1) != hash_model("helper", 2)
    assert hash_model("situated_jax.helper", 1) == hash_model("situated_jax.helper", 2)


def test_lambda_in_tuple_ignores_rest_of_line(import_source):
    first, relabelled, edited = (
        compute_fingerprint(import_source(f"GATE = ({label!r}, lambda x: {body})").GATE[1:])
        for label, body in (("A", "x**2"), ("B", "x**2"), ("A", "x**3"))
    )
    assert first == relabelled != edited


def test_missing_source_is_reported(caplog):
    compute_fingerprint(eval("lambda x: x"))
    assert "source of <lambda> is not available" in caplog.text


def train_learner(workdir, build_learner, **launch):
    experiment = Experiment("walk", lambda _: {}, build_learner, lambda _: [])
    return run_sweep(experiment, Walk(), {}, Launch(workdir, **launch)).scores


def build_edited_learner(config):
    return dataclasses.replace(build_walk_learner(config), epochs=1)


def test_edited_learner_needs_allow_code_change(tmp_path):
    expected = train_learner(tmp_path, build_walk_learner)
    snapshot = read_snapshot(tmp_path)
    with pytest.raises(InputError, match=r"code of a has changed .* --allow_code_change"):
        train_learner(tmp_path, build_edited_learner)
    assert read_snapshot(tmp_path) == snapshot
    RunFolder.open(tmp_path).validate_code("a", build_walk_learner)
    with pytest.raises(InputError, match="code of a has changed since it was trained"):
        RunFolder.open(tmp_path).validate_code("a", build_edited_learner)
    assert train_learner(tmp_path, build_edited_learner, allow_code_change=True).equals(expected)
    assert train_learner(tmp_path, build_edited_learner).equals(expected)


def test_learner_without_checkpoint_may_change(tmp_path):
    def build_broken_learner(config):
        return dataclasses.replace(build_walk_learner(config), init=lambda key: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        train_learner(tmp_path, build_broken_learner)
    assert len(train_learner(tmp_path, build_walk_learner)) == 1


def test_bytecode_fingerprint_is_migrated(tmp_path, caplog):
    expected = train_learner(tmp_path, build_walk_learner)
    stored = json.loads((tmp_path / "config.json").read_text())
    stored["conditions"]["a"]["code"] = ["3.14", "bytecode checksum"]
    (tmp_path / "config.json").write_text(json.dumps(stored))
    assert train_learner(tmp_path, build_walk_learner).equals(expected)
    assert "past edits cannot be detected" in caplog.text
    with pytest.raises(InputError, match="code of a has changed"):
        train_learner(tmp_path, build_edited_learner)
