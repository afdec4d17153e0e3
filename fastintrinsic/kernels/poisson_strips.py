"""A direct Poisson solver for a rectangle of any size, which transforms one row in 17 along its length.

Every 17th row is a *separator*. Given the separators, the 16 rows between two of them are a small problem of
their own: a sine transform down each column leaves 16 independent tridiagonal systems along the strip. One
mode goes in each vector lane, so the transform costs one multiply-add per pixel and the systems next to
nothing. They are well conditioned, which makes float32 enough.

A first pass solves every strip with its separators at 0, which tells how it pulls on them. The separators
then form a system that a cosine transform along the rows makes tridiagonal; it holds all the low frequencies.
A second pass solves the strips between their true separators.

Rows are flat, with the channels interleaved. Between the passes, a strip's own rows of the image hold its
transformed load.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.vectors import interleave, lane, load_lanes, splat, store, total
from fastintrinsic.runtime.jit import inline, kernel, subkernel

MODES = 16
PERIOD = MODES + 1


@inline
def _four_rows(array: np.ndarray, row: int) -> tuple:
    return (
        load_lanes(array, (row, 0), MODES),
        load_lanes(array, (row + 1, 0), MODES),
        load_lanes(array, (row + 2, 0), MODES),
        load_lanes(array, (row + 3, 0), MODES),
    )


@inline
def _square(array: np.ndarray, row: int) -> tuple:
    """Sixteen rows as a tuple of vectors, which stays in registers."""
    upper = _four_rows(array, row) + _four_rows(array, row + 4)
    return upper + _four_rows(array, row + 8) + _four_rows(array, row + 12)


@inline
def _shuffled(rows: tuple) -> tuple:
    """A perfect shuffle of a square's items. Four in a row transpose it."""
    first = interleave(rows[0], rows[8]) + interleave(rows[1], rows[9])
    second = interleave(rows[2], rows[10]) + interleave(rows[3], rows[11])
    third = interleave(rows[4], rows[12]) + interleave(rows[5], rows[13])
    return first + second + third + interleave(rows[6], rows[14]) + interleave(rows[7], rows[15])


@inline
def _even_and_odd(square: tuple, factors: np.ndarray, column: int) -> tuple[Any, Any]:
    """The sums of ``square[k] * factors[k, column]`` over even and over odd ``k``."""
    at = np.uintp(column)
    even, odd = square[0] * factors[0, at], square[1] * factors[1, at]
    for row in range(2, MODES, 2):
        even += square[row] * factors[row, at]
        odd += square[row + 1] * factors[row + 1, at]
    return even, odd


@subkernel
def _row_load(dx: np.ndarray, above: np.ndarray, below: np.ndarray, load: np.ndarray) -> None:
    """Minus the divergence in a row, from the differences along it and to the rows above and below."""
    count = len(dx)
    channels = len(above) - count
    for x in range(channels):
        load[x] = above[x] - below[x] - dx[x]
        load[count + x] = above[count + x] - below[count + x] + dx[count - channels + x]
    inner, right, up, down = load[channels:], dx[channels:], above[channels:], below[channels:]
    for x in range(count - channels):
        inner[x] = (up[x] - down[x]) + (dx[x] - right[x])


@subkernel
def _substitute_back(pivots: np.ndarray, modes: np.ndarray, channel: int, channels: int) -> Any:
    """Finish one channel's tridiagonal solves, and return each mode's sum along the strip."""
    state = sums = splat(0, load_lanes(pivots, (0, 0), MODES))
    for x in range(len(pivots) - 1, -1, -1):
        at = x * channels + channel, 0
        state = state * load_lanes(pivots, (x, 0), MODES) + load_lanes(modes, at, MODES)
        store(modes, at, state)
        sums += state
    return sums


@subkernel
def _synthesize(modes: np.ndarray, basis: np.ndarray, size: int, pairs: int, rows: np.ndarray) -> None:
    """Transform back into the outer ``pairs`` of ``rows``: modes are even or odd about the strip's middle."""
    for block in range(0, size, MODES):
        first = max(0, min(block, size - MODES))
        square = _shuffled(_shuffled(_shuffled(_shuffled(_square(modes, first)))))
        for row in range(pairs):
            even, odd = _even_and_odd(square, basis, row)
            if size >= MODES:
                store(rows, (len(rows) - 1 - row, first), even - odd)
                store(rows, (row, first), even + odd)
            else:
                for x in range(size):
                    rows[len(rows) - 1 - row, x], rows[row, x] = lane(even - odd, x), lane(even + odd, x)


@kernel
def strip_pivots(eigenvalues: np.ndarray, pivots: np.ndarray) -> None:
    """The reciprocal pivots ``(width, MODES)`` of the tridiagonal system of each mode."""
    for mode in range(MODES):
        leak = eigenvalues[mode]
        for x in range(len(pivots) - 1):
            pivots[x, mode] = 1 / (1 + leak)
            leak = eigenvalues[mode] + leak / (1 + leak)
        pivots[-1, mode] = 1 / leak


@kernel
def start_strips(gradients: tuple, tables: tuple, scratch: tuple, kept: np.ndarray, pulls: tuple) -> None:
    """The first pass over a band. ``kept`` is its part of the image's buffer, flat.

    ``tables`` has the basis and pivots of a whole strip and of the image's last, and a row of zeros. ``pulls``
    gets each strip's share of the load on its top and bottom separator, and the sum of its solution. Only
    the last band's ``dx`` includes the bottom separator.
    """
    dx, dy = gradients
    bases, pivots, zeros = tables
    loads, modes = scratch
    on_top, on_bottom, sums = pulls
    size, channels = dy.shape[1], sums.shape[1]
    for strip in range(len(sums)):
        top = strip * PERIOD
        bottom = min(top + PERIOD, len(dy))
        count = bottom - top - 1
        basis, pivot_rows = bases[int(count < MODES)], pivots[int(count < MODES)]
        for row in range(count):
            _row_load(dx[top + row + 1], dy[top + row], dy[top + row + 1], loads[row])
        square = _square(basis, 0)
        mode_sums = zero = splat(0, square[0])
        for row in range(MODES):
            mode_sums += square[row]
        for channel in range(channels):
            state = zero
            for x in range(len(pivot_rows)):
                column = x * channels + channel
                even, odd = _even_and_odd(square, loads, column)
                store(kept, (top + 1) * size + column * MODES, even + odd)
                pivot = load_lanes(pivot_rows, (x, 0), MODES)
                state = (even + odd) * pivot + state * pivot
                store(modes, (column, 0), state)
            sums[strip, channel] = total(_substitute_back(pivot_rows, modes, channel, channels) * mode_sums)
        upper, lower = on_top[strip], on_bottom[strip]
        _row_load(dx[top], zeros, dy[top], upper)
        _row_load(dx[bottom] if bottom == len(dx) - 1 else zeros[channels:], dy[bottom - 1], zeros, lower)
        if count:
            _synthesize(modes, basis, size, 1, loads[:count])
            first, last = loads[0], loads[count - 1]
            for x in range(size):
                upper[x] += first[x]
                lower[x] += last[x]


@kernel
def finish_strips(
    separators: np.ndarray, tables: tuple, modes: np.ndarray, kept: np.ndarray, image: np.ndarray
) -> None:
    """The second pass: fill a band of ``image``, which ends with a separator, from ``kept``."""
    bases, pivots, _ = tables
    size = separators.shape[1]
    channels = size // pivots.shape[1]
    for strip in range(len(separators) - 1):
        top = strip * PERIOD
        inside = image[top + 1 : min(top + PERIOD, len(image) - 1)]
        count = len(inside)
        if count == 0:
            break
        basis, pivot_rows = bases[int(count < MODES)], pivots[int(count < MODES)]
        first, last = load_lanes(basis, (0, 0), MODES), load_lanes(basis, (count - 1, 0), MODES)
        above, below = separators[strip], separators[strip + 1]
        for channel in range(channels):
            state = splat(0, first)
            for x in range(len(pivot_rows)):
                column = x * channels + channel
                load = load_lanes(kept, (top + 1) * size + column * MODES, MODES)
                load = load + first * above[np.uintp(column)] + last * below[np.uintp(column)]
                pivot = load_lanes(pivot_rows, (x, 0), MODES)
                state = state * pivot + load * pivot
                store(modes, (column, 0), state)
            _substitute_back(pivot_rows, modes, channel, channels)
        _synthesize(modes, basis, size, (count + 1) // 2, inside)


@kernel
def solve_separators(spectra: np.ndarray, network: np.ndarray, scratch: np.ndarray) -> None:
    """Solve in place for the separators' cosine spectra, every frequency in its own lane.

    For one frequency the separators are a ladder of resistors. ``network`` has each separator's own
    conductance to ground, then for a whole strip and for the last one the conductance across it and from
    either side to ground. Eliminating in these terms never subtracts. The free constant is left at 0.
    """
    last, size = len(spectra) - 1, spectra.shape[1]
    leak = scratch[last]
    for x in range(size):
        leak[x] = network[0, x]
    for row in range(last):
        kind = 3 if row == last - 1 else 1
        own, across, side = network[0], network[kind], network[kind + 1]
        this, following, pivots = spectra[row], spectra[row + 1], scratch[row]
        for x in range(size):
            grounded = leak[x] + side[x]
            pivots[x] = grounded + across[x]
            leak[x] = own[x] + side[x] + grounded * across[x] / (grounded + across[x])
        for x in range(size):
            following[x] += this[x] * (across[x] / pivots[x])
    for x in range(size):
        spectra[last, x] = spectra[last, x] / leak[x] if leak[x] else 0.0
    for row in range(last - 1, -1, -1):
        this, following, pivots = spectra[row], spectra[row + 1], scratch[row]
        across = network[3 if row == last - 1 else 1]
        for x in range(size):
            this[x] = (this[x] + across[x] * following[x]) / pivots[x]


@kernel
def gather_loads(pulls: np.ndarray) -> bool:
    """Add the pulls from above to those from below. Return whether every gradient was finite."""
    is_finite = True
    for row in range(pulls.shape[1]):
        loads, from_above = pulls[0, row], pulls[1, row]
        for x in range(len(loads)):
            loads[x] += from_above[x]
            is_finite &= np.isfinite(loads[x])
    return is_finite


@kernel
def remove_mean(spectra: np.ndarray, sums: np.ndarray, last_rows: int) -> None:
    """Shift the zero frequency of the separators' ``(row, W, C)`` spectra so that the image has mean 0.

    What the separators add to the first pass's solution is, at that frequency, their linear interpolation.
    """
    strips, width = len(sums), spectra.shape[1]
    for channel in range(spectra.shape[2]):
        levels = spectra[:, 0, channel]
        whole = (levels[0] + levels[strips]) / 2
        for strip in range(strips):
            steps = 1 + (last_rows if strip == strips - 1 else MODES)
            whole += (levels[strip] + levels[strip + 1]) / 2 * steps + sums[strip, channel] / np.sqrt(width)
        for row in range(strips + 1):
            levels[row] -= whole / (PERIOD * (strips - 1) + last_rows + 2)
