"""Public layers for users' networks: a GRU over a sentence, and attention over a scene's slots."""

from situated_jax.nn.attention import MASKED_SCORE, Recurrence, attend, compute_masked_log_softmax

__all__ = ["MASKED_SCORE", "Recurrence", "attend", "compute_masked_log_softmax"]
