"""OpenEXR, through OpenImageIO."""

from pathlib import Path
from typing import Any

import numpy as np

from fastintrinsic.io.colour import convert_to_rec709
from fastintrinsic.io.formats import openimageio
from fastintrinsic.io.picture import Picture, check_size
from fastintrinsic.runtime.errors import InputError

# OpenEXR's envmap attribute, as OpenImageIO's "textureformat" spells it.
_ENVMAPS = {"latlong": "LatLong Environment", "cube": "CubeFace Environment"}


def _picture_channels(names: tuple[str, ...]) -> range:
    """The picture, without depth and other passes. OpenImageIO sorts a layer as R, G, B, A."""
    layers = [name[:-1] for first, name in enumerate(names) if _is_red_of_rgb(names, first)]
    main = [layer for layer in layers if layer == "" or layer.endswith("Combined.")]
    if main or len(layers) == 1:
        layer = min(main or layers, key=len)
        first, count = names.index(f"{layer}R"), 3
    elif len(names) == 1 or ("Y" in names and not {"X", "RY", "BY"} & set(names)):
        layer, first, count = "", names.index("Y") if "Y" in names else 0, 1
    else:
        raise InputError(f"its channels {', '.join(names[:12])} are not one picture: save R, G and B, or Y")
    return range(first, first + count + (names[first + count : first + count + 1] == (f"{layer}A",)))


def _is_red_of_rgb(names: tuple[str, ...], first: int) -> bool:
    return names[first : first + 3] == tuple(names[first][:-1] + letter for letter in "RGB")


def _in_display_window(pixels: np.ndarray, spec: Any) -> np.ndarray:
    """The image as its maker framed it: overscan is cut off, and what was never stored is 0."""
    top, left, height, width = spec.y - spec.full_y, spec.x - spec.full_x, spec.full_height, spec.full_width
    if (top, left, *pixels.shape[:2]) == (0, 0, height, width):
        return pixels
    check_size(height, width)
    image = np.zeros((height, width, *pixels.shape[2:]), pixels.dtype)
    target, source = image[max(top, 0) :, max(left, 0) :], pixels[max(-top, 0) :, max(-left, 0) :]
    rows, columns = map(min, target.shape[:2], source.shape[:2])
    target[:rows, :columns] = source[:rows, :columns]
    return image


def read(path: Path) -> Picture:
    """Read the first part at full resolution, in Rec. 709 primaries."""
    reader = openimageio.open_reader(path)
    spec = reader.spec()
    attributes = openimageio.attributes_of(spec)
    channels = _picture_channels(spec.channelnames)
    image = openimageio.read_pixels(reader, channels)
    envmap = {text: name for name, text in _ENVMAPS.items()}.get(attributes.get("textureformat", ""))
    if envmap:
        attributes["envmap"] = envmap  # The standard lays these out in the data window.
    else:
        image = _in_display_window(image, spec)
    if "chromaticities" in attributes and len(channels) >= 3 and image.dtype.kind == "f":
        convert_to_rec709(image, attributes.pop("chromaticities"))
    return Picture(image, "linear", attributes)


def write(path: Path, picture: Picture) -> None:
    """Write float16 as it is and other floats as float32, with lossless compression."""
    attributes = {"compression": "piz", **picture.attributes}
    if "envmap" in attributes:
        attributes["textureformat"] = _ENVMAPS[attributes.pop("envmap")]
    dtype = np.dtype(np.float16 if picture.data.itemsize == 2 else np.float32)
    openimageio.write(path, picture.data, dtype, attributes)
    openimageio.check_last_row(path, len(picture.data))
