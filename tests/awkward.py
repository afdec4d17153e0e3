"""The same values in the memory layouts that users really pass."""

import numpy as np
from hypothesis import strategies as st


def _read_only(array):
    copy = array.copy()
    copy.setflags(write=False)
    return copy


def _unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


LAYOUTS = {
    "contiguous": np.array,
    "read-only": _read_only,
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": _unaligned,
}
layouts = st.sampled_from(list(LAYOUTS)).map(LAYOUTS.get)
