"""How filters and pyramids see past an image's edges, and how its rows reach their kernels."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import aligned_empty, kernel_input, real_array
from fastintrinsic.runtime.errors import InputError

Boundary = str | tuple[str, str]
"""One name for both axes, or ``(along y, along x)``. The names are `scipy.ndimage`'s, and "valid"."""

_PADDINGS: dict[str, dict[str, Any]] = {
    "reflect": {"mode": "symmetric"},
    "mirror": {"mode": "reflect"},
    "wrap": {"mode": "wrap"},
    "nearest": {"mode": "edge"},
    "constant": {"mode": "constant", "constant_values": -1},
    "valid": {"mode": "edge"},
}
_LINE_ROOM = 128  # Two blocks.
_READ_DIRECTLY = frozenset(map(np.dtype, ["u1", "u2"]))
_WORTH_ALIGNING = 1 << 14


def boundary_pair(boundary: Boundary) -> tuple[str, str]:
    """Validate a ``boundary`` option."""
    pair = (boundary, boundary) if isinstance(boundary, str) or not np.iterable(boundary) else tuple(boundary)
    if len(pair) != 2 or pair[0] not in _PADDINGS or pair[1] not in _PADDINGS:
        raise InputError(
            f"boundary={boundary!r}: give one of {', '.join(_PADDINGS)}, or a pair (y, x) of them"
        )
    return pair[0], pair[1]


def checked_image(image: ArrayLike) -> np.ndarray:
    """Validate an ``image`` argument."""
    array = real_array(image, "image")
    if not 2 <= array.ndim <= 3 or not array.size:
        raise InputError(f"image has shape {array.shape}: give (H, W) or (H, W, C), with at least one pixel")
    return array


@functools.lru_cache(maxsize=128)
def extension(size: int, before: int, after: int, boundary: str) -> np.ndarray:
    """The source of each position from ``-before`` to ``size + after``, or −1 for a zero."""
    return kernel_input(np.pad(np.arange(size), (before, after), **_PADDINGS[boundary]), np.intp)


def buffer(shape: tuple[int, ...], dtype: np.dtype, pixels: int) -> np.ndarray:
    """An empty array, which starts on a cache line if a job of that many ``pixels`` repays the trouble."""
    return aligned_empty(shape, dtype) if pixels > _WORTH_ALIGNING else np.empty(shape, dtype)


def line_buffers(width: int, dtype: np.dtype, pixels: int) -> np.ndarray:
    """Three lines of ``width`` items, with room for the whole blocks that kernels load and store."""
    return buffer((3, (width // _LINE_ROOM + 2) * _LINE_ROOM), dtype, pixels)


def for_strips(
    run: Callable[[np.ndarray, np.ndarray, int, int], None],
    image: np.ndarray,
    dtype: np.dtype,
    rows_of: Callable[[int, int], np.ndarray],
    start: int,
    stop: int,
) -> None:
    """Call ``run(source, rows, start, stop)`` so as to cover the output rows from ``start`` to ``stop``.

    ``rows_of(start, stop)`` gives the image rows that some outputs need. An image that kernels cannot read as
    it is goes through in converted strips that stay in cache, and ``rows`` then points into the strip.
    """
    dtype = image.dtype if image.dtype in _READ_DIRECTLY else dtype
    if image.size <= _WORTH_ALIGNING or (
        image.dtype == dtype and image.flags.c_contiguous and image.flags.aligned
    ):
        run(kernel_input(image, dtype), rows_of(start, stop), start, stop)
        return
    height = max((1 << 16) // image[0].size, 4 * len(rows_of(0, 1)))
    for first in range(start, stop, height):
        last = min(first + height, stop)
        rows = rows_of(first, last)
        top, bottom = rows.min(), rows.max()
        if top >= 0 and bottom - top < len(rows):
            strip, rows = image[top : bottom + 1], rows - top
        else:
            strip, rows = image[rows], np.where(rows < 0, -1, np.arange(len(rows)))
        run(kernel_input(strip, dtype), kernel_input(rows, np.intp), first, last)
