from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastintrinsic as fi
from fastintrinsic.io.sources import open_source
from fastintrinsic.io.video_writer import video_writer

FRAMES = np.random.default_rng(0).integers(0, 256, (9, 16, 24, 3), np.uint8)


def encode(path, frames, codec="ffv1", prepare=lambda stream: None):
    """Write PyAV frames at an uneven rate."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25)
        stream.height, stream.width, stream.pix_fmt = frames[0].height, frames[0].width, frames[0].format.name
        prepare(stream)
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = index**2, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def lossless(path, **options):
    return encode(path, [av.VideoFrame.from_ndarray(frame, "rgb24") for frame in FRAMES], "png", **options)


def pictures(path):
    return [frame.load() for frame in list(open_source(path))]


def test_a_variable_rate_and_a_wrong_count_lose_no_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lossless(tmp_path / "12:00.avi")
    with av.open("./12:00.avi") as container:
        assert container.streams.video[0].frames > len(FRAMES) == open_source("12:00.avi").count
    assert_array_equal([picture.data for picture in pictures("12:00.avi")], FRAMES)


def test_a_long_video_is_counted_by_its_header_only_if_its_size_bears_that_out(tmp_path, monkeypatch):
    monkeypatch.setattr("fastintrinsic.io.video._COUNTED_PACKETS", 3)
    assert open_source(lossless(tmp_path / "a.mov")).count == len(FRAMES)
    data = bytearray(lossless(tmp_path / "a.avi").read_bytes())
    length = data.index(b"strh") + 40
    data[length : length + 4] = (2**30).to_bytes(4, "little")
    (tmp_path / "a.avi").write_bytes(data)
    assert len(FRAMES) <= open_source(tmp_path / "a.avi").count < 3 * len(FRAMES)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_tags(tmp_path, turns, mirrored):
    path = lossless(
        tmp_path / "a.mov", prepare=lambda stream: stream.set_display_rotation(90 * turns, mirrored)
    )
    expected = np.rot90(FRAMES[-1], turns)
    assert_array_equal(pictures(path)[-1].data, expected[:, ::-1] if mirrored else expected)


@pytest.mark.parametrize(
    ("layout", "colour_range", "black", "white"),
    [("yuv420p", 1, 16, 235), ("yuv420p", 2, 0, 255), ("yuv420p10le", 1, 64, 940), ("gray16le", 2, 0, 65535)],
)
def test_depth_and_range(tmp_path, layout, colour_range, black, white):
    dtype = np.uint8 if white < 256 else np.uint16
    levels = [black, (black + white) // 2, (black + white) // 2 + 1, white]
    frames = [av.VideoFrame(32, 32, layout) for _ in levels]
    for frame, level in zip(frames, levels, strict=True):
        for index, plane in enumerate(frame.planes):
            np.frombuffer(plane, dtype)[:] = 2 ** (white.bit_length() - 1) if index else level
    read = pictures(
        encode(
            tmp_path / "a.mkv", frames, prepare=lambda stream: setattr(stream, "color_range", colour_range)
        )
    )
    values = np.array([picture.data.mean() for picture in read]) / np.iinfo(dtype).max
    assert_allclose(values, [0, 0.5, 0.5, 1], atol=0.007)
    assert 0 < values[2] - values[1] < 2 / (white - black)
    assert (read[0].data.dtype, read[0].data.ndim, read[0].transfer) == (
        dtype,
        3 - ("gray" in layout),
        "srgb",
    )


def test_a_damaged_frame_is_named_and_the_rest_are_read(tmp_path):
    path = lossless(tmp_path / "a.mov")
    pieces = path.read_bytes().split(b"IHDR")
    path.write_bytes(b"IHDR".join(pieces[:4]) + b"????" + b"IHDR".join(pieces[4:]))
    frames = list(open_source(path, threads=1))
    with pytest.raises(fi.InputError, match=r"a\.mov\[3\].*damaged"):
        frames.pop(3).load()
    assert_array_equal([frame.load().data for frame in frames], np.delete(FRAMES, 3, 0))


@pytest.mark.parametrize("suffix", ["mp4", "webm"])
@pytest.mark.parametrize("shape", [(17, 33, 3), (1080, 32, 3), (18, 34)])
def test_written_video_keeps_its_size_and_colours(tmp_path, suffix, shape):
    colour = (200, 40, 90) if len(shape) == 3 else 250
    with video_writer(tmp_path / f"a.{suffix}", fps=29.97) as write:
        for _ in range(3):
            write(np.full(shape, colour, np.uint8))
    read = [picture.data for picture in pictures(tmp_path / f"a.{suffix}")]
    assert_allclose(read, np.full((3, *shape[:2], 3), colour), atol=3)
    with av.open(str(tmp_path / f"a.{suffix}")) as container:
        frame = next(container.decode(video=0))
        assert (frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range) == (1, 1, 13, 1)


@pytest.mark.parametrize("frames", [[], [FRAMES[0], FRAMES[1, :8]], [FRAMES[0] / 255]])
def test_a_failed_video_leaves_no_file(tmp_path, frames):
    with pytest.raises(fi.InputError, match=r"a\.mp4"), video_writer(tmp_path / "a.mp4") as write:
        for frame in frames:
            write(frame)
    assert not list(tmp_path.iterdir())
