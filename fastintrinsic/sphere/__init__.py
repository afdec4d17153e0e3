"""Dror et al. 2001: environment maps, spherical harmonics and their statistics."""
