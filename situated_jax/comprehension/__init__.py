"""Recurrent networks that process a sentence and attend to a scene (Švantner et al. 2012)."""

import lazy_loader

# Lazy, so that a command's flags can be defined without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
