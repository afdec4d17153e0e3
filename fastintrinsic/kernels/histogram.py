"""Exact histograms at nearly the speed of the increments alone.

A vector turns samples into slot numbers and puts them in a small ring, while scalar code increments the slots
that went in half a ring earlier. The two use different parts of the processor, so they overlap.
Slot 0 is below the first edge, slots 1 to ``bins`` are the bins, and the next two are "above" and NaN.

With even bins a multiplication finds the slot. Its rounding matters only within a known margin of an edge,
and only a vector with such a lane looks its edges up. For other bins it finds one of many even cells, and a
binary search settles the few edges within that cell.

Increments of one slot wait for each other, which is slow on peaked data. So a tally may have several rows,
which neighbouring lanes take in turn, and which the caller adds up.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.vector_blocks import load_block, load_some, store_some, zero_block
from fastintrinsic.kernels.vectors import (
    convert,
    floor,
    gather,
    lane,
    lane_numbers,
    lanes,
    mask_bits,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    select,
    splat,
    store,
    total,
)
from fastintrinsic.runtime.jit import inline, kernel

RING = 256
"""The length of the scratch array of slots."""
_LAG = RING // 2

BINS, SCALE, MARGIN, CROWD, THRESHOLDS = range(5)
"""The layout of an ``axis`` array: the number of bins, bins (or cells) per unit, the margin in bins, the most
edges in a cell, and the least value of each slot from 1 to "above". Uneven bins go on with ``CROWD`` NaNs, and
with the number of edges before each of the ``CELLS``."""

CELLS = 4096

WIDEST_MARGIN = 0.2
"""Bins whose edges stray this far from even are searched."""

PAIR_ROW = 256 + 16
"""The row length of a table of byte pairs. At 256, a whole column would share a few cache sets."""

MAGNITUDE_SHIFT = 20
"""Dropping this many bits of a float32 leaves the sign, the exponent and eight steps an octave."""


@inline
def _multiplied_slots(samples: Any, axis: np.ndarray) -> Any:
    thresholds, bins, margin = axis[THRESHOLDS:], axis[BINS], axis[MARGIN]
    # Adding the margin makes the position too high if anything, so only the edge below it is in doubt.
    wide = minimum(bins + 0.5, (samples - thresholds[0]) * axis[SCALE] + (margin + 1))  # NaN stays NaN.
    wide = select(samples >= thresholds[len(thresholds) - 1], bins + 1.5, wide)
    position = maximum(minimum(convert(wide, np.float32), bins + 2.5), 0.5)  # NaN becomes the last slot.
    whole = floor(position)
    slots = convert(whole, np.int32)
    doubtful = position - whole <= 2 * margin
    if mask_bits(doubtful):
        least = gather(thresholds, select(doubtful, slots - 1, 0))
        slots = select(doubtful & (samples < least), slots - 1, slots)
    return slots


@inline
def _searched_slots(samples: Any, axis: np.ndarray) -> Any:
    thresholds, left = axis[THRESHOLDS:], int(axis[CROWD])
    cell = minimum(maximum((samples - thresholds[0]) * axis[SCALE], 0), CELLS - 1)
    passed = convert(gather(axis[len(axis) - CELLS :], convert(cell, np.int32)), np.int32)
    while left > 1:
        half = left // 2
        passed = select(samples >= gather(thresholds, passed + half), passed + half, passed)
        left -= half
    slots = select(samples >= gather(thresholds, passed), passed + 1, passed)
    return select(samples == samples, slots, int(axis[BINS]) + 2)


@inline
def _slots(values: np.ndarray, start: int, axis: np.ndarray) -> Any:
    """A register of the slots of samples from ``start`` on. Lanes past the end get some valid slot."""
    samples = convert(load_some(values, start, len(values) - start, splat(0, np.int32)), axis)
    for line in range(0, lanes(samples), lanes(values)):
        prefetch(values, start + line + 2 * RING)
    return (
        _multiplied_slots(samples, axis) if axis[MARGIN] < WIDEST_MARGIN else _searched_slots(samples, axis)
    )


@inline
def _enqueue(found: Any, start: int, slots: np.ndarray, tally: np.ndarray) -> None:
    """Put slots in the ring, each in its lane's row of the tally. The number of rows is a power of two."""
    store(slots, start & (RING - 1), found + (lane_numbers(found) & (len(tally) - 1)) * tally.shape[1])


@inline
def _add(sample: int, slot: int, weights: Any, cells: np.ndarray) -> None:
    if weights is None:
        cells[np.uint32(slot)] += 1
    else:
        cells[np.uint32(slot)] += weights[np.uintp(sample)]


@inline
def _increment(start: int, stop: int, weights: Any, slots: np.ndarray, cells: np.ndarray) -> None:
    """Count the register of samples from ``start`` on, as far as they lie from 0 to ``stop``."""
    queued = start & (RING - 1)
    if weights is not None:
        for line in range(0, lanes(slots), lanes(weights)):
            prefetch(weights, start + line + 2 * RING)
    if 0 <= start <= stop - lanes(slots):
        for offset in range(lanes(slots)):  # A constant length, so it is unrolled.
            _add(start + offset, slots[np.uintp(queued + offset)], weights, cells)
    elif start >= 0:
        for offset in range(stop - start):
            _add(start + offset, slots[queued + offset], weights, cells)


@kernel
def count(
    values: np.ndarray, weights: np.ndarray | None, axis: np.ndarray, slots: np.ndarray, tally: np.ndarray
) -> None:
    """Add ``values`` to the ``(rows, bins + 3)`` tally."""
    cells = tally.reshape(-1)
    for start in range(0, len(values) + _LAG, lanes(slots)):
        if start < len(values):
            _enqueue(_slots(values, start, axis), start, slots, tally)
        _increment(start - _LAG, len(values), weights, slots, cells)


@kernel
def count_pairs(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, axes: Any, slots: np.ndarray, tally: np.ndarray
) -> None:
    """Add the points ``(x, y)`` to the ``(rows, (x bins + 3) · (y bins + 3))`` tally."""
    x_axis, y_axis = axes
    y_slots = int(y_axis[BINS]) + 3
    cells = tally.reshape(-1)
    for start in range(0, len(x) + _LAG, lanes(slots)):
        if start < len(x):
            _enqueue(_slots(x, start, x_axis) * y_slots + _slots(y, start, y_axis), start, slots, tally)
        _increment(start - _LAG, len(x), weights, slots, cells)


@kernel
def find_slots(values: np.ndarray, axis: np.ndarray, out: np.ndarray) -> None:
    """The slot of each of ``values``, as a byte."""
    for start in range(0, len(values), lanes(splat(0, np.int32))):
        store_some(out, start, convert(_slots(values, start, axis), out), len(values) - start)


@kernel
def count_magnitudes(
    values: np.ndarray, unit: float, whole: bool, slots: np.ndarray, tally: np.ndarray
) -> None:
    """Tally the leading float32 bits of ``values / unit``, rounded first if ``whole``: bins that grow."""
    cells = tally.reshape(-1)
    for start in range(0, len(values) + _LAG, lanes(slots)):
        if start < len(values):
            samples = load_some(values, start, len(values) - start, splat(0, slots)) * (1 / unit)
            bits = reinterpret(convert(floor(samples + 0.5) if whole else samples, np.float32), np.uint32)
            _enqueue(convert(bits >> MAGNITUDE_SHIFT, slots), start, slots, tally)
        _increment(start - _LAG, len(values), None, slots, cells)


@kernel
def count_codes(codes: np.ndarray, tally: np.ndarray) -> None:
    """Add 8- or 16-bit ``codes`` to a tally of one, two or four rows."""
    first, second, third, fourth = tally[0], tally[1 % len(tally)], tally[2 % len(tally)], tally[-1]
    whole = len(codes) // 4
    for group in range(whole):
        start = np.uintp(4 * group)
        first[codes[start]] += 1
        second[codes[start + np.uintp(1)]] += 1
        third[codes[start + np.uintp(2)]] += 1
        fourth[codes[start + np.uintp(3)]] += 1
    for sample in range(4 * whole, len(codes)):
        first[codes[sample]] += 1


@kernel
def count_byte_pairs(x: np.ndarray, y: np.ndarray, slots: np.ndarray, tally: np.ndarray) -> None:
    """Add pairs of bytes to a tally of one row, at ``PAIR_ROW · x + y``."""
    cells = tally.reshape(-1)
    for start in range(0, len(x) + _LAG, lanes(slots)):
        if start < len(x):
            high = convert(load_some(x, start, len(x) - start, splat(0, slots)), slots)
            low = convert(load_some(y, start, len(x) - start, splat(0, slots)), slots)
            _enqueue(high * PAIR_ROW + low, start, slots, tally)
        _increment(start - _LAG, len(x), None, slots, cells)


@kernel
def add_margins(words: np.ndarray, counts: np.ndarray) -> None:
    """Add the counts of both bytes of each word to ``counts``."""
    for high in range(256):
        row, row_sum = words[256 * high :], np.uint32(0)
        for low in range(256):
            counts[low] += row[low]
            row_sum += row[low]
        counts[high] += row_sum


@kernel
def merge_cells(cells: np.ndarray, x_slots: np.ndarray, y_slots: np.ndarray, tally: np.ndarray) -> None:
    """Add each of the ``cells`` of a finer tally to the slots of its row and its column."""
    for x in range(len(x_slots)):
        row, target = cells[x], tally[x_slots[x]]
        for y in range(len(y_slots)):
            target[np.uintp(y_slots[y])] += row[y]


@kernel
def extremes(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest of one or more floats, or NaN twice if any is not finite."""
    least = greatest = splat(values[0], zero_block(values))
    poison = zero_block(values)
    for start in range(0, len(values), lanes(least)):
        left = min(len(values) - start, lanes(least))
        samples = select(lane_numbers(least) < left, load_block(values, start, left), least)
        least, greatest = minimum(samples, least), maximum(samples, greatest)
        poison += samples * 0
    low = high = values[0]
    for position in range(lanes(least)):
        low, high = min(low, lane(least, position)), max(high, lane(greatest, position))
    return low + total(poison), high + total(poison)


@kernel
def power_sums(values: np.ndarray, weights: np.ndarray | None, pivot: float) -> tuple[float, ...]:
    """``Σ weight · (value − pivot) ** n`` over the finite values in float64, for n from 0 to 4."""
    zero = convert(splat(0, np.float32), np.float64)
    mass = first = second = third = fourth = zero
    for start in range(0, len(values), lanes(zero)):
        left = len(values) - start
        offset = convert(load_some(values, start, left, zero), np.float64) - pivot
        if weights is None:
            weight = select(lane_numbers(zero) < left, zero + 1, zero)
        else:
            weight = load_some(weights, start, left, zero)
        finite = abs(offset) < np.inf
        offset, weight = select(finite, offset, zero), select(finite, weight, zero)
        weighted, square = weight * offset, offset * offset
        mass += weight
        first += weighted
        second += weighted * offset
        third += weighted * square
        fourth += weighted * offset * square
    return total(mass), total(first), total(second), total(third), total(fourth)
