"""Fixing the constants that integration leaves free, so that the reflectance looks like a typical frame.

A frame's offset is the mean of ``i - r`` over a sample of pixels: its mean log illumination. The median offset of
frames from dim to bright is added to ``r``, for each channel and each connected part. The samples are picked from the
tiles as they go by, so no frame is read for them.
"""

import functools
import math

import numpy as np

from fastintrinsic.ops import poisson
from fastintrinsic.ops.domain import Domain
from fastintrinsic.runtime.threads import spread
from fastintrinsic.sequence.estimators import Fields
from fastintrinsic.sequence.tiles import Probe

FRAMES, PIXELS = 127, 2048
"""The size of the sample."""
_PIXELS_PER_PART = 64
_STRIP = 2**16  # Values to work on at a time, so that the temporaries are small.
_PLASTIC = 1.324717957244746


@functools.lru_cache(maxsize=4)
def _scattered(height: int, width: int) -> np.ndarray:
    """Flat indices that cover a frame evenly and with no period (Roberts's R2 sequence)."""
    if height * width <= PIXELS:
        return np.arange(height * width)
    rows, columns = (
        np.arange(PIXELS) / _PLASTIC**power % 1 * size for power, size in ((1, height), (2, width))
    )
    return np.unique(rows.astype(int) * width + columns.astype(int))


def _within_parts(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Those of ``pixels`` that are in a part, and some more in each part that has too few."""
    few = np.bincount(labels[pixels], minlength=labels.max() + 1) < _PIXELS_PER_PART
    few[0] = False
    extra = np.flatnonzero(few[labels])
    extra = extra[np.argsort(labels[extra], kind="stable")]
    strides = -(-np.bincount(labels[extra]) // _PIXELS_PER_PART)
    return np.union1d(pixels[labels[pixels] > 0], extra[np.arange(len(extra)) % strides[labels[extra]] == 0])


def has_gaps(fields: Fields) -> bool:
    """Whether some difference between neighbours was missing in every frame."""
    return any(field.size and math.isnan(field.max()) for field in fields[:2])


def _part_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The means of the known ``(frames, pixels, C)`` values over the runs of pixels that begin at ``starts``."""
    if (known := values == values).all():
        counts = np.diff(np.append(starts, values.shape[1]))[:, None]
    else:
        values, counts = np.where(known, values, 0), np.add.reduceat(known, starts, axis=1, dtype=np.int64)
    with np.errstate(invalid="ignore"):
        return (np.add.reduceat(values, starts, axis=1, dtype=np.float64) / counts).astype(values.dtype)


def _median(offsets: np.ndarray) -> np.ndarray:
    """The median of the known values along the first axis; NaN where there are none."""
    ordered = np.sort(offsets.reshape(len(offsets), -1), axis=0)
    known, columns = (ordered == ordered).sum(axis=0), np.arange(ordered.shape[1])
    middles = (ordered[(known - 1) // 2, columns] + ordered[known // 2, columns]) / 2
    return middles.reshape(offsets.shape[1:])


class Gauge:
    """The gauge of ``(H, W)`` frames that have these screening ``summaries``. Its ``probe`` says what to sample."""

    def __init__(self, shape: tuple[int, int], summaries: np.ndarray, mask: np.ndarray | None) -> None:
        height, width = shape
        self._mask, self._labels, pixels = mask, None, _scattered(height, width)
        if mask is not None:
            dx, dy = (
                np.broadcast_to(np.float32(0), size) for size in ((height, width - 1), (height - 1, width))
            )
            self._labels = poisson.part_labels(dx, dy, mask)[0]
            pixels = _within_parts(pixels, self._labels.ravel())
        # By brightness, so that the frames' order plays no part; and fewer if a mask has very many parts.
        ranked = np.lexsort((summaries["digest"], summaries["level"]))
        count = min(len(ranked), FRAMES, max(FRAMES * PIXELS, height * width) // len(pixels) | 1)
        self.probe = Probe(
            ranked[(2 * np.arange(count) + 1) * len(ranked) // (2 * count)], *np.divmod(pixels, width)
        )

    def _constants(
        self, levels: np.ndarray, samples: np.ndarray, domain: Domain, labels: np.ndarray | None
    ) -> np.ndarray:
        """The ``(parts + 1, C)`` constants. They are NaN outside the mask, and for a lone pixel that is never seen."""
        where = self.probe.rows, self.probe.columns
        parts = np.zeros(samples.shape[1], int) if labels is None else labels[where]
        order = np.argsort(parts, kind="stable")
        present, starts = np.unique(parts[order], return_index=True)
        reflectance, step, offsets = levels[where][order], max(1, _STRIP // samples[0].size), []
        for start in range(0, len(samples), step):
            light = domain.levels(samples[start : start + step].take(order, axis=1)) - reflectance
            offsets.append(_part_means(light, starts))
        found = _median(np.concatenate(offsets))
        if labels is None:
            return np.where(found == found, found, 0)
        areas = np.bincount(labels.ravel())
        constants = np.full((len(areas), levels.shape[2]), np.nan, levels.dtype)
        constants[present] = found
        # Gaps can cut off a part that the sample misses. It follows the others.
        constants = np.where(
            np.isnan(constants) & (areas > 1)[:, None], np.nan_to_num(_median(found)), constants
        )
        constants[0] = np.nan
        return constants

    def _apply(
        self, levels: np.ndarray, samples: np.ndarray, domain: Domain, labels: np.ndarray | None, threads: int
    ) -> None:
        constants = self._constants(levels, samples, domain, labels)
        row, step = constants[:1].repeat(levels.shape[1], axis=0), max(1, _STRIP // levels[0].size)

        def finish(first: int, last: int) -> None:
            for start in range(first, last, step):
                strip = slice(start, min(start + step, last))
                values = levels[strip]
                values += row if labels is None else constants.take(labels[strip], axis=0)
                if domain.floor is not None:
                    np.exp(values, out=values)
                if labels is not None:
                    values[values != values] = 0

        spread(finish, len(levels), threads, grain=4 * step)

    def to_reflectance(
        self, levels: np.ndarray, samples: np.ndarray, domain: Domain, gaps: Fields | None, threads: int
    ) -> np.ndarray:
        """Turn integrated ``(H, W, C)`` levels into linear reflectance in place, with 0 outside every part.

        ``gaps`` is the fields if they `has_gaps`, which can give each channel parts of its own.
        """
        if gaps is None:
            self._apply(levels, samples, domain, self._labels, threads)
            return levels
        for channel in range(levels.shape[2]):
            labels = poisson.part_labels(gaps[0][..., channel], gaps[1][..., channel], self._mask)[0]
            self._apply(levels[..., channel, None], samples[..., channel, None], domain, labels, threads)
        return levels
