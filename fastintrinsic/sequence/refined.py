"""The refined estimator: take out of the gradients whatever the changes of the light predict.

A frame divided by its pixels' fully lit levels holds no reflectance, only shading. Where a surface curves,
creases or falls into shadow, these quotients have gradients, and the shading that all frames share has the same
shape as they do. Paint and texture do not, so a local regression on the quotients removes shading and keeps
them. Only brightness is refined: colour stays the median's.
"""

import math

import numpy as np

from fastintrinsic.kernels import shading
from fastintrinsic.kernels.shading import CELL, MODES
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.filters import separable_filter
from fastintrinsic.ops.poisson import integrate_gradients
from fastintrinsic.runtime.threads import spread
from fastintrinsic.sequence.lighting_fields import channel_mean
from fastintrinsic.sequence.sampling import spaced_sample

_SURVEYED_PIXELS = 20_000  # Enough for a covariance or a decile.
_ROUNDS = 2
_FLAT = 0.02
_COLOUR = 5
_RIDGE = 2
_LONE = 0.065
_SP = 0.5
_WS = 0.03
_STRONG = 90
_STEADY = 10
_LEAST = 0.01
_MOST = 1


def _lighting_modes(light: np.ndarray, surveyed: np.ndarray, threads: int) -> np.ndarray:
    """The principal components of the ``(H, W, frames)`` shares of light: ``(H, W, MODES)``."""
    frames = light.shape[2]
    pixels = kernel_input(light, np.uint8).reshape(-1, frames)
    sample = pixels[surveyed].astype(np.float64)
    sums = sample.sum(axis=0)
    # Sums of whole numbers are exact, so the basis is the same however BLAS splits them.
    vectors = np.linalg.eigh(len(sample) * (sample.T @ sample) - np.outer(sums, sums))[1][:, ::-1][:, :MODES]
    basis = np.zeros((frames, MODES), np.float32)
    basis[:, : vectors.shape[1]] = vectors / (255 * math.sqrt(frames))
    modes = np.empty((len(pixels), MODES), np.float32)
    spread(lambda a, b: shading.project(pixels[a:b], basis, modes[a:b]), len(pixels), threads, grain=2**14)
    return modes.reshape(*light.shape[:2], MODES)


def _unsteadiness(gradients: np.ndarray, spreads: np.ndarray) -> float:
    """How much the steadiest of the strong edges vary, as a share of their contrast.

    Those are painted edges, which light cannot change, so this measures all else: noise, shake, haze and the
    camera's tone curve. Variation that is no larger is no evidence of shading.
    """
    contrasts = np.abs(gradients)
    strong = contrasts > np.percentile(contrasts, _STRONG)
    if not strong.any():
        return _LEAST
    return float(np.clip(np.percentile(spreads[strong] / contrasts[strong], _STEADY), _LEAST, _MOST))


def _colour_change(medians: np.ndarray) -> np.ndarray:
    """The variance over the channels of ``(H, W, C)`` gradients."""
    channels = np.moveaxis(medians, -1, 0).astype(np.float32)
    return channels.var(axis=0)


def _unexplained(
    modes: np.ndarray, gradients: np.ndarray, weights: np.ndarray, ridge: float, threads: int
) -> np.ndarray:
    """What a weighted, local regression on the gradients of ``modes`` leaves of ``(2, H, W)`` gradients."""
    cells = tuple(math.ceil(size / CELL) for size in modes.shape[:2])
    grain = math.ceil(2**9 / cells[1])
    equations = np.zeros((*cells, MODES + 1, MODES), np.float32)
    spread(
        lambda *rows: shading.gather_equations(modes, gradients, weights, equations, rows),
        cells[0],
        threads,
        grain=grain,
    )
    taps = np.array([1, 2, 1]) / 4 / CELL
    equations = separable_filter(equations.reshape(*cells, -1), taps, taps, threads=threads).reshape(
        -1, MODES + 1, MODES
    )
    fits, rest = np.empty((len(equations), MODES), np.float32), np.empty_like(gradients)
    spread(
        lambda a, b: shading.solve_equations(equations[a:b], ridge, fits[a:b]), len(fits), threads, grain=2**9
    )
    fits = fits.reshape(*cells, MODES)
    spread(
        lambda *rows: shading.subtract_fits(modes, gradients, fits, rest, rows),
        cells[0],
        threads,
        grain=grain,
    )
    return rest


def refine(levels: np.ndarray, fields: tuple[np.ndarray, ...], mask: np.ndarray | None, threads: int) -> None:
    """Correct the brightness of the median's ``(H, W, C)`` log reflectance, in place."""
    dx, dy, _, edges, light = fields
    gradients, spreads = (np.ascontiguousarray(edges[..., part].transpose(2, 0, 1)) for part in (0, 1))
    known = np.isfinite(spreads)
    known[0, :, -1] = known[1, -1] = False
    if mask is not None:
        known &= mask
        known[0, :, :-1] &= mask[:, 1:]
        known[1, :-1] &= mask[1:]
    counted = np.flatnonzero(known)
    if not len(counted):
        return
    surveyed = counted[spaced_sample(len(counted), _SURVEYED_PIXELS)]
    gradients[~known] = spreads[~known] = 0
    unsteadiness = _unsteadiness(gradients.take(surveyed), spreads.take(surveyed))
    modes = _lighting_modes(light, surveyed % known[0].size, threads)
    colour = np.zeros_like(gradients)
    colour[0, :, :-1], colour[1, :-1] = _colour_change(dx), _colour_change(dy)
    colour = np.fmax(colour, 0) * _COLOUR**2
    rest = gradients
    for _ in range(_ROUNDS):
        weights = known / (rest**2 + colour + _FLAT**2 + (_SP * spreads) ** 2)
        rest = _unexplained(modes, gradients, weights, (_RIDGE * unsteadiness) ** 2, threads)
    doubt = np.minimum((min(_LONE / unsteadiness, 4) * spreads) ** 2 / (rest**2 + colour * 0.36 + 1e-9), 1e9)
    rest /= 1 + doubt**2
    weights = 1 / (1 + (spreads**2 + rest**2) / _WS**2)
    grey = channel_mean(levels)
    rest[0, :, :-1] -= np.diff(grey, axis=1)
    rest[1, :-1] -= np.diff(grey, axis=0)
    rest *= known
    correction = integrate_gradients(
        rest[0, :, :-1], rest[1, :-1], mask, (weights[0, :, :-1], weights[1, :-1]), threads=threads
    )
    levels += correction[..., None]
