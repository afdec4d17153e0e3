"""Choosing a few frames to stand for all of them."""

import numpy as np

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def spaced_sample(count: int, size: int) -> np.ndarray:
    """At most ``size`` rising positions below ``count``, one from each equal stretch.

    Its place in the stretch varies, so that a sample of many days does not meet the same hour in each.
    """
    if count <= size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + (np.diff(edges) * ((np.arange(size) * _GOLDEN_RATIO + 0.5) % 1)).astype(int)
