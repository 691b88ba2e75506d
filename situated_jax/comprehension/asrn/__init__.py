"""The networks of Švantner, Farkaš & Crocker (2012) as pure functions."""

import lazy_loader

# Lazy, so that `--help` can read the gates without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
