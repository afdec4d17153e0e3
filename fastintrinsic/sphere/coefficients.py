"""Spherical harmonic coefficients: rotating them, and the layouts of graphics, healpy and pyshtools."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.rotate_harmonics import rotate_degrees
from fastintrinsic.ops.arrays import real_array, working_dtype
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import parallel_map
from fastintrinsic.sphere.environment import rotation_matrix
from fastintrinsic.sphere.harmonics import check_finite, coefficient_table, precision_of

_DEGREES_PER_TASK = 32
_ROOT_SPHERE = math.sqrt(4 * math.pi)


def _empty_table(lmax: int, channels: tuple[int, ...], precision: np.dtype) -> np.ndarray:
    return np.zeros((lmax + 1, lmax + 1, *channels), np.result_type(precision, np.complex64))


def _clean_copy(coefficients: ArrayLike) -> np.ndarray:
    """A complex copy with 0 in the entries that have no meaning."""
    table = coefficient_table(coefficients)
    copy = _empty_table(len(table) - 1, table.shape[2:], precision_of(table))
    np.copyto(copy.T, table.T, where=np.tri(len(table), dtype=bool).T)
    copy[:, 0].imag = 0
    return copy


def _turns_about_z(matrix: np.ndarray) -> tuple[float, float, float]:
    """The angles of the kernel's three turns, from the Euler angles of ``Rz(last) Ry(tilt) Rz(first)``."""
    x, y, z = matrix.tolist()
    last, tilt = math.atan2(y[2], x[2]), math.atan2(math.hypot(x[2], y[2]), z[2])
    # With little tilt `last` is ill-defined; taking `first` from what it leaves makes up for that.
    sine, cosine = math.sin(last), math.cos(last)
    first = math.atan2(cosine * y[0] - sine * x[0], cosine * y[1] - sine * x[1])
    return first + math.pi / 2, math.pi - tilt, last + math.pi / 2


def _rotated_degrees(table: np.ndarray, first: int, angles: tuple[float, ...]) -> np.ndarray:
    """One task's rows of the rotated table, as complex128."""
    band, count = table[first : first + _DEGREES_PER_TASK].astype(np.complex128, "C"), len(table)
    ladder, rows = np.empty((count, 2)), np.empty((5, count), np.complex128)
    if not rotate_degrees(band.reshape(len(band), count, -1), first, angles, ladder, rows):
        check_finite(band)
    return band


def sh_rotate(coefficients: ArrayLike, rotation: Any, *, threads: int | None = None) -> np.ndarray:
    """The coefficients of a map turned as by `EnvironmentMap.rotate`: light from ``d`` comes from ``R @ d``.

    Args:
        coefficients: (lmax + 1, lmax + 1[, C]).
        rotation: a 3×3 matrix or a SciPy ``Rotation``.
        threads: by default all CPUs.

    Example:
        >>> up = np.array([[0, 0], [1.0, 0]])
        >>> sh_to_real(sh_rotate(up, [[0, 0, 1], [0, 1, 0], [-1, 0, 0]])).round(9) + 0  # To +X.
        array([0., 0., 0., 1.])
    """
    table, angles = coefficient_table(coefficients), _turns_about_z(rotation_matrix(rotation))
    count, precision = len(table), precision_of(table)
    if count <= _DEGREES_PER_TASK and threads in (None, 1):
        band = _rotated_degrees(table, 0, angles)
        return band if precision.itemsize == 8 else band.astype(np.complex64)
    rotated = _empty_table(count - 1, table.shape[2:], precision)

    def rotate(first: int) -> None:
        rotated[first : first + _DEGREES_PER_TASK] = _rotated_degrees(table, first, angles)

    parallel_map(rotate, reversed(range(0, count, _DEGREES_PER_TASK)), threads)
    return rotated


def _real_scales(lmax: int, condon_shortley: bool, precision: np.dtype) -> np.ndarray:
    """For each order, a real cosine coefficient divided by the real part of the complex one."""
    orders = np.arange(lmax + 1)
    signs = 1 if condon_shortley else 1 - 2 * (orders % 2)
    return (np.where(orders, math.sqrt(2), 1) * signs).astype(precision)


def sh_to_real(coefficients: ArrayLike, *, condon_shortley: bool = False) -> np.ndarray:
    """Orthonormal real coefficients ``((lmax + 1)**2[, C])`` in graphics order, at index ``l * (l + 1) + m``.

    Degree 1 is then ``y, z, x``, as in Ramamoorthi and Hanrahan's irradiance formula. With
    ``condon_shortley=True`` it is ``-y, z, -x``, as in Sloan's. For Y-up axes, first rotate by ``Y_UP``.

    Example:
        >>> sh_to_real(np.zeros((3, 3, 3), complex)).shape
        (9, 3)
    """
    table = coefficient_table(coefficients)
    degrees, orders = np.tril_indices(len(table))
    scales = _real_scales(len(table) - 1, condon_shortley, precision_of(table))
    values = (table[degrees, orders].T * scales[orders]).T
    real = np.empty((len(table) ** 2, *table.shape[2:]), scales.dtype)
    real[degrees * (degrees + 1) - orders] = -values.imag
    real[degrees * (degrees + 1) + orders] = values.real
    return real


def sh_from_real(real: ArrayLike, *, condon_shortley: bool = False) -> np.ndarray:
    """The inverse of `sh_to_real`.

    Example:
        >>> sh_from_real(np.zeros((9, 3))).shape
        (3, 3, 3)
    """
    real = real_array(real, "real")
    if real.ndim not in (1, 2) or not real.size or math.isqrt(len(real)) ** 2 != len(real):
        raise InputError(f"real has shape {real.shape}: give ((lmax + 1)**2[, C]), such as (9, 3)")
    lmax, precision = math.isqrt(len(real)) - 1, working_dtype(real.dtype)
    degrees, orders = np.tril_indices(lmax + 1)
    table = _empty_table(lmax, real.shape[1:], precision)
    table.real[degrees, orders] = real[degrees * (degrees + 1) + orders]
    table.imag[degrees, orders] = real[degrees * (degrees + 1) - orders]
    table.imag[:, 0] = 0
    return (table.conj().T / _real_scales(lmax, condon_shortley, precision)[:, None]).T.copy()


def sh_to_healpy(coefficients: ArrayLike) -> np.ndarray:
    """The ``alm`` of healpy and ducc0, ``([C, ](lmax + 1)(lmax + 2)/2)``: each order's degrees in turn.

    Example:
        >>> sh_to_healpy([[1, 0], [2, 3j]])
        array([1.+0.j, 2.+0.j, 0.+3.j])
    """
    table = _clean_copy(coefficients)
    orders, degrees = np.triu_indices(len(table))
    return np.ascontiguousarray(table[degrees, orders].T)


def sh_from_healpy(alm: ArrayLike) -> np.ndarray:
    """The inverse of `sh_to_healpy`, for ``alm`` with ``mmax = lmax``.

    Example:
        >>> sh_from_healpy(np.zeros(6, complex)).shape
        (3, 3)
    """
    alm = real_array(alm, "alm", or_complex=True)
    count = alm.shape[-1] if alm.ndim in (1, 2) and alm.size else 0
    lmax = math.isqrt(2 * count) - 1
    if not count or (lmax + 1) * (lmax + 2) != 2 * count:
        raise InputError(
            f"alm has shape {alm.shape}: give ([C, ](lmax + 1)(lmax + 2)/2), with mmax equal to lmax"
        )
    orders, degrees = np.triu_indices(lmax + 1)
    table = _empty_table(lmax, alm.shape[:-1], precision_of(alm))
    table[degrees, orders] = alm.T
    return table


def sh_to_pyshtools(coefficients: ArrayLike) -> np.ndarray:
    """The real ``cilm`` of pyshtools, ``([C, ]2, lmax + 1, lmax + 1)``, in its default conventions.

    Those are 4π normalisation and no Condon-Shortley sign, so ``SHCoeffs.from_array(cilm)`` takes it as it is.

    Example:
        >>> sh_to_pyshtools(np.array([[np.sqrt(4 * np.pi)]])).ravel() + 0
        array([1., 0.])
    """
    table = _clean_copy(coefficients)
    planes = table if table.ndim == 2 else np.moveaxis(table, 2, 0)
    scaled = planes * (_real_scales(len(table) - 1, False, precision_of(table)) / _ROOT_SPHERE)
    return np.ascontiguousarray(np.stack([scaled.real, -scaled.imag], axis=-3))


def sh_from_pyshtools(cilm: ArrayLike) -> np.ndarray:
    """The inverse of `sh_to_pyshtools`. Get ``cilm`` by ``coeffs.to_array(normalization="4pi", csphase=1)``.

    Example:
        >>> sh_from_pyshtools(np.zeros((2, 4, 4))).shape
        (4, 4)
    """
    cilm = real_array(cilm, "cilm")
    if cilm.ndim not in (3, 4) or not cilm.size or cilm.shape[-3] != 2 or cilm.shape[-2] != cilm.shape[-1]:
        raise InputError(f"cilm has shape {cilm.shape}: give real coefficients ([C, ]2, lmax + 1, lmax + 1)")
    scales = _real_scales(cilm.shape[-1] - 1, False, working_dtype(cilm.dtype)) / _ROOT_SPHERE
    cosines, sines = np.moveaxis(cilm.astype(scales.dtype) / scales, -3, 0)
    planes = cosines - 1j * sines
    return _clean_copy(planes if planes.ndim == 2 else np.moveaxis(planes, 0, 2))
