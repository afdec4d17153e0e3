"""Reading and writing still images."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.ops.transfer import Transfer
from fastintrinsic.runtime.errors import InputError


@dataclass(frozen=True)
class Picture:
    """Pixels as ``(H, W)`` or ``(H, W, C)``, the transfer that the file names, and its metadata."""

    data: np.ndarray
    transfer: Transfer | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)


def read_picture(path: str | os.PathLike) -> Picture:
    """Read an image file with its tags."""
    with open(path, "rb") as file:
        if file.read(2) == b"\xff\xd8":
            import simplejpeg

            try:
                return Picture(simplejpeg.decode_jpeg(b"\xff\xd8" + file.read()))
            except ValueError as error:
                raise InputError(f"{path}: {error}") from error
    import OpenImageIO as oiio

    reader = oiio.ImageInput.open(os.fspath(path))
    data = reader and reader.read_image(oiio.UNKNOWN)
    if data is None:
        raise InputError(f"{path}: {oiio.geterror()}")
    attributes = {item.name: item.value for item in reader.spec().extra_attribs}
    return Picture(data[..., 0] if data.shape[2] == 1 else data, None, attributes)


def read_image(path: str | os.PathLike) -> np.ndarray:
    """Read an image file."""
    return read_picture(path).data


def write_image(path: str | os.PathLike, image: np.ndarray, *, attributes: Mapping | None = None) -> None:
    """Write an image file atomically."""
    import OpenImageIO as oiio

    buffer = oiio.ImageBuf(np.ascontiguousarray(np.atleast_3d(image)))
    for name, value in (attributes or {}).items():
        buffer.specmod().attribute(name, value)
    with atomic_path(path) as temporary:
        if not buffer.write(str(temporary)):
            raise OSError(f"{path}: {buffer.geterror()}")
