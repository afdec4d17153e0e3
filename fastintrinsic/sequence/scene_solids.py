"""The solids of a rendered town square, their reflectance, and rays cast at them. Z is up and Y is north."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.rays import cast_rays
from fastintrinsic.ops.arrays import kernel_input

_PLASTER = [(0.62, 0.47, 0.27), (0.55, 0.27, 0.2), (0.6, 0.58, 0.52), (0.27, 0.38, 0.48), (0.4, 0.47, 0.33)]
_SKIN = 0.01  # Metres by which a ray's origin is lifted, so that it does not hit its own surface.


@dataclass(frozen=True)
class Surfaces:
    """What rays hit: positions, normals and positions in the solid's own frame, each (3, rays); its number."""

    points: np.ndarray
    normals: np.ndarray
    local: np.ndarray
    numbers: np.ndarray


def rotation(angle: float, first: int, second: int) -> np.ndarray:
    """The matrix that turns axis ``first`` toward axis ``second``."""
    matrix = np.eye(3)
    matrix[[first, second], [first, second]] = np.cos(angle)
    matrix[[second, first], [first, second]] = np.sin(angle), -np.sin(angle)
    return matrix


def solid(centre: ArrayLike, radii: ArrayLike, axes: ArrayLike | None = None) -> np.ndarray:
    """A box along the columns of ``axes``, or without them an ellipsoid, in the form that `cast` takes."""
    packed = np.zeros((4, 4), np.float32)
    packed[:3, :3] = np.transpose(np.divide(np.eye(3) if axes is None else axes, radii))
    packed[:3, 3], packed[3, 3] = centre, axes is None
    return packed


def cast(solids: np.ndarray, origins: np.ndarray, steps: np.ndarray, reach: ArrayLike = np.inf) -> np.ndarray:
    """The distance and the number of the first solid within ``reach`` steps, or -1: (2, rays)."""
    count = max(origins.shape[1], steps.shape[1])
    rays, hits = np.empty((2, 3, count), np.float32), np.empty((2, count), np.float32)
    rays[0], rays[1], hits[0], hits[1] = origins, steps, reach, -1
    cast_rays(*kernel_input(rays, np.float32), kernel_input(solids, np.float32), hits)
    return hits


def surfaces_at(solids: np.ndarray, points: np.ndarray, numbers: np.ndarray) -> Surfaces:
    """Describe ``points`` that lie on the solids with those ``numbers``."""
    numbers = numbers.astype(int)
    met = solids[numbers]
    local = np.einsum("nij,jn->in", met[:, :3, :3], points - met[:, :3, 3].T)
    outward = np.where((met[:, 3, 3] > 0) | (np.abs(local) == np.abs(local).max(0)), local, 0)
    normals = np.einsum("nij,in->jn", met[:, :3, :3], outward)
    normals /= np.sqrt((normals**2).sum(0))
    return Surfaces(points + _SKIN * normals, normals, local, numbers)


class Square:
    """A paved square with lawns, houses behind it, trees, crates and round stones, laid out at random."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._noise = rng.uniform(-1, 1, (64, 64)).astype(np.float32)
        self.axes = rotation(rng.uniform(-1.4, 1.4), 0, 1)
        """Right, ahead and up as the camera sees them. It faces anywhere from west through north to east."""
        self._parts: list[tuple[np.ndarray, str, ArrayLike]] = []
        self._add((0, 0, -1), (90, 90, 1), "ground", (0.34, 0.32, 0.29), np.eye(3))
        for across in np.linspace(-19, 19, 6):
            self._add_house(rng, across + rng.uniform(-0.5, 0.5), rng.uniform(12, 16) - across**2 / 90)
        for place, cell in enumerate(rng.permutation(12)[:9]):
            x, y = 5.5 * (cell % 4 - 1.5) + rng.uniform(-1, 1), 5 * (cell // 4) - 6.5 + rng.uniform(-1, 1)
            size, colour = rng.uniform(0.7, 1.3), rng.uniform(0.08, 0.6, 3)
            if place % 3 == 0:
                self._add((x, y, 1.2), (0.15, 0.15, 1.2), "plain", (0.15, 0.1, 0.06), np.eye(3))
                self._add((x, y, 2 + size), (1.3 * size, 1.3 * size, 1.4 * size), "leaves", (0.1, 0.22, 0.05))
            elif place % 3 == 1:
                self._add(
                    (x, y, size), (1.1, 0.8, size), "stripes", colour, rotation(rng.uniform(0, 3), 0, 1)
                )
            else:
                self._add((x, y, size), (size,) * 3, "stripes", colour)
        self.solids = np.stack([part[0] for part in self._parts])

    def _add(
        self, centre: tuple, radii: tuple, material: str, colour: ArrayLike, axes: np.ndarray | None = None
    ) -> None:
        placed = solid(self.axes @ centre, radii, None if axes is None else self.axes @ axes)
        self._parts.append((placed, material, colour))

    def _add_house(self, rng: np.random.Generator, x: float, y: float) -> None:
        half, height = rng.uniform(2.8, 3.5), rng.uniform(4.5, 8)
        axes = rotation(rng.uniform(-0.3, 0.3) - x / 30, 0, 1)
        plaster = _PLASTER[rng.integers(len(_PLASTER))]
        self._add((x, y, height / 2), (half, 3, height / 2), "wall", plaster, axes)
        # A box standing on its edge, half sunk into the house, is a gabled roof.
        tiles = np.multiply((0.36, 0.14, 0.09), rng.uniform(0.6, 1.2))
        self._add((x, y, height), (half - 0.05, 2.1, 2.1), "tiles", tiles, axes @ rotation(np.pi / 4, 1, 2))

    def _cells(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """A random value from -1 to 1 that is constant on each unit square."""
        return self._noise[np.floor(u).astype(int) & 63, np.floor(v).astype(int) & 63]

    def _mottle(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """`_cells`, interpolated: stains and grain, which a prior of flat reflectance would wipe out."""
        s, t = u - np.floor(u), v - np.floor(v)
        near, far = ((1 - s) * self._cells(u, w) + s * self._cells(u + 1, w) for w in (v, v + 1))
        return (1 - t) * near + t * far

    def reflectance(self, surfaces: Surfaces) -> np.ndarray:
        """The linear RGB reflectance of ``surfaces``: (3, rays)."""
        result = np.zeros_like(surfaces.points)
        points = (self.axes.T @ surfaces.points).astype(np.float32)
        for number, (_, material, colour) in enumerate(self._parts):
            here = np.flatnonzero(surfaces.numbers == number)
            x, y, z = points[:, here]
            grain = 0.1 * self._mottle((x + z) / 3, (y - z) / 3) + 0.07 * self._mottle(
                3 * (x + y), 3 * (y + z)
            )
            base = np.array(colour, np.float32)[:, None]
            painted = self._paint(material, base, points[:, here], surfaces.local[:, here])
            result[:, here] = painted * np.exp(grain)
        return result

    def _paint(self, material: str, colour: np.ndarray, points: np.ndarray, local: np.ndarray) -> np.ndarray:
        x, y, z = points
        if material == "ground":
            paving = colour * np.exp(0.3 * self._cells(x / 1.3, y / 1.3))
            paving = np.where(np.abs(np.hypot(x, y + 2) - 3.6) < 0.5, [[0.42], [0.17], [0.11]], paving)
            paving = np.where((np.abs(y - 7) < 1.5) & (x % 2 < 1) & (np.abs(x) < 5), 0.7, paving)
            grass = np.exp(0.35 * self._mottle(4 * x, 4 * y)) * [[0.11], [0.21], [0.05]]
            return np.where(self._cells(x / 6.5, y / 5.2) * (np.abs(x) > 6.5) > 0.1, grass, paving)
        if material == "wall":
            along = np.where(np.abs(local[0]) > np.abs(local[1]), local[1], local[0])
            across, up = np.abs((along * 1.5 + 0.5) % 1 - 0.5), np.abs(z / 2.3 % 1 - 0.6)
            window = np.maximum(across / 0.2, up / 0.25)
            return np.where(window < 0.75, [[0.05], [0.07], [0.1]], np.where(window < 1.05, 0.72, colour))
        if material == "tiles":
            return colour * np.exp(0.25 * self._cells(local[0] * 6, z * 2.5))
        if material == "leaves":
            return colour * np.exp(0.5 * self._mottle(4 * (x + z), 4 * (y - z)))
        if material == "stripes":
            return np.where(local[2] * 1.5 % 1 < 0.3, 0.62, colour)
        return colour
