import errno
import multiprocessing
import os
import resource
import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastintrinsic as fi
from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.io.images import read_picture
from fastintrinsic.io.video_writer import video_writer
from tests.awkward import LAYOUTS

LOSSLESS = [("png", "u1"), ("png", "u2"), ("exr", "f2"), ("exr", "f4"), ("pfm", "f4")]
LOSSLESS += [("tif", dtype) for dtype in ("u1", "u2", "i2", "f2", "f4", "f8")]


@pytest.mark.parametrize(("suffix", "dtype"), LOSSLESS)
def test_round_trip(rng, tmp_path, suffix, dtype):
    path = tmp_path / "new" / f"a.{suffix}"
    shapes = [(2, 1), (600, 3), (5, 7, 3), *([] if suffix == "pfm" else [(5, 7, 2), (5, 7, 4)])]
    for shape in shapes:
        image = (rng.random(shape) * 250).astype(dtype)
        for layout in LAYOUTS.values():
            fi.write_image(path, layout(image))
            assert_array_equal(fi.read_image(path), image, strict=True)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("suffix", "dtype"), [("png", "u2"), ("tif", "f4"), ("pfm", "f4"), ("jpg", "u1")])
def test_opencv_reads_the_same(tmp_path, suffix, dtype):
    image = (np.indices((20, 30)).sum(0)[..., None] * [1, 2, 3]).astype(dtype)
    fi.write_image(tmp_path / f"a.{suffix}", image)
    read = cv2.imread(str(tmp_path / f"a.{suffix}"), cv2.IMREAD_UNCHANGED)[..., ::-1]
    assert_allclose(read, image, atol=3 if suffix == "jpg" else 0)


@pytest.mark.filterwarnings("error")
def test_radiance_rounds_to_nearest(rng, tmp_path):
    image = np.exp(rng.normal(0, 8, (200, 300, 1))) * rng.random((200, 300, 3))
    image[0, :4] = [[0, 0, 0], [-1, np.nan, 1], [0.9999, 0.5, 0], [1e300, np.inf, 0]]
    fi.write_image(tmp_path / "a.hdr", image)
    read = fi.read_image(tmp_path / "a.hdr")
    assert_array_equal(read[..., ::-1], cv2.imread(str(tmp_path / "a.hdr"), cv2.IMREAD_UNCHANGED))
    assert_array_equal(read[0, :3], [[0, 0, 0], [0, 0, 1], [1, 0.5, 0]])
    assert 1e38 < read[0, 3, 0] < np.inf
    error = (read[1:] - image[1:]) / image[1:].max(axis=2, keepdims=True)
    assert np.abs(error).max() < 1 / 255 and abs(error.mean()) < 1e-4


@pytest.mark.parametrize("suffix", ["exr", "hdr", "tif", "png"])
def test_attributes(tmp_path, suffix):
    attributes = {"projection": "equal_area", "envmap": "latlong"}
    image = np.ones((4, 8, 3), "u1" if suffix == "png" else "f4")
    fi.write_image(tmp_path / f"a.{suffix}", image, attributes=attributes)
    assert attributes.items() <= read_picture(tmp_path / f"a.{suffix}").attributes.items()


@pytest.mark.parametrize("transfer", [None, "srgb", "linear", 1.8])
def test_a_png_is_tagged_only_on_request(tmp_path, transfer):
    fi.write_image(tmp_path / "a.png", np.ones((2, 2), np.uint16), transfer=transfer)
    assert read_picture(tmp_path / "a.png").transfer == transfer


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.xyz", np.ones((2, 2))),
        ("a.png", np.ones((2, 2))),
        ("a.exr", np.ones((2, 2), np.uint8)),
        ("a.hdr", np.ones((2, 2, 4))),
        ("a.tif", np.ones((0, 2))),
        ("a.tif", np.ones(4)),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, image):
    with pytest.raises(fi.InputError, match=name):
        fi.write_image(tmp_path / name, image)
    assert not list(tmp_path.iterdir())


def write_anything(path, image):
    if path.suffix == ".mp4":
        with video_writer(path, threads=1) as write:
            write(image)
    else:
        fi.write_image(path, image if path.suffix in (".png", ".jpg") else image / 255)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "exr", "hdr", "pfm", "mp4"])
@pytest.mark.parametrize("share", [0, 0.5, 0.9999])
def test_a_full_disk_is_an_error_and_keeps_the_earlier_file(rng, tmp_path, suffix, share):
    path, image = tmp_path / f"a.{suffix}", rng.integers(0, 256, (70, 90, 3), np.uint8)
    write_anything(path, image)
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=path.name) as raised:
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(len(earlier) * share), limits[1]))
        try:
            write_anything(path, image)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == earlier


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.txt") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("same_id", [False, True])
def test_what_a_killed_process_left_is_removed(tmp_path, same_id):
    script = (
        "import os; from fastintrinsic.io.atomic import atomic_path\n"
        "with atomic_path('a.txt') as temporary: temporary.touch(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    (leftover,) = tmp_path.glob(".*")
    if same_id:  # As after a container's restart.
        leftover.rename(
            tmp_path / leftover.name.replace(f"-{leftover.name.split('-')[2]}-", f"-{os.getpid()}-")
        )
    with atomic_path(tmp_path / "b.txt", durable=True) as temporary:
        temporary.touch()
    assert [path.name for path in tmp_path.iterdir()] == ["b.txt"]


@pytest.mark.parametrize("suffix", ["exr", "hdr", "pfm", "tif"])
def test_large_maps_are_not_copied(tmp_path, suffix):
    image = np.ones((4096, 128, 3), np.float32)[::-1]
    fi.write_image(tmp_path / f"small.{suffix}", image[:1])
    tracemalloc.start()
    fi.write_image(tmp_path / f"a.{suffix}", image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.nbytes / 3


def test_the_libraries_say_nothing_at_exit(tmp_path):
    script = "import fastintrinsic as fi; fi.write_image('a.exr', [[1.0]]); fi.read_image('a.exr')"
    finished = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert finished.stderr == b""


def write_and_read(folder):
    image = np.arange(600 * 300, dtype=np.float32).reshape(600, 300)
    for name in ("a.exr", "a.tif"):
        fi.write_image(folder / name, image)
        assert_array_equal(fi.read_image(folder / name), image)


def test_a_call_a_fork_a_call(tmp_path):
    write_and_read(tmp_path)
    child = multiprocessing.get_context("fork").Process(target=write_and_read, args=[tmp_path], daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0
