"""Colour to grey."""

import numpy as np

from fastintrinsic.kernels.luminance import weigh_channels
from fastintrinsic.ops.arrays import kernel_input, working_dtype
from fastintrinsic.ops.transfer import REC709_LUMINANCE

_PIXELS_PER_BAND = 2**17


def luminance(linear: np.ndarray) -> np.ndarray:
    """A new ``(H, W)`` array: the Rec. 709 luminance of RGB or RGBA, or the first channel of anything narrower."""
    dtype, pixels = working_dtype(linear.dtype), np.atleast_3d(linear)
    if pixels.shape[2] < 3:
        return pixels[..., 0].astype(dtype, order="C")
    grey, weights = np.empty(pixels.shape[:2], dtype), np.array(REC709_LUMINANCE, dtype)
    rows = _PIXELS_PER_BAND // (pixels.shape[1] or 1) + 1
    for top in range(0, len(grey), rows):
        band = kernel_input(pixels[top : top + rows, :, :3], dtype)
        weigh_channels(band.reshape(-1), weights, grey[top : top + rows].reshape(-1))
    return grey
