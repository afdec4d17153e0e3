"""A frame's illumination: its linear light, with the reflectance taken out."""

import numpy as np

from fastintrinsic.kernels.vectors import convert, gather, lanes, load, load_lanes, select, store
from fastintrinsic.runtime.jit import kernel


@kernel
def take_out_reflectance(
    stored: np.ndarray, table: np.ndarray | None, reflectance: np.ndarray, out: np.ndarray
) -> None:
    """``out = table[stored] / reflectance`` for flat arrays, or 0 where the reflectance is 0.

    Without a table, ``stored`` is linear already.
    """
    whole = len(out) - len(out) % lanes(out)
    for start in range(0, whole, lanes(out)):
        values, divisor = load_lanes(stored, start, lanes(out)), load(reflectance, start)
        linear = convert(values, out) if table is None else gather(table, values)
        store(out, start, select(divisor > 0, linear / divisor, 0))
    for index in range(whole, len(out)):
        value = stored[index] if table is None else table[stored[index]]
        out[index] = value / reflectance[index] if reflectance[index] > 0 else 0
