"""Separable filters."""

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.filters import correlate
from fastintrinsic.ops.arrays import real_array, working_dtype
from fastintrinsic.ops.boundaries import (
    Boundary,
    boundary_pair,
    buffer,
    checked_image,
    extension,
    for_strips,
    line_buffers,
)
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import spread

_GRAIN = 1 << 19  # Samples.


def _axis(
    taps: ArrayLike, name: str, dtype: np.dtype, size: int, boundary: str
) -> tuple[np.ndarray, np.ndarray]:
    """The taps, and the extension of the axis that they slide over."""
    array = real_array(taps, name).astype(dtype)
    if array.ndim != 1 or not array.size:
        raise InputError(f"{name} has shape {array.shape}: give a flat list of one or more numbers")
    if boundary != "valid":
        return array, extension(size, array.size // 2, (array.size - 1) // 2, boundary)
    if array.size > size:
        raise InputError(f'{name} has {array.size} taps for {size} pixels: use a boundary other than "valid"')
    return array, extension(size, 0, 0, boundary)


def separable_filter(
    image: ArrayLike,
    taps_y: ArrayLike,
    taps_x: ArrayLike,
    boundary: Boundary = "reflect",
    *,
    threads: int | None = None,
) -> np.ndarray:
    """Correlate an image with ``taps_y`` down its columns and ``taps_x`` along its rows.

    Each axis is treated as by `scipy.ndimage.correlate1d`: tap ``len(taps) // 2`` lies on the output pixel.

    Args:
        image: ``(H, W)`` or ``(H, W, C)``.
        taps_y: Any number of taps; ``[1]`` leaves an axis alone. See also `derivative_filters`.
        taps_x: Likewise.
        boundary: "reflect", "mirror", "wrap", "nearest", "constant" (zeros) or "valid"; or a pair (y, x).

    Returns:
        float64 for float64, and otherwise float32. A "valid" axis is ``len(taps) − 1`` shorter.

    >>> separable_filter([[1, 2, 4]], [1], [-1, 1], "valid")
    array([[1., 2.]], dtype=float32)
    """
    array = checked_image(image)
    pixels = array if array.ndim == 3 else array[..., None]
    (height, width, channels), dtype = pixels.shape, working_dtype(array.dtype)
    boundary_y, boundary_x = boundary_pair(boundary)
    down, rows = _axis(taps_y, "taps_y", dtype, height, boundary_y)
    across, columns = _axis(taps_x, "taps_x", dtype, width, boundary_x)
    out = buffer((len(rows) - len(down) + 1, len(columns) - len(across) + 1, channels), dtype, array.size)

    def fill(start: int, stop: int) -> None:
        lines = line_buffers(len(columns) * channels, dtype, array.size)
        for_strips(
            lambda source, rows, first, last: correlate(
                source, rows, columns, down, across, lines, out[first:last]
            ),
            pixels,
            dtype,
            lambda first, last: rows[first : last + len(down) - 1],
            start,
            stop,
        )

    spread(fill, len(out), threads, grain=_GRAIN // (width * channels) + 1)
    return out if array.ndim == 3 else out[..., 0]
