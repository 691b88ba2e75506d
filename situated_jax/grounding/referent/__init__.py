"""The referent listener: a probability for each box after each word of a referring expression."""
