"""The labeller models. None imports another."""
