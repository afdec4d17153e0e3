"""Separable filters."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.filters import correlate
from fastintrinsic.ops.arrays import aligned_empty, kernel_input, real_array, working_dtype
from fastintrinsic.ops.boundaries import (
    TINY_IMAGE,
    Boundary,
    boundary_pair,
    checked_image,
    extension,
    lines_shape,
    strips,
)
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import spread

_GRAIN = 1 << 19  # Samples.

Shape = tuple[int, ...]


def _extended_axis(name: str, taps: tuple[int, ...], size: int, boundary: str) -> np.ndarray:
    """The extension of an axis that taps of this shape slide over."""
    if len(taps) != 1 or not taps[0]:
        raise InputError(f"{name} has shape {taps}: give a flat list of one or more numbers")
    if boundary != "valid":
        return extension(size, taps[0] // 2, (taps[0] - 1) // 2, boundary)
    if taps[0] > size:
        raise InputError(f'{name} has {taps[0]} taps for {size} pixels: use a boundary other than "valid"')
    return extension(size, 0, 0, boundary)


@functools.lru_cache(maxsize=64)
def _layout(image: Shape, taps_y: Shape, taps_x: Shape, boundary: Boundary) -> tuple[Any, Any, Shape, Shape]:
    """What the arguments' shapes decide: both extensions, and the shapes of the lines and of the result."""
    (height, width, channels), (boundary_y, boundary_x) = image, boundary_pair(boundary)
    rows = _extended_axis("taps_y", taps_y, height, boundary_y)
    columns = _extended_axis("taps_x", taps_x, width, boundary_x)
    out = len(rows) - taps_y[0] + 1, len(columns) - taps_x[0] + 1, channels
    return rows, columns, lines_shape(len(columns) * channels), out


def _in_strips(pixels: np.ndarray, axes: Any, lines: Shape, shape: Shape, threads: int | None) -> np.ndarray:
    rows, columns, down, across = axes
    out = aligned_empty(shape, down.dtype)

    def fill(start: int, stop: int) -> None:
        scratch = aligned_empty(lines, out.dtype)
        for source, reach, first, last in strips(pixels, out.dtype, rows, len(down), 1, range(start, stop)):
            correlate(source, reach, columns, down, across, scratch, out[first:last])

    spread(fill, len(out), threads, grain=_GRAIN // pixels[0].size + 1)
    return out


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
    pixels, dtype = array if array.ndim == 3 else array[..., None], working_dtype(array.dtype)
    down, across = real_array(taps_y, "taps_y").astype(dtype), real_array(taps_x, "taps_x").astype(dtype)
    boundary = boundary if isinstance(boundary, str) else boundary_pair(boundary)
    rows, columns, lines, shape = _layout(pixels.shape, down.shape, across.shape, boundary)
    if array.size <= TINY_IMAGE and threads in (None, 1):
        out = np.empty(shape, dtype)
        correlate(kernel_input(pixels, dtype), rows, columns, down, across, np.empty(lines, dtype), out)
    else:
        out = _in_strips(pixels, (rows, columns, down, across), lines, shape, threads)
    return out if array.ndim == 3 else out[..., 0]
