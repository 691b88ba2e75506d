"""The tests disable XLA's optimisation, which long training runs need."""

import contextlib

import pytest


@contextlib.contextmanager
def enable_epoch_optimization():
    """Compiles training programs with their own options, as outside the tests."""
    import jax

    from situated_jax.runs import program

    def make_jit(function, options):
        return jax.jit(function, compiler_options={"xla_backend_optimization_level": 2} | options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "make_tuned_jit", make_jit)
        yield
