"""Drawing a map in another projection, by sampling it along the directions of the new pixels.

The target is drawn in small tiles, not rows: a tile's samples lie close together in the source however the
two are turned, so they share cache lines.

Nearly everywhere, positions in the source vary smoothly down a column. So the formulas are worked out only
on five rows of a band, the knots, and the quartic through those gives the rest to about 0.005 pixels. Near
poles, seams and rims the knots' fourth difference is large, and every point is worked out.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.projections import Grid, is_disc, margin
from fastintrinsic.kernels.sampling import (
    RUN,
    TILE_COLUMNS,
    TILE_ROWS,
    Scratch,
    Source,
    Target,
    blend,
    carry,
    deliver,
    find_neighbours,
    forget_misses,
)
from fastintrinsic.kernels.vectors import lane_numbers, lanes, load, mask_bits, prefetch, select, splat, store
from fastintrinsic.runtime.jit import inline, kernel

BAND = 4 * TILE_ROWS  # Rows that are drawn before moving right.
_KNOTS = 5
_ROUGH = 0.0625  # A fourth difference, in pixels.
_STIRLING = np.array(
    [(t, t**2 / 2, (t**3 - t) / 6, (t**4 - t**2) / 24) for t in np.arange(BAND) / TILE_ROWS - 2], np.float32
)
_FEWEST_SMOOTH_ROWS = 128  # In a smaller map, a band spans too wide an angle.


@inline
def _outside(grid: Grid, row: int) -> int:
    """How many pixels at each end of a row are outside the projection."""
    return int(margin(grid, row)) if is_disc(grid.kind) else 0


@inline
def _clear_corners(target: Target, row: int, channels: int) -> None:
    size, values = target.grid.width * channels, target.values
    for k in range(np.uint64(_outside(target.grid, row) * channels)):
        values[np.uint64(row * size) + k] = values[np.uint64((row + 1) * size - 1) - k] = 0


@inline
def _lay_out(grid: Grid, row: float, column: float, reach: float, points: np.ndarray, line: int) -> None:
    """Put the ``(u, v)`` of one row of a tile in ``points``. Columns beyond ``reach`` go mid-row, clear of seams."""
    for k in range(0, TILE_COLUMNS, lanes(points)):
        across = lane_numbers(points) + (k + column + 0.5 * (1 - grid.columns))
        store(
            points, (0, line * TILE_COLUMNS + k), select(abs(across) < reach, across, 0) * (2 / grid.columns)
        )
        store(points, (1, line * TILE_COLUMNS + k), splat((2 * row + 1) / grid.rows - 1, points))


@inline
def _lay_out_tile(grid: Grid, top: int, left: int, part: int, rate: int, points: np.ndarray) -> None:
    """Put in ``points`` one of the ``rate``² parts of each pixel of a tile."""
    down, right = (part // rate + 0.5) / rate - 0.5, (part % rate + 0.5) / rate - 0.5
    for row in range(min(TILE_ROWS, grid.rows - top)):
        reach = 0.5 * grid.columns - _outside(grid, top + row)
        _lay_out(grid, top + row + down, left + right, reach, points, row)


@inline
def _differences(knots: np.ndarray, coordinate: int, k: int) -> Any:
    """The middle knots of a vector of columns, and the first four central differences there."""
    middle = load(knots, (coordinate, k + 2 * TILE_COLUMNS))
    far_up, up = load(knots, (coordinate, k)) - middle, load(knots, (coordinate, k + TILE_COLUMNS)) - middle
    down = load(knots, (coordinate, k + 3 * TILE_COLUMNS)) - middle
    far_down = load(knots, (coordinate, k + 4 * TILE_COLUMNS)) - middle
    first, second = (down - up) * 0.5, down + up
    return middle, first, second, (far_down - far_up) * 0.5 - 2.0 * first, far_down + far_up - 4.0 * second


@inline
def _are_smooth(knots: np.ndarray) -> bool:
    rough = np.uint64(0)
    for k in range(0, _KNOTS * TILE_COLUMNS, lanes(knots)):
        rough |= mask_bits(load(knots, (0, k)) != knots[0, 0])
    for coordinate in range(1, 3):
        for k in range(0, TILE_COLUMNS, lanes(knots)):
            rough |= mask_bits(~(abs(_differences(knots, coordinate, k)[4]) < _ROUGH))
    return rough == 0


@inline
def _interpolate(knots: np.ndarray, first_row: int, points: np.ndarray) -> None:
    """Locate the tile that starts ``first_row`` rows into its band, by Stirling's formula."""
    for k in range(0, RUN, lanes(points)):
        store(points, (0, k), splat(knots[0, 0], points))
    for coordinate in range(1, 3):
        for k in range(0, TILE_COLUMNS, lanes(knots)):
            middle, first, second, third, fourth = _differences(knots, coordinate, k)
            for row in range(TILE_ROWS):
                weights = _STIRLING[np.uint64(first_row + row)]
                step = first * weights[0] + second * weights[1] + third * weights[2] + fourth * weights[3]
                store(points, (coordinate, row * TILE_COLUMNS + k), middle + step)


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
def _accumulate(scratch: Scratch, size: int, is_first: bool) -> None:
    for index in range(size):
        scratch.sums[index] = scratch.samples[0, index] + (0.0 if is_first else scratch.sums[index])


@inline
def _deliver_tile(
    scratch: Scratch, channels: int, target: Target, place: tuple[int, int, int], missed: bool
) -> int:
    grid, (panel, top, left), outcome = target.grid, place, 0
    for row in range(min(TILE_ROWS, grid.rows - top)):
        outside = _outside(grid, top + row)
        first, last = max(left, outside), min(left + TILE_COLUMNS, grid.columns - outside)
        pixel = grid.origins[panel] + (top + row) * grid.width + first
        for k in range(0, (TILE_COLUMNS + 1) * channels, lanes(target.values)):
            prefetch(target.values, (pixel + TILE_COLUMNS) * channels + k)
        outcome |= deliver(
            scratch, row * TILE_COLUMNS + first - left, last - first, channels, target, pixel, missed
        )
    if missed:
        forget_misses(scratch)
    return outcome


@inline
def _locate_knots(source: Source, grid: Grid, place: tuple[int, int, int], knots: np.ndarray) -> bool:
    """Locate the knots of the column of tiles at a panel, top and left, and say whether they may be interpolated."""
    panel, top, left = place
    for knot in range(_KNOTS):
        _lay_out(grid, float(top + knot * TILE_ROWS), float(left), np.inf, knots, knot)
    carry(grid, panel, source.grid, knots, _KNOTS * TILE_COLUMNS)
    return _are_smooth(knots)


@inline
def _sample_tile(
    source: Source, grid: Grid, place: tuple[int, int, int], rate: int, is_located: bool, scratch: Scratch
) -> bool:
    """Put the mean of ``rate``² samples a pixel in `samples`, and say whether any found no data."""
    (panel, top, left), parts, missed = place, rate * rate, np.bool_(False)
    count = min(TILE_ROWS, grid.rows - top) * TILE_COLUMNS
    for part in range(parts):
        # Interpolated points will do unless one of them is beside a seam.
        if not is_located or find_neighbours(source, scratch, count):
            _lay_out_tile(grid, top, left, part, rate, scratch.points)
            carry(grid, panel, source.grid, scratch.points, count)
            find_neighbours(source, scratch, count)
        missed |= blend(source, scratch, count)
        if parts > 1:
            _accumulate(scratch, count * source.channels, part == 0)
    if parts > 1:
        _average(scratch, count, source.channels, parts, missed)
    return bool(missed)


@kernel
def draw(source: Source, target: Target, rate: int, start: int, stop: int, scratch: Scratch) -> int:
    """Fill bands ``start:stop`` of the target, panel after panel, with the mean of ``rate``² samples a pixel."""
    grid, channels, outcome = target.grid, source.channels, 0
    bands, knots = (grid.rows + BAND - 1) // BAND, scratch.points[5:]
    may_interpolate = rate == 1 and grid.rows >= _FEWEST_SMOOTH_ROWS
    for band in range(start, stop):
        panel, band_top = band // bands, band % bands * BAND
        band_end = min(band_top + BAND, grid.rows)
        for row in range(band_top, band_end if is_disc(grid.kind) else 0):
            _clear_corners(target, row, channels)
        outside = _outside(grid, min(max(grid.rows // 2, band_top), band_end - 1))  # Of its widest row.
        for left in range(outside, grid.columns - outside, TILE_COLUMNS):
            smooth = may_interpolate and _locate_knots(source, grid, (panel, band_top, left), knots)
            for top in range(band_top, band_end, TILE_ROWS):
                if smooth:
                    _interpolate(knots, top - band_top, scratch.points)
                missed = _sample_tile(source, grid, (panel, top, left), rate, smooth, scratch)
                outcome |= _deliver_tile(scratch, channels, target, (panel, top, left), missed)
    return outcome
