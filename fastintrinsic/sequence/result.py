"""The result of a decomposition."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.io.chunked import unlabelled
from fastintrinsic.io.picture import Picture
from fastintrinsic.io.runs import named_load
from fastintrinsic.io.selection import Selection
from fastintrinsic.io.sources import FrameRef, FrameSource, open_source
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.layers import divide_by_reflectance
from fastintrinsic.ops.transfer import Transfer, from_linear, to_linear
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import stream_map
from fastintrinsic.runtime.viewable import Viewable
from fastintrinsic.sequence import result_file
from fastintrinsic.sequence.alignment import Aligner, shift_frame
from fastintrinsic.sequence.decoding import conformed
from fastintrinsic.sequence.frame_format import FrameFormat
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.settings import Settings

_STRIP = 2**16  # Values to encode at a time, so that the temporaries are small.


class Frame(NamedTuple):
    """One frame with the reflectance's shape and the input's encoding, and its index and name in the source."""

    index: int  # type: ignore[assignment]
    name: str
    frame: np.ndarray


class Illumination(NamedTuple):
    """One frame's illumination, and the frame's index and name in the source."""

    index: int  # type: ignore[assignment]
    name: str
    illumination: np.ndarray


@dataclass(frozen=True, eq=False)
class Decomposition(Viewable):
    """A scene's reflectance, from which the illumination of any of its frames follows.

    Wherever a ``frame`` is asked for, it is an array encoded like the input, or the path of an image.
    """

    reflectance: np.ndarray = field(repr=False)
    """Linear, with the shape of one frame; 0 outside the mask."""
    confidence: np.ndarray = field(repr=False)
    """How far to trust each pixel, from 0 to 1, as ``(H, W)``."""
    transfer: Transfer
    """The transfer that the frames were read with."""
    floor: float | None
    """The floor that was used; None for the additive model."""
    dtype: np.dtype
    """The frames' dtype."""
    settings: Settings
    report: Report
    source: FrameSource | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """A result that is sent to another process leaves its source behind, as a saved one does."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"source": None}

    def image(self) -> np.ndarray:
        """The reflectance encoded like the input, ready to show or save."""
        return self.encode(self.reflectance)

    def encode(self, linear: np.ndarray, dtype: Any = None) -> np.ndarray:
        """Any linear image in the input's transfer, and in its dtype unless another is given."""
        encoded, rows = np.empty(linear.shape, dtype or self.dtype), max(1, _STRIP // linear[0].size)
        for start in range(0, len(linear), rows):
            encoded[start : start + rows] = from_linear(
                linear[start : start + rows], self.transfer, encoded.dtype
            )
        return encoded

    def illumination(self, frame: Any, *, threads: int | None = None) -> np.ndarray:
        """The linear illumination of any image from this camera, so that reflectance × illumination is that image.

        For the additive model it is the other layer, and they add. It is 0 outside the mask. If the sequence was
        aligned, so is the frame.
        """
        is_ready = type(frame) is np.ndarray and (frame.shape, frame.dtype) == (
            self.reflectance.shape,
            self.dtype,
        )
        if is_ready and not self.settings.align:
            return self._illuminate(frame, threads)
        name, load = named_load(frame)
        picture = load()
        if self.settings.selection and picture.data.shape[:2] != self.reflectance.shape[:2]:
            picture = self.settings.selection.cut(picture)
        return self._illuminate(self._prepare(picture, name or "frame", None), threads)

    def frames(self, source: Any = None, *, threads: int | None = None) -> Iterator[Frame]:
        """Every readable frame of the source, screened ones too, cropped and aligned as the reflectance is."""
        return map(Frame._make, self._map_frames(lambda frame: frame, source, threads))

    def illuminations(self, source: Any = None, *, threads: int | None = None) -> Iterator[Illumination]:
        """The `illumination` of each of `frames`, made as it is asked for.

        ``source`` is needed after `load` or a one-shot iterator, and may be other frames from the same camera.
        """
        return map(
            Illumination._make, self._map_frames(lambda frame: self._illuminate(frame, 1), source, threads)
        )

    def relight(self, reflectance: np.ndarray, frame: Any) -> np.ndarray:
        """An edited linear reflectance under a frame's light (Weiss's Figure 9), as a linear image."""
        light = self.illumination(frame)
        return (np.add if self.settings.model == "additive" else np.multiply)(
            self.linear_edit(reflectance), light, out=light
        )

    def linear_edit(self, reflectance: np.ndarray) -> np.ndarray:
        """An edited reflectance as linear values. Integers are taken for an edited `image`."""
        edited = real_array(reflectance, "the edited reflectance")
        if edited.shape != self.reflectance.shape:
            raise InputError(
                f"the edited reflectance has shape {edited.shape}: give it {self.reflectance.shape}"
            )
        return edited if edited.dtype.kind == "f" else to_linear(edited, self.transfer)

    def save(self, path: str | os.PathLike) -> None:
        """Write everything but the source to one file, atomically, for `load`."""
        result_file.write(path, self.__getstate__())

    @functools.cached_property
    def _aligner(self) -> Aligner:
        return Aligner(lambda _: np.atleast_3d(self.image()), 1, self.settings.mask)

    def _prepare(self, picture: Picture, name: str, shift: np.ndarray | None) -> np.ndarray:
        format_ = FrameFormat(self.reflectance.shape, self.dtype, self.transfer)
        if picture.transfer is None and picture.data.dtype.newbyteorder("=") == self.dtype:
            picture = Picture(picture.data, self.transfer)
        frame = conformed(picture, name, format_, self.settings)
        if frame.shape[2] > format_.channels:
            raise InputError(f"{name}: it is in colour, and the reflectance is grey: convert it to grey")
        if frame.shape[2] < format_.channels:
            frame = np.repeat(frame, format_.channels, axis=2)
        if shift is not None:
            frame = shift_frame(frame, tuple(shift))
        elif self.settings.align:
            frame = self._aligner.align(frame)[0]
        return frame.reshape(self.reflectance.shape)

    def _illuminate(self, frame: np.ndarray, threads: int | None) -> np.ndarray:
        if self.settings.model != "additive":
            return divide_by_reflectance(frame, self.transfer, self.reflectance, threads)
        layer = to_linear(frame, self.transfer)
        layer -= self.reflectance
        if self.settings.mask is not None:
            layer[~self.settings.mask] = 0
        return layer

    def _own_frames(self) -> Iterator[tuple[FrameRef, np.ndarray | None]]:
        """The frames that the report covers, each with the shift that it was given, if any."""
        if self.source is None:
            raise InputError(
                "this result was loaded or came from a one-shot iterator: pass its frames as source"
            )
        report = self.report
        frames = itertools.dropwhile(lambda frame: frame.index < report.indices[0], self.source)
        shifts = itertools.repeat(None, len(report.names)) if report.shifts is None else report.shifts
        return (
            (frame, None if shift is None or np.isnan(shift[0]) else shift)
            for shift, frame in zip(shifts, frames, strict=False)
        )

    def _map_frames(
        self, function: Callable, source: Any, threads: int | None
    ) -> Iterator[tuple[int, str, np.ndarray]]:
        if source is None:
            frames = self._own_frames()
        else:
            crop = self.settings.selection and Selection(crop=self.settings.selection.crop)
            frames = zip(
                open_source(unlabelled(source), selection=crop, threads=threads), itertools.repeat(None)
            )

        def attempt(item: tuple[FrameRef, np.ndarray | None]) -> tuple[int, str, np.ndarray] | InputError:
            reference, shift = item
            try:
                return (
                    reference.index,
                    reference.name,
                    function(self._prepare(reference.load(), reference.name, shift)),
                )
            except InputError as error:
                return error

        return _skipping_errors(stream_map(attempt, frames, threads), strict=self.settings.strict)


def _skipping_errors(outcomes: Iterator[Any], *, strict: bool) -> Iterator[Any]:
    """Leave out bad frames, as the decomposition did, unless every one is bad."""
    failure, succeeded = None, False
    for outcome in outcomes:
        if not isinstance(outcome, InputError):
            succeeded = True
            yield outcome
        elif strict:
            raise outcome
        else:
            failure = failure or outcome
        del outcome  # Before the next one is made.
    if failure and not succeeded:
        raise failure


def load(path: str | os.PathLike) -> Decomposition:
    """Read a result that `Decomposition.save` wrote. Nothing in the file is run or unpickled."""
    return Decomposition(**result_file.read(path))
