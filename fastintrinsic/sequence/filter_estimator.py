"""The paper's estimator for any bank of separable filters (Weiss 2001, equations 5 to 7)."""

import functools
import math

import numpy as np

from fastintrinsic.ops import filter_bank
from fastintrinsic.ops.arrays import working_dtype
from fastintrinsic.ops.derivatives import Filter
from fastintrinsic.ops.domain import Domain
from fastintrinsic.ops.filters import separable_filter
from fastintrinsic.ops.median import reduce_median
from fastintrinsic.sequence.confidence import confidence
from fastintrinsic.sequence.estimators import METHODS, Estimator, Fields


def _median_response(levels: np.ndarray, taps: Filter) -> np.ndarray:
    """All the frames are filtered as one tall image, and the rows that straddle two frames are passed over."""
    count, rows, columns, channels = levels.shape
    shape = count, max(rows - len(taps.taps_y) + 1, 0), max(columns - len(taps.taps_x) + 1, 0), channels
    if 0 in shape:
        return np.empty(shape[1:], levels.dtype)
    tall = separable_filter(
        levels.reshape(count * rows, columns, channels), *taps, boundary="valid", threads=1
    )
    responses = np.lib.stride_tricks.as_strided(tall, shape, (rows * tall.strides[0], *tall.strides))
    return reduce_median(responses, (0,), skip_nan=True, threads=1)


def _reduce(bank: tuple[Filter, ...], tile: np.ndarray, domain: Domain) -> Fields:
    levels = np.ascontiguousarray(domain.levels(tile))
    return *METHODS["median"].reduce(tile, domain), *(_median_response(levels, taps) for taps in bank)


def _integrate(
    bank: tuple[Filter, ...], fields: Fields, mask: np.ndarray | None, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    dx, dy, support, *responses = fields
    trust = confidence(dx, dy, support, mask, threads)
    return filter_bank.integrate_responses(responses, bank, mask, threads), trust


def filter_estimator(bank: tuple[Filter, ...]) -> Estimator:
    """The estimator for a bank. The plain median's fields come along, for the confidence and the parts."""
    filter_bank.check_bank(bank)
    median, reach = METHODS["median"], max(len(taps) for each in bank for taps in each) - 1
    return Estimator(
        reduce=functools.partial(_reduce, bank),
        halo=(median.halo[0], max(median.halo[1], reach)),
        planes=lambda channels: median.planes(channels) + len(bank) * channels,
        scratch_bytes=lambda shape, dtype: (
            median.scratch_bytes(shape, dtype) + 3 * math.prod(shape) * working_dtype(dtype).itemsize
        ),
        integrate=functools.partial(_integrate, bank),
        integrate_planes=lambda channels: median.integrate_planes(channels) + 16,
        weighted=True,
    )
