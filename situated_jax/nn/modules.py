"""Flax modules as pure functions of their parameters."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

from flax import nnx
from jaxtyping import PRNGKeyArray

from situated_jax.nn.params import Params


def init_params(module: Callable[..., nnx.Module], shape: Hashable, key: PRNGKeyArray) -> Params:
    """Initialises `module(shape, rngs)`.

    Args:
      module: A Flax NNX module class.
      shape: Its constructor's first argument.
      key: The PRNG key.

    Returns:
      The parameters, as nested dicts of arrays.
    """
    return nnx.to_pure_dict(nnx.state(module(shape, nnx.Rngs(params=key))))


def bind[ModuleT: nnx.Module](
    module: Callable[..., ModuleT], shape: Hashable, params: Params
) -> ModuleT:
    """Builds an instance of `module` from existing parameters, at no cost under `jit`.

    Args:
      module: A Flax NNX module class.
      shape: Its constructor's first argument.
      params: Nested dicts of arrays, as from `init_params`.

    Returns:
      The module instance.
    """
    return nnx.merge(_get_graph(module, shape), params)


@functools.cache
def _get_graph(module: Callable[..., nnx.Module], shape: Hashable) -> Any:
    """Returns the module's graph definition without allocating its parameters."""
    graph, _ = nnx.split(nnx.eval_shape(lambda: module(shape, nnx.Rngs(0))))
    return graph
