"""Decomposition with the median on a GPU, of tiles that are sent there or of frames that are there."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastintrinsic.io.selection import Selection
from fastintrinsic.io.sources import open_source
from fastintrinsic.ops.devices import load_cuda
from fastintrinsic.ops.domain import Domain
from fastintrinsic.ops.gradient_median import tile_gradient_median
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sequence.budget import Budget
from fastintrinsic.sequence.confidence import tile_support
from fastintrinsic.sequence.decoding import Decoder
from fastintrinsic.sequence.estimators import METHODS, Estimator, Fields
from fastintrinsic.sequence.ingest import Ingested
from fastintrinsic.sequence.settings import Resources, Settings
from fastintrinsic.sequence.stacks import Align, Collect, Shift, Stack
from fastintrinsic.sequence.survey import Survey
from fastintrinsic.sequence.tiles import Piece, TileJob

_GATHER_BYTES = 2**28  # Of the frames that screening keeps, when they are not one run.


def _reduce_host_tile(tile: np.ndarray, domain: Domain) -> Fields:
    return *tile_gradient_median(tile, domain, device="cuda"), tile_support(tile, domain)


def gpu_estimator(settings: Settings) -> Estimator:
    """The settings' estimator, with each tile sent to the GPU by the thread that read it."""
    if settings.method != "median" or settings.filters is not None:
        option = f"method={settings.method!r}" if settings.filters is None else "filters"
        raise InputError(f'{option} is not available on the GPU: use frames on the host, with device="cpu"')
    return dataclasses.replace(
        METHODS["median"],
        reduce=_reduce_host_tile,
        # The pinned copy of the tile, which the allocator rounds up to a power of two.
        scratch_bytes=lambda shape, dtype: 2 * math.prod(shape) * dtype.itemsize,
    )


class _Fetching:
    """Looks like a host array, and fetches what is indexed from one on the GPU."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> np.ndarray:
        with load_cuda().gpu_of(self.array):
            return load_cuda().download(self.array[index])


class GpuStack(Stack):
    """A `Stack` of frames that stay on the GPU."""

    def __init__(self, array: Any, budget: Budget) -> None:
        self._array, self.budget = array if array.ndim == 4 else array[..., None], budget

    def frame(self, position: int) -> np.ndarray:
        """See `Stack`."""
        return _Fetching(self._array)[position]

    def align(self, align: Align, positions: np.ndarray, advance: Callable[[int], None]) -> list[Shift]:
        """`ingest_on_gpu` refuses alignment, since inputs are never changed."""
        raise TypeError("an array cannot be aligned in place")

    def map_tiles(self, job: TileJob, positions: np.ndarray, collect: Collect) -> None:
        """See `Stack`."""
        is_run = positions[-1] - positions[0] + 1 == len(positions)
        chosen = slice(positions[0], positions[-1] + 1) if is_run else positions
        whole, pixel_bytes = job.grid.frame, len(positions) * self._array[0, 0, 0].nbytes
        pixels = whole.pixels if is_run else max(_GATHER_BYTES // pixel_bytes, job.grid.least_pixels)
        with load_cuda().gpu_of(self._array):
            for tile in job.grid.cut(whole, pixels, wide=True):
                frames = self._array[:, *tile.padded.within(whole)][chosen]
                samples = job.probe and load_cuda().download(job.probe.pick(frames, tile))
                collect(Piece(tile, _median_on_host(frames, job.domain), samples))


def _median_on_host(frames: Any, domain: Domain) -> Fields:
    fetching: Any = _Fetching(frames)
    return *map(load_cuda().download, load_cuda().gradient_median(frames, domain)), tile_support(
        fetching, domain
    )


def ingest_on_gpu(source: Any, settings: Settings, resources: Resources) -> Ingested:
    """Survey frames that are on the GPU. Each visits the host to be screened, and none is kept there."""
    if settings.align:
        raise InputError(
            'align=True is not available for frames on a GPU: pass host frames and device="cuda"'
        )
    estimator, selection = gpu_estimator(settings), settings.selection or Selection()
    with load_cuda().gpu_of(source):
        array = load_cuda().adopt(source, "source")
    # A stand-in that takes no memory has the selection validated, and the frames numbered.
    stand_in = open_source(np.broadcast_to(np.zeros((), array.dtype), array.shape), selection=selection)
    view = array[selection.frames, *selection.window(*array.shape[1:3])]
    frames = open_source(_Fetching(array), selection=selection)
    in_place: Any = _Fetching(view)
    decoder = Decoder(dataclasses.replace(frames, array=in_place, indices=stand_in.indices), settings)
    budget, survey = Budget(resources, settings, estimator, decoder.format, decodes=False), Survey()
    budget.check(len(view))
    for batch in decoder.batches(budget.decoding_threads):
        survey.add(batch)
    survey.check()
    return Ingested(GpuStack(view, budget), survey, budget, frames)
