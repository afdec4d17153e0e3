"""The median over time of forward differences, with the logarithm, the filter and the selection fused.

A tile is swept in narrow strips, from top to bottom. The levels (log intensities) of the strip's current row
in every frame stay in cache, so each pixel's logarithm is taken once and serves four differences. Those
become integer keys in the order of their values: the keys along x and along y lie side by side in one row
per frame, and `fastintrinsic.kernels.selection` finds the middle ones.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types

from fastintrinsic.kernels.exponentials import log_like
from fastintrinsic.kernels.selection import (
    BATCH,
    buffer_types,
    select_from_batch,
    select_from_planes,
    slice_batch,
    store_keys,
)
from fastintrinsic.kernels.selection_vectors import from_keys, to_keys
from fastintrinsic.kernels.vector_blocks import load_some
from fastintrinsic.kernels.vectors import (
    bit_width,
    convert,
    gather,
    lanes,
    load,
    maximum,
    prefetch,
    select,
    splat,
    store,
    store_first,
)
from fastintrinsic.runtime.jit import inline, kernel


@inline
def _levels(stored: Any, table: np.ndarray | None, curve: tuple, model: Any, keys: np.ndarray) -> Any:
    """Stored pixels as levels, NaN where they are not finite. See `fastintrinsic.ops.domain.Curve`."""
    if table is not None:
        return gather(table, stored)
    scale, lowest, gamma, knee, toe_slope, offset = curve
    values = convert(stored, model) * scale
    missing = values * 0 if bit_width(stored) > 16 else splat(-0.0, model)  # Adding -0.0 costs nothing.
    if gamma == 0:
        return values + missing
    values = maximum(values, lowest)
    gain = splat(gamma, model)
    if knee:
        gain = select(values <= knee, 1, gain)
        values = select(values <= knee, values * toe_slope, values * (1 - offset) + offset)
    return log_like(values, keys) * gain + missing


@inline
def _store_medians(out: np.ndarray, row: int, left: int, keys: np.ndarray, start: int, span: int) -> None:
    for column in range(0, min(span, out.shape[1] - left) if row < len(out) else 0, lanes(out)):
        lower, upper = load(keys, (0, start + column)), load(keys, (1, start + column))
        median = from_keys(lower, out) * 0.5 + from_keys(upper, out) * 0.5  # Missing keys are NaN.
        store_first(out, (row, left + column), median, out.shape[1] - left - column)


@kernel
def _median_gradients(
    tile: np.ndarray,
    frames: np.ndarray,
    channels: int,
    table: np.ndarray | None,
    curve: tuple,
    dx: np.ndarray,
    dy: np.ndarray,
    buffers: tuple,
) -> None:
    """Fill ``dx`` and ``dy`` from ``frames`` of a ``tile`` whose last axis is columns times channels.

    ``buffers`` are the selection's, then the levels: a row for each frame, as
    long as a strip and its halo.
    """
    keys, planes, present, levels = buffers
    count, height, length = len(frames), tile.shape[1], tile.shape[2]
    step, model, strip = lanes(levels), splat(0, levels), len(present) // 2
    for left in range(0, max(dx.shape[1], dy.shape[1]), strip):
        reach = min(strip + channels, length - left)
        span = min(strip, (reach + step - 1) & -step)
        for row in range(-1, max(len(dx), len(dy))):  # The first round only finds levels.
            below = min(row + 1, height - 1)
            present[:] = count
            for first in range(0, count, BATCH):
                rows = min(BATCH, count - first)
                for time in range(first, first + rows):
                    frame = frames[time]
                    for column in range(0, reach, step):
                        prefetch(tile, (frame, below + 1, left + column))
                        stored = load_some(tile, (frame, below, left + column), length - left - column, model)
                        under = _levels(stored, table, curve, model, keys)
                        if column < span:
                            here = load(levels, (time, column))
                            across = load(levels, (time, column + channels)) - here
                            if table is None and bit_width(tile) <= 16:  # Integers are never missing.
                                store(keys, (time - first, column), to_keys(across))
                                store(keys, (time - first, span + column), to_keys(under - here))
                            else:
                                store_keys(keys, time - first, column, across, present)
                                store_keys(keys, time - first, span + column, under - here, present)
                        store(levels, (time, column), under)
                if count > BATCH and row >= 0:
                    slice_batch(keys, first, rows, 2 * span, planes)
            if row < 0:
                continue
            if count > BATCH:
                select_from_planes(planes, count, 2 * span, present, keys, False)
            else:
                select_from_batch(keys, count, 2 * span, present)
            _store_medians(dx, row, left, keys, 0, span)
            _store_medians(dy, row, left, keys, span, span)


@functools.cache
def median_gradients(stored: np.dtype, working: np.dtype, tabulated: bool) -> Callable[..., None]:
    """The kernel for these dtypes. Its types are spelled out so that one compilation serves all strides."""
    level = from_dtype(working)
    tile = types.Array(from_dtype(stored), 3, "A", readonly=True)
    table = types.Array(level, 1, "C", readonly=True) if tabulated else types.none
    curve = types.UniTuple(types.float64, 6)
    buffers = types.Tuple((*buffer_types(working.itemsize), level[:, ::1]))
    arguments = tile, types.intp[::1], types.intp, table, curve, level[:, :], level[:, :], buffers
    return _median_gradients.compile(arguments)  # type: ignore[attr-defined]
