"""The labeller that fine-tunes a pretrained encoder."""
