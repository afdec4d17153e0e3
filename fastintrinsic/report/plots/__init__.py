"""Plots: each is a function ``(result, ax, **options)`` that draws on one matplotlib axes."""
