"""`numpy.histogram` and `numpy.histogram2d`, with the same counts, edges and dtypes.

NumPy itself makes the edges. It also takes every call that has no fast path here, or that is in error.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.binning import Axis, extremes, make_axis, tally, tally_pairs
from fastintrinsic.ops.code_counts import count_codes, suits_byte_pairs, suits_codes, tally_byte_pairs
from fastintrinsic.runtime.errors import InputError

_MOST_CELLS = 1 << 28  # Slots are numbered in 32 bits.
_MOST_HALF_BINS = 128  # NumPy finds float16 bins in float16, which beyond this strays from its own edges.
_WHOLE_NUMBERS = (int, np.integer)
_REAL = "bBhHiIlLqQefd"
_SEQUENCES = (tuple, list, np.ndarray, range)


def _by_numpy(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except ValueError as error:
        raise InputError(f"{function.__name__}: {error}") from error


def _explicit_axis(edges: np.ndarray, dtype: np.dtype) -> Axis | None:
    if edges.ndim != 1 or len(edges) < 2 or edges.dtype.char not in _REAL:
        return None
    return _axis_of_bytes(edges.tobytes(), edges.dtype, dtype)


@functools.lru_cache(maxsize=16)
def _axis_of_bytes(raw: bytes, edge_dtype: np.dtype, dtype: np.dtype) -> Axis | None:
    edges = np.frombuffer(raw, edge_dtype)
    if not (edges[1:] >= edges[:-1]).all():
        return None
    beyond_floats = max(-float(edges[0]), float(edges[-1])) >= 2**53
    if beyond_floats and not (dtype.kind == edges.dtype.kind == "f"):
        return None
    return make_axis(edges, dtype)


@functools.lru_cache(maxsize=16, typed=True)
def _even_axis(bins: int, low: Any, high: Any, dtype: np.dtype, joint: bool) -> Axis | None:
    """The edges of a joint histogram take their dtype from the range alone, and the others from the samples."""
    if bins > _MOST_CELLS:
        return None
    if joint:
        edges = np.histogramdd(np.empty((0, 1), dtype), [bins], [(low, high)])[1][0]
    else:
        edges = np.histogram_bin_edges(np.empty(0, dtype), bins, (low, high))
    axis = _explicit_axis(edges, dtype)
    if not joint and axis and dtype.kind == "f" and not axis.is_even:
        return None  # The bins are few roundings wide, so NumPy's own arithmetic decides the counts.
    return None if not joint and edges.itemsize == 2 and bins > _MOST_HALF_BINS else axis


def _axis(
    samples: np.ndarray, dtype: np.dtype, bins: Any, range: Any, joint: bool, threads: Any
) -> Axis | None:
    """The axis that NumPy would use for ``samples`` cast to ``dtype``, or None to leave the call to NumPy."""
    if not isinstance(bins, _WHOLE_NUMBERS):
        return _explicit_axis(np.asarray(bins), dtype) if isinstance(bins, _SEQUENCES) else None
    if range is None:
        range = [dtype.type(value) for value in extremes(samples, threads)]
    try:
        low, high = range
        return _even_axis(bins, low, high, dtype, joint)
    except (TypeError, ValueError):
        return None


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
    *,
    threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`numpy.histogram`: the counts ``(bins,)`` and the edges ``(bins + 1,)`` of the flattened array ``a``.

    The counts are NumPy's exactly. Sums of weights agree to rounding, and are made in float64.

    >>> histogram([1, 2, 1], bins=[0, 1, 2, 3])
    (array([0, 2, 1]), array([0, 1, 2, 3]))
    """
    samples, axis = np.asarray(a), None
    if weights is not None:
        weights = np.asarray(weights)
    plain_weights = weights is None or (weights.dtype.char in "fd" and weights.shape == samples.shape)
    if samples.size and samples.dtype.char in _REAL and plain_weights:
        if isinstance(bins, str) and weights is None:
            bins = len(_by_numpy(np.histogram_bin_edges, samples, bins, range)) - 1
        axis = _axis(samples, samples.dtype, bins, range, False, threads)
    if axis is None:
        return _by_numpy(np.histogram, samples, bins, range, density, weights)

    if weights is None and suits_codes(samples):
        counts = count_codes(samples, axis, threads)
    else:
        counts = tally(samples, axis, weights, threads)[1:-2]
    if weights is not None:
        counts = counts.astype(weights.dtype)
    if density:
        counts = counts / np.diff(axis.edges).astype(float) / counts.sum()
    return counts, axis.edges.copy()


def _joint_axes(x: np.ndarray, y: np.ndarray, bins: Any, range: Any, threads: int | None) -> Any:
    """Both axes, or None to leave the call to NumPy."""
    if range is not None and (not isinstance(range, _SEQUENCES) or len(range) != 2):
        return None
    x_bins, y_bins = bins if isinstance(bins, _SEQUENCES) and len(bins) == 2 else (bins, bins)
    x_range, y_range = (None, None) if range is None else range
    dtype = np.promote_types(x.dtype, y.dtype)
    across, down = (
        _axis(x, dtype, x_bins, x_range, True, threads),
        _axis(y, dtype, y_bins, y_range, True, threads),
    )
    return (across, down) if across and down and across.slots * down.slots <= _MOST_CELLS else None


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
    *,
    threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`numpy.histogram2d`: the float64 counts ``(x bins, y bins)`` of the points ``(x, y)``, and both edges.

    >>> counts, x_edges, y_edges = histogram2d([0, 1, 1], [0, 0, 1], bins=2)
    >>> counts.tolist()
    [[1.0, 0.0], [1.0, 1.0]]
    """
    x, y, axes = np.asarray(x), np.asarray(y), None
    if weights is not None:
        weights = np.asarray(weights)
    plain_weights = weights is None or (weights.dtype.char in _REAL and weights.shape == x.shape)
    is_real = x.dtype.char in _REAL and y.dtype.char in _REAL
    if x.ndim == 1 and x.size and x.shape == y.shape and is_real and plain_weights:
        axes = _joint_axes(x, y, bins, range, threads)
    if axes is None:
        return _by_numpy(np.histogram2d, x, y, bins, range, density, weights)

    if weights is None and suits_byte_pairs(x, y):
        slots = tally_byte_pairs(x, y, axes, threads)
    else:
        slots = tally_pairs(x, y, axes, weights, threads)
    counts = slots[1:-2, 1:-2].astype(float)
    x_edges, y_edges = axes[0].edges.copy(), axes[1].edges.copy()
    if density:
        counts = counts / np.diff(x_edges)[:, None] / np.diff(y_edges) / counts.sum()
    return counts, x_edges, y_edges
