"""Histograms of 8- and 16-bit integers: count every code, then add up the codes of each bin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastintrinsic.kernels import histogram as kernels
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.binning import Axis, map_pieces, sum_arrays

_WORDS = 1 << 16
_PADDING = 16  # Keeps one code's counters in different cache sets.
_PIECE = 1 << 22  # Long enough to pay for clearing and adding up a table of all words.
_PAIRED_BYTES = 1 << 19  # From this many on, counting bytes two at a time pays for its larger table.
_PAIR_TILE = 1 << 16


def suits_codes(samples: Sequence[np.ndarray]) -> bool:
    """Whether the samples have at most 16 bits between them, and outnumber their codes enough."""
    bits = sum(8 * array.itemsize for array in samples)
    integers = all(array.dtype.kind in "ui" for array in samples)
    return integers and bits <= 16 and samples[0].size >= (1 << 15 if bits == 8 else 1 << 18)


def _count(tiles: Any, levels: int) -> np.ndarray:
    found = np.zeros((4 if levels < _WORDS else 1, levels + _PADDING), np.uint32)
    for codes in tiles:
        kernels.count_codes(kernel_input(codes, codes.dtype), found)
    return sum_arrays(list(found[:, :levels]))


def _count_bytes(tiles: Any) -> np.ndarray:
    """Two bytes are one word, which halves the increments; the table's two margins are the counts."""
    leftovers = []

    def words() -> Any:
        for (codes,) in tiles:
            leftovers.append(codes[len(codes) & ~1 :].copy())
            yield codes[: len(codes) & ~1].view(np.uint16)

    pairs = _count(words(), _WORDS).reshape(256, 256)
    return pairs.sum(axis=0, dtype=np.uint32) + pairs.sum(axis=1, dtype=np.uint32) + _count(leftovers, 256)


def _joined(tiles: Any) -> Any:
    for x, y in tiles:
        for start in range(0, len(x), _PAIR_TILE):
            words = np.left_shift(x[start : start + _PAIR_TILE], 8, dtype=np.uint16)
            words |= y[start : start + _PAIR_TILE]
            yield words


def code_counts(samples: Sequence[np.ndarray], threads: int | None) -> np.ndarray:
    """How often each value occurs, with an axis per array that starts at its dtype's least value."""
    shape = [256**array.itemsize for array in samples]

    def work(tiles: Any) -> np.ndarray:
        if len(samples) == 2:
            return _count(_joined(tiles), _WORDS).astype(np.int64)
        if shape == [256] and samples[0].size >= _PAIRED_BYTES:
            return _count_bytes(tiles).astype(np.int64)
        return _count((codes for (codes,) in tiles), shape[0]).astype(np.int64)

    unsigned = [np.dtype(f"u{array.itemsize}") for array in samples]
    counts = sum_arrays(map_pieces(work, samples, unsigned, threads, _PIECE)).reshape(shape)
    for dimension, array in enumerate(samples):
        if array.dtype.kind == "i":
            counts = np.roll(counts, shape[dimension] // 2, dimension)
    return counts


def bin_codes(counts: np.ndarray, dtype: np.dtype, axis: Axis) -> np.ndarray:
    """Add up the last dimension of `code_counts` within each bin of ``axis``."""
    starts = np.ceil(axis.table[kernels.THRESHOLDS :]) - np.iinfo(dtype).min
    starts = np.maximum(np.fmin(starts, counts.shape[-1]), 0).astype(np.intp)
    occupied = starts[1:] > starts[:-1]
    binned = np.zeros((*counts.shape[:-1], len(occupied)), np.int64)
    if starts[-1] - starts[0] == len(occupied) and occupied.all():
        binned[...] = counts[..., starts[0] : starts[-1]]
    elif starts[-1] > starts[0]:
        binned[..., occupied] = np.add.reduceat(counts[..., : starts[-1]], starts[:-1][occupied], axis=-1)
    return binned
