"""How far an estimated reflectance is from the truth. Neither score depends on the estimate's scale."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_WINDOW, _STEP = 20, 10


def grey(image: np.ndarray) -> np.ndarray:
    """The mean of the channels, in float64."""
    return np.atleast_3d(image).mean(2, dtype=np.float64)


def _window_sums(image: np.ndarray) -> np.ndarray:
    return sliding_window_view(image, (_WINDOW, _WINDOW))[::_STEP, ::_STEP].sum((2, 3))


def local_error(estimate: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float:
    """The local mean squared error (LMSE) of Grosse et al. (2009) for one image, taken in grey.

    In every whole 20×20 window, 10 pixels apart, the estimate is scaled by least squares over ``mask``. The
    sum of the squared errors is divided by that of the squared truth.
    """
    estimate, truth = (np.where(mask, grey(image), 0) for image in (estimate, truth))
    energy, overlap, power = (_window_sums(p) for p in (truth**2, truth * estimate, estimate**2))
    explained = np.divide(overlap**2, power, out=np.zeros_like(power), where=power > 0)
    return float(max(1 - explained.sum() / energy.sum(), 0))


def log_difference(estimate: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """``ln(estimate / truth)`` in grey, less its mean, at the pixels of ``mask`` where both are positive."""
    estimate, truth = grey(estimate), grey(truth)
    counted = mask & (estimate > 0) & (truth > 0)
    difference = np.log(estimate[counted] / truth[counted])
    return difference - difference.mean()


def log_error(estimate: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float:
    """The whole-image error: the RMS of `log_difference`. It sees the slow drift that `local_error` misses."""
    return float(log_difference(estimate, truth, mask).std())
