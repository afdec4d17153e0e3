"""What Pillow reads: GIF, WebP, BMP, AVIF, animations, unusual JPEGs and EXIF."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from fastintrinsic.io.colour import profile_transfer
from fastintrinsic.io.picture import Picture, exif_orientation, upright
from fastintrinsic.runtime.errors import InputError

# Never one that starts a program, as EPS does.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF", "JPEG2000")
_DIRECT_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "F")
_DAMAGE = (OSError, SyntaxError, EOFError, IndexError, struct.error)


@contextlib.contextmanager
def _opened(file: Path | IO[bytes]) -> Iterator[Any]:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            yield image
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise InputError(f"it is past this format's limit of {limit:,} pixels: scale it down") from error
    except _DAMAGE as error:
        raise InputError(f"the file is damaged or truncated ({error})") from error


def to_picture(image: Any) -> Picture:
    """The pixels of a Pillow image, as grey or RGB with any alpha."""
    transfer = profile_transfer(image.info.get("icc_profile"))
    orientation = exif_orientation(image.info.get("exif", b""))
    if image.mode not in _DIRECT_MODES:
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    return Picture(upright(np.array(image), orientation), transfer)


def read(file: Path | IO[bytes]) -> Picture:
    """Read a still, or the first frame of an animation."""
    with _opened(file) as image:
        return to_picture(image)


def count_frames(path: Path) -> int:
    """The number of frames, without decoding them."""
    with _opened(path) as image:
        return getattr(image, "n_frames", 1)


def read_frames(path: Path) -> Iterator[Picture]:
    """The frames of an animation, each drawn over those before it."""
    with _opened(path) as image:
        for frame in ImageSequence.Iterator(image):
            yield to_picture(frame)


def exif_times(path: Path) -> tuple[Any, Any]:
    """When EXIF says that a picture was taken, and when it was last changed, without decoding it."""
    try:
        with Image.open(path, formats=(*_FORMATS, "TIFF")) as image:
            # A PNG's own getexif() would decode it, to look for a block after the pixels.
            exif = Image.Image.getexif(image)
            taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
            return taken, exif.get(ExifTags.Base.DateTime)
    except (*_DAMAGE, ValueError, Image.DecompressionBombError):
        return None, None
