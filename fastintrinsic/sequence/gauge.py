"""Fixing the constants that integration leaves free, so that the reflectance looks like a typical frame.

A frame's offset is the mean of ``i - r`` over a sample of pixels: its mean log illumination. The median of the
offsets of a few frames, spread from dim to bright, is added to ``r``, for each channel and each connected part.
"""

import math
from collections.abc import Iterable

import numpy as np

from fastintrinsic.ops import poisson
from fastintrinsic.ops.domain import Domain
from fastintrinsic.runtime.threads import spread
from fastintrinsic.sequence.estimators import Fields

_FRAMES = 9
_SAMPLES = 2**14
_SAMPLES_PER_PART = 16  # A part that the lattice meets less often than this is sampled whole.


def typical_frames(summaries: np.ndarray) -> np.ndarray:
    """A few rows of ``summaries``, ascending. They are picked by brightness, so the frames' order plays no part."""
    count = len(summaries)
    ranked = np.lexsort((summaries["digest"], summaries["level"]))
    return np.sort(
        ranked if count <= _FRAMES else ranked[(2 * np.arange(_FRAMES) + 1) * count // (2 * _FRAMES)]
    )


def has_gaps(fields: Fields) -> bool:
    """Whether some difference between neighbours was missing in every frame."""
    return any(field.size and math.isnan(field.max()) for field in fields[:2])


def _lattice(height: int, width: int) -> tuple[slice, slice]:
    step = math.isqrt(height * width // _SAMPLES) | 1  # Odd, to miss the periods of sensors and codecs.
    return np.s_[min(step, height) // 2 :: step, min(step, width) // 2 :: step]


class _Parts:
    """The connected parts of one or all channels, and the pixels that are sampled in them."""

    def __init__(self, labels: np.ndarray, count: int) -> None:
        self.labels, self.size = labels, count + 1
        lattice = _lattice(*labels.shape)
        sampled = (np.bincount(labels[lattice].ravel(), minlength=self.size) < _SAMPLES_PER_PART)[labels]
        sampled[lattice] = True
        self.pixels = np.nonzero(sampled & (labels > 0))

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean in each part of the known values at ``pixels``; NaN where there are none."""
        known = ~np.isnan(values)
        labels = self.labels[self.pixels][known]
        with np.errstate(invalid="ignore"):
            return np.bincount(labels, values[known], self.size) / np.bincount(labels, minlength=self.size)


def _gauge_rectangle(levels: np.ndarray, frames: Iterable[np.ndarray], domain: Domain, threads: int) -> None:
    lattice = _lattice(*levels.shape[:2])
    samples = domain.levels(np.stack([frame[lattice].copy() for frame in frames])) - levels[lattice]
    samples = np.ascontiguousarray(samples.reshape(len(samples), -1, samples.shape[3]).swapaxes(1, 2))
    known = samples == samples
    with np.errstate(invalid="ignore"):
        offsets = np.where(known, samples, 0).sum(axis=2, dtype=np.float64) / known.sum(axis=2)
    row = np.tile(np.nan_to_num(_median(offsets)).astype(levels.dtype), (levels.shape[1], 1))

    def finish(start: int, stop: int) -> None:
        rows = levels[start:stop]
        rows += row
        if domain.floor is not None:
            np.exp(rows, out=rows)

    spread(finish, len(levels), threads, grain=max(1, 2**17 // row.size))


def _median(offsets: np.ndarray) -> np.ndarray:
    """The median of the known values along the first axis, which is short; NaN where there are none."""
    ordered, known = np.sort(offsets, axis=0), (offsets == offsets).sum(axis=0)
    columns = np.arange(offsets.shape[1])
    return (ordered[(known - 1) // 2, columns] + ordered[known // 2, columns]) / 2


def _gauge_parts(
    levels: np.ndarray, frames: Iterable[np.ndarray], domain: Domain, parts: list[_Parts]
) -> None:
    offsets: list[list[np.ndarray]] = [[] for _ in parts]
    for frame in frames:
        for channel, each in enumerate(parts):
            where = (*each.pixels, channel)
            offsets[channel].append(
                each.means(domain.levels(frame[where]) - levels[where]).astype(levels.dtype)
            )
    for channel, each in enumerate(parts):
        constants = _median(np.array(offsets[channel]))
        # A part that these frames miss follows the others. A lone pixel that they miss was never seen.
        areas, missed = np.bincount(each.labels[each.pixels], minlength=each.size), np.isnan(constants)
        constants[missed & (areas > 1)] = np.median(constants[~missed]) if not missed.all() else 0
        plane = levels[..., channel] + constants[each.labels]
        levels[..., channel] = np.nan_to_num(
            plane if domain.floor is None else np.exp(plane, out=plane), copy=False
        )


def label_parts(fields: Fields, mask: np.ndarray | None, *, gaps: bool) -> list[_Parts] | None:
    """The parts of each channel, or None if the whole rectangle is one."""
    dx, dy = fields[:2]
    if gaps:
        return [_Parts(*poisson.part_labels(dx[..., c], dy[..., c], mask)) for c in range(dx.shape[2])]
    return (
        None if mask is None else [_Parts(*poisson.part_labels(dx[..., 0], dy[..., 0], mask))] * dx.shape[2]
    )


def to_reflectance(
    levels: np.ndarray, frames: Iterable[np.ndarray], domain: Domain, parts: list[_Parts] | None, threads: int
) -> np.ndarray:
    """Turn integrated ``(H, W, C)`` levels into linear reflectance in place, with 0 outside every part."""
    if parts is None:
        _gauge_rectangle(levels, frames, domain, threads)
    else:
        _gauge_parts(levels, frames, domain, parts)
    return levels
