"""Decoding the scanlines of a Radiance picture.

A pixel is three 8-bit mantissas and a shared exponent. A scanline holds either its four planes, each in runs,
or whole pixels, among which (1, 1, 1, n) repeats the last. Both are unpacked into planes that stay in the L1
cache, and turned into floats from there. The input is untrusted, so every count is checked before it is used.
"""

from typing import Any

import numpy as np

from fastintrinsic.runtime.jit import kernel, subkernel

NEEDS_MORE, DAMAGED = -1, -2
_LONGEST_COPY = 128


@subkernel
def _unpack_runs(data: np.ndarray, position: int, plane: np.ndarray) -> int:
    """Fill one plane, and return the position after it, or one of the codes above."""
    column = 0
    while column < len(plane):
        if position + 2 > len(data):
            return NEEDS_MORE
        code: Any = np.int64(data[position])
        count = code - _LONGEST_COPY if code > _LONGEST_COPY else code
        if count == 0 or column + count > len(plane):
            return DAMAGED
        target, source = plane[column : column + count], data[position + 1 :]
        if code > _LONGEST_COPY:
            value = source[0]
            for index in range(count):
                target[index] = value
            position += 2
        elif count <= len(source):
            for index in range(count):
                target[index] = source[index]
            position += 1 + count
        else:
            return NEEDS_MORE
        column += count
    return position


@subkernel
def _unpack_pixels(data: np.ndarray, position: int, planes: np.ndarray) -> int:
    """The same for a scanline of whole pixels. Repeats in a row are the digits of one count, lowest first."""
    column, unit, width = 0, 1, planes.shape[1]
    while column < width:
        if position + 4 > len(data):
            return NEEDS_MORE
        pixel = data[position : position + 4]
        position += 4
        if pixel[0] == 1 and pixel[1] == 1 and pixel[2] == 1 and column > 0:
            stop = column + pixel[3] * unit
            if stop > width or unit > width:
                return DAMAGED
            for channel in range(4):
                for index in range(column, stop):
                    planes[channel, index] = planes[channel, column - 1]
            column, unit = stop, unit * 256
        else:
            for channel in range(4):
                planes[channel, column] = pixel[channel]
            column, unit = column + 1, 1
    return position


@subkernel
def _unpack(data: np.ndarray, position: int, planes: np.ndarray) -> int:
    width = planes.shape[1]
    if position + 4 > len(data):
        return NEEDS_MORE
    if not (
        8 <= width < 2**15 and data[position] == 2 and data[position + 1] == 2 and data[position + 2] < 128
    ):
        return _unpack_pixels(data, position, planes)
    if 256 * data[position + 2] + data[position + 3] != width:
        return DAMAGED
    position += 4
    for channel in range(4):
        if position >= 0:
            position = _unpack_runs(data, position, planes[channel])
    return position


@kernel
def decode_scanlines(
    data: np.ndarray, scales: np.ndarray, planes: np.ndarray, out: np.ndarray
) -> tuple[int, int]:
    """Decode the whole scanlines at the start of ``data`` into rows of ``out``, ``(rows, 3 * W)``.

    ``scales`` is the factor for each exponent, and ``planes`` is ``(4, W)`` scratch. Returns the number of rows
    and of the bytes that they took, which is `DAMAGED` if the next row is.
    """
    position: Any = np.int64(0)
    for row in range(len(out)):
        after = _unpack(data, position, planes)
        if after < 0:
            return row, position if after == NEEDS_MORE else after
        position, line = after, out[row]
        for column in range(planes.shape[1]):
            scale = scales[planes[3, column]]
            for channel in range(3):
                line[3 * column + channel] = np.float32(planes[channel, column]) * scale
    return len(out), position
