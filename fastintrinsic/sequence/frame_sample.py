"""A bounded sample of an endless stream's frames.

Frames are held until the slots run out. Then all of them are screened, those that are left out make room,
and if that is not enough the rest are thinned by `fastintrinsic.sequence.balance`. Screening is repeated
each time, because a stream that starts at night shows what night is only when the day comes.
"""

from typing import NamedTuple

import numpy as np

from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.memory import format_size
from fastintrinsic.sequence import balance, screening
from fastintrinsic.sequence.balance import Target
from fastintrinsic.sequence.frame_format import FrameFormat
from fastintrinsic.sequence.settings import Settings

NAME_BYTES = 256
_FIXED_BYTES = 10_000  # The target, and the objects or the file around the arrays.
_FEWEST_FRAMES = 3
_FREED_SHARE = 12  # Thinning frees one slot in this many.
_DOUBTS = 0.25
_HISTORY_SHARE, _HISTORY_LIMITS = 25, (48, 1024)
_LEFT_OUT_SHARE, _LEFT_OUT_LIMITS = 100, (8, 1024)
_SHUFFLE = np.uint64(0x9E3779B97F4A7C15)  # Any large odd number.


def record_dtype(*, named: bool) -> np.dtype:
    """What is kept beside each frame.

    ``index`` is its place in this stream, and ``age`` that in the stream that took it before any merge.
    ``counted`` says that the target covers it.
    """
    fields = [("index", "<i8"), ("age", "<f4"), ("counted", "?"), ("verdict", "u1")]
    return np.dtype([*fields, ("summary", screening.SUMMARY), ("name", f"S{NAME_BYTES if named else 1}")])


class Review(NamedTuple):
    """The slots that pass screening, in time order, the others' records, and the facts as of now."""

    kept: np.ndarray
    rejected: np.ndarray
    history: np.ndarray
    target: Target


class FrameSample:
    """Frames in slots, in no order, and their records."""

    def __init__(self, format_: FrameFormat, settings: Settings, memory: int, record: np.dtype) -> None:
        self.format, self._settings, self._memory = format_, settings, memory
        self.held = self.seen = self.last_digest = 0
        self.target = balance.NO_FRAMES
        self.history = np.empty(0, screening.SUMMARY)
        """Summaries of a uniform sample of all frames, nights too, among which frames are judged."""
        self.left_out = np.empty(0, record)
        """The latest records that screening rejected."""
        self._most_history = int(np.clip(memory // _HISTORY_SHARE // self.history.itemsize, *_HISTORY_LIMITS))
        self._most_left_out = int(np.clip(memory // _LEFT_OUT_SHARE // record.itemsize, *_LEFT_OUT_LIMITS))
        self.capacity = self._capacity_for(format_)
        # One buffer for frames and records, so that grey frames can become colour in place.
        try:
            self._buffer = np.empty(memory - self._other_bytes, np.uint8)
        except MemoryError as error:
            raise InputError(
                f"memory={format_size(memory)} is more than this process can have: give less"
            ) from error

    @property
    def _other_bytes(self) -> int:
        lists = self._most_history * self.history.itemsize + self._most_left_out * self.left_out.itemsize
        return _FIXED_BYTES + lists + (0 if self._settings.mask is None else self._settings.mask.nbytes)

    def _capacity_for(self, format_: FrameFormat) -> int:
        slot = format_.nbytes + self.left_out.itemsize
        if (capacity := (self._memory - self._other_bytes) // slot) < _FEWEST_FRAMES:
            height, width = format_.shape[:2]
            needed = format_size(int(1.1 * (self._other_bytes + _FEWEST_FRAMES * slot)))
            raise InputError(
                f"memory={format_size(self._memory)} is too small for frames of {width}×{height}: "
                f"give at least {needed}, and {format_size(200 * slot)} for a good result"
            )
        return capacity

    @property
    def frames(self) -> np.ndarray:
        """The held frames, as ``(T, H, W, C)``."""
        shape = (self.held, *self.format.shape[:2], self.format.channels)
        return np.ndarray(shape, self.format.dtype, self._buffer)

    @property
    def records(self) -> np.ndarray:
        """Their records, which fill the buffer from its far end."""
        size = self.left_out.itemsize
        return np.ndarray(self.held, self.left_out.dtype, self._buffer, len(self._buffer) - size, (-size,))

    @property
    def nbytes(self) -> int:
        """An upper bound on the memory in use."""
        return self._other_bytes + self.held * (self.format.nbytes + self.left_out.itemsize)

    def put(self, frame: np.ndarray, record: tuple | np.void) -> None:
        """Copy an ``(H, W, C)`` frame in the sample's encoding into a slot."""
        if frame.shape[2] > self.format.channels:
            self._widen(self.format.widened(frame.shape[2]))
        if self.held == self.capacity:
            self._thin(self.capacity)
        self.held += 1
        self.frames[-1], self.records[-1] = frame, record

    def _widen(self, format_: FrameFormat) -> None:
        capacity = self._capacity_for(format_)
        if self.held > capacity:
            self._thin(capacity)
        grey = self.frames
        self.format, self.capacity = format_, capacity
        for slot in reversed(range(self.held)):
            self.frames[slot] = grey[slot]

    def arrange(self, slots: np.ndarray) -> None:
        """Move the frames of these slots to the front, in this order, and the others behind them."""
        frames, records = self.frames, self.records
        holds, place = list(range(self.held)), list(range(self.held))
        for front, wanted in enumerate(slots.tolist()):
            if (back := place[wanted]) != front:
                frames[front], frames[back] = frames[back], frames[front].copy()
                records[[front, back]] = records[[back, front]]
                holds[back] = holds[front]
                place[holds[back]] = back

    def _features(self, probes: balance.Probes, slots: np.ndarray) -> np.ndarray:
        return probes.features(self.frames, slots, self.records["age"][slots])

    def _probes(self) -> balance.Probes:
        return balance.Probes(self.frames.shape[1:], self._settings.mask)

    def _target_of(self, slots: np.ndarray) -> Target:
        if not len(slots):
            return balance.NO_FRAMES
        probes = self._probes()
        total = sum(self._features(probes, group).sum(axis=0, dtype=np.float64) for group in _groups(slots))
        return Target(len(slots), np.divide(total, len(slots)))

    def _history_with(self, *summaries: np.ndarray) -> np.ndarray:
        """The lowest shuffled digests are a uniform sample with no repeat, in any order of arrival."""
        joined = np.concatenate([self.history, *summaries])
        return joined[np.unique(joined["digest"] * _SHUFFLE, return_index=True)[1][: self._most_history]]

    def _verdicts(self, records: np.ndarray, history: np.ndarray) -> np.ndarray:
        if not self._settings.screen:
            return np.full(len(records), screening.KEPT)
        # Screening always keeps something. With the history behind them, that need not be one of these.
        verdicts = screening.screen(np.concatenate([records["summary"], history]), history)[: len(records)]
        # A frozen camera repeats a frame long after that frame has been thinned out.
        earlier = np.append(self.left_out["summary"]["digest"], np.uint64(self.last_digest))
        verdicts[np.isin(records["summary"]["digest"], earlier) & ~records["counted"]] = screening.REPEAT
        return verdicts

    def review(self, *other_summaries: np.ndarray, doubts: float = 0) -> Review:
        """Screen the held frames as of now. It changes nothing.

        Frames that passed before pass again unless more than the share ``doubts`` of them fail. Verdicts on
        borderline frames waver, and dropping each at its first failure would lose all of them in the end.
        """
        slots = np.argsort(self.records["index"])
        records = self.records[slots]
        history = self._history_with(records["summary"], *other_summaries)
        records["verdict"] = self._verdicts(records, history)
        passed, counted, target = records["verdict"] == screening.KEPT, records["counted"], self.target
        if (counted & ~passed).sum() <= doubts * counted.sum():
            passed |= counted
        else:
            # Each counted frame stood for an equal share of the stream, which is now rejected with it.
            before, after = self._target_of(slots[counted]), self._target_of(slots[counted & passed])
            target = Target(
                target.frames * after.frames / before.frames, target.mean + after.mean - before.mean
            )
        target = target.joined(self._target_of(slots[passed & ~counted]))
        return Review(slots[passed], records[~passed], history, target)

    def balanced(self, review: Review, capacity: int) -> np.ndarray:
        """As many of the kept slots as leave some of ``capacity`` free, in time order."""
        count, kept = capacity - max(1, capacity // _FREED_SHARE), review.kept
        if len(kept) <= count:
            return kept
        probes, groups, chosen = self._probes(), _groups(np.arange(len(kept))), np.zeros(len(kept), bool)
        for number, rows in enumerate(groups):
            share = len(range(number, count, len(groups)))
            chosen[rows] = balance.choose(self._features(probes, kept[rows]), review.target, share)
        return kept[chosen]

    def _keep(self, slots: np.ndarray, review: Review) -> None:
        self.last_digest = int(self.records["summary"]["digest"][self.records["index"].argmax()])
        self.history, self.target = review.history, review.target
        self._note_left_out(review.rejected)
        # Frames that are already in front stay where they are.
        front = np.arange(len(slots))
        front[~np.isin(front, slots)] = slots[slots >= len(slots)]
        self.arrange(front)
        self.held = len(slots)
        self.records["counted"] = True

    def _note_left_out(self, records: np.ndarray) -> None:
        self.left_out = np.concatenate([self.left_out, records])[-self._most_left_out :].copy()

    def _thin(self, capacity: int) -> None:
        review = self.review(doubts=_DOUBTS)
        self._keep(self.balanced(review, capacity), review)

    def absorb(self, other: "FrameSample") -> None:
        """Go on with another sample's stream."""
        if other.format.channels > self.format.channels:
            self._widen(self.format.widened(other.format.channels))
        slots, rejected = np.argsort(other.records["index"]), other.left_out[:0]
        whole = self.held + other.held == self.seen + other.seen <= self.capacity
        if not whole:
            # Both are judged among all frames, and every frame that comes over is already in the target.
            theirs = other.review(self.history, self.records["summary"])
            ours = self.review(theirs.history)
            self._keep(ours.kept, ours._replace(target=ours.target.joined(theirs.target)))
            slots, rejected = theirs.kept, np.concatenate([other.left_out, theirs.rejected])
        records, rejected = (each.astype(self.left_out.dtype) for each in (other.records[slots], rejected))
        records["counted"] = not whole
        records["index"] += self.seen
        rejected["index"] += self.seen
        self._note_left_out(rejected)
        for slot, record in zip(slots, records, strict=True):
            self.put(other.frames[slot], record)
        self.seen += other.seen


def _groups(items: np.ndarray) -> list[np.ndarray]:
    """Interleaved groups, each of which is spread over all of time."""
    count = -(-len(items) // balance.GROUP)
    return [items[start::count] for start in range(count)]
