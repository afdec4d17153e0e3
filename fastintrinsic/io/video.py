"""Video in, through PyAV: every frame in order, upright and at full depth."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fastintrinsic.io.colour import CODED_TRANSFERS
from fastintrinsic.io.picture import Picture, check_size, upright
from fastintrinsic.runtime.errors import InputError

# EXIF orientations by the signs of a display matrix's upper left 2×2 block.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_MOST_DECODER_THREADS = 4  # Each holds frames of its own, and colour conversion is spread separately.
_COUNTED_PACKETS, _COUNTED_BYTES = 1000, 2**24
_MOST_ABOVE_SIZE = 4  # Later frames may well be this much smaller than those that were counted.
_per_thread = threading.local()


def _orientation(frame: Any) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    signs = np.sign(np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]])
    return _ORIENTATIONS.get(tuple(signs), 1)


def _to_picture(frame: Any, orientation: int) -> Picture:
    if not hasattr(_per_thread, "converter"):
        _per_thread.converter = VideoReformatter()  # Setting one up costs as much as using it.
    components = frame.format.components
    deep = components[0].bits > 8
    if len(components) <= 2 and not frame.format.has_palette:
        layout = "gray16le" if deep else "gray"
    else:
        layout = "rgb48le" if deep else "rgb24"
    try:
        converted = _per_thread.converter.reformat(frame, format=layout, threads=1)
    except av.FFmpegError as error:
        raise InputError("FFmpeg cannot convert its colours to RGB: encode it in Rec. 709") from error
    image = converted.to_ndarray()
    if converted is frame:
        image = image.copy()  # The decoder may still predict other frames from this one.
    return Picture(upright(image, orientation), CODED_TRANSFERS.get(frame.color_trc, "srgb"))


def _damaged(reason: str) -> Picture:
    raise InputError(f"the video is damaged here ({reason})")


def video_stream(container: Any) -> Any:
    """The container's main video stream."""
    stream = container.streams.best("video")
    # FFmpeg would gladly draw a text file as video.
    if stream is None or stream.codec_context is None or container.format.name == "tty":
        raise InputError("it holds no video that FFmpeg can decode")
    check_size(stream.height or 1, stream.width or 1)
    return stream


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """The stream's packets. Even when reading fails, an empty one comes last, to drain the decoder."""
    try:
        yield from container.demux(stream)
    except av.FFmpegError:
        yield av.Packet()
        raise


def decode(container: Any, threads: int) -> Iterator[Callable[[], Picture]]:
    """Decode each frame in turn, and yield a function that converts its colours on any thread.

    A packet that cannot be decoded gives a function that raises. Failing to read on raises PyAV's error.
    """
    stream = video_stream(container)
    stream.thread_type, stream.thread_count = "AUTO", min(threads, _MOST_DECODER_THREADS)
    orientation, cut_short = None, collections.deque[int](maxlen=64)
    for packet in _packets(container, stream):
        if packet.is_corrupt:  # Some decoders fill in what is missing, and say nothing.
            cut_short.append(packet.pts)
        try:
            frames = stream.decode(packet)
        except av.FFmpegError as error:
            yield functools.partial(_damaged, str(error.strerror))
            continue
        for frame in frames:
            # Asked once: PyAV ties side data and its frame in a cycle, which keeps the pixels alive.
            orientation = orientation or _orientation(frame)
            if frame.is_corrupt or frame.pts in cut_short:
                yield functools.partial(_damaged, "part of the frame is missing")
            else:
                yield functools.partial(_to_picture, frame, orientation)


@contextlib.contextmanager
def _opened(path: Path, **options: str) -> Iterator[Any]:
    try:
        # An absolute path, because FFmpeg reads what comes before a colon as a protocol.
        container = av.open(str(path.absolute()), options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        raise InputError(f"not an image, nor a whole video that FFmpeg reads ({error.strerror})") from error
    with container:
        yield container


def estimate_frames(path: Path) -> int | None:
    """The count of a short video, and for a long one its header's, unless the file is too small for that."""
    # With no decoder allowed, FFmpeg does not decode the first frames just to describe them.
    with _opened(path, codec_whitelist="none") as container:
        stream = video_stream(container)
        packets = size = 0
        with contextlib.suppress(av.FFmpegError):
            for packet in container.demux(stream):
                packets, size = packets + bool(packet.size), size + packet.size
                if packets >= _COUNTED_PACKETS or size >= _COUNTED_BYTES:
                    seconds = (container.duration or 0) / av.time_base
                    claimed = stream.frames or round(seconds * (stream.average_rate or 0))
                    by_size = packets * path.stat().st_size // size
                    return (claimed if claimed <= _MOST_ABOVE_SIZE * by_size else by_size) or None
        return packets or None


def read_frames(path: Path, threads: int) -> Iterator[Callable[[], Picture]]:
    """`decode` for a file. If it breaks off, the last function says so."""
    with _opened(path) as container:
        try:
            yield from decode(container, threads)
        except av.FFmpegError as error:
            yield functools.partial(_damaged, f"{error.strerror}; the rest cannot be read")
