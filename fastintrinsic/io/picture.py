"""A decoded image, and the rules that every decoder shares."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastintrinsic.ops.transfer import Transfer
from fastintrinsic.runtime.errors import InputError

MAX_PIXELS = 32768 * 16384
_ORIENTATION_TAG, _LONG = 0x0112, 4
_STRIP_PIXELS = 1 << 15  # A strip and its temporaries stay in the L2 cache.


@dataclass(frozen=True)
class Picture:
    """Pixels as ``(H, W)`` or ``(H, W, C)``, the transfer that their file names, and its metadata.

    ``uncropped`` is the height and width before a crop, which would otherwise hide an odd-sized frame.
    """

    data: np.ndarray
    transfer: Transfer | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    uncropped: tuple[int, ...] | None = None


def check_size(height: int, width: int) -> None:
    """Refuse the size that a header claims, before anything is allocated for it."""
    if height * width > MAX_PIXELS:
        raise InputError(f"{width}×{height} pixels is past the limit of {MAX_PIXELS:,}: scale it down")
    if height < 1 or width < 1:
        raise InputError(f"the header gives a size of {width}×{height}: the file is damaged")


def strips(image: np.ndarray) -> Iterator[np.ndarray]:
    """Views of a few rows each, so that work on a huge image needs no second one."""
    rows = max(1, _STRIP_PIXELS // image.shape[1])
    return (image[start : start + rows] for start in range(0, len(image), rows))


def exif_orientation(block: bytes) -> int:
    """The orientation in an EXIF block's main directory. A damaged block has none, and spoils no pixel."""
    tiff = block.removeprefix(b"Exif\0\0")
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(f"{order}I", tiff, 4)
        (count,) = struct.unpack_from(f"{order}H", tiff, start)
        entries = struct.iter_unpack(f"{order}HH4x4s", tiff[start + 2 : start + 2 + 12 * count])
        kind, value = next((kind, value) for tag, kind, value in entries if tag == _ORIENTATION_TAG)
    except (struct.error, StopIteration):
        return 1
    return struct.unpack_from(order + ("I" if kind == _LONG else "H"), value)[0]


def upright(image: np.ndarray, orientation: Any) -> np.ndarray:
    """Apply an EXIF orientation (1 to 8) to a freshly decoded image, in place if its shape is kept."""
    if orientation not in range(2, 9):
        return image
    if orientation >= 5:
        row_step, column_step = {5: (1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}[orientation]
        return _copy_pixels(image.swapaxes(0, 1)[::row_step, ::column_step])
    if orientation in (3, 4):
        half = len(image) // 2
        for top, bottom in zip(strips(image[:half]), strips(image[::-1][:half]), strict=True):
            top[:], bottom[:] = bottom, top.copy()
    if orientation in (2, 3):
        for strip in strips(image):
            strip[:] = _copy_pixels(strip[:, ::-1])
    return image


def _copy_pixels(view: np.ndarray) -> np.ndarray:
    """``view.copy()``, a channel at a time, because NumPy is slow on inner loops of three elements."""
    copy = np.empty(view.shape, view.dtype)
    for source, target in zip(strips(np.atleast_3d(view)), strips(np.atleast_3d(copy)), strict=True):
        for channel in range(source.shape[2]):
            target[..., channel] = source[..., channel]
    return copy
