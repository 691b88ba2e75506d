"""Listeners that attend over the boxes of a real scene, word by word."""

import lazy_loader

# Lazy, so that a command's flags can be defined without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
