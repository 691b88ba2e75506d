"""`gaze analyze`: curves, window tests, cluster tests and divergence points, without a model."""
