"""Slow, obvious twins of the algorithms. Nothing here imports the library."""
