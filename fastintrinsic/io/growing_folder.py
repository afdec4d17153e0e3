"""Following a folder that a camera keeps adding to."""

import os
import threading
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from fastintrinsic.io.arrivals import Arrival, receive
from fastintrinsic.io.images import IMAGE_SUFFIXES
from fastintrinsic.io.listing import natural_key, suffix_of, visible_files
from fastintrinsic.io.runs import named_load
from fastintrinsic.io.selection import Selection
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import stream_map

_POLL_SECONDS = 0.5
_IDLE_PER_LISTING = 10  # A huge folder is listed less often.
# A half-written JPEG or PNG fails to decode. Other files must also have been left alone for a while, since
# one that was sized before it was filled looks whole.
_SHOWS_ITS_END = (".jpg", ".jpeg", ".png")
_SETTLE_SECONDS = 1.0

Stamp = list[int]
"""A file's size and the time of its last change."""


def _stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


class GrowingFolder:
    """Gives each picture once, however its file is touched, renamed or finished later.

    A file that is overwritten with another picture is a new frame. One that cannot be read is tried again
    whenever it changes.
    """

    def __init__(self, folder: Path, selection: Selection, threads: int, ignored: Path | None = None) -> None:
        self.label = str(folder)
        self.identity = str(folder.resolve())
        self.place: dict[str, Any] = {}
        """What a checkpoint stores: the stamp and digest of each file that has been given, by name."""
        self._folder, self._selection, self._threads = folder, selection, threads
        self._ignored = ignored.name if ignored and ignored.resolve().parent == folder.resolve() else None
        self._tried: dict[str, Stamp] = {}

    def _listing(self) -> dict[str, Stamp]:
        files = (file for file in visible_files(self._folder) if suffix_of(file) in IMAGE_SUFFIXES)
        stamps = {file.rpartition(os.sep)[2]: _stamp(file) for file in files}
        return {name: stamp for name, stamp in stamps.items() if stamp and name != self._ignored}

    def _read(self, name: str) -> Arrival | None:
        """The file's picture or problem, or nothing if its time is not among those wanted."""
        path = str(self._folder / name)
        try:
            if self._selection.by_time and not self._selection.includes_time_of(path):
                return None
        except InputError as error:
            return Arrival.failed(path, error)
        return receive(path, named_load(path)[1])

    def _pass(self, stamps: dict[str, Stamp]) -> Generator[Arrival | None, None, bool]:
        """Yield the new frames of one listing, and return whether some files are still being written."""
        self._tried = {name: stamp for name, stamp in self._tried.items() if name in stamps}
        changed = [
            name
            for name, stamp in stamps.items()
            if stamp != self._tried.get(name) and [stamp] != self.place.get(name, [])[:1]
        ]
        changed.sort(key=natural_key)
        vanished = self.place.keys() - stamps.keys()
        vanished_digests, unfinished, now = {self.place[name][1] for name in vanished}, False, time.time()
        for name, arrival in zip(changed, stream_map(self._read, changed, self._threads), strict=True):
            whole = arrival and arrival.picture and suffix_of(name) in _SHOWS_ITS_END
            young = abs(now - stamps[name][1] / 1e9) < _SETTLE_SECONDS
            if not whole and (young or _stamp(str(self._folder / name)) != stamps[name]):
                unfinished = True
                continue
            self._tried[name] = stamps[name]
            if arrival and arrival.picture:
                known = arrival.digest in vanished_digests or arrival.digest in self.place.get(name, [])[1:]
                self.place[name] = [stamps[name], arrival.digest]
                arrival = None if known else arrival
            yield arrival
        # An empty folder may be an unmounted one, and an unfinished file a vanished one with a new name.
        if stamps and not unfinished:
            for name in vanished:
                del self.place[name]
        return unfinished

    def follow(self, stop: threading.Event, *, once: bool) -> Iterator[Arrival | None]:
        """Yield frames and problems as they come, and ``None`` whenever there is nothing to give."""
        deadline = time.monotonic() + 2 * _SETTLE_SECONDS
        while not stop.is_set():
            started, stamps = time.monotonic(), {}
            try:
                stamps = self._listing()
            except OSError as error:
                yield Arrival(self.label, problem=f"{error.strerror}; trying again", is_frame=False)
            pause = max(_POLL_SECONDS, _IDLE_PER_LISTING * (time.monotonic() - started))
            unfinished = yield from self._pass(stamps)
            if once and (not unfinished or started > deadline):
                return
            yield None
            stop.wait(pause)
