"""Axes, projections and cube layouts: where each pixel of a map looks, and how much of the sphere it covers.

Axes are right-handed with Z up, and every map is centred on +X with −Y to its right, except that a fisheye
looks at the zenith and a mirror ball is mirrored, as photographs of them are.
"""

import functools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from fastintrinsic.kernels import projections as formulas
from fastintrinsic.kernels.projections import Grid
from fastintrinsic.runtime.errors import InputError

MAX_PIXELS = 2**30
_SMALL_PANEL = 256
Y_UP = np.array([[0.0, -1.0, 0.0], [0.0, 0.0, 1.0], [-1.0, 0.0, 0.0]])
"""``Y_UP @ direction`` is the direction in the Y-up axes of graphics."""
Y_UP.setflags(write=False)

# A panel's frame: the world axes that point right, down and forward in it.
_FRONT, _BACK, _LEFT, _RIGHT = "-y -z +x", "+y -z -x", "+x -z +y", "-x -z -y"
_UP, _DOWN = "-y +x +z", "-y -x -z"

# The kind, the frame, and the height that keeps about the detail of a lat-long map one pixel high.
PROJECTIONS = {
    "latlong": (formulas.LATLONG, _FRONT, 1.0),
    "equal_area": (formulas.EQUAL_AREA, _FRONT, 1.0),
    "angular": (formulas.ANGULAR, _FRONT, 1.5),
    "mirror_ball": (formulas.MIRROR_BALL, "+y -z +x", 1.5),
    "fisheye": (formulas.FISHEYE, _UP, 1.0),
    "cube": (formulas.CUBE, _FRONT, 0.5),
}

CUBE_FACES = {"px": _RIGHT, "nx": _LEFT, "py": _UP, "ny": _DOWN, "pz": _FRONT, "nz": _BACK}
"""The faces of an OpenGL or Direct3D cube map, in the order of the plain strips."""

CUBE_LAYOUTS: dict[str, list[list[str | None]]] = {
    "horizontal_cross": [[None, _UP, None, None], [_LEFT, _FRONT, _RIGHT, _BACK], [None, _DOWN, None, None]],
    "vertical_cross": [
        [None, _UP, None],
        [_LEFT, _FRONT, _RIGHT],
        [None, _DOWN, None],
        [None, "-y +z -x", None],
    ],
    "horizontal_strip": [list(CUBE_FACES.values())],
    "openexr": [[_LEFT], [_RIGHT], ["+y -x +z"], ["+y +x -z"], [_FRONT], [_BACK]],
    "vertical_strip": [[face] for face in CUBE_FACES.values()],
}


def rotation_about_z(degrees: float) -> np.ndarray:
    """The matrix that turns +X toward +Y."""
    if not math.isfinite(degrees):
        raise InputError(f"a turn of {degrees} degrees: give a finite angle")
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


def moved_along(directions: np.ndarray, right: float, down: float) -> np.ndarray:
    """(..., 3) directions moved by two distances in radians: along their line of latitude, and their meridian."""
    x, y, z = np.moveaxis(directions, -1, 0)
    ring = np.hypot(x, y)
    polar, azimuth = np.arctan2(ring, z) + down, np.arctan2(y, x) - right / ring
    return np.stack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], axis=-1
    )


def _frame(axes: str) -> np.ndarray:
    return np.array([np.eye(3)["xyz".index(axis[1])] * int(f"{axis[0]}1") for axis in axes.split()])


def _centres(count: int, margin: int = 0) -> np.ndarray:
    return (2 * np.arange(-margin, count + margin) + 1) / count - 1


def check_choice(name: str, value: object, table: Collection[str]) -> None:
    """Refuse an option that is not one of the names in the table."""
    if not isinstance(value, str) or value not in table:
        raise InputError(f"{name}={value!r}: give one of {', '.join(table)}")


def layouts_of_shape(height: int, width: int) -> list[str]:
    """The cube layouts that an image of this shape can hold."""
    return [
        name
        for name, cells in CUBE_LAYOUTS.items()
        if height % len(cells) == 0 and height // len(cells) * len(cells[0]) == width
    ]


@dataclass(frozen=True)
class Geometry:
    """A projection on an image of a certain size. `geometry_of` and `geometry_for` make one."""

    projection: str
    height: int
    width: int
    layout: str | None

    def __str__(self) -> str:
        return f"{self.width}×{self.height} {self.projection}{f' as {self.layout}' if self.layout else ''}"

    @functools.cached_property
    def grid(self) -> Grid:
        """The form that formulas and kernels take."""
        kind, frame, _ = PROJECTIONS[self.projection]
        cells: list[list] = CUBE_LAYOUTS[self.layout] if self.layout else [[frame]]
        rows, columns = self.height // len(cells), self.width // len(cells[0])
        panels = [
            (_frame(axes), down * rows * self.width + right * columns)
            for down, line in enumerate(cells)
            for right, axes in enumerate(line)
            if axes
        ]
        frames, origins = zip(*panels, strict=True)
        return Grid(
            kind, rows, columns, self.width, np.array(frames, np.float32), np.array(origins, np.int32)
        )

    @property
    def is_cylinder(self) -> bool:
        """Whether rows are lines of latitude."""
        return self.grid.kind in (formulas.LATLONG, formulas.EQUAL_AREA)

    @property
    def detail(self) -> float:
        """The height of a lat-long map with about as much detail."""
        return self.grid.rows / PROJECTIONS[self.projection][2]

    @functools.cached_property
    def pixel_count(self) -> int:
        """The number of pixels inside the projection."""
        if formulas.is_disc(self.grid.kind):
            return int(np.sum(self.width - 2 * formulas.margin(self.grid, np.arange(self.height))))
        return len(self.grid.frames) * self.grid.rows * self.grid.columns

    def panels(self) -> Iterator[tuple[slice, slice]]:
        """The part of the image that each panel takes."""
        for origin in self.grid.origins.tolist():
            top, left = divmod(origin, self.width)
            yield slice(top, top + self.grid.rows), slice(left, left + self.grid.columns)

    def inside(self) -> np.ndarray:
        """(H, W): False in the corners around a disc and the empty cells of a cross."""
        if formulas.is_disc(self.grid.kind):
            steps = np.arange(self.height, dtype=np.float32)
            return np.minimum(steps, steps[::-1]) >= formulas.margin(self.grid, steps[:, None].astype(int))
        inside = np.zeros((self.height, self.width), bool)
        for panel in self.panels():
            inside[panel] = True
        return inside

    def directions(self) -> np.ndarray:
        """(H, W, 3): the unit vector of each pixel's centre, and 0 outside the projection."""
        u, v = _centres(self.grid.columns), _centres(self.grid.rows)[:, None]
        directions = np.zeros((self.height, self.width, 3))
        for number, panel in enumerate(self.panels()):
            for axis, component in enumerate(formulas.direction(self.grid, number, u, v)):
                directions[panel][..., axis] = component
        if formulas.is_disc(self.grid.kind):
            directions *= self.inside()[..., None]
        return directions

    def directions_of(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 3): the unit vectors of the pixels with these numbers in the flattened image."""
        panels, rows, columns = self.places(pixels).T
        panels = panels if self.layout else 0
        u, v = _centres(self.grid.columns)[columns], _centres(self.grid.rows)[rows]
        return np.stack(formulas.direction(self.grid, panels, u, v), axis=-1)

    def pixel_span(self, centre: np.ndarray, radius: float) -> tuple[int, int]:
        """A range of pixel numbers that holds every pixel within an angle of a unit vector."""
        if not self.is_cylinder:
            return 0, self.height * self.width
        limits = -np.cos(
            (math.acos(min(max(centre[2], -1), 1)) + np.array([-radius, radius])).clip(0, math.pi)
        )
        first, last = np.searchsorted(self.row_edges(), limits).tolist()
        return max(first - 1, 0) * self.width, min(last + 1, self.height) * self.width

    def keep_inside(self, pixels: np.ndarray) -> np.ndarray:
        """Those of the numbered pixels that are inside the projection."""
        if formulas.is_disc(self.grid.kind):
            return pixels[formulas.contains(self.grid, *np.divmod(pixels, self.width))]
        return pixels[self.places(pixels)[:, 0] >= 0] if self.layout else pixels

    def places(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 3): the panel of each numbered pixel, or −1, and its row and column there."""
        places = np.zeros((len(pixels), 3), np.int64)
        np.divmod(pixels, self.width, out=(places[:, 1], places[:, 2]))
        if self.layout:
            places[:, 1:] %= self.grid.rows
            matches = (pixels - places[:, 1] * self.width - places[:, 2])[:, None] == self.grid.origins
            places[:, 0] = np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
        return places

    def _densities(self) -> np.ndarray:
        grid = self.grid
        densities = formulas.density(grid.kind, _centres(grid.columns), _centres(grid.rows)[:, None])
        return densities * self.inside() if formulas.is_disc(grid.kind) else densities

    def _scale(self, densities: np.ndarray) -> float:
        sphere = 2 * math.pi if self.grid.kind == formulas.FISHEYE else 4 * math.pi
        return float(
            sphere / (np.mean(densities) * self.grid.rows * self.grid.columns * len(self.grid.frames))
        )

    @functools.cached_property
    def pixel_area(self) -> float:
        """What turns a density into a pixel's solid angle. On a small map it makes up for the ragged rim."""
        rows, columns = self.grid.rows, self.grid.columns
        return self._scale(self._densities()) if rows <= _SMALL_PANEL else 4 / (rows * columns)

    def solid_angles(self) -> np.ndarray:
        """(H, W) steradians, which sum to 4π, or to 2π for a fisheye."""
        densities, angles = self._densities(), np.zeros((self.height, self.width))
        scale = self._scale(densities)
        for panel in self.panels():
            np.multiply(densities, scale, out=angles[panel])
        return angles

    def row_edges(self) -> np.ndarray:
        """For a cylinder, the H + 1 values of −z between its rows. A row's area is proportional to the step."""
        return -formulas.direction(self.grid, 0, 0.0, np.linspace(-1, 1, self.height + 1))[2]

    def positions(self, directions: np.ndarray) -> np.ndarray:
        """(..., 2): the row and column in the image that look along (..., 3) directions."""
        panels, rows, columns = formulas.position(self.grid, *np.moveaxis(directions, -1, 0))
        tops, lefts = np.divmod(self.grid.origins[panels.astype(int)], self.width)
        return np.stack([tops + rows, lefts + columns], axis=-1)

    @functools.cached_property
    def borders(self) -> np.ndarray:
        """The number of the pixel that lies just beyond each pixel along the sides of each panel, or −1."""
        grid = self.grid
        borders = np.full((len(grid.frames), 4, max(grid.rows, grid.columns) + 2), -1, np.int32)
        if formulas.is_disc(grid.kind):
            return borders
        # Both cylinders join up in the same way, and the lat-long formula runs on smoothly over the poles.
        joined = geometry_of("latlong", self.height, self.width) if self.is_cylinder else self
        u, v = _centres(grid.columns, margin=1), _centres(grid.rows, margin=1)
        sides = {formulas.TOP: (u, v[0]), formulas.BOTTOM: (u, v[-1])}
        sides |= {formulas.LEFT: (u[0], v), formulas.RIGHT: (u[-1], v)}
        for panel in range(len(grid.frames)):
            for side, points in sides.items():
                beyond = formulas.direction(joined.grid, panel, *points)
                panels, rows, columns = np.rint(formulas.position(joined.grid, *beyond)).astype(int)
                within = rows.clip(0, grid.rows - 1) * self.width + columns.clip(0, grid.columns - 1)
                borders[panel, side, : len(within)] = grid.origins[panels] + within
        return borders

    def seam_mismatch(self, image: np.ndarray) -> float:
        """For a cube, the typical relative step in an image across the edges between its faces."""
        inner = np.array(
            [(face[0], face[-1], face[:, 0], face[:, -1]) for face in (image[p] for p in self.panels())]
        )
        outer = image[np.divmod(self.borders[..., 1:-1], self.width)].astype(np.float64)
        with np.errstate(all="ignore"):
            return float(np.nansum(np.abs(inner - outer) / (np.abs(inner) + np.abs(outer))))


@functools.lru_cache(maxsize=64)
def geometry_of(projection: str, height: int, width: int, layout: str | None = None) -> Geometry:
    """The geometry of an image of this shape, if it can hold the projection."""
    check_choice("projection", projection, PROJECTIONS)
    size = f"{width}×{height}"
    if not 0 < height * width <= MAX_PIXELS:
        raise InputError(f"a map of {size} pixels: give from 1 to {MAX_PIXELS:,} pixels")
    if formulas.is_disc(PROJECTIONS[projection][0]) and height != width:
        raise InputError(f"a {size} image is no {projection} map: crop it to the square around its circle")
    if projection != "cube":
        if layout is not None:
            raise InputError(f"layout={layout!r} is for cubes: leave it out for a {projection} map")
    elif layout not in layouts_of_shape(height, width):
        raise InputError(
            f"a {size} image is no cube{f' with layout={layout!r}' if layout else ''}: give square faces as a "
            f"4×3 or 3×4 cross or a 6×1 or 1×6 strip ({', '.join(CUBE_LAYOUTS)})"
        )
    return Geometry(projection, height, width, layout)


def matching_height(source: Geometry, projection: str) -> int:
    """The ``height`` at which a projection keeps about the detail of ``source``."""
    check_choice("projection", projection, PROJECTIONS)
    return max(round(source.detail * PROJECTIONS[projection][2]), 1)


def geometry_for(projection: str, height: int, width: int | None, layout: str | None) -> Geometry:
    """The geometry of a new map. A cube's ``height`` is that of one face; only cylinders take a ``width``."""
    check_choice("projection", projection, PROJECTIONS)
    for name, value in (("height", height), ("width", 1 if width is None else width)):
        if not isinstance(value, int | Integral) or value < 1:
            raise InputError(f"{name}={value!r}: give a whole number of pixels, at least 1")
    height, kind = int(height), PROJECTIONS[projection][0]
    if kind in (formulas.LATLONG, formulas.EQUAL_AREA):
        return geometry_of(projection, height, int(width or 2 * height), layout)
    if width is not None:
        raise InputError(
            f"width={width}: the width of a {projection} map follows from its height; leave it out"
        )
    if kind != formulas.CUBE:
        return geometry_of(projection, height, height, layout)
    layout = layout or "horizontal_cross"
    check_choice("layout", layout, CUBE_LAYOUTS)
    cells = CUBE_LAYOUTS[layout]
    return geometry_of(projection, height * len(cells), height * len(cells[0]), layout)
