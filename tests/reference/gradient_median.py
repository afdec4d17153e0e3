"""The median of log-derivatives, straight from its definition, in float64."""

import warnings

import numpy as np


def linear(frames, transfer):
    values = frames.astype(np.float64) / (np.iinfo(frames.dtype).max if frames.dtype.kind in "ui" else 1)
    if transfer == "srgb":
        return np.where(values <= 0.04045, values / 12.92, ((abs(values) + 0.055) / 1.055) ** 2.4)
    return values if transfer == "linear" else np.sign(values) * abs(values) ** transfer


def gradient_median(frames, transfer, floor):
    """``floor=None`` is the additive model."""
    levels = np.where(np.isfinite(frames), linear(frames, transfer), np.nan)
    if floor is not None:
        levels = np.log(np.maximum(levels, floor))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return [np.nanmedian(np.diff(levels, axis=axis), axis=0) for axis in (2, 1)]
