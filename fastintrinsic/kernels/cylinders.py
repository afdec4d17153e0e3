"""Resampling between cylindrical maps, where rows and columns separate."""

from typing import NamedTuple

import numpy as np

from fastintrinsic.kernels.vectors import (
    VECTOR_BYTES,
    lanes,
    load_first,
    load_lanes,
    mask_bits,
    splat,
    store,
    store_first,
)
from fastintrinsic.runtime.jit import inline, kernel

SLOTS = 4  # Channels that are summed at once.
_BLOCK = VECTOR_BYTES  # Values of a row that are summed at once: four registers of float32.


class Taps(NamedTuple):
    """A sparse matrix by rows: output ``k`` sums the entries ``starts[k]:starts[k + 1]``."""

    starts: np.ndarray
    indices: np.ndarray
    weights: np.ndarray


@inline
def _mix_rows(source: np.ndarray, taps: Taps, row: int, mixed: np.ndarray) -> bool:
    size, flaws = source.shape[1], np.uint64(0)
    first, last = np.uint64(taps.starts[row]), np.uint64(taps.starts[row + 1])
    whole = size - size % _BLOCK
    for k in range(0, whole, _BLOCK):
        block = load_lanes(source, (taps.indices[first], k), _BLOCK) * taps.weights[first]
        for tap in range(first + np.uint64(1), last):
            block += load_lanes(source, (taps.indices[tap], k), _BLOCK) * taps.weights[tap]
        flaws |= mask_bits(block - block != 0)
        store(mixed, k, block)
    for k in range(whole, size):
        mixed[k] = 0
        for tap in range(first, last):
            mixed[k] += source[taps.indices[tap], k] * taps.weights[tap]
        flaws |= np.uint64(not np.isfinite(mixed[k]))
    return flaws == 0


@inline
def _mix_columns(line: np.ndarray, taps: Taps, channels: int, mixed: np.ndarray) -> None:
    for column in range(np.uint64(len(taps.starts) - 1)):
        value = splat(0, load_lanes(line, 0, SLOTS))
        for tap in range(np.uint64(taps.starts[column]), np.uint64(taps.starts[column + np.uint64(1)])):
            value += load_lanes(line, taps.indices[tap] * channels, SLOTS) * taps.weights[tap]
        store(mixed, np.int64(column) * channels, value)


@kernel
def resample_cylinder(
    source: np.ndarray, rows: Taps, columns: Taps, out: np.ndarray, start: int, stop: int, lines: np.ndarray
) -> bool:
    """Fill rows ``start:stop`` of ``out``, and return whether all of their values are finite.

    Images are (rows, columns × channels). Empty ``columns`` leave the columns as they are. ``lines`` holds
    two rows of either image, with `SLOTS` values to spare.
    """
    finite, size = True, out.shape[1]
    for row in range(start, stop):
        finite &= _mix_rows(source, rows, row, lines[0] if len(columns.starts) else out[row])
        if len(columns.starts):
            _mix_columns(lines[0], columns, size // (len(columns.starts) - 1), lines[1])
            for k in range(0, size, lanes(out)):
                store_first(out, (row, k), load_first(lines, (1, k), size - k), size - k)
    return finite
