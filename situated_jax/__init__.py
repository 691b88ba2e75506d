"""Models of language grounded in a visual scene, in functional JAX."""

from situated_jax.errors import InputError

__all__ = ["InputError"]
__version__ = "0.5.0"
