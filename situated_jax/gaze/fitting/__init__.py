"""`gaze fit`: the linking rule fitted to recordings, and evaluated on held-out items."""
