"""Drawing a map in another projection, by sampling it along the directions of the new pixels.

The target is drawn in small tiles, not rows: a tile's samples lie close together in the source however the
two are turned, so they share cache lines.

Nearly everywhere, positions in the source vary smoothly down a column. So the formulas are worked out only
on five rows of a band, the knots, and the quartic through those gives the rest to about 0.005 pixels. Near
poles, seams and rims the knots' fourth difference is large, and every point is worked out.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.projections import Grid, direction, is_disc, margin
from fastintrinsic.kernels.sampling import (
    TILE_COLUMNS,
    TILE_ROWS,
    WIDE,
    Scratch,
    Source,
    Target,
    blend,
    carry,
    deliver,
    find_neighbours,
    forget_misses,
    load_wide,
    locate,
    store_wide,
)
from fastintrinsic.kernels.vectors import lane_numbers, lanes, mask_bits, prefetch, select, splat, store
from fastintrinsic.runtime.jit import inline, kernel, subkernel

BAND = 4 * TILE_ROWS  # Rows that are drawn before moving right.
_KNOTS = 5
_ROUGH = 0.125  # A fourth difference, in pixels.
_FEWEST_SMOOTH_ROWS = 128  # In a smaller map, a band spans too wide an angle.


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
def _knots(knots: np.ndarray, coordinate: int, k: int) -> Any:
    """The middle knot of `WIDE` columns, and the first four central differences there."""
    a, b, c, d, e = (
        load_wide(knots, coordinate, k),
        load_wide(knots, coordinate, k + TILE_COLUMNS),
        load_wide(knots, coordinate, k + 2 * TILE_COLUMNS),
        load_wide(knots, coordinate, k + 3 * TILE_COLUMNS),
        load_wide(knots, coordinate, k + 4 * TILE_COLUMNS),
    )
    second = (b - c) + (d - c)
    return c, (d - b) * 0.5, second, (e - a) * 0.5 - (d - b), (a - c) + (e - c) - 4.0 * second


@inline
def _place_knots(source: Grid, target: Grid, panel: int, top: int, left: int, knots: np.ndarray) -> bool:
    """Locate the knots of the tiles below ``top`` in the source, and say whether they are smooth."""
    for knot in range(_KNOTS):
        v = (2 * (top + knot * TILE_ROWS) + 1) / target.rows - 1
        for k in range(0, TILE_COLUMNS, lanes(knots)):
            u = (lane_numbers(knots) + (k + left + 0.5 * (1 - target.columns))) * (2 / target.columns)
            store(knots, (0, knot * TILE_COLUMNS + k), u)
            store(knots, (1, knot * TILE_COLUMNS + k), splat(v, knots))
    carry(target, panel, source, knots, _KNOTS * TILE_COLUMNS)
    rough = np.uint64(0)
    for k in range(0, TILE_COLUMNS, WIDE):
        rough |= mask_bits(~(abs(_knots(knots, 1, k)[4]) + abs(_knots(knots, 2, k)[4]) < _ROUGH))
    for k in range(0, _KNOTS * TILE_COLUMNS, WIDE):
        rough |= mask_bits(load_wide(knots, 0, k) != knots[0, 0])
    return rough == 0


@inline
def _stirling(differences: Any, t: float) -> Any:
    middle, first, second, third, fourth = differences
    cubic = t * (t * t - 1) / 6
    return middle + (first * t + second * (0.5 * t * t) + third * cubic + fourth * (0.25 * t * cubic))


@inline
def _prefetch_row(target: Target, pixel: int, channels: int) -> None:
    for k in range(0, (TILE_COLUMNS + 1) * channels, 64 // target.values.itemsize):
        prefetch(target.values, pixel * channels + k)


@subkernel
def _locate_by_knots(source: Source, target: Target, top: int, corner: int, scratch: Scratch) -> bool:
    """Locate a tile from the knots of its band, and say whether all of it lies well inside the source."""
    knots, doubts = scratch.points[5:], np.uint64(0)
    for k in range(0, TILE_COLUMNS, WIDE):
        panel, rows, columns = load_wide(knots, 0, k), _knots(knots, 1, k), _knots(knots, 2, k)
        for row in range(TILE_ROWS):
            t = (top % BAND + row) / TILE_ROWS - 2
            doubts |= find_neighbours(source, scratch, row * TILE_COLUMNS + k, (panel, _stirling(rows, t), _stirling(columns, t)))
            if k == 0:
                _prefetch_row(target, corner + row * target.grid.width, source.channels)
    return doubts == 0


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
def _draw_tile(source: Source, target: Target, rate: int, place: tuple[int, int, int], smooth: bool, scratch: Scratch) -> int:
    grid, channels, sums, samples = target.grid, source.channels, scratch.sums, scratch.samples[0]
    panel, top, left = place
    rows, corner = min(TILE_ROWS, grid.rows - top), grid.origins[panel] + top * grid.width + left
    count, missed, outcome = rows * TILE_COLUMNS, False, 0
    for part in range(rate * rate):
        if not (smooth and _locate_by_knots(source, target, top, corner, scratch)):
            shift = (part // rate + 0.5) / rate - 0.5, (part % rate + 0.5) / rate - 0.5
            for row in range(rows):
                _aim(grid, panel, top + row, left, shift, scratch.points)
                _prefetch_row(target, corner + row * grid.width, channels)
            locate(source, scratch, count)
        missed |= blend(source, scratch, count)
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
        band_end = min(band_top + BAND, grid.rows)
        outside = _outside(grid, min(max(grid.rows // 2, band_top), band_end - 1))  # Of its widest row.
        for left in range(outside, grid.columns - outside, TILE_COLUMNS):
            smooth = rate == 1 and grid.rows >= _FEWEST_SMOOTH_ROWS
            smooth = smooth and _place_knots(source.grid, grid, panel, band_top, left, scratch.points[5:])
            for top in range(band_top, band_end, TILE_ROWS):
                outcome |= _draw_tile(source, target, rate, (panel, top, left), smooth, scratch)
    return outcome
