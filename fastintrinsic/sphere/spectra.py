"""Power spectra of whole and partial spheres, and their slopes (Dror et al. 2001, section 7)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import real_array
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sphere.environment import EnvironmentMap
from fastintrinsic.sphere.harmonic_plans import fejer_weights
from fastintrinsic.sphere.harmonics import (
    as_latlong,
    highest_degree,
    latlong_pixels,
    sh_analyze,
    sh_power,
    sh_synthesize,
)

TAPER_DEGREES = 10.0
SLOPE_DEGREES = (2, 64)

_SIGMAS_PER_TAPER = 1.5  # The rise is then as steep as a Hann window's of the taper's width.
_BEAM_CUTOFF = 4.5  # At degree this / sigma, a Gaussian blur passes 4e-5.


def sphere_mean(image: np.ndarray) -> np.ndarray:
    """The mean over the sphere of a lat-long array."""
    return fejer_weights(len(image)) @ image.mean(axis=1, dtype=np.float64) / 2


def sh_window(
    mask: EnvironmentMap | ArrayLike, *, taper: float = TAPER_DEGREES, threads: int | None = None
) -> np.ndarray:
    """A smooth window over the valid part of a sphere, as a float32 lat-long array (H, W).

    The window is 0 outside the valid part and rises from its edge. Its mean square over the sphere is 1, so
    multiplying a map by it keeps the power per coefficient of a texture that covers the sphere evenly. Holes
    much smaller than the taper are 0 but leave the window around them alone, so that stray dead pixels do not
    use up the sphere.

    Args:
        mask: a lat-long (H, W) array, True where pixels count, or a map whose valid pixels count.
        taper: the width of the rise, in degrees.
        threads: by default all CPUs.

    Example:
        >>> sky = np.zeros((64, 128), bool)
        >>> sky[:32] = True
        >>> sh_window(sky)[[0, 40], 0].round(1)
        array([1.5, 0. ], dtype=float32)
    """
    if isinstance(mask, EnvironmentMap):
        mask = as_latlong(mask, threads).valid()
    valid = latlong_pixels(mask).astype(bool, copy=False)
    if valid.ndim != 2:
        raise InputError(f"mask has shape {valid.shape}: give (H, W), True where pixels count")
    if not valid.any():
        raise InputError("the sphere has no valid pixel: give a map with finite, unmasked pixels")
    if not 0 < taper <= 90:
        raise InputError(f"taper={taper!r}: give an angle above 0 and up to 90 degrees")
    sigma = math.radians(taper) / _SIGMAS_PER_TAPER
    degrees = np.arange(math.ceil(min(_BEAM_CUTOFF / sigma, highest_degree(valid.shape))) + 1)
    beam = np.exp(-0.5 * sigma**2 * degrees * (degrees + 1)).astype(np.float32)
    blurred = sh_analyze(valid, degrees[-1], threads=threads) * beam[:, None]
    window = sh_synthesize(blurred, *valid.shape, threads=threads)
    # The blurred mask is ½ on an edge and 1 far inside: a Hann rise between those.
    np.clip(window, 0.5, 1, out=window)
    window = np.square(np.sin((window - 0.5) * np.pi)) * valid
    mean_square = float(sphere_mean(np.square(window)))
    if mean_square < 1e-12:
        raise InputError(f"the valid part of the sphere is too small for taper={taper}: give a smaller taper")
    return window / math.sqrt(mean_square)


def sh_spectrum(
    environment: EnvironmentMap | ArrayLike,
    lmax: int,
    *,
    taper: float = TAPER_DEGREES,
    threads: int | None = None,
) -> np.ndarray:
    """The mean power per coefficient at each degree, (lmax + 1[, C]), of a whole or a partial sphere.

    For a whole sphere this is ``sh_power(sh_analyze(environment, lmax))``. Where a map has masked, uncovered
    or non-finite pixels, its mean is taken out and it is multiplied by `sh_window`, so that the edge adds
    little power of its own. Degree 0 is then the power of that mean.

    Example:
        >>> fisheye = EnvironmentMap(np.ones((64, 64)), "fisheye")
        >>> (sh_spectrum(fisheye, 2) / np.pi).round(6)
        array([4., 0., 0.])
    """
    if not isinstance(environment, EnvironmentMap):
        return sh_power(sh_analyze(environment, lmax, threads=threads))
    latlong = as_latlong(environment, threads)
    valid = latlong.valid()
    if valid.all():
        return sh_power(sh_analyze(latlong, lmax, threads=threads))
    window = sh_window(valid, taper=taper, threads=threads).reshape(
        valid.shape + (1,) * (latlong.data.ndim - 2)
    )
    pixels = np.where(valid.reshape(window.shape), latlong.data, 0)
    pixels *= window
    mean = sphere_mean(pixels) / sphere_mean(window)
    for row, weights in zip(pixels, window, strict=True):
        row -= weights * mean
    power = sh_power(sh_analyze(pixels, lmax, threads=threads))
    power[0] = 4 * np.pi * mean**2
    return power


def sh_slope(power: ArrayLike, degrees: tuple[int, int] = SLOPE_DEGREES) -> float | np.ndarray:
    """The least-squares slope of log power against log degree. Natural illumination has about -2.

    Args:
        power: (lmax + 1[, C]), from `sh_power` or `sh_spectrum`.
        degrees: the first and the last degree of the fit. It stops at ``lmax`` if that comes first.

    Returns:
        A float, or one for each channel.

    Example:
        >>> round(sh_slope([5, 1, 1 / 4, 1 / 9, 1 / 16]), 9)
        -2.0
    """
    power, bounds = real_array(power, "power"), real_array(degrees, "degrees")
    if bounds.shape != (2,) or bounds.dtype.kind not in "iu":
        raise InputError(f"degrees={degrees!r}: give the first and the last degree, as whole numbers")
    first, last = bounds.tolist()
    if power.ndim not in (1, 2):
        raise InputError(f"power has shape {power.shape}: give (lmax + 1[, C]), as sh_power returns it")
    if not 1 <= first < min(last, len(power) - 1):
        raise InputError(
            f"degrees={degrees}: a slope needs two or more degrees from 1 to the spectrum's last, {len(power) - 1}"
        )
    fitted = power[first : last + 1].astype(np.float64)
    if not (np.isfinite(fitted) & (fitted > 0)).all():
        raise InputError(
            f"power is not positive and finite at all of degrees={degrees}, so it has no slope there"
        )
    logs = np.log(np.arange(first, first + len(fitted)))
    logs -= logs.mean()
    slope = logs @ np.log(fitted) / (logs @ logs)
    return float(slope) if power.ndim == 1 else slope
