"""Sampling a map at any directions, and drawing it in another projection.

Points go through three stages, a short run at a time so that they stay in the first cache: `_aim` turns
points of the target into directions and `_locate` turns those into positions on the source, both with one
point per vector lane; `_interpolate` then blends four neighbours with one channel per lane. No coordinate
map is ever stored. The few points beside a seam, a rim or a masked pixel take a careful scalar path.

Sampling can miss a small, bright light or count it twice. So `draw` clips the source at a ceiling, and
`splat_highlights` carries the energy above the ceiling forward into the target, where none of it is lost.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.kernels.projections import (
    BOTTOM,
    FISHEYE,
    LEFT,
    RIGHT,
    TOP,
    Grid,
    contains,
    density,
    direction,
    is_disc,
    margin,
    position,
)
from fastintrinsic.kernels.vectors import (
    VECTOR_BYTES,
    convert,
    floor,
    gather,
    lane_numbers,
    lanes,
    load,
    load_first,
    load_lanes,
    mask_bits,
    prefetch,
    deinterleave,
    minimum,
    select,
    splat,
    store,
    store_first,
)
from fastintrinsic.kernels.vectors_maps import rgb_pair
from fastintrinsic.runtime.jit import inline, kernel, subkernel

RUN = 256
WIDE = VECTOR_BYTES // 2  # Two registers of points at a time: the formulas are long chains of dependent steps.
TILE_COLUMNS = 32
TILE_ROWS = RUN // TILE_COLUMNS
BAND = 32  # Rows that are drawn before moving right, so that neighbouring runs share cache lines.
SLOTS = 4  # Values that hold an RGB pixel.
PAIR = 8  # Values that hold two.
_SPLAT_DENSITY = 3.0  # Points per target pixel and axis: a bright area then ripples by under 1%.
_MOST_SPLAT_POINTS = 128


class Source(NamedTuple):
    """A map to sample."""

    grid: Grid
    values: np.ndarray  # Flat, with channels last.
    channels: int
    mask: np.ndarray  # Flat, or empty when every pixel counts.
    borders: np.ndarray  # (panels, 4, side + 2): the pixel beyond each side of each panel, or −1.
    ceiling: float


class Target(NamedTuple):
    """A map to fill. Both arrays are flat."""

    grid: Grid
    values: np.ndarray
    covered: np.ndarray


class Scratch(NamedTuple):
    """One thread's buffers."""

    points: np.ndarray  # (5, RUN) float32: the coordinates of the current stage, then two fractions.
    pixels: np.ndarray  # (2, RUN) int32: each point's top left neighbour, or −1; how many points found data.
    samples: np.ndarray  # (SLOTS * (RUN + 1),), like the values.
    sums: np.ndarray  # The same in float64.
    pairs: np.ndarray  # (2, 2 * RUN), like the values: a grey point's upper and lower neighbours.
    doubts: np.ndarray  # uint64, one for each WIDE points: the bits of those that need care.


@inline
def _wide(points: np.ndarray, coordinate: int, k: int) -> Any:
    return load_lanes(points, (coordinate, k), WIDE)


@subkernel
def _aim(grid: Grid, panel: int, points: np.ndarray, count: int) -> None:
    for k in range(0, count, WIDE):
        x, y, z = direction(grid, panel, _wide(points, 0, k), _wide(points, 1, k))
        store(points, (0, k), x)
        store(points, (1, k), y)
        store(points, (2, k), z)


@subkernel
def _locate(grid: Grid, points: np.ndarray, count: int) -> None:
    for k in range(0, count, WIDE):
        panel, row, column = position(grid, _wide(points, 0, k), _wide(points, 1, k), _wide(points, 2, k))
        store(points, (0, k), panel)
        store(points, (1, k), row)
        store(points, (2, k), column)


@inline
def _is_on_panel(grid: Grid, row: float, column: float) -> bool:
    """False for NaN, and for the half of the sphere that a fisheye does not see."""
    if grid.kind == FISHEYE and not contains(grid, row, column):
        return False
    return -1 < row < grid.rows and -1 < column < grid.columns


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


@subkernel
def _blend_carefully(source: Source, points: np.ndarray, k: int, samples: np.ndarray) -> bool:
    """Blend the neighbours that exist and count, and say whether they hold at least half of the weight."""
    panel, row, column, channels = points[0, k], points[1, k], points[2, k], source.channels
    for channel in range(channels):
        samples[k * channels + channel] = 0
    if not _is_on_panel(source.grid, row, column):
        return False
    top, left = math.floor(row), math.floor(column)
    existing = counted = 0.0
    for corner in range(4):
        near_row, near_column = top + (corner >> 1), left + (corner & 1)
        weight = (1.0 - abs(row - near_row)) * (1.0 - abs(column - near_column))
        pixel = _pixel(source, int(panel), near_row, near_column)
        if pixel < 0:
            continue
        existing += weight
        if len(source.mask) == 0 or source.mask[pixel]:
            counted += weight
            for channel in range(channels):
                value = source.values[pixel * channels + channel]
                samples[k * channels + channel] += weight * (
                    source.ceiling if value > source.ceiling else value
                )
    found = counted > 0 and 2 * counted >= existing
    for channel in range(channels):
        samples[k * channels + channel] = samples[k * channels + channel] / counted if found else 0
    return found


@subkernel
def _find_neighbours(source: Source, scratch: Scratch, count: int) -> None:
    """Turn directions into each point's top left neighbour, or 0 if it needs care, and start fetching those."""
    grid, points, pixels, channels = source.grid, scratch.points, scratch.pixels, source.channels
    last = (len(source.values) - PAIR) // channels - grid.width  # Loads read PAIR values.
    middle = 0.5 * (grid.rows - 2)
    safe_radius = max(0.5 * grid.rows - 0.75, 0.0)  # Within it, all four neighbours are on the disc.
    for k in range(0, count, WIDE):
        panel, row, column = position(grid, _wide(points, 0, k), _wide(points, 1, k), _wide(points, 2, k))
        top, left = floor(row), floor(column)
        store(points, (0, k), panel)
        store(points, (1, k), row)
        store(points, (2, k), column)
        store(points, (3, k), row - top)
        store(points, (4, k), column - left)
        inner = (top >= 0) & (top < grid.rows - 1) & (left >= 0) & (left < grid.columns - 1)
        if is_disc(grid.kind):
            down, right = top - middle, left - middle
            inner &= down * down + right * right < safe_radius * safe_radius
        pixel = convert(select(inner, top, 0), pixels) * grid.width + convert(select(inner, left, 0), pixels)
        if len(grid.origins) > 1:
            pixel += gather(grid.origins, convert(select(inner, panel, 0), pixels))
        inner &= pixel <= last
        store(pixels, (0, k), select(inner, pixel, 0))
        scratch.doubts[k // WIDE] = mask_bits(~inner)
    for point in range(np.uint64(0), np.uint64(count), np.uint64(3)):
        prefetch(source.values, np.uint64((pixels[0, point] + grid.width + 1) * channels))


@subkernel
def _blend_colour(source: Source, scratch: Scratch, count: int) -> None:
    values, points, below = source.values, scratch.points, np.uint64(3 * source.grid.width)
    for k in range(np.uint64(count)):
        index = np.uint64(3 * scratch.pixels[0, k])
        upper = minimum(source.ceiling, load_lanes(values, index, PAIR))
        lower = minimum(source.ceiling, load_lanes(values, index + below, PAIR))
        left, right = rgb_pair(upper + (lower - upper) * points[3, k])
        store(scratch.samples, np.uint64(3) * k, left + (right - left) * points[4, k])


@inline
def _blend_pairs(source: Source, scratch: Scratch, side: int, k: int) -> Any:
    pairs, step = scratch.pairs, lanes(scratch.pairs)
    left, right = deinterleave(load(pairs, (side, 2 * k)), load(pairs, (side, 2 * k + step)))
    left, right = minimum(source.ceiling, left), minimum(source.ceiling, right)
    return left + (right - left) * convert(load_lanes(scratch.points, (4, k), lanes(pairs)), pairs)


@subkernel
def _blend_grey(source: Source, scratch: Scratch, count: int) -> None:
    values, pairs, below = source.values, scratch.pairs, np.uint64(source.grid.width)
    for k in range(np.uint64(count)):
        index = np.uint64(scratch.pixels[0, k])
        store(pairs, (0, k + k), load_lanes(values, index, 2))
        store(pairs, (1, k + k), load_lanes(values, index + below, 2))
    for first in range(0, count, lanes(pairs)):
        upper, lower = _blend_pairs(source, scratch, 0, first), _blend_pairs(source, scratch, 1, first)
        down = convert(load_lanes(scratch.points, (3, first), lanes(pairs)), pairs)
        store(scratch.samples, first, upper + (lower - upper) * down)


@subkernel
def _interpolate(source: Source, scratch: Scratch, count: int) -> None:
    """Turn directions into `samples`, and take one from the tally of each point that found no data."""
    _find_neighbours(source, scratch, count)
    mask, width, doubts = source.mask, source.grid.width, scratch.doubts
    if len(source.values) < width * source.channels + PAIR:
        pass  # The map is too small for the loads, and every point is in doubt.
    elif source.channels == 1:
        _blend_grey(source, scratch, count)
    else:
        _blend_colour(source, scratch, count)
    for first in range(0, count, WIDE):
        doubt = doubts[first // WIDE]
        for k in range(first, min(first + WIDE, count) if doubt or len(mask) else 0):
            pixel = np.uint64(scratch.pixels[0, k])
            below, one = pixel + np.uint64(width), np.uint64(1)
            careful = doubt >> np.uint64(k - first) & one or (
                len(mask) and not (mask[pixel] & mask[pixel + one] & mask[below] & mask[below + one])
            )
            if careful and not _blend_carefully(source, scratch.points, k, scratch.samples):
                scratch.pixels[1, k] -= 1


@inline
def _reset_tallies(scratch: Scratch, tally: int) -> None:
    for k in range(0, RUN, lanes(scratch.pixels)):
        store(scratch.pixels, (1, k), splat(tally, scratch.pixels))


@inline
def _deliver(scratch: Scratch, first: int, count: int, channels: int, target: Target, pixel: int) -> bool:
    """Copy ``count`` points from ``first`` on into the target, and say whether all of them are finite."""
    samples, size, flaws = scratch.samples, count * channels, np.uint64(0)
    for k in range(0, size, lanes(samples)):
        piece = load_first(samples, first * channels + k, size - k)
        flaws |= mask_bits(piece - piece != 0)
        store_first(target.values, pixel * channels + k, piece, size - k)
        prefetch(target.values, (pixel + count) * channels + k)
    for k in range(0, count, lanes(scratch.pixels)):
        found = convert(load(scratch.pixels, (1, first + k)) > 0, target.covered)
        store_first(target.covered, pixel + k, found, count - k)
    return flaws == 0


@kernel
def sample(
    source: Source, directions: np.ndarray, target: Target, start: int, stop: int, scratch: Scratch
) -> bool:
    """Interpolate along ``start:stop`` of the flat (N, 3) directions, and return whether all is finite."""
    finite = True
    for first in range(start, stop, RUN):
        count = min(RUN, stop - first)
        for k in range(np.uint64(count)):
            for axis in range(3):
                scratch.points[axis, k] = directions[np.uint64(3 * first + axis) + np.uint64(3) * k]
        _reset_tallies(scratch, 1)
        _interpolate(source, scratch, count)
        finite &= _deliver(scratch, 0, count, source.channels, target, first)
    return finite


@inline
def _lay_out(grid: Grid, row: float, column: float, step: float, points: np.ndarray, first: int, count: int) -> None:
    """Put ``count`` points along a row of a panel."""
    v = splat((2 * row + 1) / grid.rows - 1, points)
    for k in range(0, count, lanes(points)):
        store(
            points,
            (0, first + k),
            ((lane_numbers(points) + k) * step + (column + 0.5 * (1 - grid.columns))) * (2 / grid.columns),
        )
        store(points, (1, first + k), v)


@inline
def _average(scratch: Scratch, count: int, channels: int, parts: int) -> None:
    """Turn the sums into means, and clear the points of which less than half found data."""
    for k in range(count):
        if 2 * scratch.pixels[1, k] < parts:
            scratch.pixels[1, k] = 0
        share = 1 / scratch.pixels[1, k] if scratch.pixels[1, k] else 0.0
        for index in range(k * channels, (k + 1) * channels):
            scratch.samples[index] = scratch.sums[index] * share


@inline
def _span(grid: Grid, row: int, left: int) -> tuple[int, int]:
    """The columns of a tile's row that are inside the projection."""
    outside = int(margin(grid, row)) if is_disc(grid.kind) else 0
    return max(left, outside), min(left + TILE_COLUMNS, grid.columns - outside)


@inline
def _draw_tile(source: Source, target: Target, rate: int, panel: int, top: int, left: int, scratch: Scratch) -> bool:
    grid, channels = target.grid, source.channels
    rows = min(TILE_ROWS, grid.rows - top)
    first, last = _span(grid, min(max(grid.rows // 2, top), top + rows - 1), left)
    if first >= last:
        return True
    count = rows * TILE_COLUMNS
    _reset_tallies(scratch, rate * rate)
    for part in range(rate * rate):
        down, right = (part // rate + 0.5) / rate - 0.5, (part % rate + 0.5) / rate - 0.5
        for row in range(rows):
            _lay_out(grid, top + row + down, left + right, 1.0, scratch.points, row * TILE_COLUMNS, TILE_COLUMNS)
        _aim(grid, panel, scratch.points, count)
        _interpolate(source, scratch, count)
        if rate > 1:
            for index in range(np.uint64(count * channels)):
                scratch.sums[index] = scratch.samples[index] + (scratch.sums[index] if part else 0.0)
    if rate > 1:
        _average(scratch, count, channels, rate * rate)
    finite = True
    for row in range(rows):
        first, last = _span(grid, top + row, left)
        pixel = grid.origins[panel] + (top + row) * grid.width + first
        finite &= _deliver(scratch, row * TILE_COLUMNS + first - left, last - first, channels, target, pixel)
    return finite


@kernel
def draw(source: Source, target: Target, rate: int, start: int, stop: int, scratch: Scratch) -> bool:
    """Fill bands ``start:stop`` of the target, panel after panel, with the mean of ``rate``² samples a pixel.

    Returns whether all values are finite.
    """
    grid, finite = target.grid, True
    bands = (grid.rows + BAND - 1) // BAND
    for band in range(start, stop):
        panel, band_top = band // bands, band % bands * BAND
        for left in range(0, grid.columns, TILE_COLUMNS):
            for top in range(band_top, min(band_top + BAND, grid.rows), TILE_ROWS):
                finite &= _draw_tile(source, target, rate, panel, top, left, scratch)
    return finite


@inline
def _density_at(grid: Grid, row: int, column: int) -> float:
    u, v = (2 * column + 1) / grid.columns - 1, (2 * row + 1) / grid.rows - 1
    return density(grid.kind, u, v)


@inline
def _neighbour(
    target: Target, panel: int, row: float, column: float, corner: int
) -> tuple[int, float, float]:
    """One of the four pixels around a point: its number, its bilinear weight and its density."""
    grid = target.grid
    near_row, near_column = math.floor(row) + (corner >> 1), math.floor(column) + (corner & 1)
    weight = (1.0 - abs(row - near_row)) * (1.0 - abs(column - near_column))
    near_row, near_column = min(max(near_row, 0), grid.rows - 1), min(max(near_column, 0), grid.columns - 1)
    pixel = grid.origins[panel] + near_row * grid.width + near_column
    return pixel, weight * target.covered[pixel], _density_at(grid, near_row, near_column)


@subkernel
def _deposit(
    target: Target, points: np.ndarray, k: int, share: float, energy: np.ndarray, channels: int
) -> None:
    """Add a share of the energy to the pixels around a point."""
    if not _is_on_panel(target.grid, points[1, k], points[2, k]):
        return
    panel, row, column = int(points[0, k]), points[1, k], points[2, k]
    area = 0.0
    for corner in range(4):
        _, weight, size = _neighbour(target, panel, row, column, corner)
        area += weight * size
    for corner in range(4 if area > 0 else 0):
        pixel, weight, _ = _neighbour(target, panel, row, column, corner)
        for channel in range(channels):
            target.values[pixel * channels + channel] += energy[channel] * (share * weight / area)


@inline
def _points_across(points: np.ndarray, first: int, reach: float) -> int:
    """How many points cover the distance between two located points, ``reach`` times over."""
    distance = math.hypot(points[1, first] - points[1, first + 1], points[2, first] - points[2, first + 1])
    return min(int(_SPLAT_DENSITY * reach * distance) + 1, _MOST_SPLAT_POINTS)


@inline
def _trapezoid(index: int, count: int, softness: float) -> float:
    """The weight of one of ``count`` points across a pixel whose edges are ramps of width ``softness``."""
    return min(min(index + 0.5, count - index - 0.5) * (1 + softness) / count, softness + 1e-9)


@kernel
def splat_highlights(
    source: Source, highlights: np.ndarray, target: Target, softness: float, gain: float, scratch: Scratch
) -> None:
    """Add what exceeds the ceiling, in the source's pixels listed as rows of (panel, row, column).

    ``softness``, from 0 to 1, shapes a pixel from a box to a tent. ``gain`` is its area over a target pixel's.
    """
    grid, points, energy, reach = source.grid, scratch.points, scratch.sums, 1 + softness
    for index in range(len(highlights)):
        panel, row, column = highlights[index, 0], highlights[index, 1], highlights[index, 2]
        pixel = grid.origins[panel] + row * grid.width + column
        for channel in range(source.channels):
            excess = max(source.values[pixel * source.channels + channel] - source.ceiling, 0.0)
            energy[channel] = gain * excess * _density_at(grid, row, column)
        # The middles of the pixel's four sides show how large it is in the target.
        _lay_out(grid, row + 0.0, column - 0.5, 1.0, points, 0, 4)
        points[0, 2] = points[0, 3] = 0.5 * (points[0, 0] + points[0, 1])
        points[1, 2] -= 1 / grid.rows
        points[1, 3] += 1 / grid.rows
        _aim(grid, panel, points, 4)
        _locate(target.grid, points, 4)
        across, down = _points_across(points, 0, reach), _points_across(points, 2, reach)
        total_across = total_down = 0.0
        for k in range(across):
            total_across += _trapezoid(k, across, softness)
        for k in range(down):
            total_down += _trapezoid(k, down, softness)
        for line in range(down):
            line_row = row + reach * ((line + 0.5) / down - 0.5)
            _lay_out(grid, line_row, column + reach * (0.5 / across - 0.5), reach / across, points, 0, across)
            _aim(grid, panel, points, across)
            _locate(target.grid, points, across)
            line_share = _trapezoid(line, down, softness) / (total_across * total_down)
            for k in range(across):
                _deposit(
                    target, points, k, line_share * _trapezoid(k, across, softness), energy, source.channels
                )
