"""Predicting an image's gradients from the ways in which its light varies."""

import math

import numpy as np

from fastintrinsic.kernels import shading
from fastintrinsic.kernels.shading import CELL, MODES
from fastintrinsic.ops.filters import separable_filter
from fastintrinsic.runtime.threads import spread, spread_slices

_GRAIN_CELLS = 512
_PRODUCT_PIXELS = 1024  # A product this small stays in the cache, and BLAS starts no threads for it.
_NEIGHBOURS = np.array([1, 2, 1]) / (4 * CELL)  # Along both axes: a weighted mean over 3×3 cells' pixels.


def lighting_modes(light: np.ndarray, surveyed: np.ndarray, threads: int) -> np.ndarray:
    """The leading principal components of ``(H, W, frames)`` 8-bit shares of light: ``(H, W, MODES)``.

    They are found from the pixels with the flat indices ``surveyed``. Noise and passers-by, which no two
    places share, are mostly left in the other components.
    """
    frames = light.shape[2]
    pixels = light.reshape(-1, frames)
    sample = pixels[surveyed].astype(np.float64)
    sums = sample.sum(axis=0)
    # Sums of whole numbers are exact, so the basis is the same however BLAS splits them.
    scatter = len(sample) * (sample.T @ sample) - np.outer(sums, sums)
    leading = np.linalg.eigh(scatter)[1][:, ::-1][:, :MODES]
    basis, modes = np.zeros((frames, MODES), np.float32), np.empty((len(pixels), MODES), np.float32)
    basis[:, : leading.shape[1]] = leading / (255 * math.sqrt(frames))

    def project(part: slice) -> None:
        np.matmul(pixels[part].astype(np.float32), basis, out=modes[part])

    spread_slices(project, len(pixels), threads, length=_PRODUCT_PIXELS, grain=32 * _PRODUCT_PIXELS)
    return modes.reshape(*light.shape[:2], MODES)


def unexplained(
    modes: np.ndarray, gradients: np.ndarray, weights: np.ndarray, ridge: float, threads: int
) -> np.ndarray:
    """What a weighted, local ridge regression on the gradients of ``modes`` leaves of ``(2, H, W)`` gradients."""
    down, across = (math.ceil(size / CELL) for size in modes.shape[:2])
    grain = math.ceil(_GRAIN_CELLS / across)
    sums = np.zeros((down, across, MODES + 1, MODES), np.float32)
    spread(
        lambda *rows: shading.gather_equations(modes, gradients, weights, sums, rows),
        down,
        threads,
        grain=grain,
    )
    equations = separable_filter(sums.reshape(down, across, -1), _NEIGHBOURS, _NEIGHBOURS, threads=threads)
    fits, rest = np.empty((down, across, MODES), np.float32), np.empty_like(gradients)

    def solve(top: int, bottom: int) -> None:
        cells = equations[top:bottom].reshape(-1, MODES + 1, MODES)
        shading.solve_equations(cells, ridge, fits[top:bottom].reshape(-1, MODES))

    spread(solve, down, threads, grain=grain)
    spread(
        lambda *rows: shading.subtract_fits(modes, gradients, fits, rest, rows), down, threads, grain=grain
    )
    return rest
