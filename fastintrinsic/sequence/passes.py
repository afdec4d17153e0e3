"""A stack for frames that fit neither in memory nor on the scratch disk: it decodes them again for each pass."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator

import numpy as np

from fastintrinsic.io.sources import FrameRef, FrameSource
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.memory import format_size
from fastintrinsic.runtime.threads import stream_map
from fastintrinsic.sequence.alignment import shift_frame
from fastintrinsic.sequence.budget import Budget
from fastintrinsic.sequence.decoding import conformed
from fastintrinsic.sequence.scratch import ScratchFull, scratch_folder
from fastintrinsic.sequence.stacks import Align, Collect, Shift, Stack
from fastintrinsic.sequence.store import FrameStore
from fastintrinsic.sequence.tiles import Tile, TileJob

MAX_PASSES = 16
_FILL = 0.8  # Of the disk's capacity, since the store writes whole groups.


def too_little_space(budget: Budget, needed: str, capacity: int) -> InputError:
    """The refusal of frames that need more scratch space than there is."""
    return InputError(
        f"the decoded frames need {needed} of scratch space, and {scratch_folder(budget.resources.scratch)} has "
        f"{format_size(capacity)} to give: name a larger disk with the scratch option, allow more memory, "
        "use fewer frames with a stride, or use an Accumulator"
    )


def plan_passes(budget: Budget, count: int, capacity: int) -> list[list[Tile]]:
    """The tiles to store in each pass over ``count`` frames. Too many passes are refused."""
    total = count * budget.format.nbytes
    room = int(_FILL * (capacity + budget.store_bytes(count))) * budget.format.pixels // total
    pixels = min(budget.tiling(count, budget.store_bytes(count))[0], max(room // 2, budget.grid.least_pixels))
    tiles = budget.grid.cut(budget.grid.frame, pixels)
    each = room // max(tile.padded.pixels for tile in tiles)
    if len(tiles) > each * MAX_PASSES:
        needed = f"{format_size(total)} ({format_size(2 * total // MAX_PASSES)} for the limit of {MAX_PASSES} passes)"
        raise too_little_space(budget, needed, capacity)
    each = math.ceil(len(tiles) / math.ceil(len(tiles) / each))
    return [tiles[start : start + each] for start in range(0, len(tiles), each)]


def announce_passes(budget: Budget, count: int, capacity: int) -> None:
    """Say that the source will be read several times, or refuse it."""
    logging.getLogger("fastintrinsic").warning(
        "fastintrinsic: the decoded frames take %s and the scratch disk has %s, so they are read in about %d passes",
        format_size(count * budget.format.nbytes),
        format_size(capacity),
        1 + budget.settings.align + len(plan_passes(budget, count, capacity)),
    )


class RereadStack(Stack):
    """A `Stack` that keeps nothing between passes. ``capacity`` is the bytes that the scratch disk can take."""

    def __init__(self, source: FrameSource, budget: Budget, capacity: int) -> None:
        self._source, self.budget, self._capacity = source, budget, capacity
        self._shifts: dict[int, Shift] = {}
        self._cursor: Iterator[tuple[int, FrameRef]] = iter(())
        self._next_position = math.inf

    def _load(self, numbered: tuple[int, FrameRef]) -> np.ndarray:
        (position, reference), budget = numbered, self.budget
        frame = conformed(reference.load(), reference.name, budget.format, budget.settings)
        if frame.shape[2] != budget.format.channels:
            frame = np.repeat(frame, budget.format.channels, axis=2)
        return shift_frame(frame, self._shifts.get(position))

    def _seek(self, position: int) -> tuple[int, FrameRef]:
        """Sources can only be read forward, so going back starts again."""
        if position < self._next_position:
            self._cursor = enumerate(self._source)
        self._next_position = position + 1
        for numbered in self._cursor:
            if numbered[0] == position:
                return numbered
        raise InputError(
            "the source gave fewer frames when it was read again: keep it unchanged during the run"
        )

    def _map_frames(self, function: Callable, positions: np.ndarray) -> Iterator:
        references = map(self._seek, positions.tolist())
        return stream_map(lambda each: function(self._load(each)), references, self.budget.decoding_threads)

    def frame(self, position: int) -> np.ndarray:
        """See `Stack`."""
        return self._load(self._seek(position))

    def align(self, align: Align, positions: np.ndarray, advance: Callable[[int], None]) -> list[Shift]:
        """See `Stack`. This pass finds the shifts, and later ones apply them."""
        shifts = []
        for shift in self._map_frames(lambda frame: align(frame)[1], positions):
            shifts.append(shift)
            advance(1)
        self._shifts.update(zip(positions.tolist(), shifts, strict=True))
        return shifts

    def map_tiles(self, job: TileJob, positions: np.ndarray, collect: Collect) -> None:
        """See `Stack`."""
        count = len(positions)
        for tiles in plan_passes(self.budget, count, self._capacity):
            with contextlib.closing(FrameStore(self.budget, tiles, count)) as store:
                try:
                    for frames in self._map_frames(lambda frame: frame[None], positions):
                        store.append(frames)
                    store.settle()
                    store.map_tiles(job, np.arange(count), collect)
                except ScratchFull as full:
                    raise too_little_space(
                        self.budget, format_size(store.disk_bytes), full.capacity
                    ) from None
