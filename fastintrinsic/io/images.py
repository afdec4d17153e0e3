"""Reading and writing still images. A file's first bytes choose its reader, and its suffix its writer."""

import contextlib
import functools
import importlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.io.picture import Picture
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.transfer import Transfer, resolve_transfer
from fastintrinsic.runtime.errors import InputError

IMAGE_SUFFIXES = frozenset((
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif",
    ".jp2", ".jxl", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".hdr", ".rgbe", ".pic", ".exr",
))  # fmt: skip
# These are TIFFs whose first page is a thumbnail.
_RAW_SUFFIXES = frozenset([".arw", ".cr2", ".dng", ".nef", ".nrw", ".pef", ".srw"])
# Each group is named after the module of `io.formats` that reads such files.
_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8)|(?P<png>\x89PNG)|(?P<tiff>II[*+]\0|MM\0[*+])|(?P<exr>v/1\x01)|(?P<pfm>P[Ff]\s)"
    rb"|(?P<pillow>GIF8|BM|RIFF....WEBP|....ftypavi[fs]"
    rb"|\0\0\0\x0cjP.*colr\x01..\0\0\0\x0c)"  # JPEG 2000 in CMYK, which OpenImageIO takes for RGBA.
    rb"|(?P<openimageio>P[1-6]\s|\0\0\0\x0c(?:jP|JXL)|\xff\x0a)"
    rb"|(?P<radiance>#\?|[\t\n -~]*?\n\n[-+][XY] \d)",
    re.DOTALL,
)
_SIGNATURE_BYTES = 1024
# For each suffix: the module, the dtypes that it stores, and its numbers of channels.
_FLOATS = ("float16", "float32", "float64")
_JPEG = ("jpeg", ("uint8",), (1, 3))
_TIFF = ("tiff", ("uint8", "uint16", "uint32", "int8", "int16", "int32", *_FLOATS), (1, 2, 3, 4))
_WRITERS = {
    ".png": ("png", ("uint8", "uint16"), (1, 2, 3, 4)),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".exr": ("exr", _FLOATS, (1, 2, 3, 4)),
    ".hdr": ("radiance", _FLOATS, (1, 3)),
    ".pfm": ("pfm", _FLOATS, (1, 3)),
}


@functools.cache
def _format(name: str) -> ModuleType:
    """Import a format, and the library behind it, when its first file is met."""
    return importlib.import_module(f"fastintrinsic.io.formats.{name}")


@contextlib.contextmanager
def errors_named(name: str | os.PathLike) -> Iterator[None]:
    """Turn a failure to read into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error
    except ValueError as error:
        raise InputError(f"{name}: the file is damaged or truncated ({error})") from error


def _recognize(start: bytes) -> str | None:
    signature = _SIGNATURES.match(start)
    return signature.lastgroup if signature else None


def image_format(path: Path) -> str | None:
    """The name of the module of `io.formats` that reads this file, if any does."""
    with path.open("rb") as file:
        return _recognize(file.read(_SIGNATURE_BYTES))


def read_picture(path: str | os.PathLike) -> Picture:
    """`read_image`, with the file's transfer tag and metadata."""
    with errors_named(path):
        with open(os.fspath(path), "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than the rest)
            start = file.read(_SIGNATURE_BYTES)
            name = _recognize(start)
            if name == "jpeg":
                file.seek(0)
                return _format(name).read(file.readall())
        if not start:
            raise InputError("the file is empty")
        if name is None:
            raise InputError("not an image: give JPEG, PNG, TIFF, BMP, GIF, WebP, PGM, PPM, PFM, HDR or EXR")
        path = Path(path)
        if path.suffix.lower() in _RAW_SUFFIXES:
            raise InputError("a camera raw file cannot be read: develop it to a 16-bit TIFF")
        return _format(name).read(path)


def read_image(path: str | os.PathLike) -> np.ndarray:
    """Read an image file: upright, in RGB order, at its full range and depth.

    Returns ``(H, W)`` for grey and ``(H, W, C)`` otherwise, with alpha last. Values are as stored, with no
    transfer function applied; depths between 8 and 16 bits are scaled to fill uint16.

    >>> import numpy as np, fastintrinsic as fi
    >>> fi.write_image("ramp.png", np.arange(12, dtype=np.uint16).reshape(3, 4))
    >>> fi.read_image("ramp.png").dtype
    dtype('uint16')
    """
    return read_picture(path).data


def write_image(
    path: str | os.PathLike,
    image: ArrayLike,
    *,
    transfer: Transfer | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> None:
    """Write ``(H, W)`` or ``(H, W, C)`` values as they are, in the format of the suffix, atomically.

    PNG takes uint8 and uint16, JPEG uint8, EXR, HDR and PFM floats, and TIFF all of them. A PNG is tagged
    with ``transfer``. PNG, TIFF, EXR and HDR store ``attributes``, which map names to text.

    >>> import numpy as np, fastintrinsic as fi
    >>> fi.write_image("sky.exr", np.ones((4, 8, 3), np.float32), attributes={"place": "roof"})
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"{path}: the suffix chooses the format, so use one of {', '.join(_WRITERS)}")
    name, dtypes, channel_counts = _WRITERS[suffix]
    image = real_array(image, "image")
    if image.dtype == bool:
        image = image * np.uint8(255)
    if image.dtype.name not in dtypes:
        raise InputError(f"{path} holds {' or '.join(dtypes)}, not {image.dtype}: convert it, or use .tif")
    if image.ndim not in (2, 3) or not image.size or np.atleast_3d(image).shape[2] not in channel_counts:
        raise InputError(f"{path} holds (H, W) or (H, W, C) with C in {channel_counts}, not {image.shape}")
    tag = None if transfer is None else resolve_transfer(transfer, image.dtype)
    with atomic_path(path) as temporary:
        _format(name).write(temporary, Picture(np.atleast_3d(image), tag, attributes or {}))
