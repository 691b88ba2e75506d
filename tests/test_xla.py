"""Kernel fusion, compiler options, precision and the compilation cache."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from situated_jax import xla

ARGUMENTS = (np.eye(64, dtype=np.float32)[::-1], np.linspace(1, 0, 64, dtype=np.float32))
COMPILE_SCRIPT = """
import jax
from situated_jax import xla
xla.configure_jax()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
print(jax.jit(lambda x: x + 1)(41))
"""


@pytest.mark.parametrize("activation", [jnp.tanh, jnp.sort, lambda x: jnp.fft.fft(x).real / 64])
def test_fused_loop_equals_plain_loop(activation):
    def run_loop(matrix, vector):
        return jax.lax.fori_loop(0, 3, lambda _, x: activation(matrix @ x), vector)

    kernel = jax.jit(xla.fuse_into_kernel(run_loop))
    assert "xla_cpu_small_call" in kernel.lower(*ARGUMENTS).as_text()
    np.testing.assert_allclose(kernel(*ARGUMENTS), run_loop(*ARGUMENTS), atol=1e-5)


@pytest.mark.parametrize("has_accelerator", [False, True])
def test_general_implementation_under_vmap_and_grad(monkeypatch, has_accelerator):
    monkeypatch.setattr(xla, "_has_accelerator", lambda: has_accelerator)
    function = xla.select_cpu_implementation(lambda x: 2 * x, lambda x: 3 * x)
    assert jax.jit(function)(1.0) == 2
    assert jax.vmap(function)(jnp.ones(2)).tolist() == [3, 3]
    assert jax.grad(function)(1.0) == 3


def test_unknown_option_is_omitted():
    assert xla.make_tuned_jit(lambda x: x + 1, {"xla_no_such_option": True})(1) == 2


def test_tuned_function_nests_in_jit():
    double = xla.with_tuned_jit(xla.UNOPTIMISED)(lambda x: 2 * x)
    assert double(3) == 6
    assert jax.jit(lambda x: double(x) + double(1))(3) == 8


@pytest.mark.parametrize(("setting", "expected"), [(None, "HIGHEST"), ("tensorfloat32", "HIGH")])
def test_accelerator_precision_defaults_to_float32(monkeypatch, setting, expected):
    monkeypatch.setattr(xla, "_has_accelerator", lambda: True)
    try:
        jax.config.update("jax_default_matmul_precision", setting)
        xla.configure_jax()
        text = jax.jit(jnp.dot).lower(*ARGUMENTS).as_text()
        assert f"precision = [{expected}, {expected}]" in text
    finally:
        jax.config.update("jax_default_matmul_precision", None)


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-9], lambda data: b"", lambda data: data[:99] + bytes(101)]
)
def test_corrupt_cache_entry_is_replaced(tmp_path, corrupt):
    cache, program = xla.ChecksummedCache(str(tmp_path), max_size=-1), b"program" * 50
    cache.put("key", program)
    (path,) = tmp_path.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert cache.get("key") is None
    cache.put("key", program)
    assert cache.get("key") == program


def test_compression_codecs_use_separate_keys(tmp_path):
    caches = [xla.ChecksummedCache(str(tmp_path), max_size=-1) for _ in range(2)]
    caches[1].KEY_SUFFIX = "-sha256" if "zstd" in caches[0].KEY_SUFFIX else "-sha256-zstd"
    caches[0].put("key", b"first codec")
    assert caches[1].get("key") is None
    assert caches[0].get("key") == b"first codec"


def run_compile_script(cache_home):
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    process = subprocess.run(
        [sys.executable, "-c", COMPILE_SCRIPT],
        env=environment | {"XDG_CACHE_HOME": str(cache_home)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert process.stdout == "42\n"
    return process.stderr


def test_truncated_program_is_recompiled_silently(tmp_path):
    run_compile_script(tmp_path)
    (path,) = tmp_path.glob("situated_jax/compiled/*lambda*-cache")
    assert path.parent.stat().st_mode & 0o777 == 0o700
    path.write_bytes(path.read_bytes()[:100])
    assert run_compile_script(tmp_path) == ""
    assert path.stat().st_size > 100


def test_shared_cache_directory_is_not_used(tmp_path):
    directory = tmp_path / "situated_jax/compiled"
    directory.mkdir(parents=True)
    directory.chmod(0o777)
    assert "accessible to other users" in run_compile_script(tmp_path)
    assert not list(directory.iterdir())
