"""Transfer functions between stored pixel values and linear light."""

import functools
import math

import numpy as np
from numpy.typing import DTypeLike

from fastintrinsic.ops.arrays import working_dtype
from fastintrinsic.runtime.errors import InputError

Transfer = str | float
"""``"srgb"``, ``"linear"``, or the gamma of ``linear = stored ** gamma``."""

REC709_LUMINANCE = (0.2126, 0.7152, 0.0722)


def resolve_transfer(transfer: Transfer, dtype: np.dtype, tag: Transfer | None = None) -> Transfer:
    """Validate a ``transfer`` option. ``"auto"`` follows the file's ``tag``; untagged 8-bit data is sRGB."""
    if transfer == "auto":
        return tag or ("srgb" if dtype == np.uint8 else "linear")
    if transfer in ("srgb", "linear"):
        return transfer
    try:
        gamma = float(transfer)
    except (TypeError, ValueError):
        gamma = math.nan
    if not 0.1 <= gamma <= 10:
        raise InputError(f'transfer={transfer!r}: give "auto", "srgb", "linear" or a gamma from 0.1 to 10')
    return gamma


def full_scale(dtype: np.dtype) -> float:
    """The stored value that stands for 1: the largest of an integer type."""
    return float(np.iinfo(dtype).max) if dtype.kind in "ui" else 1.0


def _decode(values: np.ndarray, transfer: Transfer) -> np.ndarray:
    if transfer == "linear":
        return values
    if transfer == "srgb":
        return np.where(values <= 0.04045, values / 12.92, ((np.abs(values) + 0.055) / 1.055) ** 2.4)
    return np.copysign(np.abs(values) ** float(transfer), values)


@functools.lru_cache(maxsize=16)
def linear_table(levels: int, transfer: Transfer) -> np.ndarray:
    """The linear value, in float64, of each of the ``levels`` codes of an unsigned integer type."""
    table = _decode(np.arange(levels) / (levels - 1), transfer)
    table.setflags(write=False)
    return table


def to_linear(image: np.ndarray, transfer: Transfer) -> np.ndarray:
    """A new array of linear light, with integers scaled to 0..1."""
    dtype = working_dtype(image.dtype)
    if image.dtype.kind == "u" and image.itemsize <= 2:
        return linear_table(256**image.itemsize, transfer).astype(dtype)[image]
    return _decode(np.divide(image, full_scale(image.dtype), dtype=dtype), transfer)


def from_linear(linear: np.ndarray, transfer: Transfer, dtype: DTypeLike) -> np.ndarray:
    """The inverse of `to_linear`. Integer results are rounded and clipped, with NaN as 0."""
    dtype = np.dtype(dtype)
    if transfer == "linear":
        stored = linear
    elif transfer == "srgb":
        stored = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055)
    else:
        stored = _decode(linear, 1 / float(transfer))
    if dtype.kind == "f":
        return stored.astype(dtype)
    # Wide integers need float64, and a ceiling that does not round up past the largest of them.
    scale = full_scale(dtype) if dtype.itemsize <= 2 else np.nextafter(full_scale(dtype), 0)
    return np.rint(np.fmin(np.fmax(stored, 0), 1) * scale).astype(dtype)
