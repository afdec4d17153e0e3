"""A stack holds a sequence's frames, and hands out their tiles. This module has the one for arrays."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from fastintrinsic.io.mapped import copy_mapped, in_memory, mapping_of
from fastintrinsic.runtime.threads import parallel_map
from fastintrinsic.sequence.budget import Budget
from fastintrinsic.sequence.tiles import Box, Piece, Tile, TileJob

Shift = tuple[float, float] | None
Align = Callable[[np.ndarray], tuple[np.ndarray, Shift]]
Collect = Callable[[Piece], None]

# Long runs of each frame, since a page fault maps far more than it was asked for.
_MAPPED_TILE_PIXELS = 2**17


class Stack(Protocol):
    """Frames by their position in the source's order. ``positions`` always ascend."""

    budget: Budget
    """The owner replaces it when colour frames join grey ones."""

    def expect(self, positions: np.ndarray) -> None:
        """A hint that these whole frames will be asked for, for a stack that fetches several as cheaply as one."""
        return

    def frame(self, position: int) -> np.ndarray:
        """One whole ``(H, W, C)`` frame."""

    def align(self, align: Align, positions: np.ndarray, advance: Callable[[int], None]) -> list[Shift]:
        """Put these frames through ``align``, so that they are read aligned from now on."""

    def map_tiles(self, job: TileJob, positions: np.ndarray, collect: Collect) -> None:
        """Run ``job`` on tiles of these frames that cover the whole frame, and ``collect`` the pieces."""


def runs(positions: np.ndarray, breaks: np.ndarray | None = None) -> list[tuple[int, int, int]]:
    """Runs of consecutive positions that cross none of ``breaks``, as (row in ``positions``, position, length)."""
    opens = np.ones(len(positions), bool)
    opens[1:] = positions[1:] - positions[:-1] != 1
    if breaks is not None:
        opens |= np.isin(positions, breaks)
    rows = opens.nonzero()[0].tolist()
    return [
        (row, int(positions[row]), end - row)
        for row, end in zip(rows, [*rows[1:], len(positions)], strict=True)
    ]


class TileBuffers(threading.local):
    """Each thread's memory for its current tile. Using it again saves faulting in fresh pages for every tile."""

    def __init__(self, count: int, tiles: Sequence[Tile], budget: Budget) -> None:
        self._count, self._channels = count, budget.format.channels
        self._flat = np.empty(
            count * max(tile.padded.pixels for tile in tiles) * self._channels, budget.format.dtype
        )

    def shaped(self, box: Box) -> np.ndarray:
        """A contiguous ``(T, rows, columns, C)`` array."""
        return self._flat[: self._count * box.pixels * self._channels].reshape(
            self._count, *box.shape, self._channels
        )


class ArrayStack(Stack):
    """An array in memory, whose tiles are views, or a memory-mapped one, whose pages are released as they are read."""

    def __init__(self, array: np.ndarray, budget: Budget) -> None:
        self._array, self.budget = array if array.ndim == 4 else array[..., None], budget

    def frame(self, position: int) -> np.ndarray:
        """See `Stack`."""
        return in_memory(self._array[position]).astype(self.budget.format.dtype, copy=False)

    def align(self, align: Align, positions: np.ndarray, advance: Callable[[int], None]) -> list[Shift]:
        """An array that is to be aligned goes through the frame store, since inputs are never changed."""
        raise TypeError("an array cannot be aligned in place")

    def map_tiles(self, job: TileJob, positions: np.ndarray, collect: Collect) -> None:
        """See `Stack`."""
        mapping, spans = mapping_of(self._array), runs(positions)
        by_frames = mapping is not None and abs(self._array.strides[0]) == max(map(abs, self._array.strides))
        pixels, threads = self.budget.tiling(len(positions), 0, _MAPPED_TILE_PIXELS if by_frames else None)
        tiles = job.grid.cut(job.grid.frame, pixels, wide=by_frames)
        buffers = (
            TileBuffers(len(positions), tiles, self.budget) if mapping is not None or len(spans) > 1 else None
        )

        def reduce(tile: Tile) -> None:
            every_frame = self._array[:, *tile.padded.within(job.grid.frame)]
            frames = every_frame[positions[0] : positions[-1] + 1]
            if buffers is not None:
                frames = buffers.shaped(tile.padded)
                for row, start, length in spans:
                    if mapping is None:
                        frames[row : row + length] = every_frame[start : start + length]
                    else:
                        copy_mapped(every_frame[start : start + length], mapping, frames[row : row + length])
            for piece in job(frames, tile):
                collect(piece)

        parallel_map(reduce, tiles, threads)
