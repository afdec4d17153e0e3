"""Linear light to 8-bit pictures, at the pace of video."""

import functools

import numpy as np

from fastintrinsic.kernels.display import look_up_codes
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.transfer import Transfer, from_linear


@functools.lru_cache(maxsize=16)
def _table(transfer: Transfer) -> np.ndarray:
    return from_linear(np.linspace(0, 1, 8192) ** 2, transfer, np.uint8).astype(np.int32)


def display_codes(linear: np.ndarray, transfer: Transfer, white: float) -> np.ndarray:
    """``from_linear(linear / white, transfer, np.uint8)``, but for values within a tenth of a code of a tie."""
    codes = np.empty(linear.shape, np.uint8)
    look_up_codes(
        kernel_input(linear, np.float32).reshape(-1), 1 / white, _table(transfer), codes.reshape(-1)
    )
    return codes
