"""Slow, obvious references and made-up data, sharing no code with the package."""
