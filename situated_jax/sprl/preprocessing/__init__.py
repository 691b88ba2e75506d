"""Text preprocessing that the labeller models share."""
