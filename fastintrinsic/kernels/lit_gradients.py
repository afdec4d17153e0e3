"""Gradients as the frames that light them best show them. Arrays are (frames, pixels), one pixel per lane."""

import numpy as np

from fastintrinsic.kernels.vectors import (
    convert,
    lanes,
    load_first,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store_first,
)
from fastintrinsic.runtime.jit import inline, kernel

_OUTLIER_SCALES = 3.6  # A sample this many typical deviations from the median keeps a quarter of its weight.
CLIPPED_WEIGHT = np.float32(0.01)
"""A clipped sample counts as little as one in a third of the light."""

_LEAST_LIGHT = 0.01  # Near-black samples count only where there is nothing else.
_LEAST_SCALE = 1e-4  # Keeps the weights finite where all frames agree.


@kernel
def grey_levels(
    codes: np.ndarray, table: np.ndarray, clipped: int, grey: np.ndarray, weights: np.ndarray
) -> None:
    """The mean of ``table[codes]`` for (samples, C), and a low weight if any code reaches ``clipped``."""
    channels = codes.shape[1]
    if channels == 3:  # Unrolled, it is twice as fast.
        for sample in range(len(codes)):
            red, green, blue = codes[sample, 0], codes[sample, 1], codes[sample, 2]
            grey[sample] = (table[red] + table[green] + table[blue]) * np.float32(1 / 3)
            weights[sample] = CLIPPED_WEIGHT if max(red, green, blue) >= clipped else np.float32(1)
        return
    for sample in range(len(codes)):
        level, peak = np.float32(0), codes[sample, 0]
        for channel in range(channels):
            level += table[codes[sample, channel]]
            peak = max(peak, codes[sample, channel])
        grey[sample] = level / np.float32(channels)
        weights[sample] = CLIPPED_WEIGHT if peak >= clipped else np.float32(1)


@inline
def _full_light(levels: np.ndarray, sample: np.ndarray, pixel: int, count: int) -> float:
    """The level of fully lit pixels: about the ninth decile of ``sample``, so that no highlight sets it."""
    first = second = third = fourth = splat(-np.inf, levels)
    for frame in sample:
        level = maximum(load_first(levels, (frame, pixel), count), -np.inf)  # NaN is passed over.
        first, level = maximum(first, level), minimum(first, level)
        second, level = maximum(second, level), minimum(second, level)
        third, level = maximum(third, level), minimum(third, level)
        fourth = maximum(fourth, level)
    decile = (first, second, third, fourth)[min((len(sample) + 2) // 10, 3)]
    return select(decile > -np.inf, decile, first)


@inline
def _share(level: float, full: float) -> float:
    """Nearly ``exp(level - full)``, as the limit that defines it; at most 1, and the least for NaN."""
    share = minimum(maximum(1 + (level - full) * (1 / 32), _LEAST_LIGHT ** (1 / 32)), 1)
    for _ in range(5):
        share *= share
    return share


@kernel
def weigh_by_light(levels: np.ndarray, sample: np.ndarray, weights: np.ndarray, out: tuple) -> None:
    """Multiply ``weights`` by the fourth power of each sample's share of its pixel's full light.

    ``out`` gets each pixel's full light, and its (sample, pixels) shares in the frames of ``sample``, up to 255.
    """
    full_light, shares = out
    for pixel in range(0, levels.shape[1], lanes(levels)):
        count = levels.shape[1] - pixel
        full = _full_light(levels, sample, pixel, count)
        store_first(full_light, pixel, full, count)
        for frame in range(len(levels)):
            share = _share(load_first(levels, (frame, pixel), count), full)
            share *= share
            store_first(
                weights, (frame, pixel), load_first(weights, (frame, pixel), count) * share * share, count
            )
        for row, frame in enumerate(sample):
            share = _share(load_first(levels, (frame, pixel), count), full)
            store_first(shares, (row, pixel), convert(convert(share * 255 + 0.5, np.int32), np.uint8), count)


@inline
def _ends(samples: np.ndarray, frame: int, edges: tuple) -> tuple:
    pixel, step, count = edges
    return load_first(samples, (frame, pixel), count), load_first(samples, (frame, pixel + step), count)


@inline
def _deviation(levels: np.ndarray, frame: int, edges: tuple, centre: float) -> tuple:
    """A frame's gradient less ``centre``, or 0 where it is missing, and where it is not."""
    near, far = _ends(levels, frame, edges)
    deviation = far - near - centre
    present = deviation == deviation
    return select(present, deviation, 0), present


@inline
def _weighted(
    levels: np.ndarray, weights: np.ndarray, frame: int, edges: tuple, median: float, closeness: float
) -> tuple:
    deviation, present = _deviation(levels, frame, edges, median)
    near, far = _ends(weights, frame, edges)
    distance = deviation * closeness
    damping = 1 + distance * distance
    return deviation, select(present, minimum(near, far) / (damping * damping), 0)


@kernel
def lit_gradients(levels: np.ndarray, weights: np.ndarray, step: int, edges_out: np.ndarray) -> None:
    """One weighted step of robust averaging from the median, for the edge from each pixel to ``step`` on.

    ``edges_out`` is (2, pixels). Its first row holds the medians and gets the averages; its second gets the
    weighted mean deviation from them. An edge weighs as its weaker end, and less when it is far from the
    median. The scale of "far" is the square of the mean root deviation, which is nearly as robust as a median
    and needs no selection.
    """
    for pixel in range(0, levels.shape[1] - step, lanes(levels)):
        count = levels.shape[1] - step - pixel
        edges, median = (pixel, step, count), load_first(edges_out, (0, pixel), count)
        roots = samples = mass = moment = spread = splat(0, levels)
        for frame in range(len(levels)):
            deviation, present = _deviation(levels, frame, edges, median)
            roots += sqrt(abs(deviation))
            samples = select(present, samples + 1, samples)
        roots /= samples
        closeness = 1 / (_OUTLIER_SCALES * roots * roots + _LEAST_SCALE)
        for frame in range(len(levels)):
            deviation, weight = _weighted(levels, weights, frame, edges, median, closeness)
            mass += weight
            moment += weight * deviation
        shift = moment / mass
        for frame in range(len(levels)):
            deviation, weight = _weighted(levels, weights, frame, edges, median, closeness)
            spread += weight * abs(deviation - shift)
        store_first(edges_out, (0, pixel), median + shift, count)
        store_first(edges_out, (1, pixel), spread / mass, count)
