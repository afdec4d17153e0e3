"""Colour to grey."""

import numpy as np

from fastintrinsic.kernels.luminance import weigh_channels
from fastintrinsic.ops.arrays import kernel_input, working_dtype
from fastintrinsic.ops.transfer import REC709_LUMINANCE


def luminance(linear: np.ndarray) -> np.ndarray:
    """A new ``(H, W)`` array: the Rec. 709 luminance of RGB or RGBA, or the first channel of anything narrower."""
    dtype, pixels = working_dtype(linear.dtype), np.atleast_3d(linear)
    if pixels.shape[2] < 3:
        return pixels[..., 0].astype(dtype)
    grey = np.empty(pixels.shape[:2], dtype)
    weigh_channels(
        kernel_input(pixels[..., :3], dtype).reshape(-1), np.array(REC709_LUMINANCE, dtype), grey.reshape(-1)
    )
    return grey
