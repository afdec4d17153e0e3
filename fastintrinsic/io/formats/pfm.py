"""Portable float maps: three lines of text, then raw floats from the bottom row up.

OpenImageIO would hold a second copy of the file in memory.
"""

import re
from pathlib import Path

import numpy as np

from fastintrinsic.io.picture import Picture, check_size, strips, upright
from fastintrinsic.runtime.errors import InputError

_HEADER = re.compile(rb"P([Ff])\s+(?:#.*\s+)*(\d+)\s+(\d+)\s+(\S+?)(?: *\r?\n|\s)")
_BOTTOM_UP = 4  # As an EXIF orientation.


def read(path: Path) -> Picture:
    """Read a grey or colour map in either byte order, multiplied by the size of its scale."""
    with path.open("rb") as file:
        if not (header := _HEADER.match(file.read(1024))):
            raise InputError("the PFM header is damaged or truncated")
        width, height, scale = int(header[2]), int(header[3]), float(header[4])
        check_size(height, width)
        image = np.empty((height, width, 3) if header[1] == b"F" else (height, width), np.float32)
        file.seek(header.end())
        if file.readinto(image.data) < image.nbytes:
            raise InputError("the PFM ends early: the file is truncated")
    if not np.dtype("<f4" if scale < 0 else ">f4").isnative:
        image.byteswap(inplace=True)
    if abs(scale) not in (0, 1):
        image *= abs(scale)
    return Picture(upright(image, _BOTTOM_UP), "linear")


def write(path: Path, picture: Picture) -> None:
    """Write little-endian float32."""
    height, width, channels = picture.data.shape
    with path.open("wb") as file:
        file.write(f"{'PF' if channels == 3 else 'Pf'}\n{width} {height}\n-1.0\n".encode())
        file.writelines(np.ascontiguousarray(strip, "<f4").data for strip in strips(picture.data[::-1]))
