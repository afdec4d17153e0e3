"""Carrying a map's small, bright lights forward into another projection.

Sampling can miss such a light, or count it twice. So the source is sampled with its values clipped at a
ceiling, and each pixel above the ceiling is cut into points here, which add its excess energy to the target.
"""

import math

import numpy as np

from fastintrinsic.kernels.projections import (
    Grid,
    contains,
    density,
    is_disc,
    is_on_panel,
)
from fastintrinsic.kernels.sampling import Scratch, Source, Target, carry
from fastintrinsic.kernels.vectors import load_lanes, mask_bits
from fastintrinsic.runtime.jit import inline, kernel

_POINTS_PER_PIXEL = 3.0  # Of the target, along each axis: a bright area then ripples by under 1%.
_MOST_POINTS = 128
_BLOCK = 64  # Values that are compared at once.


@kernel
def find_highlights(source: Source, start: int, stop: int, found: np.ndarray) -> int:
    """Count the unmasked pixels in ``start:stop`` that exceed the ceiling, and list as many as fit."""
    values, channels, count, latest = source.values, source.channels, 0, -1
    for first in range(start * channels, stop * channels, _BLOCK):
        above, index = np.uint64(2**64 - 1), first
        if first + _BLOCK <= stop * channels:
            above = mask_bits(load_lanes(values, first, _BLOCK) > source.ceiling)
        while above and index < stop * channels:
            pixel = index // channels if above & np.uint64(1) and values[index] > source.ceiling else latest
            if pixel != latest:
                latest = pixel
                if len(source.mask) == 0 or source.mask[pixel]:
                    if count < len(found):
                        found[count] = pixel
                    count += 1
            above, index = above >> np.uint64(1), index + 1
    return count


@inline
def _put(grid: Grid, points: np.ndarray, k: int, row: float, column: float) -> None:
    points[0, k], points[1, k] = (2 * column + 1) / grid.columns - 1, (2 * row + 1) / grid.rows - 1


@inline
def _density_at(grid: Grid, row: int, column: int) -> float:
    return density(grid.kind, (2 * column + 1) / grid.columns - 1, (2 * row + 1) / grid.rows - 1)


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
    if target.gaps[pixel] or (is_disc(grid.kind) and not contains(grid, near_row, near_column)):
        weight = 0.0
    return pixel, weight, _density_at(grid, near_row, near_column)


@inline
def _deposit(target: Target, scratch: Scratch, k: int, share: float, channels: int) -> None:
    """Add a share of the energy, which is in `sums`, to the pixels around a point."""
    points, energy = scratch.points, scratch.sums
    if not is_on_panel(target.grid, points[1, k], points[2, k]):
        return
    area = 0.0
    for corner in range(4):
        pixel, weight, size = _neighbour(target, int(points[0, k]), points[1, k], points[2, k], corner)
        scratch.pixels[0, corner], points[3, corner] = pixel, weight
        area += weight * size
    for corner in range(4 if area > 0 else 0):
        part = share / area * points[3, corner]
        for channel in range(channels):
            target.values[scratch.pixels[0, corner] * channels + channel] += energy[channel] * part


@inline
def _points_across(points: np.ndarray, first: int, reach: float) -> int:
    """How many points cover the distance between two located points, ``reach`` times over."""
    down, right = points[1, first] - points[1, first + 1], points[2, first] - points[2, first + 1]
    return min(int(_POINTS_PER_PIXEL * reach * math.sqrt(down * down + right * right)) + 1, _MOST_POINTS)


@inline
def _trapezoid(index: int, count: int, softness: float) -> float:
    """The weight of one of ``count`` points across a pixel whose edges are ramps of width ``softness``."""
    return min(min(index + 0.5, count - index - 0.5) * (1 + softness) / count, softness + 1e-9)


@inline
def _trapezoid_sum(count: int, softness: float) -> float:
    total = 0.0
    for index in range(count):
        total += _trapezoid(index, count, softness)
    return total


@kernel
def splat_highlights(
    source: Source, highlights: np.ndarray, target: Target, softness: float, gain: float, scratch: Scratch
) -> None:
    """Add what exceeds the ceiling, in the source's pixels listed as rows of (panel, row, column).

    ``softness``, from 0 to 1, shapes a pixel from a box to a tent. ``gain`` is its area over a target pixel's.
    """
    grid, points, reach = source.grid, scratch.points, 1 + softness
    for index in range(len(highlights)):
        panel, row, column = highlights[index, 0], highlights[index, 1], highlights[index, 2]
        pixel = grid.origins[panel] + row * grid.width + column
        for channel in range(source.channels):
            excess = max(source.values[pixel * source.channels + channel] - source.ceiling, 0.0)
            scratch.sums[channel] = gain * excess * _density_at(grid, row, column)
        # The middles of the pixel's four sides show how large it is in the target.
        for side in range(2):
            _put(grid, points, side, row + 0.0, column + side - 0.5)
            _put(grid, points, side + 2, row + side - 0.5, column + 0.0)
        carry(grid, panel, target.grid, points, np.int64(4))
        across, down = _points_across(points, 0, reach), _points_across(points, 2, reach)
        whole = _trapezoid_sum(across, softness) * _trapezoid_sum(down, softness)
        for line in range(down):
            line_row = row + reach * ((line + 0.5) / down - 0.5)
            for k in range(across):
                _put(grid, points, k, line_row, column + reach * ((k + 0.5) / across - 0.5))
            carry(grid, panel, target.grid, points, across)
            share = _trapezoid(line, down, softness) / whole
            for k in range(across):
                _deposit(target, scratch, k, share * _trapezoid(k, across, softness), source.channels)
