"""Decomposing files into an output folder, without reading outputs as frames or writing over inputs."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fastintrinsic.io.sources import FrameSource, open_source
from fastintrinsic.io.video_writer import WRITABLE_VIDEO_SUFFIXES
from fastintrinsic.ops.arrays import working_dtype
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.memory import release_freed_memory
from fastintrinsic.sequence.decompose import decompose_with
from fastintrinsic.sequence.exports import IMAGE_FORMATS, LAYERS, Export, ExportPlan
from fastintrinsic.sequence.frame_format import FrameFormat
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.settings import split_options
from fastintrinsic.sequence.windows import decompose_windows
from fastintrinsic.workflows.outputs import FILES, holds_outputs, write_outputs

_WINDOW_PREFIX = "window_"
_EXPORT_IMAGES = 5  # The linear images that an export has in the making; fewer from 8 bits to 8 bits.
_ENCODER_BYTES = 80  # For each pixel of an exported video.


class Written(NamedTuple):
    """A result, and where it went."""

    result: Decomposition
    folder: Path
    exports: list[Export]


@dataclass(frozen=True)
class FolderJob:
    """``sources`` are paths and globs, and ``options`` the arguments of `decompose`."""

    sources: Sequence[str]
    folder: Path
    options: dict[str, Any]
    exports: ExportPlan
    window: int | None = None
    step: int | None = None

    @property
    def outputs(self) -> list[Path]:
        """The files and folders that a run without windows writes."""
        return [self.folder / name for name in (*FILES, *self.exports.names)]

    def _earlier_outputs(self) -> list[Path]:
        windows = [each for each in self.folder.glob(f"{_WINDOW_PREFIX}*") if holds_outputs(each)]
        if not holds_outputs(self.folder):
            return windows
        formats = "png", *(suffix[1:] for suffix in WRITABLE_VIDEO_SUFFIXES)
        exports = [name for format in formats for name in ExportPlan(LAYERS, format).names]
        return [*windows, *(self.folder / name for name in (*FILES, *exports))]

    def _refuse_overwriting(self, inputs: Sequence[str | os.PathLike]) -> None:
        folder, written = self.folder.resolve(), {path.name for path in self.outputs}
        parents = {parent: Path(parent).resolve() for parent in {os.path.split(file)[0] for file in inputs}}
        for file in inputs:
            parent, name = os.path.split(file)
            path = Path(file).resolve() if Path(file).is_symlink() else parents[parent] / name
            top = path.parts[len(folder.parts)] if path.is_relative_to(folder) else ""
            if top in written or (self.window and top.startswith(_WINDOW_PREFIX)):
                raise InputError(
                    f"{file} is an input, and would be overwritten: choose another output folder"
                )

    def open(self) -> FrameSource:
        """The frames. Earlier outputs are not among them, even if the shell's own glob has named them."""
        mask = [self.options["mask"]] if self.options.get("mask") else []
        excluded = [self.folder, *self._earlier_outputs(), *mask]
        real = {Path(path).resolve() for path in excluded}
        names = {path.name for path in real}
        sources = [
            each for each in self.sources if Path(each).name not in names or Path(each).resolve() not in real
        ]
        source = open_source(
            sources or list(self.sources),
            selection=self.options.get("selection"),
            exclude=excluded,
            threads=self.options.get("threads"),
        )
        self._refuse_overwriting([*source.files, *mask])
        return source

    def run(self, source: FrameSource) -> Iterator[Written]:
        """Decompose the `open` frames, and yield each result once it is written."""
        if self.step is not None and self.window is None:
            raise InputError(f"--step {self.step} needs --window")
        existing = next(each for each in (self.folder, *self.folder.absolute().parents) if each.exists())
        try:
            tempfile.TemporaryFile(dir=existing).close()  # Before hours of work, not after.
        except OSError as error:
            raise InputError(f"{existing}: {error.strerror}; choose another output folder") from None
        options = self.options | {"export_bytes": self._export_bytes if self.exports.layers else None}
        if self.window is None:
            yield self._write(decompose_with(source, *split_options(options)), self.folder)
            return
        for result in decompose_windows(source, size=self.window, step=self.step, **options):
            first, last = result.report.indices[[0, -1]]
            yield self._write(result, self.folder / f"{_WINDOW_PREFIX}{first:06d}-{last:06d}")

    def _export_bytes(self, frames: FrameFormat) -> int:
        """What the exports need on one thread."""
        images = 3.25 if frames.dtype.itemsize == 1 and self.exports.format != "exr" else _EXPORT_IMAGES
        encoder = _ENCODER_BYTES * (self.exports.format not in IMAGE_FORMATS)
        return int(
            frames.pixels * (images * frames.channels * working_dtype(frames.dtype).itemsize + encoder)
        )

    def _write(self, result: Decomposition, folder: Path) -> Written:
        release_freed_memory()
        write_outputs(result, folder)
        release_freed_memory()
        _, resources = split_options(self.options)
        # Several threads also have frames waiting for them. Between windows, stored frames hold the rest.
        each = self._export_bytes(FrameFormat(result.reflectance.shape, result.dtype, result.transfer))
        fitting = 1 if self.window else resources.memory // each - 3
        threads = min(max(fitting, 1), resources.threads)
        return Written(result, folder, self.exports.write(result, folder, threads))
