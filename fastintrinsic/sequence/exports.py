"""Whole sequences out: illumination, shadow-free, deflickered and relit frames, as images or as a video."""

import contextlib
import csv
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.io.images import write_image
from fastintrinsic.io.sources import FrameSource, open_source
from fastintrinsic.io.video_writer import WRITABLE_VIDEO_SUFFIXES, video_writer
from fastintrinsic.ops.display import display_codes
from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.runtime.threads import stream_map
from fastintrinsic.sequence import light_levels
from fastintrinsic.sequence.result import Decomposition

IMAGE_FORMATS = ("png", "jpg", "exr")
LAYERS = ("illumination", "shadow_free", "deflickered")


class _Layer(NamedTuple):
    """A sequence to write: ``render(index, image)`` makes a linear image of each of the ``records``."""

    records: Iterable[tuple[int, str, np.ndarray]]
    render: Callable[[int, np.ndarray], np.ndarray]
    white: float
    signed: bool = False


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
    gains: dict[int, np.ndarray] | None = None


def _layer(result: Decomposition, layer: Any, source: Any, gains: Any, threads: int | None) -> _Layer:
    white = light_levels.frame_white(result)
    if not isinstance(layer, str):
        edited, combine = (
            result.linear_edit(layer),
            np.add if result.settings.model == "additive" else np.multiply,
        )
        return _Layer(
            result.illuminations(source, threads=threads),
            lambda _, light: combine(edited, light, out=light),
            white,
        )
    if layer == "illumination":
        white, signed = light_levels.illumination_white(result), result.settings.model == "additive"
        return _Layer(result.illuminations(source, threads=threads), lambda _, light: light, white, signed)
    frames = result.frames(source, threads=threads)
    if layer == "shadow_free":
        return _Layer(frames, lambda _, frame: light_levels.shadow_free(result, frame), white)
    return _Layer(
        frames,
        lambda index, frame: light_levels.amplified(to_linear(frame, result.transfer), gains[index]),
        white,
    )


def _picture(result: Decomposition, layer: _Layer, linear: np.ndarray, format: str) -> np.ndarray:
    """The array to store. Pictures are encoded like the input, on the layer's one tone scale."""
    if format == "exr":
        return linear
    if layer.signed:
        linear = (linear + layer.white) / 2
    if format == "png" and result.dtype.itemsize > 1:
        return result.encode(linear / layer.white, np.uint16)
    pixels = np.atleast_3d(linear)
    return display_codes(pixels[..., : 3 if pixels.shape[2] >= 3 else 1], result.transfer, layer.white)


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
    given = None if source is None else open_source(source)
    _refuse_overwriting(path, [result.source, given])
    if isinstance(layer, str) and layer == "deflickered":
        if given and not given.repeatable:
            raise InputError(
                "deflickering reads the frames twice: give a source that is no one-shot iterator"
            )
        gains = light_levels.flicker_gains(result, source, window=window, threads=threads)
    chosen = _layer(result, layer, source, gains, threads)
    chosen = chosen._replace(white=white or chosen.white)

    def make(record: tuple[int, str, np.ndarray]) -> np.ndarray:
        index, _, image = record
        picture = _picture(result, chosen, chosen.render(index, image), "video" if is_video else format)
        if not is_video:
            write_image(
                path / f"{index:06d}.{format}", picture, transfer=result.transfer if format == "png" else None
            )
        return picture

    total, written = given.count if given else len(result.report.names), 0
    with (
        video_writer(path, fps=fps, threads=threads) if is_video else contextlib.nullcontext() as write,
        progress_bar(f"Writing {path.name}", total, "frames", progress) as advance,
        contextlib.closing(stream_map(make, chosen.records, threads)) as pictures,  # type: ignore[type-var]
    ):
        for picture in pictures:
            if write:
                write(picture)
            written += 1
            advance(1)
    return Export(path, written, chosen.white, gains)


def export_path(folder: Path, name: str, format: str) -> tuple[Path, str]:
    """The ``path`` and ``format`` for `export_frames` from a command's ``--format``, an image's or a video's."""
    return (folder / name, format) if format in IMAGE_FORMATS else (folder / f"{name}.{format}", "png")


def write_exports(
    result: Decomposition, folder: Path, layers: Sequence[str], format: str, **options: Any
) -> list[Export]:
    """Export each of ``layers`` under its own name in ``folder``, and the flicker's gains as ``gains.csv``."""
    exports = []
    for layer in layers:
        path, image_format = export_path(folder, layer, format)
        exports.append(export := export_frames(result, path, layer, format=image_format, **options))
        if export.gains:
            with atomic_path(folder / "gains.csv") as temporary, temporary.open("w", newline="") as file:
                channels = len(next(iter(export.gains.values())))
                table = csv.writer(file)
                table.writerow(["index", *(f"gain_{channel}" for channel in range(channels))])
                table.writerows([index, *gain.tolist()] for index, gain in export.gains.items())
    return exports
