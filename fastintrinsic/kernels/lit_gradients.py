"""Gradients as the frames that light them best show them. Arrays are (frames, pixels), one pixel per lane."""

import numpy as np

from fastintrinsic.kernels.vectors import (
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
_LEAST_SCALE = 1e-4  # Keeps the weights finite where all frames agree.


@kernel
def grey_levels(codes: np.ndarray, table: np.ndarray, grey: np.ndarray, peak: np.ndarray) -> None:
    """The mean of ``table[codes]`` and the largest of the ``codes`` along the last axis of (samples, C)."""
    channels = codes.shape[1]
    if channels == 3:  # Unrolled, it is twice as fast.
        for sample in range(len(codes)):
            red, green, blue = codes[sample, 0], codes[sample, 1], codes[sample, 2]
            grey[sample] = (table[red] + table[green] + table[blue]) / np.float32(3)
            peak[sample] = max(red, green, blue)
        return
    for sample in range(len(codes)):
        level, largest = np.float32(0), codes[sample, 0]
        for channel in range(channels):
            level += table[codes[sample, channel]]
            largest = max(largest, codes[sample, channel])
        grey[sample], peak[sample] = level / np.float32(channels), largest


@kernel
def highest_four(levels: np.ndarray, highest: np.ndarray) -> None:
    """Each pixel's four highest levels, falling. NaN is passed over, and -inf stands in for what is lacking."""
    for pixel in range(0, levels.shape[1], lanes(levels)):
        count = levels.shape[1] - pixel
        first = second = third = fourth = splat(-np.inf, levels)
        for frame in range(len(levels)):
            level = maximum(load_first(levels, (frame, pixel), count), -np.inf)
            first, level = maximum(first, level), minimum(first, level)
            second, level = maximum(second, level), minimum(second, level)
            third, level = maximum(third, level), minimum(third, level)
            fourth = maximum(fourth, level)
        for rank, level in enumerate((first, second, third, fourth)):
            store_first(highest, (rank, pixel), level, count)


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
