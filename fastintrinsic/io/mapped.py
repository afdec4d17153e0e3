"""Reading memory-mapped arrays without leaving their pages resident."""

import mmap

import numpy as np
from numpy.lib.array_utils import byte_bounds

_SPAN = 2**21  # One fault can map a block this large, so shorter spans would gain nothing.
RESIDENT_BYTES = 3 * _SPAN
"""The most of a file that one call of `copy_mapped` keeps mapped."""


def mapping_of(array: np.ndarray) -> mmap.mmap | None:
    """The file mapping behind an array, if its pages can be released without losing changes to them."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        base = owner.base
        if isinstance(base, mmap.mmap):
            shared = isinstance(owner, np.memmap) and owner.mode != "c"
            return base if shared and hasattr(mmap, "MADV_DONTNEED") else None
        owner = base
    return None


def copy_mapped(view: np.ndarray, mapping: mmap.mmap, out: np.ndarray) -> None:
    """``out[...] = view``, a short span of the file at a time, each released once it is read."""
    origin = np.frombuffer(mapping, np.uint8).ctypes.data

    def copy(source: np.ndarray, target: np.ndarray) -> None:
        low, high = byte_bounds(source)
        if high - low > _SPAN:
            strides = [
                abs(step) * (size > 1) for step, size in zip(source.strides, source.shape, strict=True)
            ]
            axis = strides.index(max(strides))
            source, target = source.swapaxes(0, axis), target.swapaxes(0, axis)
            count = max(1, min(_SPAN // strides[axis], len(source) // 2))
            for start in range(0, len(source), count):
                copy(source[start : start + count], target[start : start + count])
            return
        target[...] = source
        first = (low - origin) // _SPAN * _SPAN
        mapping.madvise(mmap.MADV_DONTNEED, first, -(-(high - origin - first) // _SPAN) * _SPAN)

    copy(view, out)


def in_memory(array: np.ndarray) -> np.ndarray:
    """The array itself, or a copy if it is mapped from a file."""
    if (mapping := mapping_of(array)) is None:
        return array
    copy = np.empty(array.shape, array.dtype)
    copy_mapped(array, mapping, copy)
    return copy
