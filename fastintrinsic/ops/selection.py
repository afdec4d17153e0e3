"""What the callers of `fastintrinsic.kernels.selection` share: its buffers, and views that need no copy."""

import numpy as np

from fastintrinsic.kernels.selection import BATCH
from fastintrinsic.kernels.vectors_select import GROUP_BYTES
from fastintrinsic.ops.arrays import aligned_empty

_CACHE_LINE = 64


def selection_buffers(rows: int, lanes: int, itemsize: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``keys``, ``planes`` and ``present`` for ``rows`` keys in at least ``lanes`` lanes."""
    dtype, bits, group_lanes = f"u{itemsize}", 8 * itemsize, GROUP_BYTES // itemsize
    groups = -(-lanes // group_lanes)
    # An odd number of words, and of cache lines in a row, spreads the rows over the cache's sets.
    words = -(-rows // bits) | 1
    keys = aligned_empty((BATCH, groups * group_lanes + _CACHE_LINE // itemsize), dtype)
    planes = aligned_empty((groups, bits + 1, words, group_lanes), dtype)
    return keys, planes, np.empty(groups * group_lanes, np.int32)


def strided(array: np.ndarray, *, writeable: bool = False) -> np.ndarray:
    """A view, to be indexed ``[0, ...]``, that is never contiguous: kernels compile once for all strides."""
    shape, strides = (2, *array.shape), (0, *array.strides)
    return np.lib.stride_tricks.as_strided(array, shape, strides, writeable=writeable)
