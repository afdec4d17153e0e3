"""Numba kernels: no I/O and no validation; they fill buffers that the caller owns."""
