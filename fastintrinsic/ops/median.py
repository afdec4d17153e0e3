"""NumPy's medians, with its signatures, results and dtypes."""

import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from fastintrinsic.kernels.median import bracket, line_medians
from fastintrinsic.kernels.selection import BATCH
from fastintrinsic.kernels.selection_vectors import GROUP_BYTES
from fastintrinsic.ops.arrays import kernel_input, real_array
from fastintrinsic.ops.devices import load_cuda, on_gpu
from fastintrinsic.ops.selection import selection_buffers
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import parallel_map, thread_count

Axis = int | Sequence[int] | None

_TILE_BYTES = 2**21
_LANE_LIMIT = 2**16  # The longest lines whose bit planes, side by side, are still tile-sized.
_POOLED_LIMIT = 2**20  # The same for one line alone.
_SAMPLE = 2**14


def _kernel_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype({"?": "B", "e": "f"}.get(dtype.char, dtype.char))


def _tiles(shape: tuple[int, ...], size: int) -> Iterator[tuple]:
    """Indices that cut ``shape`` into runs, in C order, of at most ``size`` items."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= size)
    step = size // math.prod(shape[axis + 1 :])
    runs = [slice(start, start + step) for start in range(0, shape[axis], step)]
    return itertools.product(*map(range, shape[:axis]), runs)


def _tile_medians(tile: np.ndarray, skip_nan: bool, out: np.ndarray) -> None:
    """Fill flat ``out`` with the medians of a tile whose reduced axes come last."""
    lines = tile.reshape(len(out), -1)
    count, dtype = lines.shape[1], _kernel_dtype(lines.dtype)
    along_memory, itemsize = abs(lines.strides[1]) < abs(lines.strides[0]), dtype.itemsize
    pooled = count > (BATCH if len(out) <= 8 else 2048 if along_memory else _LANE_LIMIT)
    along_memory |= pooled
    if lines.dtype != dtype or lines.strides[along_memory] != itemsize or not lines.flags.aligned:
        lines = np.array(lines, dtype, order="C" if along_memory else "F")
    if pooled:
        buffers = selection_buffers(-(-count * itemsize // GROUP_BYTES), GROUP_BYTES // itemsize, itemsize)
    else:  # Long runs read fastest, while the planes fit in the cache.
        strip = GROUP_BYTES if along_memory else min(max(2**19 // count, GROUP_BYTES), 2048)
        buffers = selection_buffers(count, min(strip // itemsize, len(out)), itemsize)
    line_medians(dtype, pooled)(lines, 1 if skip_nan else count, out, buffers)


def _guess_bounds(line: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Two values that enclose the median, except about once in 16,000 lines (four standard errors)."""
    picks = np.random.default_rng(0).integers(0, line.size, _SAMPLE)
    sample = np.sort(line[np.unravel_index(picks, line.shape)].astype(limits.dtype))
    sample = np.concatenate([limits[:1], sample[sample == sample], limits[1:]])
    middle, margin = len(sample) // 2, math.ceil(2 * math.sqrt(len(sample)))
    return sample[[max(middle - margin, 0), min(middle + margin, len(sample) - 1)]]


def _long_median(line: np.ndarray, skip_nan: bool, threads: int | None) -> Any:
    """The median of a whole array, from one pass that keeps only the values between two guessed bounds."""
    dtype = _kernel_dtype(line.dtype)
    limits = np.array(
        [-np.inf, np.inf] if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max], dtype
    )
    bounds = _guess_bounds(line, limits)

    def narrow(index: tuple) -> tuple[tuple[int, ...], np.ndarray]:
        values = kernel_input(line[index], dtype).reshape(-1)
        inside = np.empty(len(values) + GROUP_BYTES, dtype)
        counts = bracket(values, bounds, inside)
        return counts, inside[: counts[2]].copy()

    while True:
        counts, pieces = zip(
            *parallel_map(narrow, _tiles(line.shape, _TILE_BYTES // dtype.itemsize), threads), strict=True
        )
        below, up_to_low, found, up_to_high, missing = map(sum, zip(*counts, strict=True))
        if missing == line.size or (missing and not skip_nan):
            return np.nan
        ranks = sorted({(line.size - missing - 1) // 2, (line.size - missing) // 2})
        missed = [ranks[0] < below, ranks[-1] >= up_to_high]
        if not any(missed):
            break
        bounds = np.where(missed, limits, bounds)
    inside, middles = np.concatenate(pieces), []
    for rank in ranks:
        if 0 <= rank - up_to_low < found:
            inside.partition(rank - up_to_low)
            middles.append(inside[rank - up_to_low])
        else:
            middles.append(bounds[int(rank >= up_to_low)])
    with np.errstate(all="ignore"):
        return np.mean(middles)


def reduce_median(
    array: np.ndarray, axes: tuple[int, ...], *, skip_nan: bool, threads: int | None
) -> np.ndarray:
    """The median over non-negative ``axes`` of a real array that is not empty, with no warnings."""
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    if len(axes) > 1:  # The order of the samples is free, so follow memory.
        axes = tuple(sorted(axes, key=lambda axis: -abs(array.strides[axis])))
    lines = array.transpose(*kept, *axes) if array.ndim else array
    is_float = array.dtype.kind == "f"
    out = np.empty(lines.shape[: len(kept)], _kernel_dtype(array.dtype) if is_float else np.float64)
    count = array.size // out.size
    per_tile = max(
        _TILE_BYTES // (count * array.itemsize), 1 if count > _LANE_LIMIT else GROUP_BYTES // array.itemsize
    )
    if threads is not None:
        thread_count(threads)
    if count > _POOLED_LIMIT:
        for index in np.ndindex(out.shape):
            out[index] = _long_median(lines[index], skip_nan, threads)
    elif out.size <= per_tile:
        _tile_medians(lines, skip_nan, out.reshape(-1))
    else:
        tiles = _tiles(out.shape, per_tile)
        parallel_map(
            lambda index: _tile_medians(lines[index], skip_nan, out[index].reshape(-1)), tiles, threads
        )
    return out.astype(np.float16) if array.dtype.char == "e" else out


def _axes(axis: Axis, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def _has_fast_path(array: np.ndarray) -> bool:
    """Complex numbers, times, objects, long doubles, empty arrays and subclasses are left to NumPy."""
    is_plain = type(array) in (np.ndarray, np.memmap)
    return is_plain and array.size > 0 and array.dtype.kind in "buif" and array.itemsize <= 8


def _check_out(out: Any, shape: tuple[int, ...]) -> None:
    if tuple(np.shape(out)) != shape or not hasattr(out, "dtype"):
        raise InputError(f"out has shape {tuple(np.shape(out))}: give an array of shape {shape}")


def _gpu_median(a: Any, axis: Axis, out: Any, keepdims: bool, skip_nan: bool) -> Any:
    cuda = load_cuda()
    with cuda.gpu_of(a):
        array = cuda.adopt(a, "a")
        axes = _axes(axis, array.ndim)
        result = cuda.reduce_median(array, axes, skip_nan=skip_nan)
        result = cuda.hand_back(np.expand_dims(result, axes) if keepdims else result, a)
    if out is None:
        return result
    _check_out(out, tuple(result.shape))
    out[...] = result
    return out


def _median(a: Any, axis: Axis, out: Any, keepdims: bool, skip_nan: bool, threads: int | None) -> Any:
    if on_gpu(a):
        return _gpu_median(a, axis, out, keepdims, skip_nan)
    array = real_array(a, "a") if hasattr(a, "filled") else np.asanyarray(a)
    if not _has_fast_path(array):
        return (np.nanmedian if skip_nan else np.median)(array, axis, out, keepdims=keepdims)
    axes = _axes(axis, array.ndim)
    result = reduce_median(np.asarray(array), axes, skip_nan=skip_nan, threads=threads)
    if skip_nan and array.dtype.kind == "f" and np.isnan(result.max()):
        warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=3)
    if keepdims:
        result = np.expand_dims(result, axes)
    if out is None:
        return result if result.ndim else result[()]
    _check_out(out, result.shape)
    out[...] = result
    return out


def median(
    a: ArrayLike,
    axis: Axis = None,
    out: np.ndarray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    threads: int | None = None,
) -> Any:
    """``np.median``: the middle value along ``axis``, or the mean of the middle two; NaN if any value is.

    Floats keep their dtype, and integers give float64. ``a`` is never changed or copied whole, whatever
    ``overwrite_input`` says. A CuPy or PyTorch array on a GPU stays there, and gives one of its own kind.

    >>> median(np.array([[10, 7, 4], [3, 2, 1]], np.uint8), axis=0)
    array([6.5, 4.5, 2.5])
    """
    return _median(a, axis, out, keepdims, False, threads)


def nanmedian(
    a: ArrayLike,
    axis: Axis = None,
    out: np.ndarray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    threads: int | None = None,
) -> Any:
    """``np.nanmedian``: `median` of the values that are not NaN. Where there are none: NaN, and a warning.

    >>> nanmedian(np.array([[10, np.nan, 4], [3, 2, 1]]), axis=1)
    array([7., 2.])
    """
    return _median(a, axis, out, keepdims, True, threads)
