"""The calls to OpenImageIO, which reports errors by return value, and some not at all."""

import contextlib
import errno
import functools
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO

from fastintrinsic.io.picture import MAX_PIXELS, Picture, check_size, upright
from fastintrinsic.runtime.errors import InputError

_TYPES = {"float16": "half", "float32": "float", "float64": "double"}
_BAND_ROWS = 256  # Whole compression blocks, and enough of them to share among threads.
_PIXELS_AT_ONCE = 2**23
_CACHED_BYTES = 2**20


def _resize_pools(threads: int, exr_threads: int) -> None:
    OpenImageIO.attribute("threads", threads)
    OpenImageIO.attribute("exr_threads", exr_threads)
    OpenImageIO.ImageOutput.create("exr")  # OpenEXR's pool is resized only when a plugin is made.


if hasattr(os, "register_at_fork"):
    # A child would wait for ever on the pools' threads, which a fork does not copy.
    _restore = functools.partial(
        _resize_pools, *map(OpenImageIO.get_int_attribute, ("threads", "exr_threads"))
    )
    os.register_at_fork(
        before=lambda: _resize_pools(1, -1), after_in_parent=_restore, after_in_child=_restore
    )


@contextlib.contextmanager
def _utf8_name(path: Path) -> Iterator[str]:
    """A name for the file that OpenImageIO takes, even if the real one is in an older encoding."""
    if str(path).isprintable() or os.name != "posix":
        yield str(path)
    else:
        with path.open("rb") as file:
            yield f"/dev/fd/{file.fileno()}"


def _one_line(message: str) -> str:
    return message.strip().partition("\n")[0]


def open_reader(path: Path) -> Any:
    """An ``ImageInput``, whatever the file's suffix. It closes when the last reference goes."""
    config = OpenImageIO.ImageSpec()
    config.attribute("oiio:UnassociatedAlpha", 1)  # Colours as stored, not multiplied by alpha.
    with _utf8_name(path) as name:
        reader = OpenImageIO.ImageInput.open(name, config)
    if reader is None:
        message = _one_line(OpenImageIO.geterror())
        if "Subsampled channels" in message:
            raise InputError("a luminance-chroma EXR cannot be read: save it with R, G and B channels")
        raise InputError(f"it is damaged, truncated or past the limit of {MAX_PIXELS:,} pixels ({message})")
    return reader


def _band_height(spec: Any) -> int:
    """How many rows to read at a time. OpenImageIO holds a second copy of what it reads."""
    # Bands of 64-bit samples come back as garbage, even `read_image`'s own, and those of planes slowly.
    if spec.format.size() == 8 or spec.getattribute("planarconfig") == "separate":
        return spec.height
    if spec.getattribute("compression") == "none" and not spec.tile_width:
        return max(1, _CACHED_BYTES // spec.scanline_bytes())  # Copying is all the work.
    if spec.height * spec.width > _PIXELS_AT_ONCE:
        return math.lcm(_BAND_ROWS, spec.tile_height or 1)
    return spec.height


def _read_rows(reader: Any, spec: Any, start: int, channels: range) -> np.ndarray:
    level = reader.current_subimage(), 0
    # Channels of mixed types have no one native type.
    wanted = channels.start, channels.stop, OpenImageIO.FLOAT if spec.channelformats else spec.format
    top, bottom = spec.y + start, spec.y + min(start + _band_height(spec), spec.height)
    if spec.tile_width:
        pixels = reader.read_tiles(*level, spec.x, spec.x + spec.width, top, bottom, 0, 1, *wanted)
    else:
        pixels = reader.read_scanlines(*level, top, bottom, 0, *wanted)
    if pixels is None or reader.has_error:
        message = _one_line(reader.geterror())
        if "compression support is not configured" in message:
            raise InputError(f"its compression cannot be read: save it with ZIP or LZW ({message})")
        raise InputError(f"the file is damaged or truncated ({message})")
    return pixels


def read_pixels(reader: Any, channels: range | None = None) -> np.ndarray:
    """The current subimage in its own dtype, as ``(H, W)`` or ``(H, W, C)``."""
    spec = reader.spec()
    check_size(spec.height, spec.width)
    if spec.deep or spec.depth > 1:
        raise InputError("a deep or volume image cannot be read: flatten it")
    channels = channels or range(spec.nchannels)
    first = _read_rows(reader, spec, 0, channels)
    pixels = first if len(first) == spec.height else np.empty((spec.height, *first.shape[1:]), first.dtype)
    if pixels is not first:
        pixels[: len(first)] = first
        for start in range(len(first), spec.height, len(first)):
            pixels[start : start + len(first)] = _read_rows(reader, spec, start, channels)
    return pixels[..., 0] if len(channels) == 1 else pixels


def attributes_of(spec: Any) -> dict[str, Any]:
    """The metadata that is text or numbers, by OpenImageIO's names."""
    return {item.name: item.value for item in spec.extra_attribs if item.name != "ICCProfile"}


def profile_of(spec: Any) -> bytes | None:
    """The ICC profile, if there is one."""
    profile = spec.getattribute("ICCProfile")
    return None if profile is None else bytes(profile)


def read(path: Path) -> Picture:
    """Read a format that has no quirks and no transfer tag."""
    reader = open_reader(path)
    return Picture(upright(read_pixels(reader), reader.spec().getattribute("Orientation")))


def write(path: Path, image: np.ndarray, dtype: np.dtype, attributes: Mapping[str, Any]) -> None:
    """Write ``(H, W, C)`` as ``dtype``. The caller checks the end of the file: see `cut_short`."""
    path.touch()  # Python's error names the cause when the folder cannot be written.
    height, width, channels = image.shape
    spec = OpenImageIO.ImageSpec(width, height, channels, _TYPES.get(dtype.name, dtype.name))
    if channels <= 2:
        spec.channelnames, spec.alpha_channel = ("Y", "A")[:channels], 1 if channels == 2 else -1
    for name, value in attributes.items():
        spec.attribute(name, value)
    writer = OpenImageIO.ImageOutput.create(path.suffix[1:].lower())
    with _utf8_name(path) as name:
        written = writer.open(name, spec)
    for start in range(0, height, _BAND_ROWS):
        rows = np.require(image[start : start + _BAND_ROWS], dtype, ["C", "A"])
        written = written and writer.write_scanlines(start, start + len(rows), 0, rows)
    written = writer.close() and written
    if (message := writer.geterror()) or not written:
        raise cut_short(path, message)


def check_last_row(path: Path, height: int) -> None:
    """Raise unless a file that was just written, in a format with random access, reads to its end."""
    try:
        reader = open_reader(path)
    except InputError as error:
        raise cut_short(path) from error
    if reader.read_scanlines(0, 0, height - 1, height, 0, 0, 1) is None:
        raise cut_short(path, reader.geterror())


def cut_short(path: Path, detail: str = "") -> OSError:
    """The error for a file that was not written whole. OpenImageIO ignores a failure of its last flush."""
    try:
        with path.open("ab") as file:  # The same write from Python fails with the system's own reason.
            file.write(bytes(1 << 16))
    except OSError as error:
        return error
    return OSError(errno.EIO, f"{os.strerror(errno.EIO)} ({_one_line(detail) or 'is the disk full?'})")
