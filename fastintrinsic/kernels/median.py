"""The medians of the rows ("lines") of a matrix that is contiguous along either axis.

Many lines take a vector lane each. A few long ones are each folded into a group of lanes that share one
median. Lines too long for the cache are first narrowed down to the values near their middle by `bracket`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types

from fastintrinsic.kernels.selection import (
    BATCH,
    buffer_types,
    select_from_batch,
    select_from_planes,
    slice_batch,
    store_keys,
)
from fastintrinsic.kernels.selection_vectors import (
    count_lanes,
    from_keys,
    load_group,
    store_chosen,
    transpose_lanes,
)
from fastintrinsic.kernels.vector_blocks import load_some
from fastintrinsic.kernels.vectors import (
    convert,
    lanes,
    load,
    load_lanes,
    prefetch,
    reinterpret,
    select,
    splat,
    store,
    store_first,
    total,
)
from fastintrinsic.runtime.jit import inline, kernel


@inline
def _load_up_to(lines: np.ndarray, index: tuple, count: int) -> Any:
    return load_some(lines, index, count, splat(0, lines))


@inline
def _store_medians(
    out: np.ndarray, lines: np.ndarray, least: int, keys: np.ndarray, present: np.ndarray
) -> None:
    """Average the middle keys as NumPy does. A line with fewer than ``least`` numbers has the median NaN."""
    for column in range(0, len(out), lanes(out)):
        lower = convert(from_keys(load_lanes(keys, (0, column), lanes(out)), lines), out)
        upper = convert(from_keys(load_lanes(keys, (1, column), lanes(out)), lines), out)
        counts = load_lanes(present, column, lanes(out))
        median = select(counts & 1 == 1, lower, (lower + upper) * 0.5)
        store_first(out, column, select(counts < least, np.nan, median), len(out) - column)


@inline
def _keys_across(samples: np.ndarray, keys: np.ndarray, present: np.ndarray) -> None:
    """Make keys of a ``(rows, lanes)`` batch whose lanes are side by side in memory."""
    rows, width = samples.shape
    for row in range(rows):
        for column in range(0, width, lanes(keys)):
            prefetch(samples, (row, column + width))
            store_keys(keys, row, column, _load_up_to(samples, (row, column), width - column), present)


@inline
def _keys_along(samples: np.ndarray, keys: np.ndarray, present: np.ndarray) -> None:
    """Make keys of a ``(lanes, rows)`` batch whose rows are side by side, a square of registers at a time."""
    (width, rows), side = samples.shape, lanes(keys)
    for column in range(0, width, side):
        for top in range(0, rows, side):
            for step in range(side):
                run = _load_up_to(samples, (min(column + step, width - 1), top), rows - top)
                store(keys, (top + step, column), reinterpret(run, keys))
            transpose_lanes(keys, (top, column))
        for row in range(rows):
            store_keys(keys, row, column, reinterpret(load(keys, (row, column)), samples), present)


@kernel
def _lane_medians(lines: np.ndarray, least: int, out: np.ndarray, buffers: tuple) -> None:
    keys, planes, present = buffers
    count = lines.shape[1]
    for left in range(0, len(lines), len(present)):
        width = min(len(present), len(lines) - left)
        present[:] = count
        for first in range(0, count, BATCH):
            samples = lines[left : left + width, first : first + BATCH]
            if lines.strides[0] == lines.itemsize:
                _keys_across(samples.T, keys, present)
            else:
                _keys_along(samples, keys, present)
            if count > BATCH:
                slice_batch(keys, first, samples.shape[1], width, planes)
        if count > BATCH:
            select_from_planes(planes, count, width, present, keys, False)
        else:
            select_from_batch(keys, count, width, present)
        _store_medians(out[left : left + width], lines, least, keys, present)


@kernel
def _pooled_medians(lines: np.ndarray, least: int, out: np.ndarray, buffers: tuple) -> None:
    keys, planes, present = buffers
    count, width = lines.shape[1], len(present)
    rows = (count + width - 1) // width
    for index in range(len(lines)):
        present[:] = 0  # From here it counts the missing, downward.
        for first in range(0, rows, BATCH):
            for row in range(first, min(first + BATCH, rows)):
                for column in range(0, width, lanes(keys)):
                    start = row * width + column
                    run = _load_up_to(lines, (index, min(start, count - 1)), count - start)
                    store_keys(keys, row - first, column, run, present)
            if first + BATCH >= rows:
                for column in range(count - (rows - 1) * width, width):
                    keys[rows - 1 - first, column] = ~0
            slice_batch(keys, first, min(BATCH, rows - first), width, planes)
        present[:] = count + total(load_lanes(present, 0, lanes(load_group(keys, (0, 0)))))
        select_from_planes(planes, rows, width, present, keys, True)
        _store_medians(out[index : index + 1], lines, least, keys, present)


@functools.cache
def line_medians(dtype: np.dtype, pooled: bool) -> Callable[..., None]:
    """``kernel(lines, least, out, buffers)``, with types spelled out so that it serves all strides.

    For ``pooled``, each line must be contiguous.
    """
    lines = types.Array(from_dtype(dtype), 2, "A", readonly=True)
    out = from_dtype(dtype) if dtype.kind == "f" else types.float64
    arguments = lines, types.intp, out[::1], types.Tuple(buffer_types(dtype.itemsize))
    return (_pooled_medians if pooled else _lane_medians).compile(arguments)  # type: ignore[attr-defined]


@kernel
def bracket(values: np.ndarray, bounds: np.ndarray, inside: np.ndarray) -> tuple[int, int, int, int, int]:
    """Collect the values strictly between two ``bounds`` in ``inside``, which is a register longer.

    Returns how many values are below the lower bound, at or below it, inside, at or below the upper, and NaN.
    """
    low, high = bounds[0], bounds[1]
    below = up_to_low = found = up_to_high = missing = 0
    whole = len(values) & -lanes(values)
    for start in range(0, whole, lanes(values)):
        some = load(values, start)
        below += count_lanes(some < low)
        up_to_low += count_lanes(some <= low)
        up_to_high += count_lanes(some <= high)
        missing += count_lanes(some != some)
        between = (some > low) & (some < high)
        store_chosen(inside, found, some, between)
        found += count_lanes(between)
    for value in values[whole:]:
        below += value < low
        up_to_low += value <= low
        up_to_high += value <= high
        missing += value != value
        inside[found] = value
        found += low < value < high
    return below, up_to_low, found, up_to_high, missing
