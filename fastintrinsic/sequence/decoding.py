"""Decoding and summarising a source's frames on all cores, in order, in batches that hide Python's overhead."""

import collections
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastintrinsic.io.mapped import in_memory
from fastintrinsic.io.picture import Picture
from fastintrinsic.io.sources import FrameRef, FrameSource
from fastintrinsic.ops.domain import frame_scales
from fastintrinsic.ops.transfer import full_scale
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import stream_map
from fastintrinsic.sequence import screening
from fastintrinsic.sequence.frame_format import FrameFormat, elect_format
from fastintrinsic.sequence.settings import Settings

_BATCH_BYTES = 2**18
_MOST_IN_DOUBT = 0.1  # Up to this share, frames of another depth are taken for strays.
LOOKAHEAD = 2  # Batches that wait for a core, so that none idles while the caller stores a frame.


def batch_length(format_: FrameFormat) -> int:
    """How many frames are handled together."""
    return max(1, min(_BATCH_BYTES // format_.nbytes, 1024))


@dataclass(frozen=True)
class Batch:
    """Consecutive frames, with one entry for each in every field. An unreadable frame has a reason, and is black."""

    frames: np.ndarray
    indices: Sequence[int]
    names: Sequence[str]
    reasons: Sequence[str]
    summaries: np.ndarray
    scales: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, part: slice) -> "Batch":
        return Batch(*(getattr(self, field.name)[part] for field in dataclasses.fields(self)))


def summarize(frames: np.ndarray, format_: FrameFormat, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """What screening and the default floor need to know of each of ``(T, H, W, C)`` frames."""
    needs_scales = format_.dtype.kind == "f" and settings.floor is None
    scales = frame_scales(frames, format_.transfer) if needs_scales else np.zeros(len(frames))
    return screening.summarize(frames, format_.transfer, settings.mask), scales


def conformed(picture: Picture, name: str, format_: FrameFormat, settings: Settings) -> np.ndarray:
    """A frame as ``(H, W, C)`` in memory and in the sequence's format, or an `InputError` that names it."""
    try:
        return in_memory(format_.conform(picture, settings.transfer))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def check_settings(settings: Settings, format_: FrameFormat) -> None:
    """Refuse a mask or a floor that does not fit the frames."""
    if format_.dtype.kind != "f" and settings.model != "additive" and (settings.floor or 0) >= 1:
        raise InputError(
            f"floor={settings.floor:g} is above every pixel, since {format_.dtype} frames are scaled to 0..1: "
            f"divide it by {full_scale(format_.dtype):g}"
        )
    if settings.mask is not None and settings.mask.shape != format_.shape[:2]:
        raise InputError(
            f"mask has shape {settings.mask.shape}: give it the frames' shape, {format_.shape[:2]}"
        )


def _reason(reference: FrameRef, error: InputError) -> str:
    """The message without the frame's name, which stands beside it in the report."""
    before, separator, after = str(error).partition(f"{reference.name}: ")
    return after if separator else before


def _replay(outcome: Picture | InputError) -> Picture:
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


class Decoder:
    """One pass over a source. It decodes the first few frames at once, to learn their ``format``."""

    def __init__(self, source: FrameSource, settings: Settings, format_: FrameFormat | None = None) -> None:
        self.source, self.settings = source, settings
        self.misfits: list[FrameFormat] = []
        """The format of each frame that was left out for having it."""
        self._references, self._opening = iter(source), collections.deque[FrameRef]()
        if format_ is None and source.array is not None:
            format_ = FrameFormat.of(Picture(source.array[0]), settings.transfer)
        self.format = format_ or self._elect_format()
        check_settings(settings, self.format)

    def check_depths(self, count: int) -> None:
        """Refuse to leave out more than a few of ``count`` frames only because their encoding is in doubt."""
        ours = self.format
        doubtful = [
            each for each in self.misfits if each.shape[:2] == ours.shape[:2] and ours.is_unlike(each)
        ]
        if len(doubtful) > _MOST_IN_DOUBT * count:
            raise InputError(f"{len(doubtful)} of {count} frames are {ours.doubt_about(doubtful[0])}")

    def _elect_format(self) -> FrameFormat:
        formats: list[FrameFormat] = []
        failure = ""
        for reference in self._references:
            outcome: Any
            try:
                outcome = reference.load()
                formats.append(FrameFormat.of(outcome, self.settings.transfer))
            except InputError as error:
                if self.settings.strict:
                    raise
                outcome = error.with_traceback(None)
                failure = failure or f"{reference.name}: {_reason(reference, error)}"
            self._opening.append(reference._replace(load=functools.partial(_replay, outcome)))
            if elect_format(formats, final=False):
                break
        if winner := elect_format(formats, final=True):
            return winner
        raise InputError(
            f"no frame can be read, starting with {failure}" if failure else "the source has no frames"
        )

    def batches(self, threads: int, length: int | None = None) -> Iterator[Batch]:
        """Every frame of the source, ``length`` or a `batch_length` at a time. An array's frames are views."""
        length, array = length or batch_length(self.format), self.source.array
        if array is not None:
            starts = range(0, len(array), length)
            return stream_map(
                lambda start: self._slice(slice(start, start + length)), starts, min(threads, len(starts))
            )
        opening = (self._opening.popleft() for _ in range(len(self._opening)))
        references = itertools.chain(opening, self._references)
        groups = iter(lambda: list(itertools.islice(references, length)), [])
        return stream_map(self._decode, groups, threads, ahead=LOOKAHEAD + 1)

    def _slice(self, part: slice) -> Batch:
        assert self.source.array is not None and self.source.indices is not None
        frames = in_memory(self.source.array[part]).astype(self.format.dtype, copy=False)
        frames = frames if frames.ndim == 4 else frames[..., None]
        indices = self.source.indices[part]
        names = [f"frame {index}" for index in indices]
        return Batch(
            frames, indices, names, [""] * len(frames), *summarize(frames, self.format, self.settings)
        )

    def _decode(self, references: list[FrameRef]) -> Batch:
        frames, reasons = zip(*map(self._try_frame, references), strict=True)
        stacked = frames[0][None] if len(frames) == 1 else np.stack(np.broadcast_arrays(*frames))
        indices, names = [each.index for each in references], [each.name for each in references]
        return Batch(stacked, indices, names, reasons, *summarize(stacked, self.format, self.settings))

    def _try_frame(self, reference: FrameRef) -> tuple[np.ndarray, str]:
        picture = None
        try:
            picture = reference.load()
            return conformed(picture, reference.name, self.format, self.settings), ""
        except InputError as error:
            if self.settings.strict:
                raise
            if picture is not None:
                with contextlib.suppress(InputError):
                    self.misfits.append(FrameFormat.of(picture, self.settings.transfer))
            return np.zeros((*self.format.shape[:2], 1), self.format.dtype), _reason(reference, error)
