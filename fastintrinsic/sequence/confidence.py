"""How far each pixel of a reflectance can be trusted.

Around any four pixels, the differences of one image sum to zero. Median differences do so too where most frames
agree on them, and fail to where each was taken from another light. That failure marks where shading is left
in, and it is read off the medians without another look at the frames. It cannot see pixels that agree only by
being clipped or black, so a few frames are checked for those.
"""

import numpy as np

from fastintrinsic.ops.domain import Domain
from fastintrinsic.ops.filters import separable_filter
from fastintrinsic.ops.transfer import from_linear, full_scale
from fastintrinsic.sequence.sampling import spaced_sample

CLIPPED = 0.98
"""The share of an integer's range from which it counts as clipped: JPEG scatters white over the top codes."""

_CHECKED_FRAMES = 8
_NEAR_BLACK = 2  # In floors.
_WINDOW = np.full(13, 1 / 13, np.float32)


def tile_support(tile: np.ndarray, domain: Domain) -> np.ndarray:
    """The share of a ``(T, rows, columns, C)`` tile's samples that are well exposed, from 0 to 255.

    The middle channel stands for all. One frame is not counted, since alone it separates nothing.
    """
    frames = spaced_sample(len(tile), _CHECKED_FRAMES)
    lowest, highest = -np.inf, np.inf
    if domain.floor is not None:
        black = from_linear(np.array(_NEAR_BLACK * domain.floor), domain.transfer, np.float64)
        lowest = float(black) * full_scale(tile.dtype)
    if tile.dtype.kind in "ui":  # Python's integers are compared without a conversion of the frames.
        lowest, highest = round(max(lowest, -(2**63))), int(CLIPPED * full_scale(tile.dtype))
    counts = np.zeros(tile.shape[1:], np.uint8)
    with np.errstate(over="ignore"):
        for frame in map(tile.__getitem__, frames.tolist()):
            counts += ((frame > lowest) & (frame < highest)).view(np.uint8)
    return counts[..., tile.shape[3] // 2] * np.uint8(255 * (1 - 1 / len(tile)) / len(frames))


def confidence(
    dx: np.ndarray, dy: np.ndarray, support: np.ndarray, mask: np.ndarray | None, threads: int
) -> np.ndarray:
    """``(H, W)`` values from 0 to 1, given the median differences and `tile_support`; 0 outside the mask.

    It is halved where the loops nearby fail to close by as much as the image's mean difference.
    """
    dx, dy = dx[..., dx.shape[2] // 2], dy[..., dy.shape[2] // 2]
    gaps = np.zeros(support.shape, np.float32)
    loops = gaps[:-1, :-1]
    np.subtract(dx[1:], dx[:-1], out=loops)
    loops -= dy[:, 1:]
    loops += dy[:, :-1]
    np.fmax(np.abs(gaps, out=gaps), 0, out=gaps)  # A loop with a missing side says nothing.
    differences = np.abs(dx[::4, ::4])
    if mask is not None:
        loops *= mask[:-1, :-1] & mask[1:, 1:] & mask[1:, :-1] & mask[:-1, 1:]
        differences, support = differences[mask[::4, :-1:4] & mask[::4, 1::4]], support * mask
    usual = np.float32(max(np.nansum(differences) / max(differences.size, 1), 1e-30))
    gaps = separable_filter(gaps, _WINDOW, _WINDOW, threads=threads)
    if mask is not None:
        gaps /= separable_filter(mask.astype(np.float32), _WINDOW, _WINDOW, threads=threads) + 1e-6
    gaps += usual
    np.divide(usual / 255, gaps, out=gaps)
    return np.multiply(gaps, support, out=gaps)
