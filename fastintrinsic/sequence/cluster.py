"""A stack whose frames stay on a Dask cluster.

The workers go through the array twice: by slabs of whole frames for the survey, and by tiles of all frames for the
estimator. Only summaries, a few frames and the tiles' fields come back. Every task is a pure function of the array, so
Dask repeats those of a worker that dies.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import as_completed, futures_of

from fastintrinsic.io.chunked import ChunkedSource
from fastintrinsic.io.picture import Picture
from fastintrinsic.runtime.memory import MIB
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.sequence.alignment import shift_frame
from fastintrinsic.sequence.budget import Budget
from fastintrinsic.sequence.decoding import check_settings, summarize
from fastintrinsic.sequence.estimators import Reducer
from fastintrinsic.sequence.frame_format import FrameFormat
from fastintrinsic.sequence.settings import Resources, Settings
from fastintrinsic.sequence.stacks import Align, Collect, Shift, Stack
from fastintrinsic.sequence.survey import Survey, preview, preview_stride
from fastintrinsic.sequence.tiles import Box, Piece, Tile, TileJob

_TASK_BYTES = 64 * MIB  # Dask spends about a millisecond on a task, and each slab has a share in each tile.
_TASKS_PER_THREAD = 2
# Past this many tasks, Dask's shuffle through the workers' disks is the quicker way to rechunk.
_MOST_PIECES = 5000


def _survey_slab(budget: Budget, stride: int, frames: np.ndarray, start: int) -> tuple:
    previews = {start + row: preview(frames[row]) for row in range(-start % stride, len(frames), stride)}
    return start, *summarize(frames, budget.format, budget.settings), previews


def _find_shifts(align: Align, positions: set[int], frames: np.ndarray, start: int) -> dict[int, Shift]:
    return {at: align(frame)[1] for at, frame in enumerate(frames, start) if at in positions}


def _apply_shifts(frames: np.ndarray, shifts: dict[int, Shift], block_info: Any) -> np.ndarray:
    start = block_info[0]["array-location"][0][0]
    return np.stack([shift_frame(frame, shifts.get(at)) for at, frame in enumerate(frames, start)])


def _reduce_tile(job: TileJob, positions: np.ndarray, blocks: list, tile: Tile) -> list[Piece]:
    frames = np.block(blocks)  # One copy, where Dask's own concatenation makes one for each axis.
    return job(frames if len(positions) == len(frames) else frames[positions], tile)


def _call(block: list, function: Callable, argument: Any) -> Any:
    return function(block, argument)


def _edges(sizes: tuple[int, ...]) -> list[int]:
    return list(itertools.accumulate(sizes, initial=0))


class ClusterStack(Stack):
    """A `Stack` over a chunked array, computed by ``client``'s workers."""

    def __init__(
        self, source: ChunkedSource, client: Any, settings: Settings, resources: Resources, reducer: Reducer
    ) -> None:
        array = source.chunked
        array = (array if dask.is_dask_collection(array) else da.from_array(array, array.chunks))[
            source.selected
        ]
        format_ = FrameFormat.of(
            Picture(np.broadcast_to(np.zeros((), array.dtype), array.shape[1:])), settings.transfer
        )
        check_settings(settings, format_)
        self.budget = Budget(resources, settings, reducer, format_, decodes=False)
        self.budget.check(len(array))
        self._array = (array if array.ndim == 4 else array[..., None]).astype(format_.dtype)
        self._client, self._indices = client, source.indices or range(0)
        self._expected: dict[int, tuple[Any, int]] = {}
        threads = max(sum(client.nthreads().values()), 1)
        self._task_bytes = min(
            _TASK_BYTES, array.nbytes // (_TASKS_PER_THREAD * threads), resources.memory // 8
        )

    @property
    def _method(self) -> str | None:
        pieces = self._array.npartitions * self._array.nbytes // max(self._task_bytes, 1)
        return "tasks" if pieces <= _MOST_PIECES else None

    def _slabs(self) -> da.Array:
        """The array in chunks of whole frames."""
        length = max(1, self._task_bytes // self.budget.format.nbytes)
        if self._array.numblocks[1:] == (1, 1, 1) and 16 * self._array.chunksize[0] >= length:
            return self._array
        return self._array.rechunk((length, -1, -1, -1), method=self._method)

    def _submit(self, arrays: Any) -> list[Any]:
        """The futures of the blocks of some Dask arrays.

        Fusion would give the source's tasks another meaning under the same key in each pass, while the scheduler
        may still remember the last one's.
        """
        return futures_of(self._client.persist(arrays, optimize_graph=False))

    def _as_completed(self, outcomes: Any) -> Iterator[Any]:
        """The blocks of some Dask arrays, which hold any objects, in the order of finishing."""
        for finished in as_completed(self._submit(outcomes)).batches():
            yield from self._client.gather(finished)

    def _map_slabs(self, function: Callable[[np.ndarray, int], Any]) -> Iterator[Any]:
        """``function(frames, first position)`` of each slab."""
        slabs, shared = self._slabs(), dask.delayed(function, traverse=False)
        starts = _edges(slabs.chunks[0])

        def call(frames: np.ndarray, function: Callable, block_id: tuple[int, ...]) -> Any:
            return function(frames, starts[block_id[0]])

        return self._as_completed(slabs.map_blocks(call, shared, meta=np.empty((0, 0, 0, 0), object)))

    def survey(self) -> Survey:
        """Have the workers summarise every frame."""
        survey, count, slabs = Survey(), len(self._array), {}
        with progress_bar("Reading", count, "frames", self.budget.resources.progress) as advance:
            for start, *facts, previews in self._map_slabs(
                functools.partial(_survey_slab, self.budget, preview_stride(count))
            ):
                slabs[start] = facts
                survey.previews |= previews
                advance(len(facts[0]))
        survey.previews = dict(sorted(survey.previews.items()))
        summaries, scales = map(np.concatenate, zip(*(slabs[start] for start in sorted(slabs)), strict=True))
        survey.note(
            self._indices, [f"frame {index}" for index in self._indices], [""] * count, summaries, scales
        )
        return survey

    def expect(self, positions: np.ndarray) -> None:
        """See `Stack`. One frame can cost a pass over every chunk, so they are gathered in one, on the workers."""
        positions = np.unique(positions)
        length = max(1, self._task_bytes // self.budget.format.nbytes)
        gathered = self._array[positions].rechunk((length, -1, -1, -1), method="tasks")
        futures = sorted(self._submit(gathered), key=lambda future: future.key)
        self._expected = {
            at: (futures[row // length], row % length) for row, at in enumerate(positions.tolist())
        }
        self._fetch = functools.lru_cache(maxsize=1)(lambda future: future.result())

    def frame(self, position: int) -> np.ndarray:
        """See `Stack`."""
        if position not in self._expected:
            return self._client.compute(self._array[position], optimize_graph=False).result()
        future, row = self._expected[position]
        return self._fetch(future)[row]

    def align(self, align: Align, positions: np.ndarray, advance: Callable[[int], None]) -> list[Shift]:
        """See `Stack`."""
        shifts: dict[int, Shift] = {}
        for found in self._map_slabs(functools.partial(_find_shifts, align, set(positions.tolist()))):
            shifts |= found
            advance(len(found))
        self._array = self._slabs().map_blocks(_apply_shifts, shifts=shifts, meta=self._array._meta)
        return [shifts[position] for position in positions.tolist()]

    def map_tiles(self, job: TileJob, positions: np.ndarray, collect: Collect) -> None:
        """See `Stack`."""
        least = self._array.nbytes * job.grid.least_pixels // self.budget.format.pixels
        limit = max(self._task_bytes, least)
        # Bands of whole rows are the cheapest to cut from whole frames, unless they would be mostly halo.
        in_bands = self._array.numblocks[2] == 1 and 32 * self._array[:, 0].nbytes <= limit
        array = self._array.rechunk(
            (-1, "auto", -1 if in_bands else "auto", -1), block_size_limit=limit, method=self._method
        )
        rows, columns = (list(itertools.pairwise(_edges(array.chunks[axis]))) for axis in (1, 2))
        if self._method == "tasks":  # Each tile gathers its own parts, which saves a copy.
            array = self._array
        shared, outcomes = dask.delayed(functools.partial(_reduce_tile, job, positions), traverse=False), []
        for tile in (job.grid.tile(Box(*down, *across)) for down in rows for across in columns):
            frames = array[:, *tile.padded.within(job.grid.frame)]
            call = functools.partial(_call, argument=tile)
            outcomes.append(
                da.blockwise(
                    call, "", frames, "tyxc", shared, None, concatenate=False, meta=np.empty((), object)
                )
            )
        for pieces in self._as_completed(outcomes):
            for piece in pieces:
                collect(piece)
