"""Video out, through PyAV."""

import contextlib
import os
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import thread_count

_H264 = ("libx264", {"crf": "16", "preset": "veryfast"})
_VP9 = ("libvpx-vp9", {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"})
_ENCODERS = {".mp4": _H264, ".mov": _H264, ".mkv": _H264, ".webm": _VP9}
WRITABLE_VIDEO_SUFFIXES = tuple(_ENCODERS)
_REC709, _SRGB_CURVE, _LIMITED_RANGE = 1, 13, 1  # FFmpeg's codes.


def _configure(stream: Any, height: int, width: int) -> None:
    stream.height, stream.width = height, width
    # Halved colour plays everywhere, but it needs an even size.
    stream.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
    stream.colorspace = stream.color_primaries = _REC709
    stream.color_trc, stream.color_range = _SRGB_CURVE, _LIMITED_RANGE


@contextlib.contextmanager
def video_writer(
    path: str | os.PathLike, *, fps: float = 30, threads: int | None = None
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield ``write(frame)``, for sRGB uint8 frames of one size, grey or RGB. The file appears at the end."""
    import av
    from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

    suffix = Path(path).suffix.lower()
    if suffix not in _ENCODERS:
        raise InputError(f"{path}: the suffix chooses the format, so use one of {', '.join(_ENCODERS)}")
    if not 0.01 <= fps <= 1000:
        raise InputError(f"fps={fps!r}: give a rate from 0.01 to 1000")
    encoder, options = _ENCODERS[suffix]
    converter, written = VideoReformatter(), 0

    def write(image: np.ndarray) -> None:
        nonlocal written
        image = np.atleast_3d(image)
        if not written:
            _configure(stream, *image.shape[:2])
        size = (stream.height, stream.width)
        if image.dtype != np.uint8 or image.shape not in ((*size, 1), (*size, 3)):
            raise InputError(
                f"{path}: a frame is {image.dtype} {image.shape}: give uint8 {size}, grey or RGB"
            )
        rgb = np.ascontiguousarray(image) if image.shape[2] == 3 else np.dstack([image] * 3)
        frame = converter.reformat(
            av.VideoFrame.from_numpy_buffer(rgb, "rgb24"),
            format=stream.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=_LIMITED_RANGE,
            interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,
            threads=1,
        )
        frame.pts = written
        container.mux(stream.encode(frame))
        written += 1

    with atomic_path(path) as temporary, av.open(str(temporary.absolute()), "w") as container:
        stream: Any = container.add_stream(encoder, Fraction(fps).limit_denominator(1001), options)
        stream.thread_type, stream.thread_count = "FRAME", thread_count(threads)
        yield write
        if not written:
            raise InputError(f"{path}: there are no frames to write")
        container.mux(stream.encode())
