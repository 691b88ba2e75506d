"""Training corpora, trials and scene masking."""
