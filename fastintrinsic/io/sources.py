"""Every kind of input as one kind of sequence: numbered frames that are decoded when they are asked for."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from io import IOBase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.io import runs
from fastintrinsic.io.images import IMAGE_SUFFIXES, errors_named
from fastintrinsic.io.listing import expand, suffix_of
from fastintrinsic.io.picture import Picture
from fastintrinsic.io.runs import Load, Run
from fastintrinsic.io.selection import Selection
from fastintrinsic.ops.arrays import check_sequence, real_array
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import thread_count

_EVERYTHING = Selection()


class FrameRef(NamedTuple):
    """One frame of a source. ``load`` may run on any thread, and raises `InputError` for a bad frame."""

    index: int  # type: ignore[assignment]
    name: str
    load: Load


@dataclass(frozen=True)
class FrameSource:
    """Frames in order, which can be iterated again if ``repeatable``.

    ``count`` is ``None`` when it is unknown, and only a hint for video. ``files`` are the paths read. When
    the frames are one array, ``array`` is a view of them and ``indices`` their places in the source.
    """

    frames: Callable[[], Iterable[FrameRef]]
    count: int | None
    repeatable: bool = True
    files: tuple[str, ...] = ()
    array: np.ndarray | None = None
    indices: range | None = None

    def __iter__(self) -> Iterator[FrameRef]:
        return iter(self.frames())


def _is_array(source: Any) -> bool:
    """Arrays of NumPy and of other libraries, but not arrays of paths."""
    return hasattr(source, "shape") and getattr(getattr(source, "dtype", None), "kind", "f") not in "OSUT"


def _listed_runs(items: Iterable, excluded: list[Path], threads: int) -> Iterator[Run]:
    """The items of a list, each a frame or a source of its own."""
    for item in items:
        if runs.is_path(item):
            text = os.fsdecode(item)
            # A still that has gone missing is one bad frame; a missing folder or video is a mistake.
            still = suffix_of(text) in IMAGE_SUFFIXES and not re.search(r"[*?[]|://", text)
            yield from (
                runs.listed_run(file, threads) for file in ([text] if still else expand(text, excluded))
            )
        elif _is_array(item) and len(item.shape) == 4:
            yield runs.array_run(item)
        else:
            yield runs.single_run(item)


def _runs_of(source: Any, excluded: list[Path], threads: int) -> list[Run]:
    if runs.is_path(source):
        files = expand(os.fsdecode(source), excluded)
        open_run = runs.file_run if len(files) == 1 else runs.listed_run
        return [open_run(file, threads) for file in files]
    if _is_array(source):
        check_sequence(tuple(source.shape), "source")
        return [runs.array_run(source)]
    if isinstance(source, list | tuple | np.ndarray):
        return list(_listed_runs(source, excluded, threads))
    iterable = hasattr(source, "__iter__") or hasattr(source, "__getitem__")
    if not iterable or isinstance(source, IOBase | Mapping):  # Lines and keys would pass for paths.
        raise InputError(
            f"source is {type(source).__name__}: give an array, a path, a glob or an iterable of frames"
        )
    return [runs.iterable_run(source)]


def _cropped(selection: Selection, frame: FrameRef) -> Picture:
    picture = frame.load()
    with errors_named(frame.name):
        return selection.cut(picture)


def _selected(parts: list[Run], selection: Selection) -> Iterator[FrameRef]:
    numbered = enumerate(itertools.chain.from_iterable(part.frames() for part in parts))
    wanted = selection.frames
    for index, (name, load) in itertools.islice(numbered, wanted.start, wanted.stop, wanted.step):
        frame = FrameRef(index, name or f"frame {index}", load)
        try:
            if selection.by_time and not selection.includes_time_of(frame.name):
                continue
        except InputError as error:
            frame = frame._replace(load=functools.partial(runs.refuse, error))
        yield frame._replace(load=functools.partial(_cropped, selection, frame)) if selection.crop else frame


def _check_dated(parts: list[Run], selection: Selection) -> None:
    """Refuse dates and hours unless the frames are files of their own, and at least one gives its time."""
    problem = InputError(
        "dates and hours choose among image files: for other sources, give a range of frames"
    )
    if all(part.file and part.count == 1 for part in parts):
        for part in parts:
            try:
                selection.includes_time_of(str(part.file))
                return
            except InputError as error:
                problem = error
    raise problem


def open_source(
    source: Any,
    *,
    selection: Selection | None = None,
    exclude: Any = None,
    threads: int | None = None,
) -> FrameSource:
    """Open an array, a file, a folder, a glob, an iterable of frames, or a list of any of these.

    ``exclude`` is a path, or a list of them, that folders and globs never yield: the output folder and the
    mask, say. ``threads`` is for the video decoder.
    """
    if isinstance(source, FrameSource):
        return source
    selection = selection or _EVERYTHING
    if not isinstance(selection, Selection):
        raise InputError(f"selection={selection!r}: give a fastintrinsic.Selection")
    if isinstance(source, list | tuple) and len(source) == 1 and runs.is_path(source[0]):
        source = source[0]
    excluded = [Path(path) for path in ([exclude] if runs.is_path(exclude) else exclude or [])]
    files: tuple[str, ...] = ()
    if runs.is_path(source) and suffix_of(file := os.fsdecode(source)) == ".npy" and Path(file).is_file():
        source, files = runs.map_npy(file), (file,)
        check_sequence(source.shape, file)
    parts = _runs_of(source, excluded, thread_count(threads))
    files += tuple(part.file for part in parts if part.file)
    frames = functools.partial(_selected, parts, selection)
    if selection.by_time:
        _check_dated(parts, selection)
        chosen = list(frames())
        if not chosen:
            raise InputError(
                f"none of the {len(parts)} files was taken within those dates and hours: widen them"
            )
        return FrameSource(lambda: chosen, len(chosen), files=files)
    counts = [part.count for part in parts]
    indices = None if None in counts else range(sum(filter(None, counts)))[selection.frames]
    if isinstance(source, np.ndarray) and _is_array(source):
        view = real_array(source, "source")[selection.frames, *selection.window(*source.shape[1:3])]
        if not len(view):
            raise InputError(f"frames={selection.frames} starts past the last of {len(source)} frames")
        return FrameSource(frames, len(view), files=files, array=view, indices=indices)
    count = None if indices is None else len(indices)
    return FrameSource(frames, count, repeatable=not isinstance(source, Iterator), files=files)
