"""The direct solve on a whole rectangle; `fastintrinsic.kernels.poisson_strips` explains the method."""

import functools

import numpy as np

from fastintrinsic.kernels.poisson_strips import (
    MODES,
    PERIOD,
    finish_strips,
    gather_loads,
    remove_mean,
    solve_separators,
    start_strips,
    strip_pivots,
)
from fastintrinsic.ops.arrays import aligned_empty, kernel_input
from fastintrinsic.runtime.threads import parallel_map

_BAND_SAMPLES = 250_000
_WIDEST_MATRIX = 128  # Up to here a product with the cosine matrix is quicker than a call to an FFT.


def solving_dtype(height: int, width: int, dtype: np.dtype) -> np.dtype:
    """Rounding errors grow along a rectangle and average out across it: long, thin ones need float64."""
    short, long = sorted((height, width))
    return np.dtype(np.float64) if long > min(8 * short, 10_000) else dtype


def _ladder(angles: np.ndarray, rows: int) -> list[np.ndarray]:
    """The conductances across a strip of ``rows``, and from its sides to ground, at each frequency."""
    decay = np.maximum(2 * np.arcsinh(np.sin(angles / 2)), 1e-100)
    across = np.sinh(decay) / np.sinh((rows + 1) * decay)
    to_ground = 2 * np.sinh(decay / 2) * np.sinh(rows * decay / 2) / np.cosh((rows + 1) * decay / 2)
    return [across, np.where(angles, to_ground, 0)]


@functools.lru_cache(maxsize=4)
def _tables(width: int, channels: int, last_rows: int, dtype: np.dtype) -> tuple[tuple, np.ndarray]:
    """What the strips' kernels and `solve_separators` need to know of the shape."""
    bases, pivots = np.zeros((2, MODES, MODES), dtype), aligned_empty((2, width, MODES), dtype)
    for kind, rows in enumerate((MODES, last_rows)):
        numbers = np.arange(1, rows + 1)
        angles = np.pi * numbers / (rows + 1)
        bases[kind, :rows, :rows] = np.sqrt(2 / (rows + 1)) * np.sin(np.outer(numbers, angles))
        strip_pivots(np.r_[2 - 2 * np.cos(angles), np.ones(MODES - rows)], pivots[kind])
    angles = np.repeat(np.pi * np.arange(width) / width, channels)
    network = np.array([4 * np.sin(angles / 2) ** 2, *_ladder(angles, MODES), *_ladder(angles, last_rows)])
    return (bases, pivots, kernel_input(np.zeros(width * channels), dtype)), network.astype(dtype)


@functools.lru_cache(maxsize=4)
def cosine_matrix(width: int, dtype: np.dtype) -> np.ndarray:
    """The orthonormal DCT-II."""
    matrix = np.sqrt(2 / width) * np.cos(np.outer(np.arange(width), np.arange(width) + 0.5) * np.pi / width)
    matrix[0] /= np.sqrt(2)
    return matrix.astype(dtype)


def _cosine_transform(rows: np.ndarray, threads: int, *, inverse: bool) -> np.ndarray:
    """The orthonormal transform along the middle axis, which may overwrite ``rows``."""
    if rows.shape[1] <= _WIDEST_MATRIX:
        matrix = cosine_matrix(rows.shape[1], rows.dtype)
        return (matrix.T if inverse else matrix) @ rows
    from scipy import fft

    def transform(start: int) -> None:
        piece = rows[start : start + step]
        piece[:] = fft.dct(piece, 3 if inverse else 2, axis=1, norm="ortho", overwrite_x=True)

    step = MODES * -(-3500 // rows[0].size)
    parallel_map(transform, range(0, len(rows), step), threads)
    return rows


def solve_rectangle(dx: np.ndarray, dy: np.ndarray, dtype: np.dtype, threads: int) -> np.ndarray | None:
    """The ``(H, W, C)`` solution with mean 0, for at least 2×2 pixels; None if a gradient is not finite."""
    height, (_, width, channels) = len(dx), dy.shape
    size = width * channels
    strips = -(-(height - 1) // PERIOD)
    last_rows = (height - 2) % PERIOD
    tables, network = _tables(width, channels, last_rows, dtype)
    kept = np.empty((strips * PERIOD + 1) * size, dtype)
    image = kept[: height * size].reshape(height, size)
    pulls, sums = np.zeros((2, strips + 1, size), dtype), np.empty((strips, channels))
    per_band = -(-_BAND_SAMPLES // (PERIOD * size))
    # Aligning is worth its microseconds only on long rows.
    empty = aligned_empty if size > _WIDEST_MATRIX else np.empty

    def start_band(first: int) -> None:
        stop = min(first + per_band, strips)
        top, bottom = first * PERIOD, stop * PERIOD
        across, down = dx[top : bottom if stop < strips else height], dy[top:bottom]
        gradients = (
            kernel_input(across, dtype).reshape(len(across), -1),
            kernel_input(down, dtype).reshape(len(down), -1),
        )
        # An odd number of cache lines per row keeps a column's 16 items out of one cache set.
        loads = empty((MODES, (size // MODES + 1 | 1) * MODES), dtype)
        loads[last_rows if first == strips - 1 else MODES :] = 0
        scratch = loads, empty((size + MODES, MODES), dtype)
        shares = pulls[0, first:stop], pulls[1, first + 1 : stop + 1], sums[first:stop]
        start_strips(gradients, tables, scratch, kept[top * size :], shares)

    def finish_band(first: int) -> None:
        top, modes = first * PERIOD, empty((size + MODES, MODES), dtype)
        rows = image[top : top + per_band * PERIOD + 1]
        finish_strips(separators[first : first + per_band + 1], tables, modes, kept[top * size :], rows)

    parallel_map(start_band, range(0, strips, per_band), threads)
    if not gather_loads(pulls):
        return None
    spectra = _cosine_transform(pulls[0].reshape(-1, width, channels), threads, inverse=False)
    solve_separators(spectra.reshape(-1, size), network, pulls[1])
    remove_mean(spectra, sums, last_rows)
    separators = _cosine_transform(spectra, threads, inverse=True).reshape(-1, size)
    parallel_map(finish_band, range(0, strips, per_band), threads)
    image[:-1:PERIOD], image[-1] = separators[:-1], separators[-1]
    return image.reshape(height, width, channels)
