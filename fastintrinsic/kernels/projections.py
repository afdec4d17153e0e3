"""The one description of each projection: point to direction, direction to point, and solid angle.

A map is made of panels: six for a cube, and otherwise one. A point on a panel is ``(u, v)``, from −1 to 1
rightward and downward. Each panel has a frame, whose rows are its right, down and forward in the world.
The formulas here serve NumPy arrays and kernels alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.kernels.elementary import (
    arctan2_pi,
    cos_pi,
    formula,
    maximum,
    minimum,
    sin_pi,
    sqrt,
    where,
)

LATLONG, EQUAL_AREA, CUBE, ANGULAR, MIRROR_BALL, FISHEYE = range(6)
TOP, BOTTOM, LEFT, RIGHT = range(4)
_TINY = 1e-15  # Keeps the centre of a disc, and the point behind it, from dividing by zero.


class Grid(NamedTuple):
    """Where the pixels of a map look."""

    kind: int
    rows: int  # Of one panel.
    columns: int
    width: int  # Of the whole image.
    frames: np.ndarray  # (panels, 3, 3)
    origins: np.ndarray  # (panels,): the number of each panel's top left pixel in the flattened image.


@formula
def is_disc(kind: int) -> bool:
    """Whether only the circle inside the panel holds the map."""
    return kind >= ANGULAR


@formula
def contains(grid: Grid, row: Any, column: Any) -> Any:
    """Whether the centre of a pixel is inside the circle of a disc."""
    down, right = 2 * row + 1 - grid.rows, 2 * column + 1 - grid.rows
    return down * down + right * right <= grid.rows * grid.rows


@formula
def margin(grid: Grid, row: Any) -> Any:
    """How many pixels at each end of a row a disc does not contain, as a float."""
    return np.ceil((grid.rows - 1 - np.sqrt((2 * row + 1) * (2 * grid.rows - 2 * row - 1))) / 2)


@formula
def is_on_panel(grid: Grid, row: float, column: float) -> bool:
    """Whether `position` found a place: not for NaN, nor in the half of the sphere that a fisheye does not see."""
    if grid.kind == FISHEYE and not contains(grid, row, column):
        return False
    return -1 < row < grid.rows and -1 < column < grid.columns


@formula
def _rim_angle(kind: int) -> float:
    return 0.5 if kind == FISHEYE else 1.0


@formula
def _local_direction(kind: int, u: Any, v: Any) -> Any:
    if kind == LATLONG:
        ring = cos_pi(0.5 * v)
        return ring * sin_pi(u), sin_pi(0.5 * v), ring * cos_pi(u)
    if kind == EQUAL_AREA:
        ring = sqrt(maximum((1.0 - v) * (1.0 + v), 0.0))
        return ring * sin_pi(u), v, ring * cos_pi(u)
    if kind == CUBE:
        forward = 1.0 / sqrt(u * u + v * v + 1.0)
        return u * forward, v * forward, forward
    radius = sqrt(u * u + v * v) + _TINY
    reach = minimum(radius, 1.0)
    if kind == MIRROR_BALL:
        sine, forward = 2.0 * reach * sqrt((1.0 - reach) * (1.0 + reach)), 1.0 - 2.0 * reach * reach
    else:
        sine, forward = sin_pi(reach * _rim_angle(kind)), cos_pi(reach * _rim_angle(kind))
    stretch = sine / radius
    return u * stretch, v * stretch, forward


@formula
def _local_point(kind: int, right: Any, down: Any, forward: Any) -> Any:
    if kind == CUBE:
        return right / forward, down / forward
    if not is_disc(kind):
        ring_squared = right * right + forward * forward
        if kind == LATLONG:
            return arctan2_pi(right, forward), 2.0 * arctan2_pi(down, sqrt(ring_squared))
        return arctan2_pi(right, forward), down / sqrt(ring_squared + down * down)
    right = where(abs(right) < _TINY, _TINY, right)
    sine = sqrt(right * right + down * down)
    angle = arctan2_pi(sine, forward)
    stretch = (sin_pi(0.5 * angle) if kind == MIRROR_BALL else angle * (1.0 / _rim_angle(kind))) / sine
    return right * stretch, down * stretch


@formula
def density(kind: int, u: Any, v: Any) -> Any:
    """The solid angle per unit of panel area at a point."""
    if kind == LATLONG:
        return 0.5 * math.pi**2 * cos_pi(0.5 * v)
    if kind == EQUAL_AREA:
        return math.pi
    if kind == MIRROR_BALL:
        return 4.0
    if kind == CUBE:
        distance_squared = u * u + v * v + 1.0
        return 1.0 / (distance_squared * sqrt(distance_squared))
    radius = minimum(sqrt(u * u + v * v) + _TINY, 1.0)
    return math.pi * _rim_angle(kind) * sin_pi(radius * _rim_angle(kind)) / radius


@formula
def direction(grid: Grid, panel: int, u: Any, v: Any) -> Any:
    """The unit ``(x, y, z)`` that a point of a panel looks along."""
    right, down, forward = _local_direction(grid.kind, u, v)
    frames = grid.frames
    return (
        right * frames[panel, 0, 0] + down * frames[panel, 1, 0] + forward * frames[panel, 2, 0],
        right * frames[panel, 0, 1] + down * frames[panel, 1, 1] + forward * frames[panel, 2, 1],
        right * frames[panel, 0, 2] + down * frames[panel, 1, 2] + forward * frames[panel, 2, 2],
    )


@formula
def _along(frames: np.ndarray, panel: int, axis: int, x: Any, y: Any, z: Any) -> Any:
    return x * frames[panel, axis, 0] + y * frames[panel, axis, 1] + z * frames[panel, axis, 2]


@formula
def position(grid: Grid, x: Any, y: Any, z: Any) -> Any:
    """The ``(panel, row, column)``, as floats, that looks along a direction. Pixel centres are whole."""
    frames = grid.frames
    right, down, forward = (
        _along(frames, 0, 0, x, y, z),
        _along(frames, 0, 1, x, y, z),
        _along(frames, 0, 2, x, y, z),
    )
    panel = forward * 0.0
    for other in range(1, len(frames)):
        ahead = _along(frames, other, 2, x, y, z)
        nearer = ahead > forward
        panel, forward = where(nearer, other, panel), where(nearer, ahead, forward)
        right = where(nearer, _along(frames, other, 0, x, y, z), right)
        down = where(nearer, _along(frames, other, 1, x, y, z), down)
    u, v = _local_point(grid.kind, right, down, forward)
    return (
        panel,
        v * (0.5 * grid.rows) + 0.5 * (grid.rows - 1),
        u * (0.5 * grid.columns) + 0.5 * (grid.columns - 1),
    )
