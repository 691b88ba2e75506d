"""Scoring of predicted labels against gold labels."""
