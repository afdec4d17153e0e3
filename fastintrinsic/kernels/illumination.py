"""A frame's illumination: its linear light, with the reflectance taken out."""

import numpy as np

from fastintrinsic.kernels.vectors import gather, lanes, load, load_lanes, select, store
from fastintrinsic.runtime.jit import kernel


@kernel
def take_out_reflectance(
    codes: np.ndarray, table: np.ndarray, reflectance: np.ndarray, out: np.ndarray
) -> None:
    """``out = table[codes] / reflectance``, or 0 where the reflectance is, for flat arrays."""
    whole = len(out) - len(out) % lanes(out)
    for start in range(0, whole, lanes(out)):
        linear, divisor = gather(table, load_lanes(codes, start, lanes(out))), load(reflectance, start)
        store(out, start, select(divisor > 0, linear / divisor, 0))
    for index in range(whole, len(out)):
        out[index] = table[codes[index]] / reflectance[index] if reflectance[index] > 0 else 0
