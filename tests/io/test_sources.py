import io
import resource
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

import fastintrinsic as fi
from fastintrinsic.io.selection import Selection
from fastintrinsic.io.sources import open_source
from fastintrinsic.runtime.threads import stream_map

FRAMES = np.random.default_rng(0).integers(0, 256, (12, 6, 7, 3), np.uint8)


def loaded(source):
    return np.stack(list(stream_map(lambda frame: frame.load().data, source, 2)))


def names(source, **options):
    return [Path(frame.name).name for frame in open_source(source, **options)]


def as_files(folder, pattern="img{}.png", frames=FRAMES):
    paths = [folder / pattern.format(index) for index in range(len(FRAMES))]
    for path, frame in zip(paths, frames, strict=True):
        np.save(path, frame) if path.suffix == ".npy" else fi.write_image(path, frame)
    return paths


def as_animation(path, **options):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def as_npy(path, frames=FRAMES):
    np.save(path, frames)
    return path


def refilling_one_buffer():
    buffer = np.empty_like(FRAMES[0])
    for frame in FRAMES:
        buffer[:] = frame
        yield buffer


KINDS = {
    "array": lambda folder: FRAMES,
    "list of arrays": lambda folder: list(FRAMES),
    "list of Pillow images": lambda folder: [Image.fromarray(frame).quantize() for frame in FRAMES],
    "zarr": lambda folder: zarr.array(FRAMES),
    "iterator": lambda folder: refilling_one_buffer(),
    "folder": lambda folder: as_files(folder)[0].parent,
    "folder of npy": lambda folder: as_files(folder, "{}.npy")[0].parent,
    "glob": lambda folder: as_files(folder / "day [1]")[0].with_name("img*"),
    "glob of folders": lambda folder: as_files(folder, "day{}/a.png")[0].parents[1] / "day*",
    "recursive glob": lambda folder: as_files(folder, "day{}/noon/a.png")[0].parents[2] / "**",
    "RGBA": lambda folder: as_files(folder, frames=np.concatenate([FRAMES, FRAMES[..., :1]], axis=3)),
    "list of paths": as_files,
    "array of paths": lambda folder: np.array([str(path) for path in as_files(folder)]),
    "iterator of paths": lambda folder: iter(as_files(folder)),
    "npy": lambda folder: as_npy(folder / "a.npy"),
    "TIFF": lambda folder: as_animation(folder / "a.tif"),
    "GIF": lambda folder: as_animation(folder / "a.gif"),
    "APNG": lambda folder: as_animation(folder / "a.png"),
    "WebP": lambda folder: as_animation(folder / "a.webp", lossless=True),
    "several": lambda folder: [FRAMES[:4], as_npy(folder / "a.npy", FRAMES[4:9]), *as_files(folder)[9:]],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_the_same_frames(tmp_path, kind):
    source = open_source(KINDS[kind](tmp_path))
    assert_array_equal(loaded(source), FRAMES, strict=True)
    assert (source.count, source.repeatable) == ((None, False) if "iterator" in kind else (12, True))
    assert [frame.index for frame in source] == list(range(12 * source.repeatable))


@pytest.mark.parametrize("kind", KINDS)
def test_selection_keeps_source_indices(tmp_path, kind):
    selection = Selection(frames=slice(1, 11, 3), crop=(1, 2, 4, 5))
    source = open_source(KINDS[kind](tmp_path), selection=selection)
    frames = list(source)
    assert [frame.index for frame in frames] == [1, 4, 7, 10]
    assert_array_equal(loaded(frames), FRAMES[1:11:3, 1:5, 2:])
    assert frames[0].load().uncropped == (6, 7) and source.count in (4, None)
    if kind in ("array", "npy"):
        assert_array_equal(source.array, FRAMES[1:11:3, 1:5, 2:])
        assert source.indices == range(1, 11, 3)


def test_a_folder_is_in_natural_order_without_its_clutter(tmp_path):
    folder = tmp_path / "été [2023]*"
    wanted = ["img1 (é).png", "img2.JPG", "IMG3.Tif", "img10.jpeg"]
    for name in [*wanted, "._img2.jpg", "sub.png/img0.png"]:
        fi.write_image(folder / name, FRAMES[0])
    for name in ("Thumbs.db", "notes.txt", "timelapse.mp4"):
        (folder / name).write_text("text")
    assert names(folder) == wanted


def test_images_without_suffixes(tmp_path):
    for path in as_files(tmp_path):
        path.rename(path.with_suffix(""))
    (tmp_path / "notes").write_text("text")
    assert_array_equal(loaded(open_source(tmp_path)), FRAMES)


def test_bad_files_are_frames_that_raise_by_name(tmp_path):
    for name in ("0.tif", "1.gif", "2.png", "3.mp4", "4.npy", "5.txt"):
        (tmp_path / name).touch()
    frames = list(open_source([*sorted(tmp_path.iterdir()), tmp_path / "missing.jpg"]))
    assert len(frames) == 7
    for frame in frames:
        with pytest.raises(fi.InputError, match=Path(frame.name).name):
            frame.load()


def test_outputs_are_not_read_as_frames(tmp_path):
    expected = [path.name for path in as_files(tmp_path)]
    fi.write_image(tmp_path / "out" / "illumination" / "0.png", FRAMES[0])
    fi.write_image(tmp_path / "mask.png", FRAMES[0])
    for source in (tmp_path, tmp_path / "**" / "*.png"):
        assert names(source, exclude=[tmp_path / "out", tmp_path / "mask.png"]) == expected
    assert names(tmp_path / "img*", exclude=tmp_path.parent) == expected


@pytest.mark.parametrize("suffix", ["png", "tif", "npy"])
def test_more_files_than_descriptors(tmp_path, suffix):
    for batch in range(17):
        as_files(tmp_path, f"{batch}-{{}}.{suffix}")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    try:
        assert len(loaded(open_source(tmp_path))) == 17 * 12
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_tiff_thumbnails_are_not_frames(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", bigtiff=True, byteorder=">") as file:
        for frame in FRAMES:
            file.write(frame[:2, :2], subfiletype=1)
            file.write(frame)
    assert_array_equal(loaded(open_source(tmp_path / "a.tif")), FRAMES)


@pytest.mark.parametrize("imagej", [False, True])
def test_a_stack_that_lists_too_few_pages_is_refused(tmp_path, imagej):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES[..., 0], imagej=imagej, truncate=True)
    with pytest.raises(fi.InputError, match="only the first"):
        open_source(tmp_path / "a.tif")


def test_the_channels_of_an_imagej_stack_are_not_taken_for_frames(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES[..., 0], imagej=True)
    assert open_source(tmp_path / "a.tif").count == len(FRAMES)
    tifffile.imwrite(tmp_path / "a.tif", FRAMES.transpose(0, 3, 1, 2), imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(fi.InputError, match="each channel"):
        open_source(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.gif", "a.tif"])
def test_a_truncated_stack_is_not_taken_for_a_whole_one(tmp_path, name):
    path = as_animation(tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(fi.InputError, match=name):
        loaded(open_source(path))


@pytest.mark.parametrize("source", [io.BytesIO(b"a.png\n"), {"a.png": FRAMES[0]}])
def test_the_lines_of_a_file_and_the_keys_of_a_mapping_are_not_paths(source):
    with pytest.raises(fi.InputError, match=type(source).__name__):
        open_source(source)


def test_what_is_no_sequence_is_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("words\n" * 999)
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    for source, cause in [
        (FRAMES[0], "one colour image"),
        (FRAMES[0, 0], "shape"),
        (FRAMES[:0], "shape"),
        (FRAMES * 1j, "real numbers"),
        (7, "int"),
        (tmp_path / "empty", "no images"),
        (tmp_path / "*.png", "matches no"),
        ([tmp_path / "typo", FRAMES], "typo"),
        (tmp_path / "notes.txt", "notes.txt"),
        (tmp_path / "pickle.npy", "pickle.npy"),
        ("rtsp://user:secret@127.0.0.1/live", "^(?!.*secret).*watch"),
    ]:
        with pytest.raises(fi.InputError, match=cause):
            open_source(source)
