"""Claim 2 of Weiss's paper: how many frames the median of the filter outputs needs."""

import bisect

from fastintrinsic.ops.arrays import whole_number
from fastintrinsic.runtime.errors import InputError

_MOST_FRAMES = 10**15


def median_confidence(sparseness: float, frames: int) -> float:
    """A lower bound on the probability that the median over ``frames`` is within ε of the reflectance's output.

    ``sparseness`` is the share of the illumination's filter outputs within ε of zero, and frames are taken as
    independent. The bound is the probability that more than half of them are within ε.

    >>> round(median_confidence(0.85, 3), 3), round(median_confidence(0.85, 5), 3)
    (0.939, 0.973)
    """
    from scipy.special import betainc

    if not 0 <= sparseness <= 1:
        raise InputError(f"sparseness={sparseness!r}: give a share from 0 to 1")
    frames = whole_number(frames, "frames", 1, _MOST_FRAMES + 1)
    majority = frames // 2 + 1
    return float(betainc(majority, frames - majority + 1, sparseness))


def frames_needed(sparseness: float, confidence: float) -> int:
    """The fewest frames whose `median_confidence` reaches ``confidence``. The number is always odd.

    >>> frames_needed(0.85, 0.95)
    5
    """
    if not 0 <= confidence <= 1:
        raise InputError(f"confidence={confidence!r}: give a probability from 0 to 1")
    if median_confidence(sparseness, 1) >= confidence:
        return 1
    if sparseness <= 0.5 or confidence == 1 or median_confidence(sparseness, _MOST_FRAMES) < confidence:
        raise InputError(
            f"no number of frames gives confidence={confidence} at sparseness={sparseness}: "
            "the sparseness must be clearly above 0.5 (allow a larger ε), and the confidence below 1"
        )
    odd = range(1, _MOST_FRAMES + 2, 2)
    return odd[bisect.bisect_left(odd, confidence, key=lambda frames: median_confidence(sparseness, frames))]
