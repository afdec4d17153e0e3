"""The mean power per degree of a real map's spherical harmonic coefficients."""

import numpy as np

from fastintrinsic.runtime.jit import kernel


@kernel
def degree_power(table: np.ndarray, power: np.ndarray) -> None:
    """Fill ``power[l, channel]`` from ``table[l, m, channel]``. Each order above 0 stands for two."""
    for degree in range(len(table)):
        for channel in range(table.shape[2]):
            total = 0.0
            for order in range(1, degree + 1):
                value = np.complex128(table[degree, order, channel])
                total += value.real**2 + value.imag**2
            zonal = np.float64(table[degree, 0, channel].real)
            power[degree, channel] = (zonal**2 + 2 * total) / (2 * degree + 1)
