"""The small facts that are kept of each frame as it goes by."""

from collections.abc import Sequence

import numpy as np

from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sequence import screening
from fastintrinsic.sequence.decoding import Batch
from fastintrinsic.sequence.record import PREVIEWS, Report, thinned


def preview(frame: np.ndarray) -> np.ndarray:
    """A small copy of a frame."""
    return thinned(frame).copy()


def preview_stride(count: int) -> int:
    """How far apart the previews of so many frames are. It doubles, so that earlier previews stay of use."""
    return 1 << ((count - 1) // PREVIEWS).bit_length()


class Survey:
    """Names, summaries and previews of the frames at positions from ``start`` on."""

    def __init__(self) -> None:
        self.start = 0
        self.indices: list[int] = []
        self.names: list[str] = []
        self.reasons: list[str] = []
        self.shifts: dict[int, tuple[float, float] | None] = {}
        """By position, for the frames that have been through alignment."""
        self._summaries, self._scales = bytearray(), bytearray()
        self.previews: dict[int, np.ndarray] = {}
        self._preview_stride = 1

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def end(self) -> int:
        """The position of the next frame."""
        return self.start + len(self)

    @property
    def summaries(self) -> np.ndarray:
        """What screening keeps of each frame."""
        return np.frombuffer(bytes(self._summaries), screening.SUMMARY)

    @property
    def scales(self) -> np.ndarray:
        """What the default floor of floating-point frames follows."""
        return np.frombuffer(bytes(self._scales), np.float64)

    def add(self, batch: Batch) -> None:
        """Take note of the next frames."""
        stride = preview_stride(len(self) + len(batch))
        if stride > self._preview_stride:
            self._preview_stride = stride
            self.previews = {at: small for at, small in self.previews.items() if at % stride == 0}
        for row in range(-self.end % self._preview_stride, len(batch), self._preview_stride):
            if not batch.reasons[row]:
                self.previews[self.end + row] = preview(batch.frames[row])
        self.note(batch.indices, batch.names, batch.reasons, batch.summaries, batch.scales)

    def note(
        self,
        indices: Sequence[int],
        names: Sequence[str],
        reasons: Sequence[str],
        summaries: np.ndarray,
        scales: np.ndarray,
    ) -> None:
        """`add`, for frames that are elsewhere."""
        self.indices += indices
        self.names += names
        self.reasons += reasons
        self._summaries += summaries.tobytes()
        self._scales += scales.astype(np.float64).tobytes()

    def forget(self, before: int) -> None:
        """Drop the frames before a position."""
        count, self.start = before - self.start, before
        del self.indices[:count], self.names[:count], self.reasons[:count]
        del self._summaries[: count * screening.SUMMARY.itemsize], self._scales[: count * 8]
        self.shifts = {at: shift for at, shift in self.shifts.items() if at >= self.start}
        self.previews = {at: small for at, small in self.previews.items() if at >= self.start}

    def check(self) -> None:
        """Refuse a sequence in which most frames are bad: it is more likely the wrong input than a damaged one."""
        bad = len(self) - self.reasons.count("")
        if 2 * bad > len(self):
            name, reason = next(pair for pair in zip(self.names, self.reasons, strict=True) if pair[1])
            raise InputError(
                f"{bad} of {len(self)} frames cannot be used, starting with {name} ({reason}): "
                "give only the frames that belong together"
            )

    def report(self, *, screen: bool) -> Report:
        """Judge the frames against each other."""
        reasons, summaries = list(self.reasons), self.summaries
        readable = np.array([not reason for reason in reasons])
        if screen:
            for row, verdict in zip(
                np.flatnonzero(readable), screening.screen(summaries[readable]), strict=True
            ):
                reasons[row] = screening.REASONS[verdict]
        brightness = np.where(readable, summaries["level"], np.nan)
        previews = {at - self.start: small for at, small in self.previews.items()}
        return Report(list(self.names), np.array(self.indices), reasons, brightness, previews=previews)
