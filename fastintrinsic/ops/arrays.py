"""The rules that bring users' arrays to the few forms that kernels are compiled for."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastintrinsic.runtime.errors import InputError

CACHE_LINE = 64
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def real_array(value: ArrayLike, name: str, *, or_complex: bool = False) -> np.ndarray:
    """View the argument called ``name`` as an array of real numbers, without copying it."""
    if type(value) is not np.ndarray:
        if isinstance(value, np.ndarray) and hasattr(value, "filled"):
            raise InputError(
                f"{name} is a masked array: pass {name}.filled(value), or its mask would be lost"
            )
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise InputError(f"{name} is not a rectangular array: {error}") from error
    if value.dtype.kind not in ("buifc" if or_complex else "buif"):
        raise InputError(
            f"{name} has dtype {value.dtype}: give an array of {'' if or_complex else 'real '}numbers"
        )
    return value


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    """Validate the integer argument called ``name``."""
    if not (isinstance(value, (int, np.integer)) and least <= value <= most):
        raise InputError(f"{name}={value!r}: give a whole number from {least} to {most}")
    return int(value)


def check_sequence(shape: tuple[int, ...], name: str) -> None:
    """Refuse an array that is not frames in a row."""
    if len(shape) == 3 and shape[2] in (3, 4):
        raise InputError(
            f"{name} has shape {shape}, which is one colour image: write grey frames as (T, H, W, 1)"
        )
    if len(shape) not in (3, 4) or 0 in shape:
        raise InputError(f"{name} has shape {shape}: give frames as (T, H, W) or (T, H, W, C)")


def working_dtype(dtype: np.dtype) -> np.dtype:
    """float64 (and wider) computes in float64; everything else in float32."""
    return _FLOAT64 if dtype.char in "dg" else _FLOAT32


def kernel_input(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """``array`` as contiguous, aligned, read-only ``dtype``: the one form that a kernel compiles for.

    It copies when the array is in another form, so call it on a tile of anything large.
    """
    array = np.asarray(array, dtype, "C")
    view = array.view() if array.flags.aligned else array.copy()
    view.setflags(False)  # type: ignore[call-arg]  # Naming ``write`` shows in a tiny call's time.
    return view


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """``np.empty`` that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
