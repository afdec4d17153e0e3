"""TIFF, with one page or many, through OpenImageIO."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from fastintrinsic.io.colour import profile_transfer
from fastintrinsic.io.formats import openimageio
from fastintrinsic.io.picture import Picture, upright
from fastintrinsic.runtime.errors import InputError

_WHITE_IS_ZERO = 0
# OpenImageIO would return these as 8-bit RGB, or as their raw channels.
_UNREADABLE = {
    8: "Lab",
    9: "Lab",
    10: "Lab",
    32803: "camera raw",
    32844: "LogL",
    32845: "LogLuv",
    34892: "camera raw",
}
_THUMBNAIL_OR_MASK = 0b101  # Bits of NewSubfileType.
# TIFF has no named attributes, so ours are JSON in its description.
_DESCRIPTION_START = '{"fastintrinsic": '
# How ImageJ and tifffile describe stacks whose pages are not simply their frames.
_SEVERAL_IMAGES = re.compile(r'ImageJ=.*\nimages=(?!1\n)|\{"shape".*"truncated": true')
# Channels alone say nothing: that is also what tifffile calls the frames of a plain stack.
_SEVERAL_CHANNELS = re.compile(r"ImageJ=.*\nchannels=(?!1\n).*\n(?:frames=(?!1\n)|mode=composite)", re.DOTALL)


def _continues_after(path: Path, pages: int) -> bool:
    """Whether the chain of pages goes on. OpenImageIO takes a broken link for its end."""
    with path.open("rb") as file:
        start = file.read(16)
        order: Any = "little" if start.startswith(b"II") else "big"
        is_bigtiff = b"+" in start[2:4]
        count_bytes, entry_bytes, link_bytes = (8, 20, 8) if is_bigtiff else (2, 12, 4)
        link = int.from_bytes(start[link_bytes : 2 * link_bytes], order)
        for _ in range(pages):
            file.seek(link)
            file.seek(link + count_bytes + entry_bytes * int.from_bytes(file.read(count_bytes), order))
            link = int.from_bytes(file.read(link_bytes), order)
    return link != 0


def list_pages(path: Path) -> list[int]:
    """The numbers of the pages that are pictures in their own right, and of a first one that is lost."""
    reader = openimageio.open_reader(path)
    description = reader.spec().get_string_attribute("ImageDescription")
    if _SEVERAL_CHANNELS.match(description) and reader.spec().nchannels == 1:
        raise InputError(
            "this ImageJ stack has a page for each channel: save it as RGB, or one channel alone"
        )
    pages, page = [], 0
    while reader.seek_subimage(page, 0):
        if not reader.spec().get_int_attribute("tiff:subfiletype") & _THUMBNAIL_OR_MASK:
            pages.append(page)
        page += 1
    reader.geterror()  # Seeking past the last page is how its end is found.
    if page == 1 and _SEVERAL_IMAGES.match(description):
        raise InputError("this stack lists only the first of its pages: save it as BigTIFF or as files")
    return [*pages, page] if _continues_after(path, page) else pages or [0]


def read_page(reader: Any, page: int) -> Picture:
    """Read one page from an open file."""
    if not reader.seek_subimage(page, 0):
        raise InputError(f"the file is damaged or truncated from here on ({reader.geterror()})")
    spec = reader.spec()
    attributes = openimageio.attributes_of(spec)
    photometric = attributes.get("tiff:PhotometricInterpretation")
    if photometric in _UNREADABLE:
        raise InputError(
            f"a {_UNREADABLE[photometric]} TIFF cannot be read: convert it to an RGB TIFF or EXR"
        )
    interleaved_doubles = spec.format.size() == 8 and attributes.get("planarconfig") != "separate"
    if interleaved_doubles and (spec.tile_width or spec.height == 1):  # OpenImageIO returns garbage.
        raise InputError("a 64-bit TIFF in tiles or of one row cannot be read: save it as float32")
    image = openimageio.read_pixels(reader)
    # OpenImageIO inverts only what it returns as 8 bits.
    if photometric == _WHITE_IS_ZERO and image.dtype.kind == "u" and image.itemsize > 1:
        grey = np.atleast_3d(image)[..., 0]
        np.invert(grey, out=grey)
    if str(attributes.get("ImageDescription")).startswith(_DESCRIPTION_START):
        attributes |= json.loads(attributes.pop("ImageDescription"))["fastintrinsic"]
    transfer = profile_transfer(openimageio.profile_of(spec))
    return Picture(upright(image, attributes.get("Orientation")), transfer, attributes)


def read(path: Path) -> Picture:
    """Read the first page."""
    return read_page(openimageio.open_reader(path), 0)


def write(path: Path, picture: Picture) -> None:
    """Write an uncompressed TIFF in the picture's own dtype."""
    settings = {"compression": "none", "tiff:write_exif": 0, "tiff:half": 1, "oiio:UnassociatedAlpha": 1}
    if picture.attributes:
        settings["ImageDescription"] = json.dumps({"fastintrinsic": dict(picture.attributes)})
    openimageio.write(path, picture.data, picture.data.dtype.newbyteorder("="), settings)
    openimageio.check_last_row(path, len(picture.data))
