"""Models that output a distribution over events at each word: slot and the ideal observer."""
