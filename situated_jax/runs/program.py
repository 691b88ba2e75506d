"""One compiled epoch for a batch of runs, vmapped and sharded over devices."""

import contextlib
import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool

from situated_jax.runs.learner import Learner, Scores
from situated_jax.xla import UNOPTIMISED, is_cpu_backend, make_tuned_jit, with_tuned_jit

MEMORY_FRACTION = 0.5  # of a device; the rest is for scoring, checkpoints and other processes
REPLICATED = PartitionSpec()
SHARDED_BY_RUN = PartitionSpec("runs")


class RunState(NamedTuple):
    """The pytree of one run or, with a leading axis on every array, of a batch of runs."""

    state: Any  # the learner's
    seed: Any
    hyperparameters: Mapping[str, Any]  # the batched settings


class EpochResult(NamedTuple):
    """The output of an epoch."""

    runs: RunState
    metrics: Scores  # one point of each learning curve


@with_tuned_jit(UNOPTIMISED)
def make_epoch_key(seed: Array | int, epoch: Array | int) -> Array:
    """Returns the key of an epoch, or of `init` for epoch 0, so resuming changes no random draw."""
    return jax.random.fold_in(jax.random.key(seed), epoch)


def stack_runs[T](trees: Sequence[T]) -> T:
    """Stacks the pytrees of single runs into one batch on the host."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def take_run(batch: Any, index: int) -> Any:
    """Returns row `index` of each array of a batch."""
    return jax.tree.map(lambda leaf: leaf[index, ...], batch)


def are_finite(states: Any) -> Bool[np.ndarray, " runs"]:
    """Returns False for each state of a batch that contains NaN or positive infinity."""
    if is_cpu_backend():  # NumPy reads the buffers without a copy, and needs no compilation
        return _are_finite(jax.device_get(states))
    return np.asarray(jax.jit(_are_finite)(states))


def _are_finite(states: Any) -> Any:
    # Negative infinity is a valid initial value of a best score.
    by_leaf = ((leaf < np.inf).all(tuple(range(1, leaf.ndim))) for leaf in jax.tree.leaves(states))
    return functools.reduce(operator.and_, by_leaf)


def _train_run(learner: Learner[Any, Any], data: Any, run: RunState, epoch: Array) -> EpochResult:
    key = make_epoch_key(run.seed, epoch)
    state, metrics = learner.train_epoch(data, run.state, key, epoch, **run.hyperparameters)
    return EpochResult(run._replace(state=state), metrics)


def _train_runs(learner: Learner[Any, Any], data: Any, runs: RunState, epoch: Array) -> EpochResult:
    train_run = functools.partial(_train_run, learner, data, epoch=epoch)
    if len(runs.seed) > 1:
        return jax.vmap(train_run)(runs)
    # Even over one run, vmap computes both branches of a `cond` and loses matrix-vector kernels.
    return jax.tree.map(lambda leaf: leaf[None], train_run(take_run(runs, 0)))


class Program:
    """A learner's epoch, compiled for `devices`, each of which holds a copy of its data."""

    def __init__(self, learner: Learner[Any, Any], devices: Sequence[Any]) -> None:
        self.devices = devices
        mesh = Mesh(np.array(devices), ("runs",))
        self._data = jax.device_put(learner.data, NamedSharding(mesh, REPLICATED))
        self._sharding = NamedSharding(mesh, SHARDED_BY_RUN)
        sharded = jax.shard_map(
            functools.partial(_train_runs, learner),
            mesh=mesh,
            in_specs=(REPLICATED, SHARDED_BY_RUN, REPLICATED),
            out_specs=SHARDED_BY_RUN,
            check_vma=False,
        )
        with self.select_backend():
            self._train_epoch = make_tuned_jit(sharded, learner.cpu_options)

    def select_backend(self) -> contextlib.AbstractContextManager[Any]:
        """Returns a context in which this thread traces and computes for the program's platform."""
        if self.devices[0].platform == jax.default_backend():
            return contextlib.nullcontext()  # a default device would be another key in jit's caches
        return jax.default_device(self.devices[0])

    def shard_runs(self, runs: RunState, batch_size: int) -> RunState:
        """Transfers stacked runs to the devices, padded to `batch_size` with copies of the last."""
        if padding := self._round_up(batch_size) - len(runs.seed):
            rows = np.minimum(np.arange(len(runs.seed) + padding), len(runs.seed) - 1)
            runs = jax.tree.map(lambda leaf: leaf[rows], runs)
        return jax.device_put(runs, self._sharding)

    def __call__(self, runs: RunState, epoch: int) -> EpochResult:
        """Trains the result of `shard_runs` for one epoch, counted from 1."""
        return self._train_epoch(self._data, runs, epoch)

    def trace(self, run: RunState, batch_size: int) -> jax.stages.Traced:
        """Traces the program for `batch_size` runs shaped like `run`, without allocating them."""

        def make_batched_spec(leaf: Any) -> jax.ShapeDtypeStruct:
            shape = (self._round_up(batch_size), *np.shape(leaf))
            return jax.ShapeDtypeStruct(shape, jnp.result_type(leaf), sharding=self._sharding)

        with self.select_backend():
            return self._train_epoch.trace(self._data, jax.tree.map(make_batched_spec, run), 1)

    def find_batch_size(self, run: RunState, run_count: int, max_per_device: int | None) -> int:
        """Divides runs into the fewest equal batches that fit the devices' memory.

        Args:
          run: An example of one run.
          run_count: The number of runs.
          max_per_device: See `Learner.max_batch_size`.

        Returns:
          The number of runs in a batch.
        """
        device_count = len(self.devices)
        batch_count = math.ceil(run_count / (device_count * (max_per_device or run_count)))
        while (batch_size := math.ceil(run_count / batch_count)) > device_count:
            stats: Any = self.trace(run, batch_size).lower().compile().memory_analysis()
            needed_bytes = (
                stats.argument_size_in_bytes + stats.output_size_in_bytes + stats.temp_size_in_bytes
            )
            excess = needed_bytes / (MEMORY_FRACTION * get_memory_bytes(self.devices[0]))
            if excess <= 1:
                return batch_size
            batch_count = max(batch_count + 1, math.ceil(batch_count * excess))
        return min(run_count, device_count)

    def _round_up(self, batch_size: int) -> int:
        """Every device must get the same number of runs."""
        return math.ceil(batch_size / len(self.devices)) * len(self.devices)


def get_memory_bytes(device: Any) -> float:
    """Returns a device's memory. CPU devices share the host's available memory."""
    host_bytes = psutil.virtual_memory().available / jax.local_device_count()
    return (device.memory_stats() or {}).get("bytes_limit", host_bytes)
