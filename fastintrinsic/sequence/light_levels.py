"""How much light falls on each frame as a whole: for tone scales, shadow-free frames and flicker."""

import functools
from typing import Any

import numpy as np

from fastintrinsic.ops.luminance import luminance
from fastintrinsic.ops.transfer import linear_table, to_linear
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sequence.confidence import CLIPPED
from fastintrinsic.sequence.record import PREVIEW_SIDE, thinned
from fastintrinsic.sequence.result import Decomposition

_SAMPLE_SIDE = 128
_DARK = 0.1  # Of the median reflectance.
_SHOULDER = 0.8  # Where a gain below 1 starts to give way to white.
_LIT, _TYPICAL = (0.5, 0.8), (0.25, 0.75)  # Ranges of rank among a frame's pixels.
_WHITE_RANK = 0.95  # Bright cars and clouds lie above it.


def _over_channels(operation: np.ufunc, image: np.ndarray) -> np.ndarray:
    """A reduction plane by plane, which is many times as fast as NumPy's along a short last axis."""
    return functools.reduce(operation, np.moveaxis(image, 2, 0))


def _samples(result: Decomposition, frame: np.ndarray, side: int) -> np.ndarray:
    """The illumination ``(N, 1, C)`` at the pixels of a thinned stored frame that can be trusted to show it."""
    reflectance = np.atleast_3d(thinned(result.reflectance, side))
    linear = np.broadcast_to(to_linear(frame, result.transfer), reflectance.shape)
    usable = _over_channels(np.logical_and, np.isfinite(linear))
    usable &= _over_channels(np.logical_or, reflectance != 0)
    if result.settings.model == "additive":
        return (linear[usable] - reflectance[usable])[:, None]
    darkest = _over_channels(np.minimum, reflectance)
    if usable.any():
        usable &= darkest > _DARK * np.median(darkest[usable])
    unclipped = usable & (_over_channels(np.maximum, linear) < CLIPPED)
    if frame.dtype.kind != "f" and 10 * unclipped.sum() > usable.sum():
        usable = unclipped
    return (linear[usable] / reflectance[usable])[:, None]


def _level(result: Decomposition, frame: np.ndarray, ranks: tuple[float, float]) -> np.ndarray:
    """The mean illumination ``(C,)`` of the pixels whose illumination has a rank within ``ranks``."""
    if result.settings.model == "additive":
        raise InputError("the additive model has no shadows or gain to remove: use the multiplicative one")
    light = _samples(result, np.atleast_3d(thinned(frame, _SAMPLE_SIDE)), _SAMPLE_SIDE)
    if not len(light):
        return np.zeros(light.shape[2])
    first, last = (int(rank * len(light)) for rank in ranks)
    chosen = np.argpartition(luminance(light)[:, 0], [first, last])[first : last + 1]
    return light[chosen, 0].mean(axis=0, dtype=np.float64)


def _amplified(linear: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """An image times a gain for each channel. Whole rows broadcast several times as fast as pixels do."""
    row = np.tile(gains.astype(linear.dtype), linear.shape[1])
    return (linear.reshape(len(linear), -1) * row).reshape(linear.shape)


def deflickered(result: Decomposition, frame: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """A stored frame times its gains, linear. What the camera clipped was brighter still, so it stays white."""
    if frame.dtype not in (np.uint8, np.uint16):
        return _amplified(to_linear(frame, result.transfer), gains)
    levels, pixels = linear_table(256**frame.itemsize, result.transfer), np.atleast_3d(frame)
    clipping = np.clip((levels - _SHOULDER) / (1 - _SHOULDER), 0, 1)
    linear = np.empty(pixels.shape, np.float32)
    for channel, gain in enumerate(gains):
        table = levels * (gain + clipping * max(1 - gain, 0))
        linear[..., channel] = table.astype(np.float32).take(pixels[..., channel])
    return linear.reshape(frame.shape)


def shadow_free(result: Decomposition, frame: np.ndarray) -> np.ndarray:
    """The linear scene, lit everywhere as the lit parts of a stored ``frame`` are."""
    return _amplified(result.reflectance, _level(result, frame, _LIT))


def illumination_white(result: Decomposition) -> float:
    """An illumination that only highlights exceed in the brightest frames, from what the report kept of them."""
    report, whites = result.report, {}
    for position, preview in report.previews.items():
        light = _samples(result, preview, PREVIEW_SIDE)
        if len(light) and report.used[position]:
            whites[position] = np.quantile(_over_channels(np.maximum, np.abs(light)), _WHITE_RANK)
    if not any(whites.values()):
        return 1.0
    # One frame full of market tents must not darken all the others.
    white = min(max(whites.values()), 2 * np.median([value for value in whites.values() if value]))
    # The previews may have missed the brightest days.
    brightest = np.quantile(report.brightness[report.used], _WHITE_RANK)
    seen = report.brightness[list(whites)].max()
    return float(white * (brightest / seen if brightest > seen > 0 else 1))


def _trend(logs: np.ndarray, window: int) -> np.ndarray:
    """A running median, which ignores odd frames, and then a running mean, which leaves no steps."""
    from scipy import ndimage

    medians = ndimage.median_filter(logs, (window, 1), mode="mirror")
    return ndimage.uniform_filter1d(medians, window, axis=0, mode="nearest")


def flicker_gains(
    result: Decomposition, source: Any = None, *, window: int | None = 15, threads: int | None = None
) -> dict[int, np.ndarray]:
    """The gain ``(C,)`` to multiply each linear frame by so as to remove flicker, by the frame's index.

    A frame's level is the typical value of its illumination, in each channel, so moving shadows and passing
    objects hardly change it. The gains bring the levels to their trend over ``window`` frames, which keeps
    dusk and dawn. With ``window=None`` they bring every frame to the level of the reflectance.

    >>> import fastintrinsic as fi
    >>> scene = np.random.default_rng(0).uniform(0.2, 0.4, (8, 8))
    >>> result = fi.decompose([scene, 2 * scene, scene], screen=False)
    >>> [round(gain.item(), 3) for gain in fi.flicker_gains(result, window=None).values()]
    [1.0, 0.5, 1.0]
    """
    if window is not None and (not isinstance(window, int) or window < 1):
        raise InputError(f"window={window!r}: give a whole number of frames from 1 up, or None")
    levels = {
        index: _level(result, frame, _TYPICAL) for index, _, frame in result.frames(source, threads=threads)
    }
    lit = [index for index, level in levels.items() if level.min() > 0]
    gains = {index: np.ones_like(level) for index, level in levels.items()}  # A black frame stays as it is.
    if lit:
        logs = np.log([levels[index] for index in lit])
        target = 0 if window is None else _trend(logs, min(window, len(lit)) | 1)
        gains.update(zip(lit, np.exp(target - logs), strict=True))
    return gains
