"""Copying a block of orders between the users' table ``[l, m]`` and the Legendre sums' rows of ``l - m``.

``degrees`` holds one complex vector for each ``l - m``, with one order per lane. ``table`` is flat, and
starts at the channel in question.
"""

import numpy as np

from fastintrinsic.kernels.complex_vectors import load_complex
from fastintrinsic.kernels.legendre import SEED_SCALE
from fastintrinsic.kernels.vectors import lanes, prefetch, splat, store, total
from fastintrinsic.runtime.jit import inline, subkernel

_CACHE_LINE = 64
_ROWS_AHEAD = 16  # A block's part of each row of the table is too short for the hardware to foresee.


@inline
def _prefetch_row(table: np.ndarray, start: int, count: int) -> None:
    line = _CACHE_LINE // table.itemsize
    for item in range(0, count + line, line):
        prefetch(table, start + item)


@subkernel
def write_block(lmax: int, block: int, degrees: np.ndarray, table: np.ndarray, channels: int) -> bool:
    """Copy a block into the table, without its `SEED_SCALE`. Returns whether it is finite."""
    count = lanes(degrees)
    first, check = block * count, splat(0, load_complex(degrees, 0))
    for above in range(lmax + 1 - first):
        value = load_complex(degrees, above * 2 * count) * (1 / SEED_SCALE)
        store(degrees, above * 2 * count, value)
        check += value * 0
        if block == 0:
            degrees[above * 2 * count + count] = 0  # Order 0 is real.
    for degree in range(first, lmax + 1):
        _prefetch_row(table, ((degree + _ROWS_AHEAD) * (lmax + 1) + first) * channels, count * channels)
        for lane in range(min(count, degree + 1 - first)):
            item = np.uintp((degree - first - lane) * 2 * count + lane)
            place = np.uintp((degree * (lmax + 1) + first + lane) * channels)
            table[place] = complex(degrees[item], degrees[item + np.uintp(count)])
    return total(check) == 0


@subkernel
def read_block(lmax: int, block: int, table: np.ndarray, channels: int, degrees: np.ndarray) -> None:
    """Copy a block out of the table, without the imaginary parts of order 0."""
    count = lanes(degrees)
    first = block * count
    for degree in range(first, lmax + 1):
        _prefetch_row(table, ((degree + _ROWS_AHEAD) * (lmax + 1) + first) * channels, count * channels)
        for lane in range(min(count, degree + 1 - first)):
            item = np.uintp((degree - first - lane) * 2 * count + lane)
            value = table[np.uintp((degree * (lmax + 1) + first + lane) * channels)]
            degrees[item], degrees[item + np.uintp(count)] = value.real, value.imag if first + lane else 0
