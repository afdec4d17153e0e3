"""The size and encoding that a sequence's frames share, and what becomes of frames that differ."""

import collections
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastintrinsic.io.picture import Picture
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.transfer import Transfer, from_linear, resolve_transfer, to_linear
from fastintrinsic.runtime.errors import InputError

MAX_CHANNELS = 64
_VOTES_TO_WIN, _MOST_VOTES = 3, 7
_STRIP = 2**17  # Values to convert at a time, so that the temporaries are small.


def frame_pixels(data: np.ndarray) -> np.ndarray:
    """Check that an array is one image, and view it as ``(H, W, C)``."""
    data = real_array(data, "the frame")
    if data.ndim not in (2, 3) or not data.size or (data.ndim == 3 and data.shape[2] > MAX_CHANNELS):
        raise InputError(
            f"a frame has shape {data.shape}: give (H, W), or (H, W, C) with the channels last, {MAX_CHANNELS} at most"
        )
    return data if data.ndim == 3 else data[..., None]


@dataclass(frozen=True)
class FrameFormat:
    """The shape (``(H, W)`` or ``(H, W, C)``), dtype and transfer of a sequence's frames."""

    shape: tuple[int, ...]
    dtype: np.dtype
    transfer: Transfer
    uncropped: tuple[int, ...] | None = None

    @classmethod
    def of(cls, picture: Picture, transfer: Transfer) -> "FrameFormat":
        """The format of one frame, under a ``transfer`` option."""
        dtype = frame_pixels(picture.data).dtype.newbyteorder("=")
        return cls(
            picture.data.shape, dtype, resolve_transfer(transfer, dtype, picture.transfer), picture.uncropped
        )

    @property
    def channels(self) -> int:
        """1 for grey frames."""
        return self.shape[2] if len(self.shape) == 3 else 1

    @property
    def pixels(self) -> int:
        """The height times the width."""
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> int:
        """The size of one frame."""
        return self.pixels * self.channels * self.dtype.itemsize

    def widened(self, channels: int) -> "FrameFormat":
        """The format once a frame with this many channels has joined: grey frames then count as colour."""
        return (
            self
            if channels <= self.channels
            else dataclasses.replace(self, shape=(*self.shape[:2], channels))
        )

    def is_unlike(self, other: "FrameFormat") -> bool:
        """Whether the depth and the transfer both differ: without a tag, the transfer was only a guess."""
        return other.dtype != self.dtype and other.transfer != self.transfer

    def doubt_about(self, other: "FrameFormat") -> str:
        """Why untagged frames that are `is_unlike` these cannot be used, and the remedy."""
        return (
            f"{other.dtype} (read as {other.transfer}) among {self.dtype} frames (read as {self.transfer}): "
            "give them one depth, or decompose with the transfer option set to the encoding that they share"
        )

    def conform(self, picture: Picture, transfer: Transfer) -> np.ndarray:
        """A frame as ``(H, W, C)`` in this dtype and transfer, or an `InputError` that says how it differs.

        A grey frame keeps its one channel, and a colour frame among grey ones keeps its three.
        """
        frame, own = frame_pixels(picture.data), FrameFormat.of(picture, transfer)
        size, wanted = own.uncropped or own.shape[:2], self.uncropped or self.shape[:2]
        if own.shape[:2] != self.shape[:2] or (own.uncropped and self.uncropped and size != wanted):
            raise InputError(
                f"its size is {size[1]}×{size[0]}, while the sequence's is {wanted[1]}×{wanted[0]}"
            )
        if own.channels in (2, 4) and self.channels in (1, 3):
            frame = frame[..., :-1]  # Alpha.
        if frame.shape[2] not in (1, self.channels) and (frame.shape[2], self.channels) != (3, 1):
            raise InputError(f"it has {own.channels} channels, while the sequence has {self.channels}")
        if (own.dtype, own.transfer) == (self.dtype, self.transfer):
            return frame.astype(self.dtype, copy=False)
        if picture.transfer is None and self.is_unlike(own):
            raise InputError(f"it is {self.doubt_about(own)}")
        return self._converted(frame, own.transfer)

    def _converted(self, frame: np.ndarray, transfer: Transfer) -> np.ndarray:
        converted, rows = np.empty(frame.shape, self.dtype), max(1, _STRIP // frame[0].size)
        for start in range(0, len(frame), rows):
            linear = to_linear(frame[start : start + rows], transfer)
            if self.dtype.kind != "f" and not np.all(linear <= 1):
                raise InputError(
                    f"it is {frame.dtype} with values that do not fit the sequence's {self.dtype}"
                )
            converted[start : start + rows] = from_linear(linear, self.transfer, self.dtype)
        return converted


def elect_format(formats: Sequence[FrameFormat], *, final: bool) -> FrameFormat | None:
    """The format of most of a sequence's first frames, or None if it takes more of them to tell.

    A vote keeps an odd first frame from deciding for the rest. ``final``: no more frames will come.
    """
    votes = collections.Counter(dataclasses.replace(each, shape=each.shape[:2]) for each in formats)
    for winner, count in votes.most_common(1):
        if final or count >= _VOTES_TO_WIN or len(formats) >= _MOST_VOTES:
            shapes = [each.shape for each in formats if each.shape[:2] == winner.shape]
            rgb = (*winner.shape, 3)
            return dataclasses.replace(winner, shape=rgb if rgb in shapes else max(shapes, key=shapes.count))
    return None
