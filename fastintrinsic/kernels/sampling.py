"""Bilinear sampling of a map along any directions, across its seams and around its masked pixels.

Points are taken a short run at a time, so that they stay in the first cache and no coordinate map is ever
stored. `_locate` and `find_neighbours` turn directions into pixels, with one point per vector lane. `blend`
then treats every point as if it lay well inside the map, in a loop without branches. The few that do not,
beside a seam, a rim or a masked pixel, are blended again on a careful scalar path.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastintrinsic.kernels.projections import (
    BOTTOM,
    LEFT,
    RIGHT,
    TOP,
    Grid,
    contains,
    direction,
    is_disc,
    is_on_panel,
    position,
)
from fastintrinsic.kernels.vectors import (
    VECTOR_BYTES,
    Vector,
    convert,
    deinterleave,
    floor,
    gather,
    lanes,
    load,
    load_first,
    load_lanes,
    mask_bits,
    minimum,
    prefetch,
    primitive,
    select,
    store,
    store_first,
)
from fastintrinsic.runtime.jit import inline, kernel, subkernel

TILE_ROWS, TILE_COLUMNS = 8, 32  # How a run of points lies in a map that is being drawn.
RUN = TILE_ROWS * TILE_COLUMNS
WIDE = VECTOR_BYTES // 2  # Two registers of points at a time, since the formulas are long dependent chains.
PAIR = 8  # The values of a load that holds two RGB pixels.
FLAWS, GAPS = 1, 2  # The bits of an outcome: a value was NaN or infinite; a point found no data.


class Source(NamedTuple):
    """A map to sample."""

    grid: Grid
    values: np.ndarray  # Flat, with channels last.
    channels: int  # 1 or 3.
    mask: np.ndarray  # Flat, or empty when every pixel counts.
    borders: np.ndarray  # (panels, 4, side + 2): the pixel beyond each side of each panel, or −1.
    last_safe: int  # The last top left neighbour from which loads of PAIR values stay inside the map.
    ceiling: float  # Values are clipped to it.


class Target(NamedTuple):
    """A map or a list to fill. Both arrays are flat."""

    grid: Grid
    values: np.ndarray
    gaps: np.ndarray  # False at first, and set where there is no data.


class Scratch(NamedTuple):
    """One thread's buffers, all zero at first."""

    points: np.ndarray  # (8, RUN) float32: x, y, z, then panel, row, column; two fractions; three spare rows.
    pixels: np.ndarray  # (2, RUN) int32: each point's top left neighbour; how often it found no data.
    samples: np.ndarray  # (3, 4 * RUN), like the values: results; grey points' upper and lower neighbours.
    sums: np.ndarray  # (4 * RUN,) float64
    doubts: np.ndarray  # (RUN // WIDE,) uint64: a bit for each point that needs care.


@subkernel
def _locate(grid: Grid, points: np.ndarray, count: int) -> None:
    """Turn directions into panels, rows and columns."""
    for k in range(0, count, WIDE):
        x, y = load_lanes(points, (0, k), WIDE), load_lanes(points, (1, k), WIDE)
        panel, row, column = position(grid, x, y, load_lanes(points, (2, k), WIDE))
        store(points, (0, k), panel)
        store(points, (1, k), row)
        store(points, (2, k), column)


@inline
def _pixel(source: Source, panel: int, row: int, column: int) -> int:
    """The number of a pixel that may lie one step beyond its panel, or −1 if the map has none there."""
    grid = source.grid
    if is_disc(grid.kind) and not contains(grid, row, column):
        return -1
    if row < 0 or row >= grid.rows:
        return source.borders[panel, TOP if row < 0 else BOTTOM, column + 1]
    if column < 0 or column >= grid.columns:
        return source.borders[panel, LEFT if column < 0 else RIGHT, row + 1]
    return grid.origins[panel] + row * grid.width + column


@inline
def _blend_carefully(source: Source, points: np.ndarray, k: int, samples: np.ndarray) -> bool:
    """Blend the neighbours that exist and count, and say whether they hold at least half of the weight."""
    panel, row, column, channels = points[0, k], points[1, k], points[2, k], source.channels
    existing = counted = red = green = blue = 0.0
    for corner in range(4 if is_on_panel(source.grid, row, column) else 0):
        near_row, near_column = math.floor(row) + (corner >> 1), math.floor(column) + (corner & 1)
        weight = (1.0 - abs(row - near_row)) * (1.0 - abs(column - near_column))
        pixel = _pixel(source, int(panel), near_row, near_column)
        existing += weight if pixel >= 0 else 0.0
        if pixel >= 0 and (len(source.mask) == 0 or source.mask[pixel]):
            counted += weight
            red += weight * np.minimum(source.values[pixel * channels], source.ceiling)
            if channels == 3:
                green += weight * np.minimum(source.values[3 * pixel + 1], source.ceiling)
                blue += weight * np.minimum(source.values[3 * pixel + 2], source.ceiling)
    found = counted > 0 and 2 * counted >= existing
    for channel in range(channels):
        samples[0, k * channels + channel] = (red, green, blue)[channel] / counted if found else 0.0
    return found


@subkernel
def find_neighbours(source: Source, scratch: Scratch, count: int) -> bool:
    """Note the top left neighbour of each located point, and say whether any point needs care."""
    grid, points, pixels = source.grid, scratch.points, scratch.pixels
    middle, any_doubts = 0.5 * (grid.rows - 2), np.uint64(0)
    safe_radius = max(0.5 * grid.rows - 0.75, 0.0)  # Within it, all four neighbours are on the disc.
    for k in range(0, count, WIDE):
        row, column = load_lanes(points, (1, k), WIDE), load_lanes(points, (2, k), WIDE)
        top, left = floor(row), floor(column)
        store(points, (3, k), row - top)
        store(points, (4, k), column - left)
        inner = (top >= 0) & (top < grid.rows - 1) & (left >= 0) & (left < grid.columns - 1)
        if is_disc(grid.kind):
            inner &= (top - middle) * (top - middle) + (left - middle) * (left - middle) < safe_radius**2
        pixel = convert(select(inner, top, 0), pixels) * grid.width + convert(select(inner, left, 0), pixels)
        if len(grid.origins) > 1:
            pixel += gather(grid.origins, convert(select(inner, load_lanes(points, (0, k), WIDE), 0), pixels))
        inner &= pixel <= source.last_safe
        store(pixels, (0, k), select(inner, pixel, 0))
        scratch.doubts[k // WIDE] = doubts = mask_bits(~inner)
        any_doubts |= doubts
    return any_doubts != 0


@subkernel
def carry(origin: Grid, panel: int, destination: Grid, points: np.ndarray, count: int) -> None:
    """Turn points ``(u, v)`` on a panel of one map into another's panel, row and column."""
    for k in range(0, count, WIDE):
        x, y, z = direction(origin, panel, load_lanes(points, (0, k), WIDE), load_lanes(points, (1, k), WIDE))
        store(points, (0, k), x)
        store(points, (1, k), y)
        store(points, (2, k), z)
    _locate(destination, points, count)


@primitive
def _rgb_pair(vector: Any) -> Any:
    """Lanes 0 to 3 and lanes 3 to 6 of eight: two adjacent RGB pixels, each with a spare lane."""
    return types.UniTuple(Vector(vector.dtype, 4), 2), lambda e: e.pack(
        [e.shuffle(e.values[0], e.values[0], range(start, start + 4)) for start in (0, 3)]
    )


@subkernel
def _blend_colour(source: Source, scratch: Scratch, count: int) -> None:
    """Blend with one channel per lane. Each store spills a spare lane, which the next one overwrites."""
    values, points, below = source.values, scratch.points, np.uint64(3 * source.grid.width)
    # A guess at how far off the pixels of the tile beneath are, so that memory works while this loop does.
    ahead = np.uint64(3 * (scratch.pixels[0, max(count - TILE_COLUMNS, 0)] - scratch.pixels[0, 0])) + below
    for k in range(np.uint64(count)):
        index = np.uint64(3 * scratch.pixels[0, k])
        prefetch(values, index + ahead)
        prefetch(values, index + ahead + below)
        upper = minimum(source.ceiling, load_lanes(values, index, PAIR))
        lower = minimum(source.ceiling, load_lanes(values, index + below, PAIR))
        left, right = _rgb_pair(upper + (lower - upper) * points[3, k])
        store(scratch.samples, (0, np.uint64(3) * k), left + (right - left) * points[4, k])


@inline
def _blend_along_row(samples: np.ndarray, side: int, k: int, fraction: Any, ceiling: float) -> Any:
    left, right = deinterleave(load(samples, (side, 2 * k)), load(samples, (side, 2 * k + lanes(samples))))
    left, right = minimum(ceiling, left), minimum(ceiling, right)
    return left + (right - left) * fraction


@subkernel
def _blend_grey(source: Source, scratch: Scratch, count: int) -> None:
    """Collect the neighbours in pairs, and blend with one point per lane."""
    values, samples, below = source.values, scratch.samples, np.uint64(source.grid.width)
    for k in range(np.uint64(count)):
        index = np.uint64(scratch.pixels[0, k])
        store(samples, (1, k + k), load_lanes(values, index, 2))
        store(samples, (2, k + k), load_lanes(values, index + below, 2))
    for first in range(0, count, lanes(samples)):
        down = convert(load_lanes(scratch.points, (3, first), lanes(samples)), samples)
        right = convert(load_lanes(scratch.points, (4, first), lanes(samples)), samples)
        upper = _blend_along_row(samples, 1, first, right, source.ceiling)
        lower = _blend_along_row(samples, 2, first, right, source.ceiling)
        store(samples, (0, first), upper + (lower - upper) * down)


@subkernel
def _doubt_masked(mask: np.ndarray, width: int, scratch: Scratch, count: int) -> None:
    for k in range(np.uint64(count)):
        pixel = np.uint64(scratch.pixels[0, k])
        if mask_bits(load_lanes(mask, pixel, 2) & load_lanes(mask, pixel + np.uint64(width), 2) == 0):
            scratch.doubts[k // np.uint64(WIDE)] |= np.uint64(1) << k % np.uint64(WIDE)


@subkernel
def blend(source: Source, scratch: Scratch, count: int) -> bool:
    """Turn located points into `samples`. Returns whether any found no data; those are tallied."""
    if source.last_safe >= 0:  # Or else every point is in doubt.
        if source.channels == 1:
            _blend_grey(source, scratch, count)
        else:
            _blend_colour(source, scratch, count)
        if len(source.mask):
            _doubt_masked(source.mask, source.grid.width, scratch, count)
    missed = False
    for first in range(0, count, WIDE):
        doubts, k = scratch.doubts[first // WIDE], first
        while doubts and k < count:
            if doubts & np.uint64(1) and not _blend_carefully(source, scratch.points, k, scratch.samples):
                scratch.pixels[1, k] += 1
                missed = True
            doubts, k = doubts >> np.uint64(1), k + 1
    return missed


@inline
def deliver(
    scratch: Scratch, first: int, count: int, channels: int, target: Target, pixel: int, missed: bool
) -> int:
    """Copy ``count`` points from ``first`` on into the target, and return the outcome."""
    samples, size, flaws, outcome = scratch.samples, count * channels, np.uint64(0), 0
    for k in range(0, size, lanes(samples)):
        piece = load_first(samples, (0, first * channels + k), size - k)
        flaws |= mask_bits(piece - piece != 0)
        store_first(target.values, pixel * channels + k, piece, size - k)
    for k in range(count if missed else 0):
        if scratch.pixels[1, first + k]:
            target.gaps[pixel + k], outcome = True, GAPS
    return outcome | (FLAWS if flaws else 0)


@inline
def forget_misses(scratch: Scratch) -> None:
    """Clear the tallies."""
    for k in range(RUN):
        scratch.pixels[1, k] = 0


@kernel
def sample(
    source: Source, directions: np.ndarray, target: Target, start: int, stop: int, scratch: Scratch
) -> int:
    """Interpolate along ``start:stop`` of the flat (N, 3) directions, and return the outcome."""
    points, outcome = scratch.points, 0
    for first in range(start, stop, RUN):
        count, run = min(RUN, stop - first), directions[3 * first :]
        for k in range(count):
            x, y, z = run[3 * k], run[3 * k + 1], run[3 * k + 2]
            scale = np.float32(1) / (abs(x) + abs(y) + abs(z))  # Any length will do, and none gives NaN.
            points[0, k], points[1, k], points[2, k] = x * scale, y * scale, z * scale
        _locate(source.grid, points, count)
        find_neighbours(source, scratch, count)
        missed = blend(source, scratch, count)
        outcome |= deliver(scratch, 0, count, source.channels, target, first, missed)
        if missed:
            forget_misses(scratch)
    return outcome
