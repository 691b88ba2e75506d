import pytest

from situated_jax import comprehension

from references.compiling import enable_epoch_optimization
from references.worlds import FARM, FREE_ORDER


@pytest.fixture(scope="session")
def free_order(tmp_path_factory):
    path = tmp_path_factory.mktemp("world") / "free_order.toml"
    path.write_text(FARM + FREE_ORDER)
    return path


@pytest.fixture(scope="session")
def slot_directory(free_order, tmp_path_factory):
    """A run directory with two seeds of the slot network, and the ideal observer."""
    workdir = tmp_path_factory.mktemp("slot")
    config = comprehension.Config(
        model="slot", world=free_order, scenes=2000, test_events=4, epochs=15, hidden=48
    )
    with enable_epoch_optimization():
        comprehension.train(config, workdir=workdir, seeds=2)
    return workdir
