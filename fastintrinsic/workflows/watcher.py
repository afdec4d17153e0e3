"""Keeping an output folder up to date with a growing folder or a live stream."""

import contextlib
import copy
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fastintrinsic.io.arrivals import Arrival
from fastintrinsic.io.growing_folder import GrowingFolder
from fastintrinsic.io.selection import Selection
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sequence.accumulator import Accumulator, with_skipped
from fastintrinsic.sequence.record import Report
from fastintrinsic.workflows.outputs import summary, write_outputs

CHECKPOINT = "checkpoint.npz"
_FIRST_REFRESH_SECONDS = 1.0
_READING_PER_REFRESH = 4  # Refreshing takes at most a fifth of the time, however short ``every`` is.
_CHECKPOINT_BYTES_PER_SECOND = 2 * 2**20  # On average, so that months of watching do not wear out a disk.
_REMEMBERED_PROBLEMS = 1000
_QUORUM = 3  # Until this many frames agree, their size may be that of a placeholder picture.


class Feed(Protocol):
    """A source that is followed. Its ``place`` is JSON, and covers just the frames yielded so far."""

    label: str
    identity: str
    place: dict[str, Any]

    def follow(self, stop: threading.Event, *, once: bool) -> Iterator[Arrival | None]:
        """Yield frames and problems as they come, and ``None`` whenever there is nothing to give."""


def open_feed(source: str, output: Path, selection: Selection, threads: int, mask: Path | None) -> Feed:
    """A folder, or else something for PyAV. No message repeats ``source``, which may hold a password."""
    if "://" not in source and not (source and Path(source).exists()):
        raise InputError("the source does not exist: give a folder, or an address such as rtsp://camera/live")
    if "://" not in source and Path(source).is_dir():
        if Path(source).resolve() == output.resolve():
            raise InputError(f"{output} is the folder that is watched: choose another output folder")
        return GrowingFolder(Path(source), selection, threads, mask)
    if selection.by_time:
        raise InputError("--dates and --hours choose among a folder's files: leave them out for a stream")
    from fastintrinsic.io.live_stream import LiveStream

    return LiveStream(source if "://" in source else str(Path(source).resolve()))


class Watcher:
    """Feeds an empty accumulator, or the one in the folder's checkpoint, and writes its results.

    The checkpoint holds the frames and the feed's place in one file, so they never disagree.
    """

    def __init__(self, feed: Feed, accumulator: Accumulator, folder: Path) -> None:
        self._feed, self._folder = feed, folder
        self._empty, self._accumulator = copy.copy(accumulator), accumulator
        self._problems: dict[str, tuple[int, str]] = {}
        """The index and the reason of the latest frames that could not be used, by name."""
        self._founders: list[Arrival] = []
        self._misfits: list[Arrival] = []
        self._unwritten = self._unsaved = False
        self._next_checkpoint = 0.0
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / CHECKPOINT).exists():
            self._resume(folder / CHECKPOINT)

    def _resume(self, path: Path) -> None:
        saved = Accumulator.load(path)
        try:
            if saved.notes.get("source") != self._feed.identity:
                raise InputError(f"it follows {saved.notes.get('source')}, not {self._feed.identity}")
            saved.check_same_settings(self._empty)
        except InputError as error:
            raise InputError(f"cannot resume from {path} ({error}); delete it to start again") from error
        saved.threads, self._accumulator, self._unwritten = self._empty.threads, saved, True
        self._feed.place, self._problems = saved.notes["place"], saved.notes["problems"]

    def _skip(self, name: str, reason: str) -> str:
        self._problems[name] = (self._accumulator.frames_seen, reason)
        if len(self._problems) > _REMEMBERED_PROBLEMS:
            del self._problems[next(iter(self._problems))]
        return f"skipped {name}: {reason}"

    def _take(self, arrival: Arrival) -> Iterator[str]:
        if not arrival.is_frame:
            yield f"{arrival.name}: {arrival.problem}"
            return
        self._unwritten = self._unsaved = True
        if arrival.picture is None:
            yield self._skip(arrival.name, arrival.problem)
            return
        undecided = self._accumulator.frames_seen < _QUORUM
        try:
            self._accumulator.add(arrival.picture, name=arrival.name)
        except InputError as error:
            yield self._skip(arrival.name, Arrival.failed(arrival.name, error).problem)
            if undecided:
                yield from self._reconsider(arrival, error)
        else:
            self._problems.pop(arrival.name, None)
            self._founders, self._misfits = (
                ([*self._founders, arrival], self._misfits) if undecided else ([], [])
            )

    def _reconsider(self, misfit: Arrival, error: InputError) -> Iterator[str]:
        """Start again when the frames that do not fit outvote the first few."""
        self._misfits.append(misfit)
        if len(self._misfits) < _QUORUM:
            return
        if not self._accumulator.frames_seen:
            raise error  # No frame fits the memory, the mask or the crop.
        outvoted, misfits = self._founders, self._misfits
        self._accumulator, self._founders, self._misfits = copy.copy(self._empty), [], []
        yield "starting again, because the first frames are unlike those after them"
        yield from (self._skip(each.name, "it is unlike the frames after it") for each in outvoted)
        for each in misfits:
            yield from self._take(each)

    def _refresh(self, *, last: bool) -> Iterator[str]:
        accumulator, now = self._accumulator, time.monotonic()
        if not accumulator.frames_seen:
            return
        if self._unsaved and (last or now >= self._next_checkpoint):
            accumulator.notes = {
                "source": self._feed.identity,
                "place": self._feed.place,
                "problems": self._problems,
            }
            accumulator.save(self._folder / CHECKPOINT)
            size = (self._folder / CHECKPOINT).stat().st_size
            self._unsaved, self._next_checkpoint = False, now + size / _CHECKPOINT_BYTES_PER_SECOND
        if self._unwritten:
            problems = self._problems.values()
            indices, reasons = np.array([each[0] for each in problems], int), [each[1] for each in problems]
            skipped = Report(list(self._problems), indices, reasons, np.full(len(reasons), np.nan))
            result = with_skipped(accumulator.result(), skipped)
            write_outputs(result, self._folder)
            self._unwritten = False
            yield summary(result) if last else summary(result).partition("\n")[0]

    def run(self, stop: threading.Event, *, every: float, once: bool) -> Iterator[str]:
        """Follow the feed until ``stop``, or with ``once`` until it has no more, and yield lines for a log."""
        if seen := self._accumulator.frames_seen:
            yield f"resuming after {seen} frames"
        due = time.monotonic() + (every if once else min(every, _FIRST_REFRESH_SECONDS))
        with contextlib.closing(self._feed.follow(stop, once=once)) as arrivals:  # type: ignore[type-var]
            for arrival in arrivals:
                if arrival:
                    yield from self._take(arrival)
                if stop.is_set():
                    break
                pending = self._accumulator.frames_seen and (self._unwritten or self._unsaved)
                if pending and (started := time.monotonic()) >= due:
                    yield from self._refresh(last=False)
                    due = started + max(every, (1 + _READING_PER_REFRESH) * (time.monotonic() - started))
        if once and not self._accumulator.frames_seen:
            raise InputError(f"{self._feed.label} gave no frame that can be used")
        yield from self._refresh(last=True)
