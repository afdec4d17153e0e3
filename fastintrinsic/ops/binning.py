"""Samples in any layout to tallies of slots: what the histograms, the accumulators and the fit share."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastintrinsic.kernels import histogram as kernels
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.runtime.threads import parallel_map, thread_count

Outcome = TypeVar("Outcome")

EXTRA_SLOTS = 3  # Below, above and NaN.
_TILE = 1 << 15
_PIECE = 1 << 19
_MOST_PIECES = 32
_LARGEST_PIECE = 1 << 31  # So that no 32-bit counter wraps.
_CACHED_SLOTS = 1 << 12  # What the first-level cache holds.
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def exact_dtype(dtype: np.dtype) -> np.dtype:
    """The float type in which samples of ``dtype`` are compared with edges."""
    return _FLOAT32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else _FLOAT64


class Axis(NamedTuple):
    """Bin edges, and the same in the form that the kernels read for samples of one dtype."""

    edges: np.ndarray
    table: np.ndarray

    @property
    def is_even(self) -> bool:
        return self.table[kernels.MARGIN] < kernels.WIDEST_MARGIN


def make_axis(edges: np.ndarray, dtype: np.dtype) -> Axis:
    """Prepare two or more rising ``edges`` for samples of ``dtype``. The last bin includes its upper edge."""
    exact, bins = exact_dtype(dtype), len(edges) - 1
    bounds = edges.astype(np.float64)
    table = np.empty(kernels.THRESHOLDS + len(edges), exact)
    with np.errstate(all="ignore"):
        top = np.nextafter(bounds[-1], np.inf) if bounds[-1] < np.inf else np.nan  # Nothing reaches NaN.
        bounds[-1] = top
        if dtype.kind != "f" and max(-bounds[0], top) < 2**30:
            # Integers often lie right on the edges, which is the slow case. Move the edges clear of them.
            slack = (bounds[:-1] - np.ceil(bounds[:-1]) + 1).min() / 2
            if slack > 2**-10:
                bounds[:-1] -= slack
                bounds[-1] = np.clip(top - slack, np.ceil(top) - 1 + 2**-10, np.ceil(top))
        thresholds = table[kernels.THRESHOLDS :]
        thresholds[:] = bounds
        np.nextafter(thresholds, np.inf, out=thresholds, where=thresholds < bounds)
        table[kernels.SCALE] = scale = bins / (thresholds[-1] - thresholds[0])
        stray = np.abs((thresholds - thresholds[0]) * np.float64(scale) - np.arange(bins + 1)).max()
        table[kernels.MARGIN] = stray + 1.5 * np.finfo(exact).eps * (bins + 1)
    return Axis(edges, table)


def _tiles(arrays: Sequence[np.ndarray], dtypes: Sequence[np.dtype], start: int, stop: int) -> Iterator[Any]:
    """A stretch of arrays of one shape, as tuples of flat tiles in the form that kernels take."""
    if all(array.flags.c_contiguous and array.dtype == dtypes[n] for n, array in enumerate(arrays)):
        if all(array.flags.aligned for array in arrays):
            yield [kernel_input(array.reshape(-1)[start:stop], array.dtype) for array in arrays]
            return
    flags: Any = ["external_loop", "buffered", "ranged"], [["readonly", "contig", "aligned"]] * len(arrays)
    walk = np.nditer(arrays, *flags, op_dtypes=dtypes, casting="unsafe", buffersize=_TILE)
    walk.iterrange = start, stop  # type: ignore[misc]
    for tiles in walk:
        yield tiles if len(arrays) > 1 else [tiles]


def map_pieces(
    work: Callable[[Any], Outcome],
    arrays: Sequence[np.ndarray],
    dtypes: Sequence[np.dtype],
    threads: int | None,
    grain: int = _PIECE,
) -> list[Outcome]:
    """Call ``work(tiles)`` on pieces of the arrays. The pieces depend on the size alone, and so do sums."""
    size = arrays[0].size
    if size <= _TILE:
        if threads is not None:
            thread_count(threads)
        return [work([[kernel_input(array, dtypes[n]).ravel() for n, array in enumerate(arrays)]])]
    pieces = max(min(size // grain, _MOST_PIECES), size // _LARGEST_PIECE + 1)
    stretches = [(size * piece // pieces, size * (piece + 1) // pieces) for piece in range(pieces)]
    return parallel_map(lambda stretch: work(_tiles(arrays, dtypes, *stretch)), stretches, threads)


def sum_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Add arrays into the first of them."""
    return functools.reduce(np.ndarray.__iadd__, arrays)


def tally(
    samples: Sequence[np.ndarray], axes: Sequence[Axis], weights: np.ndarray | None, threads: int | None
) -> np.ndarray:
    """The int64 count, or the float64 weight, in each slot of one or two axes. Slot 0 is below the bins."""
    shape = [len(axis.edges) - 1 + EXTRA_SLOTS for axis in axes]
    cells, tables = math.prod(shape), tuple([axis.table for axis in axes])
    rows = 4 if samples[0].size > 16 * cells and cells <= 4 * _CACHED_SLOTS else 1
    count, table = (kernels.count, tables[0]) if len(axes) == 1 else (kernels.count_pairs, tables)
    arrays, dtypes, no_weights = [*samples], [axis.table.dtype for axis in axes], [None]
    if weights is not None:
        arrays, dtypes, no_weights = [*arrays, weights], [*dtypes, _FLOAT64], []

    def work(tiles: Any) -> np.ndarray:
        slots = np.empty(kernels.RUN, np.int32)
        found = np.zeros((rows, cells), np.int64 if weights is None else np.float64)
        for tile in tiles:
            count(*tile, *no_weights, table, slots, found)
        return found.sum(axis=0) if rows > 1 else found

    return sum_arrays(map_pieces(work, arrays, dtypes, threads, max(_PIECE, 16 * cells))).reshape(shape)


def extremes(samples: np.ndarray, threads: int | None) -> tuple[Any, Any]:
    """The least and the greatest sample in their own dtype. They are not finite if any sample is not."""
    if samples.dtype.kind != "f":
        return samples.min(), samples.max()
    pieces = map_pieces(
        lambda tiles: [kernels.extremes(*tile) for tile in tiles],
        [samples],
        [exact_dtype(samples.dtype)],
        threads,
    )
    found = np.array([value for piece in pieces for pair in piece for value in pair], samples.dtype)
    return found.min(), found.max()
