"""A stack whose frames stay on a Dask cluster.

The workers go through the array twice: by slabs of whole frames for the survey, and by tiles of all frames for the
estimator. Only summaries, a few frames and the tiles' fields come back. Every task is a pure function of the array, so
Dask repeats those of a worker that dies.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import as_completed

from fastintrinsic.io.chunked import ChunkedSource
from fastintrinsic.io.picture import Picture
from fastintrinsic.runtime.memory import MIB
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.sequence.budget import Budget
from fastintrinsic.sequence.decoding import check_mask, summarize
from fastintrinsic.sequence.estimators import Reducer
from fastintrinsic.sequence.frame_format import FrameFormat
from fastintrinsic.sequence.settings import Resources, Settings
from fastintrinsic.sequence.stacks import Align, Collect, Shift
from fastintrinsic.sequence.survey import Survey, preview, preview_stride
from fastintrinsic.sequence.tiles import TileJob

_TASK_BYTES = 64 * MIB  # Dask spends about a millisecond on a task, and each slab has a share in each tile.
_TASKS_PER_THREAD = 2


def _survey_slab(budget: Budget, stride: int, frames: np.ndarray, start: int) -> tuple:
    rows = range(-start % stride, len(frames), stride)
    return *summarize(frames, budget.format, budget.settings), {start + row: preview(frames[row]) for row in rows}


def _find_shifts(align: Align, positions: set[int], frames: np.ndarray, start: int) -> list[Shift]:
    return [align(frame)[1] for position, frame in enumerate(frames, start) if position in positions]


def _apply_shifts(frames: np.ndarray, shifts: dict[int, Shift], block_info: Any) -> np.ndarray:
    from fastintrinsic.sequence.alignment import shift_frame

    start = block_info[0]["array-location"][0][0]
    moved = ((frame, shifts.get(position)) for position, frame in enumerate(frames, start))
    return np.stack([frame if shift is None else shift_frame(frame, shift) for frame, shift in moved])


class ClusterStack:
    """A `Stack` over a chunked array, computed by ``client``'s workers."""

    def __init__(self, source: ChunkedSource, client: Any, settings: Settings, resources: Resources, reducer: Reducer) -> None:
        array = source.chunked
        array = (array if dask.is_dask_collection(array) else da.from_array(array, array.chunks))[source.selected]
        frame = np.broadcast_to(np.zeros((), array.dtype), array.shape[1:])
        format_ = FrameFormat.of(Picture(frame), settings.transfer)
        check_mask(settings, format_)
        self.budget = Budget(resources, settings, reducer, format_, decodes=False)
        self.budget.spare(len(array))
        self._array = (array if array.ndim == 4 else array[..., None]).astype(format_.dtype)
        self._client, self._indices = client, source.indices or range(0)
        threads = max(sum(client.nthreads().values()), 1)
        self._task_bytes = min(_TASK_BYTES, array.nbytes // (_TASKS_PER_THREAD * threads), resources.memory // 8)

    def _slabs(self) -> da.Array:
        """The array in chunks of whole frames."""
        length = max(1, self._task_bytes // self.budget.format.nbytes)
        if self._array.numblocks[1:] == (1, 1, 1) and 8 * self._array.chunksize[0] >= length:
            return self._array
        return self._array.rechunk((length, -1, -1, -1))

    def _map_slabs(self, function: Callable[[np.ndarray, int], Any], advance: Callable[[int], None]) -> Iterator[Any]:
        """``function(frames, first position)`` of each slab, in order."""
        slabs, shared = self._slabs(), dask.delayed(function, traverse=False)
        starts = np.cumsum((0, *slabs.chunks[0][:-1])).tolist()
        calls = [dask.delayed(operator.call)(shared, slab, start) for slab, start in zip(slabs.to_delayed().flat, starts, strict=True)]
        futures = self._client.compute(calls)
        for future, length in zip(futures, slabs.chunks[0], strict=True):
            yield future.result()
            advance(length)

    def survey(self) -> Survey:
        """Have the workers summarise every frame."""
        survey, count = Survey(), len(self._array)
        with progress_bar("Reading", count, "frames", self.budget.resources.progress) as advance:
            job = functools.partial(_survey_slab, self.budget, preview_stride(count))
            for summaries, scales, previews in self._map_slabs(job, advance):
                indices = self._indices[len(survey) : len(survey) + len(summaries)]
                survey.note(indices, [f"frame {index}" for index in indices], [""] * len(indices), summaries, scales)
                survey.previews |= previews
        return survey

    def frame(self, position: int) -> np.ndarray:
        """See `Stack`."""
        return self._client.compute(self._array[position]).result()

    def align(self, align: Align, positions: np.ndarray, advance: Callable[[int], None]) -> list[Shift]:
        """See `Stack`."""
        job = functools.partial(_find_shifts, align, set(positions.tolist()))
        shifts = []
        for found in self._map_slabs(job, lambda _: None):
            shifts += found
            advance(len(found))
        by_position = dict(zip(positions.tolist(), shifts, strict=True))
        self._array = self._slabs().map_blocks(_apply_shifts, shifts=by_position, meta=self._array._meta)
        return shifts

    def map_tiles(self, job: TileJob, positions: np.ndarray, collect: Collect) -> None:
        """See `Stack`."""
        budget, count = self.budget, len(self._array)
        pixels = max(self._task_bytes * budget.format.pixels // self._array.nbytes, job.grid.least_pixels)
        tiles = job.grid.cut(job.grid.frame, pixels, wide=True)
        rows = tuple(tile.core.shape[0] for tile in tiles if tile.core.left == 0)
        columns = tuple(tile.core.shape[1] for tile in tiles if tile.core.top == 0)
        array = self._array.rechunk((-1, rows, columns, -1))
        shared = dask.delayed(functools.partial(_reduce_tile, job, None if len(positions) == count else positions), traverse=False)
        calls = [dask.delayed(operator.call)(shared, array[:, *tile.padded.within(job.grid.frame)], tile) for tile in tiles]
        for future in as_completed(self._client.compute(calls)):
            for piece in future.result():
                collect(piece)


def _reduce_tile(job, positions, frames, tile):
    return job(frames if positions is None else frames[positions], tile)
