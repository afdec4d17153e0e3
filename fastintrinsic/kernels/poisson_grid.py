"""Smoothing and conjugate-gradient steps for a weighted Poisson problem on a pixel grid.

A grid's values are flat arrays of two planes, the even columns and then the odd ones. Each plane has rows of
``pitch`` items, with a row of zeros above and below and at least one zero at the end of each row. A *grid* is
``(across, down, pitch)``: the weights of the differences to the right and downward, laid out in that way.

In this layout the red pixels of a row (``y + x`` even) are contiguous, and so are the black ones, so
red-black Gauss-Seidel runs on whole vectors. All sweeps of a smoothing step travel down the image together,
one row apart, in a ring of rows that stays in the cache. A thread starts a few rows early and stops a few
late, which gives its own rows exactly the values that one thread would.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.vectors import (
    convert,
    lane,
    lanes,
    load,
    load_lanes,
    maximum,
    select,
    splat,
    store,
    total,
)
from fastintrinsic.runtime.jit import inline, kernel, subkernel

HALF_SWEEPS = 6
RING_ROWS = 16
PITCH_MULTIPLE = 16


@inline
def _row_starts(size: int, pitch: int, row: int, parity: int) -> tuple[int, int]:
    """Where a row's pixels of one parity start, and their left neighbours; the right ones are 1 further."""
    start = (row + 1) * pitch
    return start + parity * (size // 2), start + (1 - parity) * (size // 2 - 1)


@inline
def _in_ring(pitch: int, row: int, parity: int) -> int:
    return PITCH_MULTIPLE + (2 * (row & (RING_ROWS - 1)) + parity) * pitch


@inline
def _relax(
    grid: tuple, loads: np.ndarray, ring: np.ndarray, pixels: tuple, residuals: np.ndarray | None
) -> None:
    """Solve in the ring for ``pixels = (row, parity)``; or, given a plane of ``residuals``, write theirs."""
    across, down, pitch = grid
    row, parity = pixels
    own, left = _row_starts(len(loads), pitch, row, parity)
    here, beside = _in_ring(pitch, row, parity), _in_ring(pitch, row, 1 - parity) + parity - 1
    above, below = _in_ring(pitch, row - 1, parity), _in_ring(pitch, row + 1, parity)
    for block in range(pitch // lanes(ring)):
        x = block * lanes(ring)
        west, east = load(across, left + x), load(across, own + x)
        north, south = load(down, own - pitch + x), load(down, own + x)
        pull = load(loads, own + x) + west * load(ring, beside + x) + east * load(ring, beside + x + 1)
        pull += north * load(ring, above + x) + south * load(ring, below + x)
        degree = (west + east) + (north + south)
        if residuals is None:
            store(ring, here + x, select(degree > 0, pull / degree, 0))
        else:
            store(residuals, (row + 1) * pitch + x, pull - degree * load(ring, here + x))


@subkernel
def _copy(source: np.ndarray, first: int, target: np.ndarray, start: int, count: int) -> None:
    for x in range(0, count, lanes(source)):
        store(target, start + x, load(source, first + x))


@kernel
def smooth(
    grid: tuple, loads: np.ndarray, reds: np.ndarray, ring: np.ndarray, out: np.ndarray, rows: tuple
) -> None:
    """Smooth ``range(*rows)``, before or after the coarse correction. ``ring`` starts as zeros.

    Before: start from zero and end on black, which leaves residuals only on red. ``reds`` and ``out``, one
    plane each, get the red values and residuals. After: start from ``reds``, sweep in the opposite order, and
    write both planes of ``out``.
    """
    pitch = grid[2]
    start, stop = rows
    height, is_before = len(reds) // pitch - 2, len(out) == len(reds)
    for lead in range(start - HALF_SWEEPS - 1, stop + HALF_SWEEPS + 1):
        if is_before:
            _copy(reds, 0, ring, _in_ring(pitch, lead, 1 - lead % 2), pitch)  # The top row is zeros.
        elif 0 <= lead < height:
            _copy(reds, (lead + 1) * pitch, ring, _in_ring(pitch, lead, lead % 2), pitch)
        for sweep in range(HALF_SWEEPS):
            row = lead - 1 - sweep
            if 0 <= row < height:
                _relax(grid, loads, ring, (row, (row + sweep + 1 + is_before) % 2), None)
        row = lead - 1 - HALF_SWEEPS
        at = (row + 1) * pitch
        if start <= row < stop and is_before:
            _copy(ring, _in_ring(pitch, row, row % 2), reds, at, pitch)
            _relax(grid, loads, ring, (row, row % 2), out)
        elif start <= row < stop:
            for parity in range(2):
                _copy(ring, _in_ring(pitch, row, parity), out, at + parity * len(reds), pitch)


@kernel
def restrict_blocks(residuals: np.ndarray, coarse: np.ndarray, width: int) -> None:
    """Sum the two red residuals of each 2×2 block into the planes of a grid ``width`` blocks wide."""
    for row in range(1, len(residuals) // 2):
        upper, lower, even, odd = residuals[2 * row - 1], residuals[2 * row], coarse[0, row], coarse[1, row]
        for x in range((width + 1) // 2):
            even[x] = upper[2 * x] + lower[2 * x]
            odd[x] = upper[2 * x + 1] + lower[2 * x + 1]


@kernel
def prolong_blocks(coarse: np.ndarray, reds: np.ndarray, width: int) -> None:
    """Add each block's value to its two red pixels."""
    for row in range(1, len(reds) - 1):
        fine, even, odd = reds[row], coarse[0, (row + 1) // 2], coarse[1, (row + 1) // 2]
        for x in range((width + 1) // 2):
            fine[2 * x] += even[x]
            fine[2 * x + 1] += odd[x]


@inline
def _wide(array: np.ndarray, index: int) -> Any:
    return convert(load_lanes(array, index, lanes(np.float64)), np.float64)


@inline
def _exact_difference(first: Any, second: Any) -> tuple[Any, Any]:
    """``first - second`` rounded, and what the rounding lost (Knuth's two-sum)."""
    rounded = first - second
    taken = first - rounded
    return rounded, (first - (rounded + taken)) + (taken - second)


@inline
def _flow(weights: np.ndarray, wanted: np.ndarray, index: int, rise: Any) -> Any:
    weight = _wide(weights, index)
    return select(weight > 0, weight * (_wide(wanted, index) - rise), 0)


@kernel
def true_residual(grid: tuple, gradients: tuple, image: np.ndarray, out: np.ndarray, rows: tuple) -> None:
    """The net flow of the weighted misfits into each pixel, rounded only at the end.

    The flows inside a firmly tied region then cancel exactly, however large they are, so that its level is
    decided by the links to its surroundings, however weak.
    """
    across, down, pitch = grid
    dx, dy = gradients
    for row in range(*rows):
        for parity in range(2):
            own, left = _row_starts(len(image), pitch, row, parity)
            for x in range(0, pitch, lanes(image)):
                at, value = own + x, load(image, own + x)
                west = _flow(across, dx, left + x, value - load(image, left + x))
                east = _flow(across, dx, at, load(image, left + x + 1) - value)
                north = _flow(down, dy, at - pitch, value - load(image, at - pitch))
                south = _flow(down, dy, at, load(image, at + pitch) - value)
                along, lost_along = _exact_difference(west, east)
                upright, lost_upright = _exact_difference(north, south)
                store(out, at, convert((along + upright) + (lost_along + lost_upright), out))


@kernel
def measure_step(grid: tuple, vectors: tuple, out: np.ndarray, rows: tuple) -> None:
    """Each row's share of ``zAz``, ``zAp`` and ``z·r``, for ``vectors = (z, p, r)`` and the grid's matrix A."""
    across, down, pitch = grid
    correction, direction, residual = vectors
    for row in range(*rows):
        energy = overlap = slope = splat(0, np.float64)
        for parity in range(2):
            own, left = _row_starts(len(residual), pitch, row, parity)
            for x in range(0, pitch, lanes(np.float64)):
                z, p = _wide(correction, own + x), _wide(direction, own + x)
                slope += z * _wide(residual, own + x)
                for weights, other in ((across, left + 1 + x), (down, own + pitch + x)):
                    rise = _wide(correction, other) - z
                    flow = _wide(weights, own + x) * rise
                    energy += flow * rise
                    overlap += flow * (_wide(direction, other) - p)
        out[0, row], out[1, row], out[2, row] = total(energy), total(overlap), total(slope)


@kernel
def take_step(pitch: int, vectors: tuple, image: np.ndarray, step: tuple, rows: tuple) -> tuple:
    """``p = z + turn * p`` and ``image += length * p``. Return the largest ``|z|`` and ``|image|``."""
    correction, direction, _ = vectors
    turn, length = step
    corrections = values = splat(0, np.float64)
    for plane in (pitch, pitch + len(image) // 2):
        for at in range(plane + rows[0] * pitch, plane + rows[1] * pitch, lanes(image)):
            z = _wide(correction, at)
            p = convert(z + _wide(direction, at) * turn, direction)
            value = load(image, at) + convert(p, image) * length
            store(direction, at, p)
            store(image, at, value)
            corrections, values = maximum(corrections, abs(z)), maximum(values, abs(value))
    largest_correction = largest_value = 0.0
    for index in range(lanes(image)):
        largest_correction = max(largest_correction, lane(corrections, index))
        largest_value = max(largest_value, lane(values, index))
    return largest_correction, largest_value
