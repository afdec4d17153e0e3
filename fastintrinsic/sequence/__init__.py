"""Weiss 2001: reflectance and illumination from a fixed camera's frames."""
