"""Every analysis of Dror et al. (2001) on one map."""

import functools
import math

import numpy as np

from fastintrinsic.ops.histogram_stream import StreamHistogram, StreamHistogram2D
from fastintrinsic.ops.planar_statistics import Marginal, wavelet_statistics
from fastintrinsic.ops.transfer import from_linear
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import parallel_map
from fastintrinsic.sphere.distributions import (
    ELEVATION_BANDS,
    ELEVATIONS,
    LMAX,
    SPECTRA,
    Distributions,
    Means,
    Spectrum,
)
from fastintrinsic.sphere.environment import EnvironmentMap
from fastintrinsic.sphere.projections import geometry_for, moved_along
from fastintrinsic.sphere.spectra import sh_spectrum

HEIGHT = 512  # Of the equal-area map that is measured.
STEP = 2 * math.pi / 512  # Between adjacent directions, in radians.
THUMBNAIL_SHAPE = (96, 192, 3)
_FINEST_SAMPLED = 768  # Finer maps are reduced first, or their detail would alias.
_SMALLEST_ANALYSED = 8
_INTENSITY_BINS = 1024, (-16, 16)
_ADJACENT_BINS = 256, [(-8, 12), (-8, 12)]
_SUM_AND_DIFFERENCE_BINS = (128, 257), [(-16, 24), (-257 / 64, 257 / 64)]


def usable_luminance(env: EnvironmentMap) -> tuple[EnvironmentMap, dict[str, int]]:
    """The luminance, masked where it has no logarithm, and how many pixels there are of each kind."""
    luminance, inside = env.luminance(), env.geometry.inside()
    if luminance.dtype != np.float32:
        with np.errstate(over="ignore"):
            luminance = luminance.astype(np.float32)
    unmasked = inside if env.mask is None else inside & env.mask
    usable = unmasked & (luminance > 0) & (luminance < np.inf)
    total, used = env.geometry.pixel_count, int(np.count_nonzero(usable))
    bad = luminance[unmasked & ~usable] if used < total else np.zeros(0)
    finite = bad[np.isfinite(bad)]
    counts = {
        "used": used,
        "masked": total - used - len(bad),
        "zero": int(np.count_nonzero(finite == 0)),
        "negative": int(np.count_nonzero(finite)),
        "not_finite": len(bad) - len(finite),
    }
    return EnvironmentMap(
        luminance, env.projection, usable if used < total else None, layout=env.layout
    ), counts


@functools.cache
def _row_elevations() -> np.ndarray:
    geometry = geometry_for("equal_area", HEIGHT, None, None)
    return np.degrees(np.arcsin(geometry.directions_of(np.arange(HEIGHT) * geometry.width)[:, 2]))


@functools.cache
def _neighbour_directions(right: float, down: float) -> np.ndarray:
    directions = geometry_for("equal_area", HEIGHT, None, None).directions()
    return np.concatenate(
        [moved_along(rows, right, down) for rows in np.split(directions, 16)], dtype=np.float32
    )


def _centred_log(values: np.ndarray, mean: float) -> np.ndarray:
    """In place, and NaN where there is no data."""
    with np.errstate(divide="ignore"):
        np.log(values, out=values)
    values -= mean
    return values


def _log_plane(grey: EnvironmentMap, threads: int | None) -> tuple[np.ndarray, float, Means]:
    """The centred logarithm on the equal-area grid, the mean that was removed, and the mean by elevation."""
    flat = grey.to("equal_area", HEIGHT, method="bilinear", threads=threads)
    plane = _centred_log(flat.data, 0.0)
    counts = np.full(HEIGHT, plane.shape[1]) if flat.mask is None else np.count_nonzero(flat.mask, axis=1)
    if not counts.any():
        raise InputError("it has no area of positive, finite luminance")
    sums = plane.sum(axis=1, dtype=np.float64, where=True if flat.mask is None else flat.mask)
    mean = float(sums.sum() / counts.sum())
    plane -= mean
    if flat.mask is not None:
        plane[~flat.mask] = np.nan
    bands = np.abs(_row_elevations()[:, None] - ELEVATIONS).argmin(axis=1)
    by_band = (np.bincount(bands, rows, len(ELEVATIONS)) for rows in (sums - mean * counts, counts))
    return plane, mean, Means(next(by_band), next(by_band).astype(np.int64))


def _intensities(plane: np.ndarray) -> dict:
    whole, bands = StreamHistogram(*_INTENSITY_BINS), {}
    for low, high in ELEVATION_BANDS:
        first, last = np.searchsorted(-_row_elevations(), [-high, -low])
        bands[f"{low}..{high}"] = band = StreamHistogram(*_INTENSITY_BINS).add(plane[first:last], threads=1)
        whole.merge(band)
    return {"intensity": whole, "intensity_by_elevation": bands}


def _neighbours(grey: EnvironmentMap, plane: np.ndarray, mean: float) -> dict:
    below = _centred_log(grey.sample(_neighbour_directions(0, STEP), threads=1), mean)
    vertical = Marginal().add(np.subtract(below, plane, out=below), threads=1)
    right = _centred_log(grey.sample(_neighbour_directions(STEP, 0), threads=1), mean)
    adjacent = StreamHistogram2D(*_ADJACENT_BINS).add(plane, right, threads=1)
    sums, differences = np.add(right, plane, out=below), np.subtract(right, plane, out=right)
    return {
        "derivative": Marginal().add(differences, threads=1),
        "vertical_derivative": vertical,
        "adjacent": adjacent,
        "sum_and_difference": StreamHistogram2D(*_SUM_AND_DIFFERENCE_BINS).add(sums, differences, threads=1),
    }


def _spectra(grey: EnvironmentMap, mean: float) -> dict:
    """A coarse map is analysed at its own size: enlarging it would steepen its spectrum."""
    height = min(max(grey.height_as("latlong"), _SMALLEST_ANALYSED), HEIGHT)
    linear = grey.to("latlong", height, threads=1)
    linear.data[:] *= math.exp(-mean)
    images = _centred_log(linear.data.copy(), 0.0), linear.data, linear.clip_sun().data
    spectra = {}
    for name, image in zip(SPECTRA, images, strict=True):
        try:
            whole_or_partial = image if linear.mask is None else EnvironmentMap(image, "latlong", linear.mask)
            power = sh_spectrum(whole_or_partial, min(LMAX, height - 1), threads=1)
        except InputError:  # Too little of the sphere to hold a window.
            power = np.zeros(0)
        spectra[name] = Spectrum.of(power)
    return {"spectra": spectra}


def _wavelets(plane: np.ndarray) -> dict:
    names = "haar", "qmf8"
    return {
        "wavelets": {
            name: wavelet_statistics(plane, name, boundary=("reflect", "wrap"), threads=1) for name in names
        }
    }


def measure(grey: EnvironmentMap, threads: int | None) -> tuple[Distributions, float]:
    """The distributions of a map from `usable_luminance`, and the mean of its logarithm."""
    if grey.geometry.detail > _FINEST_SAMPLED:
        grey = grey.to("latlong", HEIGHT, threads=threads)
    plane, mean, by_elevation = _log_plane(grey, threads)
    analyses = [
        lambda: _wavelets(plane),
        lambda: _spectra(grey, mean),
        lambda: _neighbours(grey, plane, mean),
        lambda: _intensities(plane),
    ]
    parts = parallel_map(lambda analysis: analysis(), analyses, threads)
    return Distributions(
        mean_by_elevation=by_elevation, **{name: one for part in parts for name, one in part.items()}
    ), mean


def tone_mapped(data: np.ndarray, mean: float) -> np.ndarray:
    """Radiance as 8-bit sRGB, with a log luminance of ``mean`` near middle grey and lights compressed."""
    exposed = np.fmin(np.fmax(data * np.float64(math.exp(-mean)), 0), 1e6).astype(np.float32)
    return from_linear(exposed / (exposed + 3), "srgb", np.uint8)


def thumbnail(env: EnvironmentMap, mean: float) -> np.ndarray:
    """A small, tone-mapped, equal-area picture."""
    height = THUMBNAIL_SHAPE[0]
    sampled = env.to("equal_area", 2 * height, method="bilinear", threads=1)
    picture = tone_mapped(sampled.to("equal_area", height, threads=1).data, mean)
    return np.broadcast_to(np.atleast_3d(picture), THUMBNAIL_SHAPE).copy()
