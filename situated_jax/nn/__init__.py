"""Shared network code: optimisation steps, batching, layers and pretrained transformers."""
