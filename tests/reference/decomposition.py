"""Weiss's estimator as one dense least-squares problem, for small frames."""

import numpy as np

from tests.reference.gradient_median import gradient_median, linear


def levels_of(frames, transfer, floor):
    return linear(frames, transfer) if floor is None else np.log(np.maximum(linear(frames, transfer), floor))


def reflectance(frames, transfer, floor):
    """Of ``(T, H, W, C)`` frames, with the median of the frames' mean levels as its mean level."""
    _, height, width, channels = frames.shape
    pixels = np.eye(height * width).reshape(height, width, -1)
    equations = np.concatenate([np.diff(pixels, axis=axis).reshape(-1, height * width) for axis in (1, 0)])
    targets = np.concatenate(
        [each.reshape(-1, channels) for each in gradient_median(frames, transfer, floor)]
    )
    levels = (np.linalg.pinv(equations) @ targets).reshape(height, width, channels)
    levels += np.median(levels_of(frames, transfer, floor).mean(axis=(1, 2)), axis=0) - levels.mean(
        axis=(0, 1)
    )
    return levels if floor is None else np.exp(levels)
