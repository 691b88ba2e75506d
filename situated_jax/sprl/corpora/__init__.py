"""Annotated corpora: downloading, reading, writing and splitting."""
