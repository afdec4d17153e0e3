"""JPEG, through simplejpeg, which decodes without the GIL."""

import contextlib
import io
import struct
from pathlib import Path

import numpy as np
import simplejpeg

from fastintrinsic.io.colour import profile_transfer
from fastintrinsic.io.picture import Picture, check_size, exif_orientation, upright
from fastintrinsic.runtime.errors import InputError

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN, _EXIF, _PROFILE = 0xDA, 0xE1, 0xE2
_END_OF_IMAGE = b"\xff\xd9"
# libjpeg's warnings about files whose pixels are all there. Cheap webcams earn them on every frame.
_HARMLESS = ("extraneous bytes", "Invalid SOS parameters", "unknown JFIF revision", "Unknown Adobe color")
_COLORSPACES = {1: "GRAY", 3: "RGB"}
_QUALITY = 95


def _header(data: bytes) -> tuple[bytes, bytes, bytes, int]:
    """The frame header, the EXIF block, the ICC profile, and where the first scan starts."""
    frame = exif = profile = b""
    position = 2
    while 0 <= (position := data.find(b"\xff", position)) < len(data) - 4:
        marker = data[position + 1]
        if marker == _START_OF_SCAN and len(frame) >= 6:
            return frame, exif, profile, position
        if not 0xC0 <= marker < 0xFF:  # Padding between segments.
            position += 1
            continue
        start, position = position + 4, position + 2 + (data[position + 2] << 8 | data[position + 3])
        if marker in _FRAME_MARKERS:
            frame = data[start:position]
        elif marker == _EXIF and data.startswith(b"Exif\0", start):
            exif = exif or data[start:position]
        elif marker == _PROFILE and data.startswith(b"ICC_PROFILE\0", start):
            profile += data[start + 14 : position]
    raise InputError("the JPEG ends inside its header: the file is truncated")


def _decode(data: bytes, colorspace: str, scan: int) -> np.ndarray | None:
    """The pixels, or nothing if the file is whole but its header is too untidy for simplejpeg."""
    try:
        return simplejpeg.decode_jpeg(data, colorspace)
    except ValueError as error:
        problem = str(error)
    # libjpeg reports only its first warning, so a harmless one says nothing about the end of the file.
    if data.find(_END_OF_IMAGE, scan) < 0:
        # Some cameras leave out only the last marker. With it, missing pixels are still an error.
        with contextlib.suppress(ValueError):
            return simplejpeg.decode_jpeg(data + _END_OF_IMAGE, colorspace)
        raise InputError("the JPEG ends early: the file is truncated")
    if not any(warning in problem for warning in _HARMLESS):
        raise InputError(f"the file is damaged or truncated ({problem})")
    with contextlib.suppress(ValueError):
        return simplejpeg.decode_jpeg(data, colorspace, strict=False)
    return None


def _has_usual_subsampling(frame: bytes) -> bool:
    """Whether simplejpeg has a name for the sampling factors, without which it refuses the file."""
    return frame[7:8] in b"\x11\x21\x22\x12\x41" and frame[10::3] in b"\x11\x11"


def read(data: bytes) -> Picture:
    """Decode a JPEG file's bytes."""
    frame, exif, profile, scan = _header(data)
    bits, height, width, components = struct.unpack_from(">BHHB", frame)
    check_size(height, width)
    if bits != 8:
        raise InputError(f"a {bits}-bit JPEG cannot be read: convert it to a 16-bit PNG or TIFF")
    usual = components in _COLORSPACES and _has_usual_subsampling(frame)
    image = _decode(data, _COLORSPACES[components], scan) if usual else None
    if image is None:
        from fastintrinsic.io.formats import pillow

        return pillow.read(io.BytesIO(data))
    if components == 1:
        image = image[..., 0]
    return Picture(upright(image, exif_orientation(exif)) if exif else image, profile_transfer(profile))


def write(path: Path, picture: Picture) -> None:
    """Write grey or RGB at high quality, with full-resolution colour."""
    image = np.ascontiguousarray(picture.data)
    path.write_bytes(simplejpeg.encode_jpeg(image, _QUALITY, _COLORSPACES[image.shape[2]]))
