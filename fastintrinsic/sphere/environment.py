"""Environment maps: the radiance that reaches one point from every direction."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.transfer import Transfer, resolve_transfer, to_linear
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.viewable import Viewable
from fastintrinsic.sphere import lighting, resampling
from fastintrinsic.sphere.projections import (
    CUBE_FACES,
    Geometry,
    geometry_for,
    geometry_of,
    layouts_of_shape,
    matching_height,
)
from fastintrinsic.sphere.raster import Raster


def rotation_matrix(rotation: Any) -> np.ndarray:
    """A SciPy ``Rotation`` or a 3×3 matrix as a checked float64 matrix."""
    matrix = real_array(rotation.as_matrix() if hasattr(rotation, "as_matrix") else rotation, "rotation")
    if matrix.shape != (3, 3):
        raise InputError(f"rotation has shape {matrix.shape}: give one 3×3 matrix or one SciPy Rotation")
    matrix = matrix.astype(np.float64)
    (a, b, c), (d, e, f), (g, h, i) = matrix.tolist()  # NumPy would take most of a small map's time.
    unit_and_square = a * a + b * b + c * c - 1, d * d + e * e + f * f - 1, a * d + b * e + c * f
    third_is_cross_product = b * f - c * e - g, c * d - a * f - h, a * e - b * d - i
    if not math.hypot(*unit_and_square, *third_is_cross_product) < 3e-3:
        raise InputError(
            f"rotation={matrix.tolist()} scales, shears or mirrors: give an orthonormal matrix of determinant 1"
        )
    return matrix


def _geometry(data: np.ndarray, projection: str, layout: str | None) -> Geometry:
    height, width = data.shape[:2]
    if projection != "cube" or layout is not None or not layouts_of_shape(height, width):
        return geometry_of(projection, height, width, layout)
    # Two layouts share the 1×6 shape, and only in the right one do the faces meet at their edges.
    choices = [geometry_of(projection, height, width, name) for name in layouts_of_shape(height, width)]
    return choices[0] if len(choices) == 1 else min(choices, key=lambda choice: choice.seam_mismatch(data))


def _checked_mask(mask: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    mask = real_array(mask, "mask")
    if mask.shape != shape:
        raise InputError(f"mask has shape {mask.shape}: give {shape}, True where pixels count")
    return np.ascontiguousarray(mask, bool)


class EnvironmentMap(Viewable):
    """Linear radiance over the sphere, as an image in one of several projections.

    Args:
        data: (H, W) grey or (H, W, 3) RGB. In (H, W, 2) and (H, W, 4), pixels with alpha 0 are masked.
        projection: ``"latlong"``, ``"equal_area"``, ``"angular"``, ``"mirror_ball"``, ``"fisheye"`` or ``"cube"``.
        mask: (H, W), True where pixels count. NaN and infinite pixels never count.
        layout: of a cube; by default it follows from the image.
        transfer: how ``data`` is encoded. By default 8-bit data is sRGB and everything else linear.

    Example:
        >>> env = EnvironmentMap(np.ones((32, 64, 3)), "latlong")
        >>> env.to("cube", height=16).data.shape
        (48, 64, 3)
    """

    def __init__(
        self,
        data: ArrayLike,
        projection: str = "latlong",
        mask: ArrayLike | None = None,
        *,
        layout: str | None = None,
        transfer: Transfer = "auto",
    ) -> None:
        data = real_array(data, "data")
        if data.ndim not in (2, 3) or (data.ndim == 3 and not 1 <= data.shape[2] <= 4):
            raise InputError(f"data has shape {data.shape}: give (H, W) or (H, W, C) with at most 4 channels")
        mask = None if mask is None else _checked_mask(mask, data.shape[:2])
        if data.shape[2:] in ((2,), (4,)):
            opaque, data = data[..., -1] > 0, data[..., :3] if data.shape[2] == 4 else data[..., 0]
            if opaque.any() and not opaque.all():  # Renderers write alpha 0 for a whole background.
                mask = opaque if mask is None else mask & opaque
        self.low_dynamic_range: bool = data.dtype.kind != "f" and data.itemsize == 1
        """Whether the map came from 8-bit data, whose lights are clipped."""
        transfer = resolve_transfer(transfer, data.dtype)
        if transfer != "linear" or data.dtype.kind != "f":
            data = to_linear(data, transfer)
        self._raster = Raster(data, _geometry(data, projection, layout), mask)

    @classmethod
    def from_faces(cls, faces: Mapping[str, ArrayLike], *, transfer: Transfer = "auto") -> "EnvironmentMap":
        """A cube from the six square images ``px``, ``nx``, ``py``, ``ny``, ``pz`` and ``nz`` of OpenGL."""
        if set(faces) != set(CUBE_FACES):
            raise InputError(f"faces are named {', '.join(map(str, faces))}: give {', '.join(CUBE_FACES)}")
        images = [real_array(faces[name], f"face {name}") for name in CUBE_FACES]
        if len({(image.shape, image.dtype) for image in images}) > 1 or images[0].ndim < 2:
            found = ", ".join(f"{image.shape} {image.dtype}" for image in images)
            raise InputError(f"faces are {found}: give six square images of one size and type")
        return cls(np.concatenate(images), "cube", layout="vertical_strip", transfer=transfer)

    def _derive(self, raster: Raster) -> "EnvironmentMap":
        derived = object.__new__(EnvironmentMap)
        derived._raster, derived.low_dynamic_range = raster, self.low_dynamic_range
        return derived

    @functools.cached_property
    def _packed(self) -> Raster:
        return self._raster.packed()

    def packed(self) -> "EnvironmentMap":
        """The map with contiguous float32 or float64 `data`, which is the quickest. It copies only other data."""
        return self._derive(self._raster.packed())

    def __repr__(self) -> str:
        colour = "RGB" if self._raster.channels == 3 else "grey"
        return f"<EnvironmentMap {self.geometry}, {colour} {self.data.dtype}{'' if self.mask is None else ', masked'}>"

    @property
    def data(self) -> np.ndarray:
        """(H, W[, C]) linear radiance: the very floats that were given, where they were linear."""
        return self._raster.data

    @property
    def mask(self) -> np.ndarray | None:
        """(H, W), True where pixels count, or None."""
        return self._raster.mask

    @property
    def geometry(self) -> Geometry:
        """Where the pixels look."""
        return self._raster.geometry

    @property
    def projection(self) -> str:
        """The name of the projection."""
        return self.geometry.projection

    @property
    def layout(self) -> str | None:
        """How a cube's faces are arranged; None for other projections."""
        return self.geometry.layout

    def valid(self) -> np.ndarray:
        """(H, W): True where a pixel is inside the projection, unmasked and finite."""
        return self.geometry.inside() & self._raster.finite_mask()

    def directions(self) -> np.ndarray:
        """(H, W, 3): the unit vector that each pixel looks along, and 0 outside the projection."""
        return self.geometry.directions()

    def solid_angles(self) -> np.ndarray:
        """(H, W) steradians, and 0 where pixels are masked or outside the projection."""
        angles = self.geometry.solid_angles()
        return angles if self.mask is None else np.multiply(angles, self.mask, out=angles)

    def luminance(self) -> np.ndarray:
        """(H, W) Rec. 709 luminance."""
        return self._raster.luminance()

    def height_as(self, projection: str) -> int:
        """The ``height`` that `to` takes by default, which keeps about this map's detail."""
        return matching_height(self.geometry, projection)

    def to(
        self,
        projection: str,
        height: int | None = None,
        *,
        width: int | None = None,
        layout: str | None = None,
        rotation: Any = None,
        method: str = "area",
        threads: int | None = None,
    ) -> "EnvironmentMap":
        """The map in another projection or size. Directions without data are masked, and 0.

        Args:
            projection: of the new map.
            height: in pixels; for a cube, that of one face.
            width: of a lat-long or equal-area map; by default twice the height.
            layout: of a cube; by default this cube's, or ``"horizontal_cross"``.
            rotation: turn the map on the way, as `rotate` does.
            method: ``"area"`` averages where the map shrinks, and keeps the energy of small lights.
                ``"bilinear"`` takes one sample a pixel, and does neither.
            threads: by default all CPUs.
        """
        if projection == self.projection:
            layout = layout or self.layout
            if height is None and width is None and self.geometry.is_cylinder:
                width = self.geometry.width
        geometry = geometry_for(
            projection, self.height_as(projection) if height is None else height, width, layout
        )
        matrix = None if rotation is None else rotation_matrix(rotation)
        return self._derive(resampling.reproject(self._raster, geometry, matrix, method, threads))

    def rotate(self, rotation: Any, *, method: str = "area", threads: int | None = None) -> "EnvironmentMap":
        """Turn the map by a 3×3 matrix or a SciPy ``Rotation``: light from ``d`` then comes from ``R @ d``."""
        return self.to(self.projection, rotation=rotation_matrix(rotation), method=method, threads=threads)

    def faces(self, height: int | None = None, *, threads: int | None = None) -> dict[str, np.ndarray]:
        """The six images of an OpenGL cube map, by name: the inverse of `from_faces`."""
        strip = self.to("cube", height, layout="vertical_strip", threads=threads)
        return dict(zip(CUBE_FACES, np.split(strip.data, len(CUBE_FACES)), strict=True))

    def sample(self, directions: ArrayLike, *, threads: int | None = None) -> np.ndarray:
        """Bilinear radiance (...[, C]) along (..., 3) directions of any length; NaN where there is no data."""
        directions = real_array(directions, "directions")
        if directions.shape[-1:] != (3,):
            raise InputError(f"directions has shape {directions.shape}: give (..., 3)")
        values = resampling.sample(self._packed, directions.reshape(-1, 3), threads)
        return values.reshape(directions.shape[:-1] + self.data.shape[2:])

    def sun(self) -> lighting.Sun:
        """The direction, colour and share of the energy of the strongest light."""
        return lighting.find_sun(self._raster)

    def clip_sun(self) -> "EnvironmentMap":
        """The map with its strongest light clipped to just above the sky around it (Dror's Figure 8)."""
        return self._derive(lighting.clip_sun(self._raster))

    def irradiance(self, height: int = 32, *, threads: int | None = None) -> "EnvironmentMap":
        """A lat-long map of the irradiance on a surface that faces each way. A constant sky of 1 gives π."""
        return self._derive(
            lighting.irradiance(self._raster, geometry_for("latlong", height, None, None), threads)
        )
