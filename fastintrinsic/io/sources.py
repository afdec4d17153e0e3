"""Every kind of input as one kind of sequence."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastintrinsic.io.images import Picture, read_picture


@dataclass(frozen=True)
class FrameRef:
    """One frame of a source. ``load`` may run on any thread, and raises `InputError` for a bad frame."""

    index: int
    name: str
    load: Callable[[], Picture]


@dataclass(frozen=True)
class FrameSource:
    """Frames in order. ``array`` is all of them, when they are one array."""

    frames: Callable[[], Iterable[FrameRef]]
    count: int | None
    repeatable: bool = True
    array: np.ndarray | None = None

    def __iter__(self) -> Iterator[FrameRef]:
        return iter(self.frames())


def _reference(index: int, item: Any) -> FrameRef:
    if isinstance(item, str | os.PathLike):
        return FrameRef(index, os.fspath(item), functools.partial(read_picture, item))
    return FrameRef(index, f"frame {index}", functools.partial(Picture, np.asarray(item)))


def open_source(source: Any, *, selection: Any = None, exclude: Any = None) -> FrameSource:
    """Open an array, a folder or an iterable."""
    if isinstance(source, FrameSource):
        return source
    if isinstance(source, str | os.PathLike):
        suffixes = (".jpg", ".png", ".pgm")
        source = sorted(path for path in Path(source).iterdir() if path.suffix in suffixes)
    sized = hasattr(source, "__len__")
    return FrameSource(
        lambda: (_reference(index, item) for index, item in enumerate(source)),
        len(source) if sized else None,
        sized,
        source if isinstance(source, np.ndarray) else None,
    )
