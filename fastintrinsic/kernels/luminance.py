"""Colour to grey."""

import numpy as np

from fastintrinsic.runtime.jit import kernel


@kernel
def weigh_channels(rgb: np.ndarray, weights: np.ndarray, grey: np.ndarray) -> None:
    """The weighted sum of each three values of a flat array. BLAS is several times slower at this shape."""
    red, green, blue = weights[0], weights[1], weights[2]
    for k in range(len(grey)):
        grey[k] = red * rgb[3 * k] + green * rgb[3 * k + 1] + blue * rgb[3 * k + 2]
