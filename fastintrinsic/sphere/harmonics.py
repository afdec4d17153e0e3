"""Spherical harmonic analysis and synthesis of real maps.

Harmonics are complex and orthonormal, with the Condon-Shortley sign, as `scipy.special.sph_harm_y`.
Coefficients are indexed ``[l, m]`` or ``[l, m, channel]`` for ``0 <= m <= l``; a real map's negative orders
follow from ``a[l, -m] = (-1)**m * conj(a[l, m])``.
"""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.degree_power import degree_power
from fastintrinsic.ops.arrays import kernel_input, real_array, whole_number, working_dtype
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import thread_count
from fastintrinsic.sphere.environment import EnvironmentMap
from fastintrinsic.sphere.harmonic_transforms import analysis_for, synthesis_for
from fastintrinsic.sphere.projections import MAX_PIXELS

MAX_DEGREE = 8191
MAX_SIDE = 2**17

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def coefficient_table(coefficients: ArrayLike) -> np.ndarray:
    """View an argument as coefficients ``[l, m(, channel)]``, without copying it."""
    table = real_array(coefficients, "coefficients", or_complex=True)
    shape = table.shape
    if len(shape) not in (2, 3) or shape[0] != shape[1] or 0 in shape:
        raise InputError(
            f"coefficients has shape {shape}: give (lmax + 1, lmax + 1[, C]), "
            "or convert them with sh_from_real, sh_from_healpy or sh_from_pyshtools"
        )
    if shape[0] > MAX_DEGREE + 1:
        raise InputError(f"coefficients reach degree {shape[0] - 1}: the limit is {MAX_DEGREE}")
    return table


def check_finite(values: np.ndarray) -> None:
    """Refuse coefficients that are, or that gave, these values unless all are finite."""
    if not np.isfinite(values).all():
        raise InputError("coefficients has NaN or infinite values: give finite ones")


def precision_of(table: np.ndarray) -> np.dtype:
    """The real dtype that these coefficients are computed in."""
    return _DOUBLE if table.dtype.char in "dgDG" else _SINGLE


def highest_degree(shape: tuple[int, ...]) -> int:
    """The highest ``lmax`` that a lat-long map of this shape can be analysed to."""
    return min(shape[0] - 1, (shape[1] - 1) // 2, MAX_DEGREE)


def latlong_pixels(environment: ArrayLike) -> np.ndarray:
    """View an argument as a lat-long array ``(H, W[, C])``."""
    pixels = real_array(environment, "environment")
    shape = pixels.shape
    if len(shape) not in (2, 3) or 0 in shape or shape[0] > MAX_SIDE or shape[1] > MAX_SIDE:
        raise InputError(
            f"environment has shape {shape}: give an EnvironmentMap, or a lat-long array (H, W[, C]) with "
            f"sides from 1 to {MAX_SIDE}"
        )
    return pixels


def as_latlong(environment: EnvironmentMap, threads: int | None) -> EnvironmentMap:
    """The map itself, or a lat-long map with about its detail."""
    return environment if environment.projection == "latlong" else environment.to("latlong", threads=threads)


def count_broken(environment: EnvironmentMap) -> int:
    """How many of the pixels that should count are NaN or infinite."""
    broken = environment.geometry.inside() & ~environment.valid()
    return int(np.count_nonzero(broken if environment.mask is None else broken & environment.mask))


def _analyze(
    pixels: np.ndarray, keep: np.ndarray | None, lmax: int, threads: int | None
) -> np.ndarray | None:
    """The coefficients of the kept pixels, or None when one of those is NaN or infinite."""
    shape, dtype = pixels.shape, working_dtype(pixels.dtype)
    if lmax >= shape[0] or 2 * lmax >= shape[1]:
        raise InputError(
            f"lmax={lmax} is more than {shape[0]} rings of {shape[1]} pixels hold: give at most "
            f"{highest_degree(shape)}"
        )
    table = analysis_for(shape, lmax, dtype).analyze(pixels, keep, threads)
    if table is None and all(
        np.isfinite(row if keep is None else row[keep[y]]).all() for y, row in enumerate(pixels)
    ):
        table = _narrowed(
            analysis_for(shape, lmax, _DOUBLE).analyze(pixels, keep, threads), dtype, "environment"
        )
    return table


def _narrowed(result: np.ndarray | None, dtype: np.dtype, name: str) -> np.ndarray:
    """Cast back a result whose values were too large to work on in ``dtype``."""
    if result is None or np.abs(result).max() > np.finfo(dtype).max:
        raise InputError(f"{name} has values so large that the result overflows {dtype}: scale them down")
    return result.astype(np.result_type(dtype, np.complex64) if result.dtype.kind == "c" else dtype)


def _analyze_environment(environment: EnvironmentMap, lmax: int, threads: int | None) -> np.ndarray:
    latlong = as_latlong(environment, threads)
    table = _analyze(latlong.data, latlong.mask, lmax, threads)
    if (table is None or latlong is not environment) and (broken := count_broken(environment)):
        warnings.warn(f"NaN or infinite pixels count as 0: {broken:,} of them", RuntimeWarning, stacklevel=3)
    if table is None:
        table = _analyze(latlong.data, latlong.valid(), lmax, threads)
    assert table is not None
    return table


def sh_analyze(
    environment: EnvironmentMap | ArrayLike, lmax: int, *, threads: int | None = None
) -> np.ndarray:
    """The spherical harmonic coefficients of a map, up to and including degree ``lmax``.

    It inverts `sh_synthesize` to rounding for every ``lmax < min(H, W / 2)``, and refuses more.

    Args:
        environment: a lat-long array (H, W[, C]) of finite values, or an `EnvironmentMap` in any projection.
            A map's masked and uncovered directions count as 0, as do its NaN and infinite pixels, with a
            warning. For the power spectrum of a partial sphere, use `sh_spectrum`.
        lmax: the highest degree.
        threads: by default all CPUs.

    Returns:
        (lmax + 1, lmax + 1[, C]), indexed ``[l, m]`` and 0 where ``m > l``; complex128 for a float64 map and
        complex64 for any other.

    Example:
        >>> coefficients = sh_analyze(np.ones((16, 32)), 2)
        >>> round(float(coefficients[0, 0].real ** 2 / np.pi), 9)
        4.0
    """
    lmax = whole_number(lmax, "lmax", 0, MAX_DEGREE)
    if threads is not None:
        thread_count(threads)
    if isinstance(environment, EnvironmentMap):
        return _analyze_environment(environment, lmax, threads)
    table = _analyze(latlong_pixels(environment), None, lmax, threads)
    if table is None:
        raise InputError(
            "environment has NaN or infinite pixels: replace them, or pass EnvironmentMap(array) to leave them out"
        )
    return table


def sh_synthesize(
    coefficients: ArrayLike, height: int, width: int | None = None, *, threads: int | None = None
) -> np.ndarray:
    """The lat-long map with these coefficients, sampled at its pixels' centres.

    Args:
        coefficients: (lmax + 1, lmax + 1[, C]), indexed ``[l, m]``. The entries with ``m > l`` and the
            imaginary parts at ``m = 0`` are not read.
        height: in pixels. A map with ``height <= lmax`` is sampled exactly too, and so is aliased.
        width: by default twice the height.
        threads: by default all CPUs.

    Returns:
        (height, width[, C]); float64 for complex128 or float64 coefficients, and float32 for any others.

    Example:
        >>> sh_synthesize(np.array([[np.sqrt(4 * np.pi)]]), 1).round(9)
        array([[1., 1.]])
    """
    table, height = coefficient_table(coefficients), whole_number(height, "height", 1, MAX_SIDE)
    width = 2 * height if width is None else whole_number(width, "width", 1, MAX_SIDE)
    if height * width > MAX_PIXELS:
        raise InputError(f"height={height} and width={width}: give at most {MAX_PIXELS:,} pixels")
    if threads is not None:
        thread_count(threads)
    shape, lmax, dtype = (height, width, *table.shape[2:]), len(table) - 1, precision_of(table)
    pixels = synthesis_for(shape, lmax, dtype).synthesize(table, threads)
    if pixels is None:
        check_finite(table[np.tril_indices(lmax + 1)])
        pixels = _narrowed(
            synthesis_for(shape, lmax, _DOUBLE).synthesize(table, threads), dtype, "coefficients"
        )
    return pixels


def sh_power(coefficients: ArrayLike) -> np.ndarray:
    """The mean of ``|a[l, m]|**2`` over the ``2l + 1`` orders of each degree, as float64 (lmax + 1[, C]).

    Example:
        >>> sh_power([[3, 0], [1, 1j]])
        array([9., 1.])
    """
    table = coefficient_table(coefficients)
    planes = kernel_input(table, np.result_type(precision_of(table), np.complex64))
    power = np.empty(table.shape[1:])
    degree_power(planes.reshape(len(table), len(table), -1), power.reshape(len(table), -1))
    check_finite(power)
    return power
