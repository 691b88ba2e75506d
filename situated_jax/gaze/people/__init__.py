"""Reads participants' eye-tracking files into one long table of fixation proportions."""

import lazy_loader

# Lazy, so that a command's flags can be defined without importing pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
