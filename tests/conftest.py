import gc
import importlib
import importlib.util
import os
import tempfile
from pathlib import Path

import hypothesis
import pytest
from matplotlib.figure import Figure

from situated_jax import comprehension
from situated_jax.cli import main

from references import shapes, toy_llama
from references.compiling import enable_epoch_optimization
from references.worlds import FARM

# The tests share compiled programs, and do not touch the user's cache.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", tempfile.mkdtemp(prefix="situated-tests-"))
os.environ.setdefault(
    "SITUATED_LANGUAGE_MODEL_CACHE", f"{tempfile.mkdtemp(prefix='situated-tests-')}/outputs.sqlite"
)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
# Most of their time is spent compiling programs that run once.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the workers: its idle threads spin
gc.set_threshold(main.GC_THRESHOLD)  # as the command does, for the same reason
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")
shapes.install_shape_checks(
    Path(main.__file__).parents[1], Path(__file__).with_name("test_shape_checks.py")
)


save_figure = Figure.savefig


def save_blank_figure(figure, *arguments, **options):
    """Rendering a report's figures takes longer than its tiny training."""
    options.pop("bbox_inches", None)
    save_figure(Figure(figsize=(1, 1)), *arguments, **options)


def pytest_configure(config):
    """With a worker on each core, a second thread would only compile each program twice."""
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        if config.workerinput["workercount"] >= len(cores):
            worker_index = int(config.workerinput["workerid"].removeprefix("gw"))
            os.sched_setaffinity(0, {cores[worker_index % len(cores)]})


def pytest_collection_modifyitems(items):
    """The manual takes as long as all the other slow tests together, so it starts first."""
    items.sort(key=lambda item: not item.name.startswith("test_manual_examples_run"))


def pytest_runtest_setup(item):
    Figure.savefig = save_figure if item.get_closest_marker("renders") else save_blank_figure
    if item.get_closest_marker("peers") and importlib.util.find_spec("transformers") is None:
        pytest.skip("run: pip install '.[peers]'")


@pytest.fixture
def farm(tmp_path):
    path = tmp_path / "farm.toml"
    path.write_text(FARM)
    return path


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A small run directory on the built-in world, with two models and two seeds."""
    workdir = tmp_path_factory.mktemp("trained")
    config = comprehension.Config(scenes=3000, epochs=50, hidden=80, learning_rate=0.03)
    with enable_epoch_optimization():
        comprehension.train(config, sweep={"model": ["srn", "asrn_bck"]}, workdir=workdir, seeds=2)
    return workdir


@pytest.fixture
def situated(capsys):
    """Runs a command that must succeed, and returns its standard output."""

    def run(*arguments):
        status = main.run([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert status == 0, captured.err
        return captured.out

    return run


@pytest.fixture
def rejected(capsys):
    """Runs a command that must fail with status 2, and returns its standard error."""

    def run(*arguments):
        status = main.run([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert (status, captured.out) == (2, ""), captured
        assert captured.err.splitlines()[-1].startswith("situated: "), captured
        return captured.err

    return run


@pytest.fixture(scope="session")
def english():
    """spaCy's model is a separate download. CI has it, and so must not skip."""
    if importlib.util.find_spec("en_core_web_sm") is None and not os.environ.get("CI"):
        pytest.skip("run: python -m spacy download en_core_web_sm")


@pytest.fixture(scope="session")
def gensim():
    """`gensim.models`, which is a separate build. CI has it, and so must not skip."""
    if importlib.util.find_spec("gensim") is None and not os.environ.get("CI"):
        pytest.skip("on Python 3.14, run: python -m situated_jax.view.install_gensim")
    return importlib.import_module("gensim.models")


@pytest.fixture(scope="session")
def toy_language_model(tmp_path_factory):
    return toy_llama.write(tmp_path_factory.mktemp("llama") / "model")
