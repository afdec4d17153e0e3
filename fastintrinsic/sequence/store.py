"""The frame store: decoded frames, in memory while they fit and on the scratch disk after that.

Frames arrive one after another, but an estimator wants one tile of all of them. So the store cuts each frame
into its tiles, halo included, and gathers a group of frames tile by tile: ``[tile][frame][row][column]``. A full
group goes to disk in one write, on a thread of its own. A tile of the whole sequence is then one long read from
each group, and a few tiles are read ahead, so that the disk and the cores are both kept busy.
"""

import bisect
import itertools
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fastintrinsic.runtime.memory import MIB
from fastintrinsic.runtime.threads import MAX_THREADS, parallel_map
from fastintrinsic.sequence.budget import Budget
from fastintrinsic.sequence.scratch import ScratchFile, block_size, new_block, scratch_folder
from fastintrinsic.sequence.stacks import Align, Collect, Shift, Stack, TileBuffers, runs
from fastintrinsic.sequence.tiles import Tile, TileJob

_READ_BYTES = MIB  # A read this long runs near a disk's full speed, and a longer one needs larger groups.
_SHORT_READS = 4  # In flight together, since a short read is mostly waiting.


@dataclass(eq=False)
class _Group:
    """Frames from position ``start`` on, in ``memory`` or at ``offset`` in the scratch file."""

    start: int
    channels: int
    memory: np.ndarray | None
    offset: int = 0
    filled: int = 0
    views: Sequence[np.ndarray] = ()


class FrameStore(Stack):
    """A `Stack` that frames are appended to. It holds the given ``tiles`` of about ``count`` frames."""

    def __init__(self, budget: Budget, tiles: list[Tile], count: int) -> None:
        self.budget = budget
        self._tiles, self._dtype, self._expected = tiles, budget.format.dtype, count
        self._windows = [(slice(None), *tile.padded.within(budget.grid.frame)) for tile in tiles]
        self._offsets = list(itertools.accumulate((tile.padded.pixels for tile in tiles), initial=0))
        pixel, allowance = budget.format.channels * self._dtype.itemsize, budget.store_bytes(count)
        self.disk_bytes = max(count * self._offsets[-1] * pixel - allowance, 0)
        """About how much of the scratch disk ``count`` frames will take."""
        self.is_frugal = False
        """Whether to hold only the group that is being filled and the one that is being written."""
        longest = min(_READ_BYTES // tiles[0].padded.pixels, allowance // 2 // self._offsets[-1]) // pixel
        self._length = math.ceil(count / math.ceil(count / max(longest, 1)))
        self._groups: list[_Group] = []
        self._resident: list[_Group] = []
        self._first = self._end = self._held = 0
        self._file: ScratchFile | None = None
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[np.ndarray] | None = None

    @property
    def _allowance(self) -> int:
        """The memory that groups may take. It shrinks as frames come, since their tiles will need more."""
        allowed = self.budget.store_bytes(max(self._end - self._first, self._expected))
        return min(allowed, 2 * self._size(self.budget.format.channels)) if self.is_frugal else allowed

    def _size(self, channels: int) -> int:
        return block_size(self._length * self._offsets[-1] * channels * self._dtype.itemsize)

    def _extent(self, group: _Group, number: int, slot: int, length: int) -> tuple[int, int]:
        """The offset in a group and the size, in bytes, of tile ``number`` of some of its frames."""
        pixel, pixels = group.channels * self._dtype.itemsize, self._tiles[number].padded.pixels
        return (self._length * self._offsets[number] + slot * pixels) * pixel, length * pixels * pixel

    def _views(self, memory: np.ndarray, group: _Group) -> list[np.ndarray]:
        """Each tile of a group that is in memory, as ``(frames, rows, columns, C)``."""
        return [
            np.ndarray(
                (self._length, *tile.padded.shape, group.channels),
                self._dtype,
                memory,
                self._extent(group, number, 0, 0)[0],
            )
            for number, tile in enumerate(self._tiles)
        ]

    def append(self, frames: np.ndarray) -> None:
        """Add ``(T, H, W, C)`` frames. It raises `ScratchFull` rather than fill the disk."""
        while len(frames):
            group = self._groups[-1] if self._groups else None
            if (
                group is None
                or group.memory is None
                or group.filled == self._length
                or group.channels < frames.shape[3]
            ):
                group = self._open_group()
            length = min(len(frames), self._length - group.filled)
            self._put(group, group.filled, frames[:length])
            group.filled += length
            self._end += length
            frames = frames[length:]

    def _open_group(self) -> _Group:
        """Start a group in new memory if the budget has room, or else in that of one which has gone to disk."""
        channels = self.budget.format.channels
        size = self._size(channels)
        memory = self._shrink_to(self._allowance - size)
        if memory is None or memory.nbytes != size:
            memory = new_block(size)
        elif self._resident:
            self._start_writing()  # It will have finished by the time that its memory is needed.
        self._held += size
        group = _Group(self._end, channels, memory)
        group.views = self._views(memory, group)
        self._groups.append(group)
        self._resident.append(group)
        return group

    def _shrink_to(self, size: int) -> np.ndarray | None:
        """Move groups to disk until at most ``size`` bytes are held, and return the last one's memory."""
        memory = None
        while self._held > max(size, 0):
            if self._writing is None:
                self._start_writing()
            memory = self._finish_writing()
        return memory

    def _start_writing(self) -> None:
        if self._file is None:
            read_bytes = self._extent(self._resident[-1], 0, 0, self._length)[1]
            self._file = ScratchFile(scratch_folder(self.budget.resources.scratch), read_bytes)
        group = self._resident.pop()
        file, memory = self._file, group.memory
        assert memory is not None
        group.offset, group.memory = file.allocate(memory.nbytes), None
        group.views = ()

        def write() -> np.ndarray:
            file.write(group.offset, memory)
            return memory

        self._writing = self._writer.submit(write)

    def _finish_writing(self) -> np.ndarray | None:
        if self._writing is None:
            return None
        memory, self._writing = self._writing.result(), None
        self._held -= memory.nbytes
        return memory

    def settle(self) -> None:
        """Finish writing, and leave room for tiles. Frames can be read after this."""
        self._finish_writing()
        self._shrink_to(self._allowance)

    def _put(self, group: _Group, slot: int, frames: np.ndarray) -> None:
        frames, slots = frames[..., : group.channels], slice(slot, slot + len(frames))
        for view, window in zip(group.views, self._windows, strict=True):
            view[slots] = frames[window]

    def _get(self, group: _Group, number: int, slot: int, length: int) -> np.ndarray:
        """Tile ``number`` of ``length`` frames from ``slot`` on."""
        if group.views:
            return group.views[number][slot : slot + length]
        assert self._file
        offset, size = self._extent(group, number, slot, length)
        stored = self._file.read(group.offset + offset, size).view(self._dtype)
        return stored.reshape(length, *self._tiles[number].padded.shape, group.channels)

    def _locate(self, position: int) -> tuple[_Group, int]:
        group = self._groups[bisect.bisect(self._groups, position, key=lambda each: each.start) - 1]
        return group, position - group.start

    def frame(self, position: int) -> np.ndarray:
        """See `Stack`."""
        (group, slot), whole = self._locate(position), self.budget.grid.frame
        frame = np.empty((*whole.shape, self.budget.format.channels), self._dtype)

        def fill(number: int) -> None:
            core, padded = self._tiles[number]
            frame[core.within(whole)] = self._get(group, number, slot, 1)[0, *core.within(padded)]

        parallel_map(fill, range(len(self._tiles)), 1 if group.views else _SHORT_READS)
        return frame

    def align(self, align: Align, positions: np.ndarray, advance: Callable[[int], None]) -> list[Shift]:
        """See `Stack`. A group that is on disk is read whole, changed and written back."""

        def rewrite(position: int) -> Shift:
            frame, shift = align(self.frame(position))
            if shift is not None:
                self._put(*self._locate(position), frame[None])
            advance(1)
            return shift

        shifts, block = [], None
        if self._file:
            size = self._size(self.budget.format.channels)
            self._shrink_to(self._allowance - size)
            block = new_block(size)
        for group, members in itertools.groupby(
            positions.tolist(), lambda position: self._locate(position)[0]
        ):
            file = self._file if group.memory is None else None
            if file:
                stored = file.read(group.offset, self._size(group.channels), block)
                group.views = self._views(stored, group)
            shifts += parallel_map(rewrite, members, self.budget.decoding_threads)
            if file:
                file.write(group.offset, stored)
                group.views = ()
        return shifts

    def map_tiles(self, job: TileJob, positions: np.ndarray, collect: Collect) -> None:
        """See `Stack`. If more frames came than were expected, the stored tiles are reduced in parts."""
        stored_pixels = max(tile.padded.pixels for tile in self._tiles)
        pixels, threads = self.budget.tiling(len(positions), self._held, stored_pixels)
        parts = [
            (number, part)
            for number, tile in enumerate(self._tiles)
            for part in job.grid.cut(tile.core, pixels)
        ]
        starts = np.array([group.start for group in self._groups])
        reads = [(*self._locate(start), row, length) for row, start, length in runs(positions, starts)]
        buffers, cores = (
            TileBuffers(len(positions), [part for _, part in parts], self.budget),
            threading.Semaphore(threads),
        )

        def reduce(part: tuple[int, Tile]) -> None:
            number, tile = part
            frames, window = buffers.shaped(tile.padded), tile.padded.within(self._tiles[number].padded)
            for group, slot, row, length in reads:
                frames[row : row + length] = self._get(group, number, slot, length)[:, *window]
            with cores:
                for piece in job(frames, tile):
                    collect(piece)

        ahead = self.budget.tiles_ahead(threads) if self._file else 0
        parallel_map(reduce, parts, min(threads + ahead, MAX_THREADS))

    def forget(self, before: int) -> None:
        """Free the groups whose frames all lie before a position. The last one stays, to go on from."""
        self._first = before
        while len(self._groups) > 1 and self._groups[1].start <= before:
            group = self._groups.pop(0)
            if group.memory is not None:
                self._held -= group.memory.nbytes
                self._resident.remove(group)
            elif self._file:
                self._file.release(group.offset, self._size(group.channels))

    def close(self) -> None:
        """Free the memory and the scratch file."""
        self._writer.shutdown()
        if self._file:
            self._file.close()
        self._groups, self._resident, self._writing = [], [], None
