"""The comprehension report: scores beside the paper's, its claims, and its figures."""
