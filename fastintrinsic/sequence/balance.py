"""Choosing a few frames that stand for very many.

A random sample errs by chance (too many mornings, too few clouds), an even one can lock onto the period of
the day, and integration adds up either bias. So the sample is balanced instead, as in kernel herding (Chen,
Welling and Smola 2010). Each frame is described by cosines of random multiples of a few contrasts, of its
brightness and of its age. The mean of these over all frames describes their joint distribution, and costs a
few kilobytes to keep. Frames are then dropped so that the sample's mean stays at the stream's.
"""

import functools
from typing import NamedTuple

import numpy as np

_CONTRASTS, _LEVELS, _AGES = 512, 32, 32
FEATURES = _CONTRASTS + _LEVELS + _AGES
GROUP = 256
"""Frames are compared in groups of at most this many, which keeps the cost linear in their number."""
# With 0.5 each step is the best for the mean, but the steps then favour ordinary frames over unusual ones.
_SELF_WEIGHT = 0.75
_AGE_WEIGHT = 2.5  # Age stands in for every slow change that the contrasts miss.


class Target(NamedTuple):
    """How many frames a sample stands for, and the mean of their features."""

    frames: float
    mean: np.ndarray

    def joined(self, other: "Target") -> "Target":
        """The target of both sets of frames."""
        frames = self.frames + other.frames
        return Target(frames, self.mean + (other.mean - self.mean) * (other.frames / (frames or 1)))


NO_FRAMES = Target(0, np.zeros(FEATURES))


@functools.cache
def _draws() -> np.ndarray:
    # Saved targets depend on these numbers, and NumPy promises never to change RandomState's.
    return np.random.RandomState(0).random_sample((6, FEATURES))


class Probes:
    """The pixel pairs and the frequencies that describe frames of one ``(H, W, C)`` shape."""

    def __init__(self, shape: tuple[int, ...], mask: np.ndarray | None) -> None:
        height, width, channels = shape
        place, colour, reach, turn = _draws()[:4, :_CONTRASTS]
        first = (place * (height * width if mask is None else np.count_nonzero(mask))).astype(int)
        if mask is not None:
            first = np.flatnonzero(mask)[first]
        # From neighbours to half a frame apart.
        offset = (max(height, width) / 2) ** reach * np.exp(2j * np.pi * turn)
        rows = np.clip(first // width + np.rint(offset.imag).astype(int), 0, height - 1)
        columns = np.clip(first % width + np.rint(offset.real).astype(int), 0, width - 1)
        second = rows * width + columns
        if mask is not None:
            second = np.where(mask[rows, columns], second, np.roll(first, 1))
        self._pairs = np.concatenate([first, second]) * channels + np.tile(colour * channels, 2).astype(int)
        lowest = np.repeat([4, 1, 0.7], [_CONTRASTS, _LEVELS, _AGES])
        self._frequencies = (lowest * 10 ** _draws()[4]).astype(np.float32)
        self._phases = (2 * np.pi * _draws()[5]).astype(np.float32)

    def features(self, frames: np.ndarray, slots: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """``(len(slots), FEATURES)`` for some of ``(T, H, W, C)`` frames, at ``ages`` in their stream."""
        values = frames.reshape(-1).take(slots[:, None] * frames[0].size + self._pairs).astype(np.float32)
        first, second = values[:, :_CONTRASTS], values[:, _CONTRASTS:]
        angles = np.empty((len(slots), FEATURES), np.float32)
        with np.errstate(all="ignore"):
            level = np.abs(first) + np.abs(second)
            angles[:, :_CONTRASTS] = (first - second) / level
            angles[:, _CONTRASTS:-_AGES] = np.log(level.reshape(len(slots), _LEVELS, -1).mean(axis=2))
        angles[:, -_AGES:] = np.log1p(ages)[:, None]
        angles[~np.isfinite(angles)] = 0
        features = np.cos(angles * self._frequencies + self._phases)
        features[:, -_AGES:] *= _AGE_WEIGHT
        return features


def choose(features: np.ndarray, target: Target, count: int) -> np.ndarray:
    """Which ``count`` rows to keep: one at a time, drop the row that most pulls their mean off the target."""
    centred = features - target.mean.astype(np.float32)
    excess = centred.sum(axis=0)
    # einsum, since BLAS would wake threads for work this small.
    handicap = _SELF_WEIGHT * np.einsum("ij,ij->i", centred, centred)
    for _ in range(len(features) - count):
        worst = np.argmax(np.einsum("ij,j->i", centred, excess) - handicap)
        excess -= centred[worst]
        handicap[worst] = np.inf
    return handicap < np.inf
