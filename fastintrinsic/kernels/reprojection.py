"""Drawing a map in another projection, by sampling it along the directions of the new pixels.

The target is drawn in small tiles, not rows: a tile's samples lie close together in the source however the
two are turned, so they share cache lines.
"""

import numpy as np

from fastintrinsic.kernels.projections import Grid, direction, is_disc, margin
from fastintrinsic.kernels.sampling import (
    TILE_COLUMNS,
    TILE_ROWS,
    WIDE,
    Scratch,
    Source,
    Target,
    deliver,
    forget_misses,
    interpolate,
    load_wide,
    store_wide,
)
from fastintrinsic.kernels.vectors import lane_numbers, lanes, prefetch, select, splat
from fastintrinsic.runtime.jit import inline, kernel

BAND = 2 * TILE_ROWS  # Rows that are drawn before moving right.


@inline
def _outside(grid: Grid, row: int) -> int:
    """How many pixels at each end of a row are outside the projection."""
    return int(margin(grid, row)) if is_disc(grid.kind) else 0


@inline
def _aim(grid: Grid, panel: int, row: int, left: int, shift: tuple[float, float], points: np.ndarray) -> None:
    """Put the directions of one row of a tile into ``points``. Idle points look mid-row, clear of seams."""
    steps, reach = lane_numbers(load_wide(points, 0, 0)), 0.5 * (grid.columns - 1) - _outside(grid, row)
    v = splat((2 * (row + shift[0]) + 1) / grid.rows - 1, steps)
    for k in range(0, TILE_COLUMNS, WIDE):
        across = steps + (k + left + 0.5 * (1 - grid.columns))
        u = (select(abs(across) > reach, 0, across) + shift[1]) * (2 / grid.columns)
        store_wide(points, row % TILE_ROWS * TILE_COLUMNS + k, direction(grid, panel, u, v))


@inline
def _average(scratch: Scratch, count: int, channels: int, parts: int, missed: bool) -> None:
    """Turn the sums into means. A point stays missed, and is 0, only if most of its parts were."""
    samples, share = scratch.samples[0], 1 / parts
    for index in range(count * channels):
        samples[index] = scratch.sums[index] * share
    for k in range(count if missed else 0):
        found = parts - scratch.pixels[1, k]
        scratch.pixels[1, k] = 2 * found < parts
        for index in range(k * channels, (k + 1) * channels):
            samples[index] = 0.0 if 2 * found < parts else scratch.sums[index] / found


@inline
def _span(grid: Grid, row: int, left: int) -> tuple[int, int]:
    """The columns of a tile's row that are inside the projection."""
    outside = _outside(grid, row)
    return max(left, outside), min(left + TILE_COLUMNS, grid.columns - outside)


@inline
def _draw_tile(source: Source, target: Target, rate: int, panel: int, top: int, left: int, scratch: Scratch) -> int:
    grid, channels, sums, samples = target.grid, source.channels, scratch.sums, scratch.samples[0]
    rows, corner = min(TILE_ROWS, grid.rows - top), grid.origins[panel] + top * grid.width + left
    first, last = _span(grid, min(max(grid.rows // 2, top), top + rows - 1), left)  # Of its widest row.
    if first >= last:
        return 0
    count, missed, outcome = rows * TILE_COLUMNS, False, 0
    for part in range(rate * rate):
        shift = (part // rate + 0.5) / rate - 0.5, (part % rate + 0.5) / rate - 0.5
        for row in range(rows):
            _aim(grid, panel, top + row, left, shift, scratch.points)
            for k in range(0, (TILE_COLUMNS + 1) * channels, lanes(samples)):
                prefetch(target.values, (corner + row * grid.width) * channels + k)
        missed |= interpolate(source, scratch, count)
        for index in range(count * channels if rate > 1 else 0):
            sums[index] = samples[index] + (sums[index] if part else 0.0)
    if rate > 1:
        _average(scratch, count, channels, rate * rate, missed)
    for row in range(rows):
        first, last = _span(grid, top + row, left)
        point, pixel = row * TILE_COLUMNS + first - left, corner + row * grid.width + first - left
        outcome |= deliver(scratch, point, last - first, channels, target, pixel, missed)
    if missed:
        forget_misses(scratch)
    return outcome


@kernel
def draw(source: Source, target: Target, rate: int, start: int, stop: int, scratch: Scratch) -> int:
    """Fill bands ``start:stop`` of the target, panel after panel, with the mean of ``rate``² samples a pixel."""
    grid, outcome = target.grid, 0
    bands = (grid.rows + BAND - 1) // BAND
    for band in range(start, stop):
        panel, band_top = band // bands, band % bands * BAND
        for left in range(0, grid.columns, TILE_COLUMNS):
            for top in range(band_top, min(band_top + BAND, grid.rows), TILE_ROWS):
                outcome |= _draw_tile(source, target, rate, panel, top, left, scratch)
    return outcome
