"""Runs of frames: what one file, array or iterable holds, before any numbering or selection."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.io.images import IMAGE_SUFFIXES, errors_named, image_format, read_picture
from fastintrinsic.io.listing import VIDEO_SUFFIXES, suffix_of
from fastintrinsic.io.mapped import in_memory, mapping_of
from fastintrinsic.io.picture import Picture
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.runtime.errors import InputError

Load = Callable[[], Picture]

# Other files of a long list are taken as stills, without being opened to count their pages.
_STILL_SUFFIXES = IMAGE_SUFFIXES - {".tif", ".tiff", ".gif", ".webp", ".apng", ".avif"}
_MOST_CHANNELS = 4


class Run(NamedTuple):
    """``frames()`` yields each frame's name, if it has one, and the function that loads it."""

    frames: Callable[[], Iterable[tuple[str | None, Load]]]
    count: int | None  # type: ignore[assignment]
    file: str | None = None


def refuse(error: InputError) -> Picture:
    """The loader of a frame that is known to be bad."""
    raise error


def _without_alpha(picture: Picture) -> Picture:
    """Alpha is no part of the light. Only a file's last channel is known to be alpha: arrays keep theirs."""
    if picture.data.shape[2:] not in ((2,), (4,)):
        return picture
    return dataclasses.replace(picture, data=picture.data[..., 0 if picture.data.shape[2] == 2 else slice(3)])


def _read_frame(path: str) -> Picture:
    return _without_alpha(read_picture(path))


def _picture(item: Any, *, copy: bool = False) -> Picture:
    if isinstance(item, Picture):
        return item
    if hasattr(item, "getbands"):  # A Pillow image, whose array might be palette indices.
        from fastintrinsic.io.formats.pillow import to_picture

        return _without_alpha(to_picture(item))
    array = real_array(item, "the frame")
    if copy:
        array = array.copy() if mapping_of(array) is None else in_memory(array)
    return Picture(array)


def is_path(item: Any) -> bool:
    """Whether an item names a file."""
    return isinstance(item, str | bytes | os.PathLike)


def named_load(item: Any) -> tuple[str | None, Load]:
    """The name and loader of one frame, given as a path, an array or a Pillow image."""
    if is_path(item):
        return os.fsdecode(item), functools.partial(_read_frame, os.fsdecode(item))
    return None, functools.partial(_picture, item)


def single_run(item: Any) -> Run:
    """One frame."""
    return Run(lambda: [named_load(item)], 1, item if isinstance(item, str) else None)


def array_run(array: Any) -> Run:
    """An array with time first. One that is stored elsewhere (Zarr, HDF5, Dask) is read frame by frame."""

    def load(index: int) -> Picture:
        return _picture(array[index])

    count = array.shape[0]
    return Run(lambda: ((None, functools.partial(load, index)) for index in range(count)), count)


def iterable_run(items: Iterable) -> Run:
    """Frames that must be taken in order."""

    def frames() -> Iterator[tuple[str | None, Load]]:
        for item in items:
            try:
                # A copy, because readers often fill the same buffer again before this frame is loaded.
                yield named_load(item if is_path(item) else _picture(item, copy=True))
            except InputError as error:
                yield None, functools.partial(refuse, error)

    return Run(frames, len(items) if isinstance(items, Sized) else None)


def map_npy(file: str) -> np.ndarray:
    """A ``.npy`` file as a read-only memory map. It never unpickles."""
    with errors_named(file):
        return real_array(np.lib.format.open_memmap(file, "r"), "the array")


def _numbered(file: str, loads: Callable[[], Iterable[Load]], count: int | None) -> Run:
    def frames() -> Iterator[tuple[str, Load]]:
        with errors_named(file):
            for index, load in enumerate(loads()):
                name = f"{file}[{index}]"
                yield name, errors_named(name)(load)

    return Run(frames, count, file)


def _npy_run(file: str) -> Run:
    """One of several ``.npy`` files. It is mapped anew for each frame, so that none stays open."""

    def load(index: Any) -> Picture:
        return Picture(np.array(map_npy(file)[index]))

    shape = map_npy(file).shape
    if len(shape) < 3 or (len(shape) == 3 and shape[2] <= _MOST_CHANNELS):
        return Run(lambda: [(file, functools.partial(load, ...))], 1, file)
    return _numbered(file, lambda: (functools.partial(load, index) for index in range(shape[0])), shape[0])


def _tiff_run(file: str) -> Run:
    from fastintrinsic.io.formats import openimageio, tiff

    def load(idle: list, page: int) -> Picture:
        try:
            reader = idle.pop()  # A new reader would walk the chain of pages from the start.
        except IndexError:
            reader = openimageio.open_reader(Path(file))
        picture = tiff.read_page(reader, page)
        idle.append(reader)
        return _without_alpha(picture)

    def loads() -> Iterator[Load]:
        idle: list = []
        return (functools.partial(load, idle, page) for page in pages)

    pages = tiff.list_pages(Path(file))
    return single_run(file) if pages == [0] else _numbered(file, loads, len(pages))


def _animation_run(file: str) -> Run:
    from fastintrinsic.io.formats import pillow

    def loads() -> Iterator[Load]:
        try:
            for picture in pillow.read_frames(Path(file)):
                yield functools.partial(_without_alpha, picture)
        except InputError as error:
            yield functools.partial(refuse, error)

    count = pillow.count_frames(Path(file))
    return single_run(file) if count == 1 else _numbered(file, loads, count)


def _video_run(file: str, threads: int) -> Run:
    from fastintrinsic.io import video

    return _numbered(file, lambda: video.read_frames(Path(file), threads), video.estimate_frames(Path(file)))


def file_run(file: str, threads: int) -> Run:
    """The frames of a file of any kind."""
    suffix = suffix_of(file)
    if suffix == ".npy":
        return _npy_run(file)
    with errors_named(file):
        kind = None if suffix in VIDEO_SUFFIXES else image_format(Path(file))  # MJPEG starts like a JPEG.
        if kind == "tiff":
            return _tiff_run(file)
        if kind in ("pillow", "png"):
            return _animation_run(file)
        return single_run(file) if kind or suffix in IMAGE_SUFFIXES else _video_run(file, threads)


def listed_run(file: str, threads: int) -> Run:
    """`file_run` for one of many files: if it cannot be opened, it is one bad frame."""
    if suffix_of(file) in _STILL_SUFFIXES:
        return single_run(file)
    try:
        return file_run(file, threads)
    except InputError as error:
        bad_frame = (file, functools.partial(refuse, error))
        return Run(lambda: [bad_frame], 1, file)
