"""Samples in any layout to tallies of slots: what the histograms, the accumulators and the fit share."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastintrinsic.kernels import histogram as kernels
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.runtime.threads import parallel_map, thread_count

Outcome = TypeVar("Outcome")

EXTRA_SLOTS = 3  # Below, above and NaN.
_TINY = 1 << 12  # Up to this many samples, only Python's own time counts.
_TILE = 1 << 15
_PIECE = 1 << 19
_MOST_PIECES = 32
_LARGEST_PIECE = 1 << 31  # So that no 32-bit counter wraps.
_CACHED_SLOTS = 1 << 12  # What the first-level cache holds.
_SMALL_INTEGER = 1 << 17
_READ_DIRECTLY = frozenset(map(np.dtype, ["f4", "f8", "u1", "u2", "i4", "i8"]))
_FLOAT32, _FLOAT64, _INT32, _INT64 = map(np.dtype, ["f4", "f8", "i4", "i8"])


def exact_dtype(dtype: np.dtype) -> np.dtype:
    """The float type in which samples of ``dtype`` are compared with edges."""
    return _FLOAT32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else _FLOAT64


class Axis(NamedTuple):
    """Bin edges, and the same as the ``table`` that the kernels read for samples of one dtype."""

    edges: np.ndarray
    table: np.ndarray
    slots: int
    source: np.dtype  # The dtype in which the kernels take those samples.
    is_even: bool

    @property
    def thresholds(self) -> np.ndarray:
        """The least value of each bin, and of "above"."""
        return self.table[kernels.THRESHOLDS :][: len(self.edges)]


def _rounded_up(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    rounded = values.astype(dtype)
    return np.nextafter(rounded, np.inf, out=rounded, where=rounded < values)


@np.errstate(all="ignore")
def make_axis(edges: np.ndarray, dtype: np.dtype) -> Axis:
    """Prepare two or more rising ``edges`` for samples of ``dtype``. The last bin includes its upper edge."""
    exact, bins, bounds = exact_dtype(dtype), len(edges) - 1, edges.astype(np.float64)
    top = np.nextafter(bounds[-1], np.inf) if bounds[-1] < np.inf else np.nan  # Nothing reaches NaN.
    if dtype.kind != "f" and max(-bounds[0], top) < _SMALL_INTEGER:
        exact = _FLOAT32  # It rounds larger integers, but never into the range.
        # Integers often lie right on the edges, which is the slow case. Move the edges clear of them.
        slack = (bounds - np.ceil(bounds) + 1).min() / 2
        bounds -= slack if slack > 2**-10 else 0
    if bins >= 2**23:
        exact = _FLOAT64
    thresholds = _rounded_up(np.append(bounds[:-1], top), exact)
    offsets = thresholds - thresholds[0]
    scale = exact.type(bins / (bounds[-1] - bounds[0]))
    stray = np.abs(offsets[:-1] * np.float64(scale) - np.arange(bins)).max()
    margin = exact.type(stray + 1.5 * np.finfo(np.float32).eps * (bins + 3))
    form = bins + EXTRA_SLOTS, dtype if dtype in _READ_DIRECTLY else exact
    if margin < kernels.WIDEST_MARGIN and scale > 0:
        return Axis(edges, np.concatenate([[bins, scale, margin, 0], thresholds], dtype=exact), *form, True)
    scale = exact.type(np.nan_to_num(kernels.CELLS / offsets[-1]))
    cells = np.fmin(np.fmax(offsets * scale, 0), kernels.CELLS - 1).astype(np.intp)
    crowds = np.bincount(cells, minlength=kernels.CELLS)
    parts = (
        [bins, scale, 1, crowds.max()],
        thresholds,
        np.full(crowds.max(), np.nan),
        crowds.cumsum() - crowds,
    )
    return Axis(edges, np.concatenate(parts, dtype=exact), *form, False)


def _tiles(arrays: Sequence[np.ndarray], dtypes: Sequence[np.dtype], start: int, stop: int) -> Iterator[Any]:
    """A stretch of arrays of one shape, as tuples of flat tiles in the form that kernels take."""
    pairs = zip(arrays, dtypes, strict=True)
    if all(
        array.flags.c_contiguous and array.flags.aligned and array.dtype == dtype for array, dtype in pairs
    ):
        yield [kernel_input(array.reshape(-1)[start:stop], array.dtype) for array in arrays]
        return
    each: Any = [["readonly", "contig", "aligned"]] * len(arrays)
    walk = np.nditer(
        arrays, ["external_loop", "buffered", "ranged"], each, dtypes, casting="unsafe", buffersize=_TILE
    )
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


def _tally_tiles(count: Any, table: Any, shape: tuple[int, int], weighted: bool, tiles: Any) -> np.ndarray:
    slots, found = np.empty(kernels.RING, np.int32), np.zeros(shape, np.float64 if weighted else np.int64)
    for tile in tiles:
        count(*tile if weighted else (*tile, None), table, slots, found)
    return found.sum(axis=0) if shape[0] > 1 else found[0]


def _tally(count: Any, table: Any, cells: int, arrays: list, dtypes: list, weights: Any, threads: Any) -> Any:
    weighted, size = weights is not None, arrays[0].size
    if weighted:
        arrays, dtypes = [*arrays, weights], [*dtypes, _FLOAT64]
    rows = 4 if size > 16 * cells and cells <= 4 * _CACHED_SLOTS else 1
    work = functools.partial(_tally_tiles, count, table, (rows, cells), weighted)
    return sum_arrays(map_pieces(work, arrays, dtypes, threads, max(_PIECE, 16 * cells)))


def tally(samples: np.ndarray, axis: Axis, weights: np.ndarray | None, threads: int | None) -> np.ndarray:
    """The int64 count, or the float64 weight, in each slot: below, the bins, above, NaN."""
    if weights is None and samples.size <= _TINY and threads in (None, 1):
        slots, found = np.empty(kernels.RING, _INT32), np.zeros((1, axis.slots), _INT64)
        kernels.count(kernel_input(samples.ravel(), axis.source), None, axis.table, slots, found)
        return found[0]
    return _tally(kernels.count, axis.table, axis.slots, [samples], [axis.source], weights, threads)


def tally_pairs(
    x: np.ndarray, y: np.ndarray, axes: Sequence[Axis], weights: np.ndarray | None, threads: int | None
) -> np.ndarray:
    """`tally` on two axes, each made for the common dtype of ``x`` and ``y``."""
    across, down = axes
    tables, cells = (across.table, down.table), across.slots * down.slots
    if weights is None and x.size <= _TINY and threads in (None, 1):
        slots, found = np.empty(kernels.RING, _INT32), np.zeros((1, cells), _INT64)
        x, y = kernel_input(x.ravel(), across.source), kernel_input(y.ravel(), down.source)
        kernels.count_pairs(x, y, None, tables, slots, found)
    else:
        found = _tally(
            kernels.count_pairs, tables, cells, [x, y], [across.source, down.source], weights, threads
        )
    return found.reshape(across.slots, down.slots)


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
