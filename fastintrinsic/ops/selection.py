"""The buffers of `fastintrinsic.kernels.selection`."""

import numpy as np

from fastintrinsic.kernels.selection import BATCH
from fastintrinsic.kernels.selection_vectors import GROUP_BYTES
from fastintrinsic.ops.arrays import CACHE_LINE, aligned_empty

_WORTH_ALIGNING = 2**12  # Keys. For fewer, finding an aligned address takes longer than it saves.


def selection_buffers(rows: int, lanes: int, itemsize: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``keys``, ``planes`` and ``present`` for ``rows`` keys in each of at least ``lanes`` lanes."""
    dtype, bits, group_lanes = f"u{itemsize}", 8 * itemsize, GROUP_BYTES // itemsize
    groups = -(-lanes // group_lanes)
    empty = aligned_empty if rows * lanes > _WORTH_ALIGNING else np.empty
    # An odd number of words, and of cache lines in a row, spreads the rows over the cache's sets.
    keys = empty((BATCH, groups * group_lanes + CACHE_LINE // itemsize), dtype)
    planes = empty((groups, bits + 1, -(-rows // bits) | 1, group_lanes), dtype)
    return keys, planes, np.empty(groups * group_lanes, np.int32)


def selection_bytes(rows: int, row_bytes: int) -> int:
    """A bound on the size of `selection_buffers` for keys of 32 bits or more."""
    return (BATCH + (rows + 128) * 33 // 32 + 2) * (row_bytes + CACHE_LINE)
