"""A 64-bit digest of every byte of a frame at the speed of memory, the same on every machine.

It tells repeated frames from different ones, and is no defence against someone who forges a collision.
"""

import numpy as np

from fastintrinsic.kernels.vectors import lane, load_lanes, reinterpret, splat
from fastintrinsic.runtime.jit import inline, kernel

_BLOCK = 128


@inline
def _mix(state: np.uint64, word: int) -> np.uint64:
    state = (state ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(29))


@kernel
def digest_rows(rows: np.ndarray, out: np.ndarray) -> None:
    """Digest each row of bytes. Every step is invertible, so rows that differ in one word never collide."""
    whole = rows.shape[1] // _BLOCK * _BLOCK
    for row in range(len(rows)):
        state = np.uint64(1)
        if whole:
            words = splat(1, reinterpret(load_lanes(rows, (row, 0), _BLOCK), np.uint32))
            for start in range(0, whole, _BLOCK):
                words = (words ^ reinterpret(load_lanes(rows, (row, start), _BLOCK), np.uint32)) * 0x2C1B3C6D
                words ^= words >> 15
            for index in range(_BLOCK // 4):
                state = _mix(state, lane(words, index))
        for index in range(whole, rows.shape[1]):
            state = _mix(state, rows[row, index])
        out[row] = state
