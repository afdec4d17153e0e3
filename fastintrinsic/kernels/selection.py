"""Exact medians of unsigned keys, one median per vector lane, in a time that does not depend on the data.

Keys come as rows, `BATCH` rows at a time; a missing key has every bit set, so that it sorts last.

The halves of a single batch go through sorting networks, and need no merging to yield the middle keys.
More batches are *bit-sliced*: each 32 keys of a lane (for 32-bit keys)
are transposed into 32 words, one for each bit position. The median is then found from its top bit down. A
population count tells how many of the remaining candidates have a 0 there, 32 keys at a stroke; that decides
the bit, and rules out the candidates with the other. In all it costs about 15 vector instructions per row,
whatever the number of rows.

The buffers, which `fastintrinsic.ops.selection` allocates:

- ``keys``, (BATCH, lanes): the current batch. Its first two rows receive the lower and the upper middle key.
- ``planes``, (groups, bits + 1, words, lanes of a group): the slices, and last the remaining candidates.
- ``present``, (lanes,) int32: how many keys of each lane are not missing.
"""

from typing import Any

import numpy as np
from numba import types

from fastintrinsic.kernels.selection_vectors import (
    count_bits,
    load_group,
    sort_rows,
    sum_bytes,
    to_keys,
    transpose_bits,
)
from fastintrinsic.kernels.vectors import (
    bit_width,
    convert,
    lanes,
    load,
    load_lanes,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
    total,
)
from fastintrinsic.runtime.jit import inline, subkernel

BATCH = 128
_RUN = 31  # Bits are counted byte by byte, which every processor does quickly. So many words cannot overflow a byte.


def buffer_types(itemsize: int) -> tuple:
    """The Numba types of ``keys``, ``planes`` and ``present``."""
    key = types.Integer.from_bitwidth(8 * itemsize, signed=False)
    return key[:, ::1], key[:, :, :, ::1], types.int32[::1]


@inline
def store_keys(keys: np.ndarray, row: int, column: int, values: Any, present: np.ndarray) -> None:
    """Store a register of numbers as keys, and count NaN as missing."""
    key, missing = to_keys(values), values != values
    if mask_bits(missing):
        key = select(missing, ~splat(0, keys), key)
        counts = load_lanes(present, column, lanes(keys))
        store(present, column, select(missing, counts - 1, counts))
    store(keys, (row, column), key)


@inline
def _pad(keys: np.ndarray, rows: int, padded: int, column: int) -> None:
    for row in range(rows, padded):
        store(keys, (row, column), ~splat(0, keys))


@inline
def _network_size(rows: int) -> int:
    step = 4 if rows <= 16 else 8
    return (rows + step - 1) & -step


@inline
def _sort_run(keys: np.ndarray, top: int, rows: int, column: int) -> None:
    size = _network_size(rows)
    _pad(keys, top + rows, top + size, column)
    if size == 4:
        sort_rows(keys, (top, column), 4)
    elif size == 8:
        sort_rows(keys, (top, column), 8)
    elif size == 12:
        sort_rows(keys, (top, column), 12)
    elif size == 16:
        sort_rows(keys, (top, column), 16)
    elif size == 24:
        sort_rows(keys, (top, column), 24)
    elif size == 32:
        sort_rows(keys, (top, column), 32)
    elif size == 40:
        sort_rows(keys, (top, column), 40)
    elif size == 48:
        sort_rows(keys, (top, column), 48)
    elif size == 56:
        sort_rows(keys, (top, column), 56)
    else:
        sort_rows(keys, (top, column), 64)


@inline
def _ranked(keys: np.ndarray, split: int, rows: int, column: int, rank: int) -> Any:
    """The key with ``rank`` others before it, in the two sorted runs that meet at row ``split``.

    Any ``rank + 1`` keys from the starts of the runs have a largest that is at least that key, and one choice
    has it exactly.
    """
    least = load(keys, (rank, column)) if rank < split else ~splat(0, keys)
    if split + rank < rows:
        least = minimum(least, load(keys, (split + rank, column)))
    for row in range(split, min(split + rank, rows)):
        largest = maximum(load(keys, (row, column)), load(keys, (rank - 1 - (row - split), column)))
        least = minimum(least, largest)
    return least


@subkernel
def select_from_batch(keys: np.ndarray, rows: int, width: int, present: np.ndarray) -> None:
    """Find the middle keys of the first ``width`` lanes, when one batch of ``rows`` holds them all."""
    split = _network_size(rows if rows <= 16 else (rows + 1) >> 1)
    for column in range(0, width, lanes(keys)):
        for top in range(0, rows, split):
            _sort_run(keys, top, min(split, rows - top), column)
        counts = load_lanes(present, column, lanes(keys))
        lower = upper = ~splat(0, keys)
        for rank in range(rows >> 1, -1, -1):  # One or two rounds, unless keys are missing.
            key = _ranked(keys, split, rows, column, rank)
            lower = select((counts - 1) >> 1 == rank, key, lower)
            upper = select(counts >> 1 == rank, key, upper)
            if not mask_bits(counts <= 2 * rank):
                break
        store(keys, (0, column), lower)
        store(keys, (1, column), upper)


@subkernel
def slice_batch(keys: np.ndarray, first: int, rows: int, width: int, planes: np.ndarray) -> None:
    """Add a batch of ``rows``, which follows ``first`` earlier rows, to the bit planes."""
    bits, group_lanes = bit_width(keys), lanes(load_group(keys, (0, 0)))
    for column in range(0, width, lanes(keys)):
        _pad(keys, rows, (rows + bits - 1) & -bits, column)
        for row in range(0, rows, bits):
            target = column // group_lanes, 0, (first + row) // bits, column % group_lanes
            transpose_bits(keys, (row, column), planes, target)


@inline
def _select_rank(planes: np.ndarray, group: int, words: int, rank: Any, pooled: bool) -> Any:
    """The key of each lane of a group that has ``rank`` keys before it."""
    bits = bit_width(planes)
    nothing = splat(0, load_group(planes, (0, 0, 0, 0)))
    for word in range(words):
        store(planes, (group, bits, word, 0), ~nothing)
    found = flip = nothing
    for bit in range(bits - 1, -1, -1):
        zeros = splat(0, rank)
        for start in range(0, words, _RUN):
            counted = reinterpret(nothing, np.uint8)
            for word in range(start, min(start + _RUN, words)):
                agreeing = load_group(planes, (group, bit + 1, word, 0)) ^ flip
                candidates = load_group(planes, (group, bits, word, 0)) & agreeing
                store(planes, (group, bits, word, 0), candidates)
                with_zero = candidates & ~load_group(planes, (group, bit, word, 0))
                counted += count_bits(reinterpret(with_zero, np.uint8))
            zeros += convert(sum_bytes(reinterpret(counted, planes)), rank)
        if pooled:
            zeros = splat(total(zeros), zeros)
        is_zero = rank < zeros
        rank = select(is_zero, rank, rank - zeros)
        flip = select(is_zero, ~nothing, nothing)
        found = found + found + flip + 1
    return found


@subkernel
def select_from_planes(
    planes: np.ndarray, rows: int, width: int, present: np.ndarray, keys: np.ndarray, pooled: bool
) -> None:
    """Find the middle keys of ``rows`` sliced rows. With ``pooled``, a group's lanes share one median."""
    group_lanes = lanes(load_group(keys, (0, 0)))
    words = (rows + bit_width(keys) - 1) // bit_width(keys)
    for column in range(0, width, group_lanes):
        counts = load_lanes(present, column, group_lanes)
        for upper in range(2):
            rank = (counts - 1 + upper) >> 1
            middle = _select_rank(planes, column // group_lanes, words, rank, pooled)
            store(keys, (upper, column), middle)
            store(keys, (1, column), middle)
            if total(~counts & 1) == 0:  # Every count is odd.
                break
