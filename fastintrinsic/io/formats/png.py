"""PNG at any depth, through OpenImageIO."""

import os
import struct
from pathlib import Path

from fastintrinsic.io.colour import CODED_TRANSFERS, gamma_transfer, profile_transfer
from fastintrinsic.io.formats import openimageio
from fastintrinsic.io.picture import Picture, check_size, upright
from fastintrinsic.ops.transfer import Transfer
from fastintrinsic.runtime.errors import InputError

_LAST_CHUNK = b"IEND\xaeB`\x82"
# The gAMA, and the white of the cHRM, that the standard gives for sRGB. ImageMagick writes no other sign of it.
_SRGB_STAND_IN = struct.pack(">3I", 45455, 31270, 32900)
# Run lengths of each pixel's difference from its left neighbour: several times as fast as the default.
_FAST = {"compression": "rle", "png:filter": 16, "png:compressionLevel": 1, "oiio:UnassociatedAlpha": 1}


def _leading_chunks(path: Path) -> dict[bytes, bytes]:
    """The first bytes of each chunk before the pixels. OpenImageIO reports sRGB for an untagged file."""
    chunks: dict[bytes, bytes] = {}
    with path.open("rb") as file:
        file.seek(8)
        while len(start := file.read(16)) == 16 and start[4:8].isalpha():
            if start[4:8] == b"IDAT" and b"IHDR" in chunks:
                return chunks
            chunks[start[4:8]] = start[8:]
            file.seek(int.from_bytes(start[:4]) - 4, os.SEEK_CUR)
    raise InputError("the PNG has no pixels: the file is damaged or truncated")


def _ends_properly(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_LAST_CHUNK)))
        return file.read() == _LAST_CHUNK


def _transfer(chunks: dict[bytes, bytes], profile: bytes | None) -> Transfer | None:
    """The tag, in the standard's order of precedence."""
    gamma_chunk = chunks.get(b"gAMA", b"")[:4]
    inverse_gamma = int.from_bytes(gamma_chunk)
    return (
        CODED_TRANSFERS.get(int.from_bytes(chunks.get(b"cICP", b"")[1:2]))
        or profile_transfer(profile)
        or ("srgb" if b"sRGB" in chunks or gamma_chunk + chunks.get(b"cHRM", b"") == _SRGB_STAND_IN else None)
        or (gamma_transfer(100_000 / inverse_gamma) if inverse_gamma else None)
    )


def read(path: Path) -> Picture:
    """Read a PNG, with palettes expanded and fewer than 8 bits scaled to 8."""
    chunks = _leading_chunks(path)
    width, height = struct.unpack(">II", chunks[b"IHDR"])
    check_size(height, width)
    if not _ends_properly(path) and _LAST_CHUNK not in path.read_bytes():  # libpng would say so on stderr.
        raise InputError("the PNG ends early: the file is truncated")
    reader = openimageio.open_reader(path)
    spec = reader.spec()
    image = upright(openimageio.read_pixels(reader), spec.getattribute("Orientation"))
    return Picture(image, _transfer(chunks, openimageio.profile_of(spec)), openimageio.attributes_of(spec))


def write(path: Path, picture: Picture) -> None:
    """Write a PNG, tagged only if the picture names its transfer."""
    settings: dict = {"oiio:ColorSpace": "srgb_rec709_scene" if picture.transfer == "srgb" else "unknown"}
    if picture.transfer not in (None, "srgb"):
        gamma = 1.0 if picture.transfer == "linear" else float(picture.transfer)
        settings = {"oiio:ColorSpace": f"g{round(10 * gamma)}_rec709_scene", "oiio:Gamma": gamma}
    openimageio.write(
        path, picture.data, picture.data.dtype.newbyteorder("="), {**_FAST, **settings, **picture.attributes}
    )
    if not _ends_properly(path):
        raise openimageio.cut_short(path)
