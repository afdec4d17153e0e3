"""Separating a frame's light from a known reflectance."""

import numpy as np

from fastintrinsic.kernels.illumination import take_out_reflectance
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.transfer import Transfer, linear_table, to_linear
from fastintrinsic.runtime.threads import spread

_GRAIN = 2**17


def divide_by_reflectance(
    frame: np.ndarray, transfer: Transfer, reflectance: np.ndarray, threads: int | None
) -> np.ndarray:
    """The linear light of a stored frame over a reflectance of its shape; 0 where the reflectance is."""
    out = np.empty(reflectance.shape, reflectance.dtype)
    has_table = frame.dtype.kind == "u" and frame.itemsize <= 2 and out.dtype == np.float32
    table = kernel_input(linear_table(256**frame.itemsize, transfer), np.float32) if has_table else None

    def divide(start: int, stop: int) -> None:
        stored, divisor, target = frame[start:stop], reflectance[start:stop], out[start:stop]
        if table is not None:
            codes = kernel_input(stored, stored.dtype.newbyteorder("=")).reshape(-1)
            take_out_reflectance(
                codes, table, kernel_input(divisor, np.float32).reshape(-1), target.reshape(-1)
            )
            return
        with np.errstate(divide="ignore", invalid="ignore"):
            np.divide(
                stored if frame.dtype.kind == "f" and transfer == "linear" else to_linear(stored, transfer),
                divisor,
                out=target,
            )
        if not divisor.all():
            target[divisor == 0] = 0

    spread(divide, len(out), threads, grain=max(1, _GRAIN // out[0].size))
    return out
