"""What a map lights: diffuse irradiance, and its strongest light."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import parallel_map
from fastintrinsic.sphere.projections import Geometry, geometry_for
from fastintrinsic.sphere.raster import Raster
from fastintrinsic.sphere.resampling import reproject, sample

_FEWEST_RINGS, _MOST_RINGS = 64, 256  # Of the map that is integrated: a light moves by at most 0.35°.
_MOST_NORMAL_RINGS = 128  # Irradiance is so smooth that larger maps of it are interpolated.

_SEARCH_HEIGHT = 64
_CANDIDATES = 16
_SEARCH_BLUR = math.radians(3)
_SMALLEST_RADIUS, _LARGEST_RADIUS = math.radians(8), math.radians(50)
_SKY_QUANTILE = 0.9  # Of a ring around the light, half of which may be ground.
_ABOVE_SKY = 1.1
_PIXELS_PER_PIECE = 2**18


def _latlong(height: int) -> Geometry:
    return geometry_for("latlong", height, None, None)


def irradiance(raster: Raster, geometry: Geometry, threads: int | None) -> Raster:
    """Integrate radiance times the clamped cosine, for the normals of a lat-long geometry.

    The integral is summed outright, as a convolution along each ring, so nothing rings however bright the sun.
    """
    normals = _latlong(min(geometry.height, _MOST_NORMAL_RINGS))
    step = math.ceil(min(max(raster.geometry.detail, _FEWEST_RINGS), _MOST_RINGS) / normals.height)
    lights = _latlong(step * normals.height)
    radiance = np.atleast_3d(reproject(raster, lights, None, "area", threads).data)
    # Indexed by order, ring and channel.
    spectra = np.fft.rfft(radiance.astype(np.float64), axis=1).transpose(1, 0, 2).copy()
    directions, solid_angles = lights.directions(), lights.solid_angles()

    def ring(normal: np.ndarray) -> np.ndarray:
        weights = np.maximum(directions @ normal, 0) * solid_angles
        product = np.fft.rfft(weights).T.conj()[:, None] @ spectra
        return np.fft.irfft(product[:, 0], lights.width, axis=0)[::step] * (math.pi / weights.sum())

    rings = parallel_map(ring, normals.directions_of(np.arange(normals.height) * normals.width), threads)
    data = np.maximum(rings, 0).astype(radiance.dtype)
    result = Raster(data.reshape(data.shape[:2] + raster.data.shape[2:]), normals, None)
    return result if normals == geometry else reproject(result, geometry, None, "bilinear", threads)


@dataclass(frozen=True)
class Sun:
    """The strongest light of a map: what rises above the sky around it.

    Attributes:
        direction: the unit vector toward its centre of energy.
        color: per channel, its radiance integrated over solid angle, as a directional light would have it.
        share: its part of the whole map's luminous energy; near 0 under an overcast sky.
        solid_angle: the steradians that it covers.
        threshold: the luminance that `EnvironmentMap.clip_sun` clips it to.
    """

    direction: np.ndarray
    color: np.ndarray
    share: float
    solid_angle: float
    threshold: float


@functools.cache
def _search_grid() -> tuple[np.ndarray, np.ndarray]:
    geometry = _latlong(_SEARCH_HEIGHT)
    directions, solid_angles = geometry.directions().reshape(-1, 3), geometry.solid_angles().ravel()
    return directions.astype(np.float32), solid_angles.astype(np.float32)


def _brightest_direction(grey: Raster) -> np.ndarray:
    """The brightest direction after a blur, so that a light is judged by its energy, not by one pixel."""
    coarse = reproject(grey, _latlong(_SEARCH_HEIGHT), None, "area", 1).data.ravel()
    directions, solid_angles = _search_grid()
    energies = coarse * solid_angles
    ranked = [np.argpartition(-score, _CANDIDATES)[:_CANDIDATES] for score in (coarse, energies)]
    candidates = directions[np.concatenate(ranked)]
    blur = np.maximum(candidates @ directions.T - math.cos(2 * _SEARCH_BLUR), 0)
    return candidates[np.argmax(blur @ energies / (blur @ solid_angles))].astype(np.float64)


def _level_around(grey: Raster, centre: np.ndarray, radius: float) -> float:
    """The luminance of the sky on a circle, or 0 where the map has none."""
    turns = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    across = np.linalg.svd(centre[None])[2][1:]
    circle = (
        math.cos(radius) * centre + math.sin(radius) * np.stack([np.cos(turns), np.sin(turns)], -1) @ across
    )
    values = np.sort(sample(grey, circle, 1))
    found = np.count_nonzero(values == values)
    return max(values.item(int(_SKY_QUANTILE * found)), 0.0) if found else 0.0


def _extent(grey: Raster, centre: np.ndarray, smallest: float) -> tuple[float, float]:
    """The radius of a circle that clears the light, and the luminance of the sky on it."""
    radius, core = smallest, _level_around(grey, centre, _SEARCH_BLUR / 2)
    while (sky := _level_around(grey, centre, radius)) > core / 10 and radius < _LARGEST_RADIUS:
        # The circle is still on a wide light, unless the sky far from it is nearly as bright.
        if _level_around(grey, centre, _LARGEST_RADIUS) > sky / 4:
            break
        radius *= 1.5
    return radius, sky


def _pixels_above(grey: Raster, threshold: float, centre: np.ndarray, radius: float) -> np.ndarray:
    geometry, values, found = grey.geometry, grey.data.reshape(-1), []
    first, last = geometry.pixel_span(centre, radius)
    for start in range(first, last, _PIXELS_PER_PIECE):
        piece = values[start : min(start + _PIXELS_PER_PIECE, last)]
        pixels = geometry.keep_inside(start + np.flatnonzero(piece > threshold))
        found.append(pixels[geometry.directions_of(pixels) @ centre > math.cos(radius)])
    return np.concatenate(found)


def _light(grey: Raster) -> tuple[np.ndarray, np.ndarray, float]:
    """The rough direction of the strongest light, the numbers of its pixels, and the level that they exceed."""
    centre, smallest = _brightest_direction(grey), max(_SMALLEST_RADIUS, 2.5 * math.pi / grey.geometry.detail)
    radius, sky = _extent(grey, centre, smallest)
    return centre, _pixels_above(grey, _ABOVE_SKY * sky, centre, radius), _ABOVE_SKY * sky


def _grey(raster: Raster) -> Raster:
    """Luminance, with 0 wherever a pixel does not count."""
    grey = Raster(raster.luminance(), raster.geometry, raster.mask).cleaned()
    if grey.mask is not None and not grey.mask.any():
        raise InputError(
            "every pixel of the map is masked, NaN or infinite: give a map that holds some light"
        )
    return grey._replace(mask=None)


def find_sun(raster: Raster) -> Sun:
    """Measure the strongest light."""
    grey = _grey(raster)
    centre, pixels, threshold = _light(grey)
    solid_angles = raster.geometry.solid_angles().reshape(-1)
    luminance, angles = grey.data.reshape(-1)[pixels].astype(np.float64), solid_angles[pixels]
    energies = (luminance - threshold) * angles
    if len(pixels):
        centre = energies @ raster.geometry.directions_of(pixels)
    color = (energies / luminance) @ np.atleast_3d(raster.data)[np.divmod(pixels, raster.geometry.width)]
    whole = np.einsum("i,i", solid_angles, grey.data.reshape(-1))
    share = float(energies.sum() / whole) if whole > 0 else 0.0
    return Sun(centre / np.linalg.norm(centre), color, share, float(angles.sum()), threshold)


def clip_sun(raster: Raster) -> Raster:
    """Dim the pixels of the strongest light to its threshold, keeping their hue."""
    grey = _grey(raster)
    _, pixels, threshold = _light(grey)
    data = raster.copy_of_data()
    data.reshape(-1, raster.channels)[pixels] *= threshold / grey.data.reshape(-1, 1)[pixels]
    return raster._replace(data=data)
