"""The domain in which the layers of an image add: log intensity, or intensity for transparent layers."""

import functools
import math
import numbers
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastintrinsic.ops.arrays import kernel_input, working_dtype
from fastintrinsic.ops.transfer import Transfer, from_linear, full_scale, to_linear
from fastintrinsic.runtime.errors import InputError

MODELS = ("multiplicative", "additive")
_FLOOR_PER_SCALE = 1e-5  # About one step of a well-exposed 16-bit image.
_GRID = 8  # A frame's scale is read from this many rows and columns.


class Curve(NamedTuple):
    """A domain as the numbers from which kernels compute a level, with ``x = max(stored * scale, lowest)``.

    The level is ``ln(x * toe_slope)`` up to ``knee``, and ``gamma * ln(x * (1 - offset) + offset)`` above it.
    A ``gamma`` of 0 stands for the additive model: the level is ``stored * scale``.
    """

    scale: float
    lowest: float = 0.0
    gamma: float = 0.0
    knee: float = 0.0
    toe_slope: float = 0.0
    offset: float = 0.0


class Domain(NamedTuple):
    """Maps stored pixels to ``ln(max(linear, floor))``, or to linear light when ``floor`` is ``None``."""

    transfer: Transfer
    floor: float | None

    def levels(self, stored: np.ndarray) -> np.ndarray:
        """A new array of the pixels in this domain. Those that are not finite become NaN: missing."""
        levels = to_linear(stored, self.transfer)
        if stored.dtype.kind == "f":
            levels[np.isinf(levels)] = np.nan
        if self.floor is None:
            return levels
        return np.log(np.maximum(levels, self.floor_as(levels.dtype), out=levels), out=levels)

    def table(self, dtype: np.dtype) -> np.ndarray:
        """The level of every bit pattern of an 8- or 16-bit ``dtype``."""
        return _table(self, dtype)

    def curve(self, dtype: np.dtype) -> Curve | None:
        """The same mapping for pixels of ``dtype`` as a `Curve`, if it has that form."""
        scale, working = 1 / full_scale(dtype), working_dtype(dtype)
        if self.floor is None:
            return Curve(scale) if self.transfer == "linear" else None
        with np.errstate(all="ignore"):
            lowest = float(
                from_linear(np.array(self.floor_as(working), np.float64), self.transfer, np.float64)
            )
        if not float(np.finfo(working).tiny) <= lowest <= float(np.finfo(working).max):
            return None
        if self.transfer == "srgb":
            return Curve(scale, lowest, 2.4, 0.04045, 1 / 12.92, 0.055 / 1.055)
        return Curve(scale, lowest, 1.0 if self.transfer == "linear" else float(self.transfer))

    def floor_as(self, dtype: np.dtype) -> np.floating:
        """The floor as a normal number of a floating-point ``dtype``."""
        limits = np.finfo(dtype)
        return dtype.type(min(max(self.floor or 0, float(limits.tiny)), float(limits.max)))


@functools.lru_cache(maxsize=16)
def _table(domain: Domain, dtype: np.dtype) -> np.ndarray:
    patterns = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
    with np.errstate(all="ignore"):
        return kernel_input(domain.levels(patterns.view(dtype)), np.float32)


def frame_scales(frames: np.ndarray, transfer: Transfer, fetch: Callable = np.asarray) -> np.ndarray:
    """The typical linear intensity of each of ``(T, H, W[, C])`` frames, or NaN where nothing is lit.

    It is the geometric mean of the positive pixels on a coarse grid, or of all of them if it meets none.
    ``fetch`` brings pixels to the host.
    """

    def geometric_means(pixels: np.ndarray) -> np.ndarray:
        linear = to_linear(fetch(pixels), transfer).reshape(len(pixels), -1)
        lit = (linear > 0) & (linear < np.inf)
        sums = np.log(np.where(lit, linear, 1)).sum(axis=1, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            return np.exp(sums / lit.sum(axis=1))

    down, across = (math.ceil(size / _GRID) for size in frames.shape[1:3])
    scales = geometric_means(frames[:, down // 2 :: down, across // 2 :: across])
    for index in np.flatnonzero(np.isnan(scales)):
        scales[index] = geometric_means(frames[index : index + 1])[0]
    return scales


def resolve_domain(
    model: str, transfer: Transfer, floor: float | None, dtype: np.dtype, scales: Callable[[], np.ndarray]
) -> Domain:
    """Validate the ``model`` and ``floor`` options, for frames of ``dtype`` and a resolved ``transfer``.

    The default floor of integers is their first step above black. That of floats is a small share of the
    median of ``scales()``, the frames' `frame_scales`, so it follows their units and not their order.
    """
    if model not in MODELS:
        raise InputError(f'model={model!r}: give "multiplicative" or "additive"')
    if floor is not None and not (isinstance(floor, numbers.Real) and 0 < floor < math.inf):
        raise InputError(f"floor={floor!r}: give a positive intensity in linear units, or None")
    if model == "additive":
        return Domain(transfer, None)
    if floor is not None:
        return Domain(transfer, float(floor))
    if dtype.kind != "f":
        step = float(to_linear(np.ones(1, dtype), transfer)[0])
        return Domain(transfer, max(step, float(np.finfo(np.float32).tiny)) if dtype.kind != "b" else 1 / 255)
    known = np.sort(np.asarray(scales(), np.float64))
    known = known[known > 0]
    return Domain(transfer, _FLOOR_PER_SCALE * (float(known[len(known) // 2]) if len(known) else 1.0))
