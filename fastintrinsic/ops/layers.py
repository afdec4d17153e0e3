"""Separating a frame's light from a known reflectance."""

import functools

import numpy as np

from fastintrinsic.kernels.illumination import take_out_reflectance
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.transfer import Transfer, to_linear
from fastintrinsic.runtime.threads import spread

_GRAIN = 2**17


@functools.lru_cache(maxsize=8)
def _table(dtype: np.dtype, transfer: Transfer) -> np.ndarray | None:
    has_table = dtype in (np.uint8, np.uint16)
    return to_linear(np.arange(256**dtype.itemsize, dtype=dtype), transfer) if has_table else None


def divide_by_reflectance(
    frame: np.ndarray, transfer: Transfer, reflectance: np.ndarray, threads: int | None
) -> np.ndarray:
    """The linear light of a stored frame over a reflectance of its shape and working dtype; 0 where that is 0."""
    out, table = np.empty(reflectance.shape, reflectance.dtype), _table(frame.dtype, transfer)
    is_ready = table is not None or (frame.dtype == out.dtype and transfer == "linear")

    def divide(start: int, stop: int) -> None:
        stored = frame[start:stop] if is_ready else to_linear(frame[start:stop], transfer)
        stored, divisor = kernel_input(stored, stored.dtype), kernel_input(reflectance[start:stop], out.dtype)
        take_out_reflectance(stored.ravel(), table, divisor.ravel(), out[start:stop].ravel())

    spread(divide, len(out), threads, grain=max(1, _GRAIN * len(out) // out.size))
    return out
