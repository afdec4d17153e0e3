"""The refined estimator's pass over time: gradients where the light is best, and how the light varies."""

import itertools
import math

import numpy as np

from fastintrinsic.kernels.lit_gradients import CLIPPED_WEIGHT, grey_levels, lit_gradients, weigh_by_light
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.domain import Domain
from fastintrinsic.ops.transfer import full_scale
from fastintrinsic.sequence.confidence import CLIPPED
from fastintrinsic.sequence.sampling import spaced_sample

LIGHT_FRAMES = 32
"""How many frames show the patterns of light: four for each that is fitted."""
SCRATCH_BYTES = 2**24
"""The memory that `lighting_fields` takes beside its results."""

_AVERAGED_FRAMES = 256  # More than these change the average by less than the shading that stays.
_BLOCK_SAMPLES = 2**17


def _grey(block: np.ndarray, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """The mean level of the channels of ``(T, rows, columns, C)``, and its weight: (T, pixels) each."""
    samples, clipped = block.reshape(-1, block.shape[3]), int(CLIPPED * full_scale(block.dtype))
    if block.dtype.kind == "u" and block.itemsize <= 2:
        codes = kernel_input(samples, f"u{block.itemsize}")
        grey, weights = np.empty((2, len(codes)), np.float32)
        grey_levels(codes, domain.table(codes.dtype), clipped, grey, weights)
    else:
        grey, weights = channel_mean(domain.levels(samples)), np.ones(len(samples), np.float32)
        if block.dtype.kind in "ui":
            weights[samples.max(axis=1) >= clipped] = CLIPPED_WEIGHT
    return grey.reshape(len(block), -1), weights.reshape(len(block), -1)


def channel_mean(values: np.ndarray) -> np.ndarray:
    """The mean along the last axis in float32, several times faster than NumPy's for so short an axis."""
    channels = np.moveaxis(values, -1, 0)
    return (sum(channels[1:], channels[0]) / len(channels)).astype(np.float32, copy=False)


def _reduce_block(
    block: np.ndarray, domain: Domain, edges: np.ndarray, full: np.ndarray, light: np.ndarray
) -> None:
    """Turn the medians in ``edges[:, 0]`` into lit gradients and their spreads, and fill the other two."""
    rows, columns = block.shape[1:3]
    levels, weights = _grey(block, domain)
    peaks, shares = np.empty(rows * columns, np.float32), np.empty((light.shape[2], rows * columns), np.uint8)
    weigh_by_light(levels, spaced_sample(len(levels), LIGHT_FRAMES), weights, (peaks, shares))
    full[...], light[...] = peaks.reshape(full.shape), shares.T.reshape(light.shape)
    for along, step in zip(edges.reshape(2, 2, -1), (1, columns), strict=True):
        lit_gradients(levels, weights, step, along)


def lighting_fields(
    tile: np.ndarray, domain: Domain, dx: np.ndarray, dy: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Describe the light on a ``(T, rows, columns, C)`` tile, whose median gradients are given, in grey.

    Returns:
        ``(rows, columns, 2, 2)``: for the edges to the right and down, the gradient in the frames that light
        both ends well, and its mean deviation there; NaN where unknown. Then ``(rows, columns)``: each pixel's
        level in full light. And ``(rows, columns, frames)``: the share of that which it gets in some frames, from
        0 to 255. Reflectance cancels in it.
    """
    frames, (height, width) = spaced_sample(len(tile), _AVERAGED_FRAMES), tile.shape[1:3]
    edges = np.full((2, 2, height, width), np.nan, np.float32)
    edges[0, 0, :, :-1], edges[1, 0, :-1] = channel_mean(dx), channel_mean(dy)
    full = np.empty((height, width), np.float32)
    light = np.empty((height, width, min(len(frames), LIGHT_FRAMES)), np.uint8)
    pixels = max(_BLOCK_SAMPLES // (len(frames) * math.ceil(tile.shape[3] / 4)), 4)
    down = min(math.isqrt(pixels // 4), height)
    across = pixels // down
    for top, left in itertools.product(range(0, height, down), range(0, width, across)):
        core = slice(top, top + down), slice(left, left + across)
        padded = slice(top, top + down + 1), slice(left, left + across + 1)
        block = edges[:, :, *padded].copy()
        _reduce_block(tile[frames, *padded], domain, block, full[padded], light[padded])
        edges[:, :, *core] = block[:, :, :down, :across]
    return edges.transpose(2, 3, 0, 1), full, light
