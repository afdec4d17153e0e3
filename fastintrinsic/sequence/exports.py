"""Whole sequences out: illumination, shadow-free, deflickered and relit frames, as images or as a video."""

import contextlib
import csv
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.io.images import write_image
from fastintrinsic.io.sources import FrameSource, open_source
from fastintrinsic.io.video_writer import WRITABLE_VIDEO_SUFFIXES, video_writer
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.runtime.threads import stream_map
from fastintrinsic.sequence.light_levels import deflickered, flicker_gains, shadow_free
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.tone import Tone, light_tone, scene_tone

IMAGE_FORMATS = ("png", "jpg", "exr")
LAYERS = ("illumination", "shadow_free", "deflickered")
_GAINS_FILE = "gains.csv"


class _Layer(NamedTuple):
    """A sequence to write: ``render(index, image)`` makes a linear image of each of the ``records``."""

    records: Iterable[tuple[int, str, np.ndarray]]
    render: Callable[[int, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Export:
    """What `export_frames` wrote.

    Attributes:
        path: The folder or the video.
        frames: How many frames.
        white: The linear value that the pictures show as white. EXR files hold the values themselves.
        gains: For deflickered frames, the `flicker_gains`.
    """

    path: Path
    frames: int
    white: float
    gains: dict[int, np.ndarray] | None = field(default=None, repr=False)


def _layer(result: Decomposition, layer: Any, source: Any, gains: Any, threads: int | None) -> _Layer:
    if not isinstance(layer, str):
        edited = result.linear_edit(layer)
        combine = np.add if result.settings.model == "additive" else np.multiply
        return _Layer(
            result.illuminations(source, threads=threads), lambda _, light: combine(edited, light, out=light)
        )
    if layer == "illumination":
        return _Layer(result.illuminations(source, threads=threads), lambda _, light: light)
    frames = result.frames(source, threads=threads)
    if layer == "shadow_free":
        return _Layer(frames, lambda _, frame: shadow_free(result, frame))
    return _Layer(frames, lambda index, frame: deflickered(result, frame, gains[index]))


def _picture(result: Decomposition, linear: np.ndarray, tone: Tone, format: str) -> np.ndarray:
    """The array to store in a file of this format."""
    if format == "exr":
        return linear
    is_deep = format == "png" and result.dtype == np.uint16
    return result.encode(tone.shown(linear) / tone.white) if is_deep else tone.codes(linear)


def _remove_others(folder: Path, format: str, indices: set[int]) -> None:
    for file in folder.glob(f"{'[0-9]' * 6}*.{format}"):
        if file.stem.isdecimal() and int(file.stem) not in indices:
            file.unlink()


def _refuse_overwriting(path: Path, sources: Iterable[FrameSource | None]) -> None:
    files = [Path(file) for source in sources if source for file in source.files]
    if path.exists() and any(
        path.samefile(place) for place in {*files, *(file.parent for file in files)} if place.exists()
    ):
        raise InputError(f"{path} is or holds the input frames: export to another place")


def export_frames(
    result: Decomposition,
    path: str | os.PathLike,
    layer: str | np.ndarray = "illumination",
    *,
    source: Any = None,
    format: str = "png",
    white: float | None = None,
    fps: float = 30,
    window: int | None = 15,
    replace: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Export:
    """Write one image for each of a result's frames, with one tone scale for them all.

    Args:
        result: From `decompose` or `load`.
        path: A video (.mp4, .mov, .mkv or .webm), or a folder for files named by each frame's index.
        layer: "illumination", "shadow_free", "deflickered", or an edited reflectance to relight.
        source: The frames, as for `Decomposition.illuminations`.
        format: For a folder: "png", "jpg", or "exr" for the linear values.
        white: The linear value to show as white, in place of one measured on the sequence.
        fps: For a video.
        window: For "deflickered", as in `flicker_gains`.
        replace: Afterwards, delete the folder's other numbered files of this format, left by a longer sequence.

    >>> import fastintrinsic as fi
    >>> result = fi.decompose(np.random.default_rng(0).uniform(0.2, 0.4, (3, 8, 8)), screen=False)
    >>> fi.export_frames(result, "light", format="exr").frames
    3
    """
    path, gains = Path(path), None
    is_video = path.suffix.lower() in WRITABLE_VIDEO_SUFFIXES
    if isinstance(layer, str) and layer not in LAYERS:
        raise InputError(f"layer={layer!r}: give {', '.join(LAYERS)}, or an edited reflectance")
    if format not in IMAGE_FORMATS:
        raise InputError(
            f"format={format!r}: give {', '.join(IMAGE_FORMATS)}; a video takes its path's suffix"
        )
    if path.suffix.lower() in (".png", ".jpg", ".exr", ".gif", ".avi"):
        raise InputError(f"{path}: give a folder, or a video ending in {', '.join(WRITABLE_VIDEO_SUFFIXES)}")
    if white is not None and not 0 < white < np.inf:
        raise InputError(f"white={white!r}: give a linear value above 0")
    name = layer if isinstance(layer, str) else "relit"
    given = None if source is None else open_source(source)
    tone = light_tone(result, white) if name == "illumination" else scene_tone(result)
    tone = tone._replace(white=white or tone.white)
    _refuse_overwriting(path, [result.source, given])
    if name == "deflickered":
        if given and not given.repeatable:
            raise InputError(
                "deflickering reads the frames twice: give a source that is no one-shot iterator"
            )
        gains = flicker_gains(result, source, window=window, threads=threads)
    records, render = _layer(result, layer, source, gains, threads)

    def make(record: tuple[int, str, np.ndarray]) -> tuple[int, np.ndarray]:
        index, _, image = record
        picture = _picture(result, render(index, image), tone, "video" if is_video else format)
        if not is_video:
            write_image(
                path / f"{index:06d}.{format}", picture, transfer=tone.transfer if format == "png" else None
            )
        return index, picture

    total, written = given.count if given else len(result.report.names), set()
    with (
        video_writer(path, fps=fps, threads=threads) if is_video else contextlib.nullcontext() as write,
        progress_bar(f"Writing {path.name}", total, "frames", progress) as advance,
        contextlib.closing(stream_map(make, records, threads)) as pictures,  # type: ignore[type-var]
    ):
        for index, picture in pictures:
            if write:
                write(picture)
            written.add(index)
            advance(1)
    if replace and not is_video:
        _remove_others(path, format, written)
    return Export(path, len(written), tone.white, gains)


def export_path(folder: Path, name: str, format: str) -> tuple[Path, str]:
    """The ``path`` and ``format`` for `export_frames` from a command's ``--format``, an image's or a video's."""
    return (folder / name, format) if format in IMAGE_FORMATS else (folder / f"{name}.{format}", "png")


@dataclass(frozen=True)
class ExportPlan:
    """The ``layers`` that a command writes into its output folder, in an image's or a video's ``format``."""

    layers: tuple[str, ...] = ()
    format: str = "png"
    fps: float = 30

    @property
    def names(self) -> list[str]:
        """The files and folders that `write` makes."""
        names = [export_path(Path(), layer, self.format)[0].name for layer in self.layers]
        return names + [_GAINS_FILE] * ("deflickered" in self.layers)

    def write(self, result: Decomposition, folder: Path, threads: int | None) -> list[Export]:
        """Export each layer under its own name, and the flicker's gains as a table."""
        exports = []
        for layer in self.layers:
            path, format = export_path(folder, layer, self.format)
            export = export_frames(
                result, path, layer, format=format, fps=self.fps, replace=True, threads=threads
            )
            exports.append(export)
            if export.gains:
                _write_gains(folder / _GAINS_FILE, export.gains)
        return exports


def _write_gains(path: Path, gains: dict[int, np.ndarray]) -> None:
    with atomic_path(path) as temporary, temporary.open("w", newline="") as file:
        table, channels = csv.writer(file), len(next(iter(gains.values())))
        table.writerow(["index", *(f"gain_{channel}" for channel in range(channels))])
        table.writerows([index, *gain.tolist()] for index, gain in gains.items())
