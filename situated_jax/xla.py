"""JAX configuration: the persistent compilation cache, and compiler options for the CPU."""

import functools
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax._src import compilation_cache, lru_cache
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from situated_jax.io.checksums import compute_checksum

log = logging.getLogger(__name__)

MAX_CACHE_BYTES = 2**30
# Both reduce compilation time. Small networks train as fast at level 1 as at XLA's default level.
# Level 0 generates slow code, which suits a small program that runs once.
LIGHTLY_OPTIMISED = {"xla_backend_optimization_level": 1}
UNOPTIMISED = {"xla_backend_optimization_level": 0}


class ChecksummedCache(lru_cache.LRUCache):
    """JAX's file cache, with a checksum in each entry. A corrupt entry is deleted and rebuilt."""

    # JAX compresses with zstd if this Python build has it. Builds that differ use separate keys.
    KEY_SUFFIX = "-sha256-zstd" if compilation_cache.zstd else "-sha256"

    def get(self, key: str) -> bytes | None:
        """Returns the compiled program for `key`, or None if it is missing or corrupt."""
        entry = super().get(key + self.KEY_SUFFIX)
        if entry is None:
            return None
        checksum, _, program = entry.partition(b"\n")
        if checksum == compute_checksum(program).encode():
            return program
        (self.path / f"{key}{self.KEY_SUFFIX}-cache").unlink(missing_ok=True)
        return None

    def put(self, key: str, value: bytes) -> None:
        """Stores the compiled program `value` under `key`."""
        super().put(key + self.KEY_SUFFIX, compute_checksum(value).encode() + b"\n" + value)


def configure_jax() -> None:
    """Sets the two process-wide options that training and loading a model need.

    They are the persistent compilation cache and, on an accelerator, float32 matrix products
    (JAX's default is TF32 on a GPU and bfloat16 on a TPU). The user's own values are retained.
    """
    enable_compilation_cache()
    if _has_accelerator() and jax.config.values["jax_default_matmul_precision"] is None:
        jax.config.update("jax_default_matmul_precision", "highest")


@functools.cache
def enable_compilation_cache() -> None:
    """Enables a `ChecksummedCache` in the user's cache directory, or in JAX's if that is set."""
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    if jax.config.values["jax_compilation_cache_dir"] is None:
        directory = platformdirs.user_cache_path("situated_jax") / "compiled"
        try:
            _make_private_directory(directory)
        except OSError as error:
            log.warning("The compilation cache is disabled: %s.", error)
            return
        jax.config.update("jax_compilation_cache_dir", str(directory))
        jax.config.update("jax_compilation_cache_max_size", MAX_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # JAX has no public hook for the cache's class.
    compilation_cache.get_file_cache = _open_cache
    compilation_cache.reset_cache()


def _open_cache(path: str) -> tuple[ChecksummedCache, str]:
    max_size = jax.config.values["jax_compilation_cache_max_size"]
    return ChecksummedCache(path, max_size=max_size), path


def _make_private_directory(directory: Path) -> None:
    """Write access to the cache allows code execution as this user, so others must have none."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        raise PermissionError(f"{directory} is accessible to other users")


def _has_accelerator() -> bool:
    with jax.default_device(None):
        return jax.default_backend() != "cpu"


def is_cpu_backend() -> bool:
    """Returns whether this thread computes on the CPU, by default or by `jax.default_device`."""
    device = jax.config.values["jax_default_device"]
    return (getattr(device, "platform", device) or jax.default_backend()) == "cpu"


def make_tuned_jit(
    function: Callable[..., Any], cpu_options: Mapping[str, Any], **jit_options: Any
) -> jax.stages.Wrapped:
    """Applies `jax.jit` with compiler options for the CPU backend.

    Args:
      function: The function to compile.
      cpu_options: XLA options. Those that this XLA rejects, or that XLA_FLAGS sets, are omitted.
      **jit_options: Passed to `jax.jit`.

    Returns:
      The jitted function. JAX allows compiler options only at the top level of a program.
    """
    user_flags = os.environ.get("XLA_FLAGS", "")
    options = {
        name: value
        for name, value in cpu_options.items()
        if f"--{name}=" not in user_flags and is_cpu_backend() and _is_valid_option(name, value)
    }
    return jax.jit(function, compiler_options=options, **jit_options)


def with_tuned_jit[**P, T](
    cpu_options: Mapping[str, Any], **jit_options: Any
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Returns `make_tuned_jit` as a decorator that initialises no backend until the first call.

    Inside `jit`, `vmap` or `grad`, the decorated function is an ordinary `jax.jit`.
    """

    def wrap(function: Callable[P, T]) -> Callable[P, T]:
        untuned = jax.jit(function, **jit_options)
        get_tuned = functools.cache(lambda: make_tuned_jit(function, cpu_options, **jit_options))

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            is_tuned = is_cpu_backend() and not _is_tracing()
            return (get_tuned() if is_tuned else untuned)(*args, **kwargs)

        return call

    return wrap


def _is_tracing() -> bool:
    current_state = core.get_opaque_trace_state()
    with jax.ensure_compile_time_eval(), jax.core.eval_context():
        return current_state != core.get_opaque_trace_state()


@functools.cache
def _is_valid_option(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: 0, compiler_options={name: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def fuse_into_kernel[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Asks XLA to compile `function` as one CPU kernel, instead of dispatching each operation.

    XLA sets these attributes itself only on loops over very little data. It ignores them if an
    operation cannot be part of a kernel. With several threads it also ignores them if a loop body
    has independent operations, so fuse each nested loop body too.

    Args:
      function: A function of arrays. Its first output leaf must be computed, not passed through.

    Returns:
      An equivalent function, for use inside `select_cpu_implementation`'s `cpu_function`.
    """

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        (first, *others), structure = jax.tree.flatten(jax.jit(function)(*args, **kwargs))
        first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(structure, [first, *others])

    return call


def select_cpu_implementation[T](
    cpu_function: Callable[..., T], general_function: Callable[..., T]
) -> Callable[..., T]:
    """Combines two equivalent functions, whose arguments must include every array that they use.

    Args:
      cpu_function: Used on a CPU, for unbatched arguments.
      general_function: Used on accelerators, under `vmap` and for derivatives.

    Returns:
      A function that supports every JAX transformation that `general_function` supports.
    """
    batchable = jax.custom_batching.custom_vmap(cpu_function)

    @batchable.def_vmap
    def apply_vmap(size: int, is_batched: list[Any], *args: Any) -> tuple[T, Any]:
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(is_batched))
        outputs = jax.vmap(general_function, axes, axis_size=size)(*args)
        return outputs, jax.tree.map(lambda _: True, outputs)

    differentiable = jax.custom_jvp(lambda *args: batchable(*args))
    differentiable.defjvp(functools.partial(jax.jvp, general_function))
    if not _has_accelerator():  # Avoids tracing both.
        return differentiable
    return functools.partial(
        jax.lax.platform_dependent, cpu=differentiable, default=general_function
    )
