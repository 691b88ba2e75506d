"""Listeners, which map a sentence and a scene to evidence for each object over time."""
