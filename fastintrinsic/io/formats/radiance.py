"""Radiance RGBE. OpenImageIO drops most of its header, writes none, and is several times slower."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fastintrinsic.io.colour import convert_to_rec709
from fastintrinsic.io.picture import Picture, check_size, strips, upright
from fastintrinsic.runtime.errors import InputError

_RGBE = "32-bit_rle_rgbe"
_LONGEST_HEADER, _BLOCK_BYTES = 1 << 16, 1 << 18
_SCALES = np.r_[0, 2.0 ** np.arange(1 - 136, 256 - 136)].astype(np.float32)  # By exponent; 0 is black.
_RESOLUTION = re.compile(r"\n\n([-+][XY]) +(\d+) +([-+][XY]) +(\d+)[^\n]*\n")
# In the order of EXIF's orientations 1 to 8.
_SCAN_ORDERS = ("-Y+X", "-Y-X", "+Y-X", "+Y+X", "+X-Y", "-X-Y", "-X+Y", "+X+Y")
# Indented lines are history, and do not count.
_VARIABLE = re.compile(r"^(\w+)=[ \t]*(.*?)\s*$", re.MULTILINE)
_LARGEST = np.float32(255 * 2.0**119)
_SMALLEST_EXPONENT = 20  # Of a float32, with its bias: darker pixels are written as black.


def _numbers(text: str) -> list[float]:
    return [float(word) for word in text.split()]


def _read_scanlines(file: BinaryIO, count: int, length: int) -> np.ndarray:
    from fastintrinsic.kernels.rgbe import DAMAGED, decode_scanlines

    image, planes = np.empty((count, 3 * length), np.float32), np.empty((4, length), np.uint8)
    data, done = b"", 0
    while done < count:
        if not (block := file.read(max(_BLOCK_BYTES, 4 * length))):
            raise InputError("the Radiance file ends early: it is truncated")
        data += block
        rows, used = decode_scanlines(np.frombuffer(data, np.uint8), _SCALES, planes, image[done:])
        if used == DAMAGED:
            raise InputError(f"scanline {done + rows} does not add up: the file is damaged")
        data, done = data[used:], done + rows
    return image.reshape(count, length, 3)


def read(path: Path) -> Picture:
    """Read radiance as it was before any EXPOSURE or COLORCORR line scaled it."""
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER).decode("latin-1")
        if not (resolution := _RESOLUTION.search(start)):
            raise InputError("the Radiance header has no resolution line: the file is damaged or truncated")
        variables = _VARIABLE.findall(start[: resolution.start()])
        attributes = dict(variables)
        if (kind := attributes.get("FORMAT", _RGBE)) != _RGBE:
            raise InputError(
                f"a Radiance file in {kind.upper()} cannot be read: convert it with `ra_xyze -r`"
            )
        slow_axis, count, fast_axis, length = resolution.groups()
        check_size(int(count), int(length))
        file.seek(resolution.end())
        scanlines = _read_scanlines(file, int(count), int(length))
    image = upright(scanlines, 1 + _SCAN_ORDERS.index(slow_axis + fast_axis))
    _undo_gains(image, variables)
    if "PRIMARIES" in attributes:
        convert_to_rec709(image, _numbers(attributes.pop("PRIMARIES")))
    return Picture(image, "linear", attributes)


def _undo_gains(image: np.ndarray, variables: list[tuple[str, str]]) -> None:
    gains = np.ones(3)
    for name, value in variables:
        if name in ("EXPOSURE", "COLORCORR"):
            gains *= _numbers(value)
    if not (np.isfinite(gains) & (gains > 0)).all():
        raise InputError(f"its EXPOSURE and COLORCORR lines multiply to {gains}: remove the wrong one")
    if (gains != 1).any():
        rows = image.reshape(len(image), -1)
        rows /= np.tile(gains.astype(np.float32), image.shape[1])


def _encode(strip: np.ndarray) -> np.ndarray:
    """Three 8-bit mantissas, rounded to nearest, that share the exponent of the largest."""
    planes = np.empty((3, *strip.shape[:2]), np.float32)
    planes[:] = strip.transpose(2, 0, 1)
    np.fmin(np.fmax(planes, 0, out=planes), _LARGEST, out=planes)
    # Adding half of the 8-bit mantissa's last place carries into the exponent when rounding will.
    exponent = (planes.max(axis=0).view(np.int32) + (1 << 15)) >> 23
    lit = exponent >= _SMALLEST_EXPONENT
    planes *= (((261 - exponent) << 23) * lit).view(np.float32)  # The largest lands in 128..255.
    red, green, blue = np.rint(planes, out=planes).astype(np.int32)
    return (red | green << 8 | blue << 16 | (exponent + 2) * lit << 24).astype("<i4", copy=False)


def write(path: Path, picture: Picture) -> None:
    """Write plain scanlines, which the format allows. Negative and NaN values become 0."""
    lines = [f"{name}={' '.join(str(value).split())}" for name, value in picture.attributes.items()]
    height, width = picture.data.shape[:2]
    header = ["#?RADIANCE", *lines, f"FORMAT={_RGBE}", "", f"-Y {height} +X {width}", ""]
    with path.open("wb") as file, np.errstate(over="ignore"):
        file.write("\n".join(header).encode("latin-1", "replace"))
        file.writelines(_encode(strip).data for strip in strips(picture.data))
