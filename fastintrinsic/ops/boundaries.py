"""How filters and pyramids see past an image's edges, and how its rows reach their kernels."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import kernel_input, real_array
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

TINY_IMAGE = 1 << 14
"""Up to this many samples, Python's own time outweighs alignment, strips and threads."""


def boundary_pair(boundary: Boundary) -> tuple[str, str]:
    """Validate a ``boundary`` option."""
    pair: Any = (
        (boundary, boundary) if isinstance(boundary, str) or not np.iterable(boundary) else tuple(boundary)
    )
    if len(pair) != 2 or str(pair[0]) not in _PADDINGS or str(pair[1]) not in _PADDINGS:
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


def lines_shape(width: int) -> tuple[int, int]:
    """Three lines of ``width`` items, with room for the whole blocks that kernels load and store."""
    return 3, (width // _LINE_ROOM + 2) * _LINE_ROOM


def strips(
    image: np.ndarray, dtype: np.dtype, rows: np.ndarray, taps: int, step: int, outputs: range
) -> Iterator[tuple[np.ndarray, np.ndarray, int, int]]:
    """Cover some output rows with ``(source, its rows, first output, last output + 1)`` for a kernel.

    Output ``y`` draws on the image's ``rows[step · y :][:taps]``. An image that kernels cannot read as it is
    goes through in converted strips that stay in cache.
    """
    dtype = image.dtype if image.dtype in _READ_DIRECTLY else dtype
    is_ready = image.dtype == dtype and image.flags.c_contiguous and image.flags.aligned
    whole = is_ready or image.size <= TINY_IMAGE
    height = len(outputs) if whole else max((1 << 16) // image[0].size, 4 * taps)
    for first in outputs[::height]:
        last = min(first + height, outputs.stop)
        strip, reach = image, rows[step * first : step * (last - 1) + taps]
        if not whole:
            top, bottom = reach.min(), reach.max()
            if top >= 0 and bottom - top < len(reach):
                strip, reach = image[top : bottom + 1], reach - top
            else:
                strip, reach = image[reach], np.where(reach < 0, -1, np.arange(len(reach)))
        yield kernel_input(strip, dtype), kernel_input(reach, np.intp), first, last
