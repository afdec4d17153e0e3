"""Moving a frame by a fraction of a pixel, in its stored dtype."""

import numpy as np

from fastintrinsic.runtime.jit import inline, kernel


@inline
def _interpolate(samples: tuple, taps: tuple) -> float:
    """A cubic through four samples. It stays above half the least of them, so that no edge rings into black."""
    a, b, c, d = samples
    value = (a * taps[0] + b * taps[1]) + (c * taps[2] + d * taps[3])
    least = min(min(a, b), min(c, d))
    return max(value, least - abs(least) * np.float32(0.5))


@kernel
def shift_rows(
    frame: np.ndarray, whole: tuple, taps: np.ndarray, row: np.ndarray, limits: tuple, out: np.ndarray
) -> None:
    """Sample ``(H, W * C)`` rows at ``whole = (down, right)`` pixels and a fraction further, repeating the edges.

    ``taps`` has four weights along y and four along x. ``row`` is ``(W + 3, C)`` scratch of their dtype.
    ``limits`` has what is added before the cast to the output's dtype, and that dtype's largest value.
    """
    height, size = frame.shape
    width, channels = len(row) - 3, row.shape[1]
    down, right = whole
    rounding, ceiling = row.dtype.type(limits[0]), row.dtype.type(limits[1])
    real, flat = row.dtype.type, row.reshape(row.size)
    along_y = taps[0, 0], taps[0, 1], taps[0, 2], taps[0, 3]
    along_x = taps[1, 0], taps[1, 1], taps[1, 2], taps[1, 3]
    first, stop = max(0, 1 - right), min(width + 3, width + 1 - right)
    inside, skipped = flat[first * channels : stop * channels], (first + right - 1) * channels
    for y in range(height):
        a = frame[min(max(y + down - 1, 0), height - 1), skipped:]
        b = frame[min(max(y + down, 0), height - 1), skipped:]
        c = frame[min(max(y + down + 1, 0), height - 1), skipped:]
        d = frame[min(max(y + down + 2, 0), height - 1), skipped:]
        for x in range(len(inside)):
            inside[x] = _interpolate((real(a[x]), real(b[x]), real(c[x]), real(d[x])), along_y)
        for channel in range(channels):
            for x in range(first):
                row[x, channel] = row[first, channel]
            for x in range(stop, width + 3):
                row[x, channel] = row[stop - 1, channel]
        second, third, fourth, target = flat[channels:], flat[2 * channels :], flat[3 * channels :], out[y]
        for x in range(size):
            value = _interpolate((flat[x], second[x], third[x], fourth[x]), along_x)
            target[x] = min(value, ceiling) + rounding
