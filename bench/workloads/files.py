"""Reading and writing files, beside OpenCV and the decoders themselves."""

import functools
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
import simplejpeg

import fastintrinsic as fi
from bench.measure import in_new_process
from bench.table import Figure, Peer, Race, within, workload
from fastintrinsic.io.sources import open_source
from fastintrinsic.io.video_writer import video_writer
from fastintrinsic.sequence.scene import Scene

_FLOAT_FORMATS = ("hdr", "pfm", "tif")


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def _path(name):
    return str(Path(_folder().name, name))


@functools.cache
def _photo(size):
    enlarged = cv2.resize(Scene((120, 160), 8)[3], size[::-1], interpolation=cv2.INTER_CUBIC)
    return cv2.add(enlarged, np.random.default_rng(0).integers(0, 4, enlarged.shape, np.uint8))


def _image(suffix, size):
    return (_photo(size) / np.float32(255)) ** 2 if suffix in _FLOAT_FORMATS else _photo(size)


def _formats(size):
    return [dict(suffix=suffix, size=size) for suffix in ("jpg", "png", *_FLOAT_FORMATS)]


_SIZES = dict(tiny=_formats((32, 32)), usual=_formats((1080, 1920)), large=_formats((3457, 5185))[::2])


@workload(**_SIZES)
def read_image(suffix, size):
    path = _path(f"read.{suffix}")
    cv2.imwrite(path, _image(suffix, size))
    peers = [Peer("OpenCV", lambda: cv2.imread(path, cv2.IMREAD_UNCHANGED)[..., ::-1])]
    if suffix == "jpg":
        decode = simplejpeg.decode_jpeg
        peers.append(Peer("decoding alone", lambda: decode(Path(path).read_bytes()), None, compare=False))
    return Race(lambda: fi.read_image(path), peers)


@workload(**_SIZES)
def write_image(suffix, size):
    image, paths = _image(suffix, size), [_path(f"{side}.{suffix}") for side in ("ours", "theirs")]
    swapped = np.ascontiguousarray(image[..., ::-1])
    jpeg = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    options = {"jpg": jpeg, "tif": [cv2.IMWRITE_TIFF_COMPRESSION, 1]}.get(suffix, [])
    return Race(
        lambda: fi.write_image(paths[0], image),
        [Peer("OpenCV", lambda: cv2.imwrite(paths[1], swapped, options))],
        lambda *_: within(0.03 if suffix == "jpg" else 0.01)(
            *(fi.read_image(path).astype(float) for path in paths)
        ),
    )


@workload(usual=[dict(size=(1080, 1920), count=30)])
def read_video(size, count):
    path = _path("video.mp4")
    with video_writer(path) as write:
        for index in range(count):
            write(np.roll(_photo(size), index, axis=1))

    def by_pyav():
        with av.open(path) as container:
            container.streams.video[0].thread_count = 1
            return [
                frame.to_ndarray(format="rgb24", threads=1)[0].copy() for frame in container.decode(video=0)
            ]

    def ours():
        return [frame.load().data[0].copy() for frame in open_source(path, threads=1)]

    return Race(ours, [Peer("PyAV", by_pyav)])


@workload(large=[dict(suffix=suffix, size=(8192, 16384)) for suffix in ("exr", "hdr")])
def huge_map_memory(suffix, size):
    path, small, nbytes = _path(f"huge.{suffix}"), _path(f"small.{suffix}"), size[0] * size[1] * 12
    fi.write_image(small, np.ones((2, 2, 3), np.float32))
    warm_up = f"import numpy as np, fastintrinsic as fi; fi.write_image({small!r}, fi.read_image({small!r}))"
    image = f"np.broadcast_to(np.linspace(1, 9, {size[1]}, dtype='f4')[:, None], {(*size, 3)})"
    written = in_new_process(warm_up, f"fi.write_image({path!r}, {image})")[1]
    read = in_new_process(warm_up, f"fi.read_image({path!r})")[1]
    Path(path).unlink()
    return [
        Figure("writing: memory / image", written / nbytes, at_most=0.15),
        Figure("reading: memory / image", read / nbytes, at_most=1.15),
    ]
