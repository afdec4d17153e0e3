"""Arrays that are stored or computed in chunks (Dask, Zarr, HDF5, xarray), read a slab of frames at a time."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastintrinsic.io.picture import Picture
from fastintrinsic.io.selection import Selection
from fastintrinsic.io.sources import FrameRef, FrameSource, open_source
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.runtime.errors import InputError

_SLAB_BYTES = 2**24  # A read this large hides the cost of asking for it.
_SLABS_HELD = 3  # The chunks, the slab that is made of them, and the one before it.


@dataclasses.dataclass(frozen=True)
class ChunkedSource(FrameSource):
    """The frames ``chunked[selected]``. Iterating over them takes ``buffer_bytes`` of memory."""

    chunked: Any = None
    selected: tuple[slice, ...] = ()
    buffer_bytes: int = 0


def unlabelled(source: Any) -> Any:
    """The array inside an ``xarray.DataArray``, with its axes ``time``, ``y`` and ``x`` first."""
    if not hasattr(source, "dims") or not hasattr(source, "variable"):
        return source
    if "time" in source.dims:
        source = source.transpose("time", *(("y", "x") if {"y", "x"} <= set(source.dims) else ()), ...)
    # Without Dask, `data` would load a whole file; the variable reads only what it is asked for.
    return source.data if source.chunks else source.variable


def is_chunked(source: Any) -> bool:
    """Whether reading the frames one by one might read the same chunk many times."""
    return hasattr(source, "chunks") and hasattr(source, "shape")


def open_chunked(array: Any, selection: Selection | None, memory: int) -> ChunkedSource:
    """Open a chunked array. A slab is as long as a chunk, as far as a share of ``memory`` allows."""
    if not all(isinstance(size, int | np.integer) for size in array.shape):
        raise InputError(f"source has shape {array.shape}: call compute_chunk_sizes() on it first")
    open_source(array, selection=selection)
    real_array(np.empty(0, array.dtype), "source")
    selection = selection or Selection()
    indices, window = range(array.shape[0])[selection.frames], selection.window(*array.shape[1:3])
    if not indices:
        raise InputError(f"frames={selection.frames} starts past the last of {array.shape[0]} frames")
    frame_bytes = int(np.prod(array.shape[1:])) * array.dtype.itemsize
    chunk = int(np.max(array.chunks[0])) if array.chunks else 1
    length = chunk * max(1, _SLAB_BYTES // (chunk * frame_bytes))
    length = max(1, min(length, memory // (4 * _SLABS_HELD * frame_bytes), len(indices)))

    def frames() -> Iterator[FrameRef]:
        for start in range(0, len(indices), length):
            part = indices[start : start + length]
            slab = np.asarray(array[part.start : part.stop : part.step, *window])
            for index, frame in zip(part, slab, strict=True):
                yield FrameRef(index, f"frame {index}", functools.partial(Picture, frame))

    held = _SLABS_HELD * length * frame_bytes
    return ChunkedSource(
        frames,
        len(indices),
        indices=indices,
        chunked=array,
        selected=(selection.frames, *window),
        buffer_bytes=held,
    )
