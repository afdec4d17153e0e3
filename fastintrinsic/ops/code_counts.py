"""Histograms of 8- and 16-bit images: count every code, then add up the codes of each bin."""

from typing import Any

import numpy as np

from fastintrinsic.kernels import histogram as kernels
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.binning import Axis, map_pieces, sum_arrays

_WORDS = 1 << 16
_PADDING = 16  # Keeps one code's counters in different cache sets.
_PIECE = 1 << 20  # Long enough to pay for clearing and adding up a table of all words.
_WORTH_WORDS = 1 << 18
_BYTE, _WORD = map(np.dtype, ["u1", "u2"])


def suits_codes(samples: np.ndarray) -> bool:
    """Whether the samples are unsigned, of at most 16 bits, and outnumber their codes enough."""
    return samples.size >= (1 << 14 if samples.itemsize == 1 else _WORTH_WORDS) and samples.dtype.char in "BH"


def suits_byte_pairs(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether both arrays hold bytes, and outnumber the pairs of bytes enough."""
    return x.size >= _WORTH_WORDS and x.dtype == y.dtype == _BYTE


def _count_words(tiles: Any) -> np.ndarray:
    words = np.zeros((1, _WORDS), np.uint32)
    for (codes,) in tiles:
        kernels.count_codes(codes, words)
    return words[0]


def _count_bytes(tiles: Any) -> np.ndarray:
    singles = np.zeros((4, 256 + _PADDING), np.uint32)
    for (codes,) in tiles:
        kernels.count_codes(codes, singles)
    return singles.sum(axis=0, dtype=np.uint32)[:256]


def _count_bytes_as_words(tiles: Any) -> np.ndarray:
    """Two bytes are one word, which halves the increments."""
    words, counts = np.zeros((1, _WORDS), np.uint32), np.zeros(256, np.uint32)
    for (codes,) in tiles:
        kernels.count_codes(codes[: len(codes) & ~1].view(_WORD), words)
        if len(codes) % 2:
            counts[codes[-1]] += 1
    kernels.add_margins(words[0], counts)
    return counts


def count_codes(samples: np.ndarray, axis: Axis, threads: int | None) -> np.ndarray:
    """The count in each bin, for samples that `suits_codes`."""
    dtype, count = _WORD, _count_words
    if samples.itemsize == 1:
        dtype, count = _BYTE, _count_bytes_as_words if samples.size >= _WORTH_WORDS else _count_bytes
    starts = np.maximum(np.fmin(np.ceil(axis.thresholds), 256**samples.itemsize), 0).astype(np.intp)
    occupied = starts[1:] > starts[:-1]

    def work(tiles: Any) -> np.ndarray:
        return np.add.reduceat(count(tiles)[: starts[-1]], starts[:-1][occupied], dtype=np.uint32).astype(
            np.int64
        )

    counts = np.zeros(len(occupied), np.int64)
    counts[occupied] = sum_arrays(map_pieces(work, [samples], [dtype], threads, _PIECE))
    return counts


def _count_pairs(tiles: Any, rows: int) -> np.ndarray:
    pairs, slots = np.zeros((1, rows * kernels.PAIR_ROW), np.uint32), np.empty(kernels.RING, np.int32)
    for tile in tiles:
        kernels.count_byte_pairs(*tile, slots, pairs)
    return pairs.reshape(rows, -1)


def tally_byte_pairs(x: np.ndarray, y: np.ndarray, axes: list[Axis], threads: int | None) -> np.ndarray:
    """`fastintrinsic.ops.binning.tally_pairs` for arrays that `suits_byte_pairs`."""
    x_slots, y_slots = (axis.thresholds.searchsorted(np.arange(256), "right") for axis in axes)

    def work(tiles: Any) -> np.ndarray:
        found = np.zeros([axis.slots for axis in axes], np.int64)
        kernels.merge_cells(_count_pairs(tiles, 256), x_slots, y_slots, found)
        return found

    return sum_arrays(map_pieces(work, [x, y], [_BYTE, _BYTE], threads, _PIECE))


def byte_slots(samples: np.ndarray, axis: Axis) -> np.ndarray:
    """Each sample's slot on an axis of at most 256, for samples that go into several joint histograms."""
    slots = np.empty(samples.shape, _BYTE)
    kernels.find_slots(kernel_input(samples, axis.source).ravel(), axis.table, slots.ravel())
    return slots


def tally_slot_pairs(x: np.ndarray, y: np.ndarray, slots: int, threads: int | None) -> np.ndarray:
    """The ``(slots, slots)`` tally of two arrays of `byte_slots`."""

    def work(tiles: Any) -> np.ndarray:
        return _count_pairs(tiles, slots)[:, :slots].astype(np.int64)

    return sum_arrays(map_pieces(work, [x, y], [_BYTE, _BYTE], threads, _PIECE))
