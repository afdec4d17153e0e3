"""Linear light to 8-bit codes, through a table indexed by the square root, in which the curves are gentle."""

import numpy as np

from fastintrinsic.kernels.vector_blocks import load_some, store_some
from fastintrinsic.kernels.vectors import convert, gather, lanes, maximum, minimum, splat, sqrt
from fastintrinsic.runtime.jit import kernel


@kernel
def look_up_codes(linear: np.ndarray, gain: float, table: np.ndarray, codes: np.ndarray) -> None:
    """The code of each ``linear · gain``, clipped to 0..1, with NaN as 0. The table has 32-bit entries."""
    for start in range(0, len(linear), lanes(linear)):
        light = load_some(linear, start, len(linear) - start, splat(0, linear)) * gain
        index = convert(sqrt(minimum(maximum(light, 0), 1)) * (len(table) - 1) + 0.5, np.int32)
        store_some(codes, start, convert(gather(table, index), np.uint8), len(linear) - start)
