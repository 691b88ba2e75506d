"""Readers for users' files, the table join, and the protected output writer."""
