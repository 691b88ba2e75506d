"""Worlds: their definition, grammar, file format and drafting."""
