"""Spherical harmonic analysis and synthesis of real maps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import real_array, working_dtype
from fastintrinsic.runtime.errors import InputError


def _legendre(lmax: int, height: int) -> Iterator[np.ndarray]:
    """For each degree, the normalised Legendre functions of every order on every ring."""
    theta = (np.arange(height) + 0.5) * np.pi / height
    order = np.arange(lmax + 1)[:, None]
    current, previous = np.zeros((2, lmax + 1, height))
    sectoral, below = np.full(height, (4 * np.pi) ** -0.5), np.zeros_like(order)
    for degree in range(lmax + 1):
        step = np.sqrt(np.maximum(degree**2 - order**2, 1) / abs(4 * degree**2 - 1))
        current, previous, below = (np.cos(theta) * current - below * previous) / step, current, step
        below[degree] = 0
        current[degree] = sectoral
        sectoral = -sectoral * np.sqrt(1 + 0.5 / (degree + 1)) * np.sin(theta)
        yield current


def sh_analyze(environment: Any, lmax: int, *, threads: int | None = None) -> np.ndarray:
    """The coefficients ``[l, m(, channel)]`` of an environment map or a lat-long array."""
    if hasattr(environment, "projection"):
        environment = environment.to("latlong").data
    pixels = real_array(environment, "environment")
    height, width = pixels.shape[:2]
    if not 0 <= lmax < min(height, width / 2):
        raise InputError(f"lmax={lmax}: a {height}x{width} map needs lmax < min(height, width / 2)")
    if not np.isfinite(pixels).all():
        raise InputError("environment has NaN or infinite pixels: mask or replace them")
    order = np.arange(lmax + 1)[:, None]
    rings = np.fft.rfft(pixels.reshape(height, width, -1).astype(float), axis=1)[:, : lmax + 1].conj()
    rings *= np.exp(-1j * order * (np.pi - np.pi / width)) * 2 * np.pi / width
    if 2 * lmax >= height:
        circle = np.fft.fft(np.concatenate([rings, rings[::-1] * (-1) ** order]), axis=0)
        frequency = np.arange(1 - height, height)
        padded = np.zeros((4 * height, *rings.shape[1:]), complex)
        padded[frequency] = circle[frequency] * np.exp(-0.25j * np.pi * frequency / height)[:, None, None]
        height *= 2
        rings = 2 * np.fft.ifft(padded, axis=0)[:height]
    even = np.arange(0, height, 2)
    series = np.zeros(2 * height, complex)
    series[even] = np.where(even, 2, 1) / (1 - even**2) * np.exp(-0.5j * np.pi * even / height)
    rings = (rings * np.fft.fft(series)[:height, None, None].real * 2 / height).transpose(1, 0, 2).copy()
    result = np.array([(values[:, None] @ rings.view(float))[:, 0] for values in _legendre(lmax, height)])
    dtype = np.result_type(working_dtype(pixels.dtype), np.complex64)
    return result.view(complex).reshape(lmax + 1, lmax + 1, *pixels.shape[2:]).astype(dtype)


def sh_synthesize(
    coefficients: ArrayLike, height: int, width: int | None = None, *, threads: int | None = None
) -> np.ndarray:
    """The lat-long map ``(height, width[, C])`` of coefficients; ``width`` is twice ``height`` by default."""
    table = np.asarray(coefficients)
    lmax, width = len(table) - 1, width or 2 * height
    if lmax >= width / 2:
        raise InputError(f"width={width}: degree {lmax} needs a width above {2 * lmax}")
    rows = zip(_legendre(lmax, height), table.reshape(lmax + 1, lmax + 1, -1), strict=True)
    rings = sum(values.T[..., None] * row for values, row in rows)
    rings = rings * np.exp(1j * np.arange(lmax + 1)[:, None] * (np.pi - np.pi / width))
    pixels = np.fft.irfft(rings.conj(), width, axis=1, norm="forward")
    return pixels.reshape(height, width, *table.shape[2:]).astype(working_dtype(table.real.dtype))


def sh_power(coefficients: ArrayLike) -> np.ndarray:
    """The mean power per coefficient at each degree, ``(lmax + 1[, C])``."""
    power = np.abs(np.asarray(coefficients, complex)) ** 2
    return ((2 * power.sum(axis=1) - power[:, 0]).T / (2 * np.arange(len(power)) + 1)).T
