"""Running the harmonic kernels: cached plans, scratch memory, bands of rows and threads.

A transform returns None in place of a result that is not finite, and leaves the reason to its caller.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from fastintrinsic.kernels.harmonics import HarmonicPlan, analyze, synthesize
from fastintrinsic.kernels.shrink_rings import RINGS_AT_ONCE, shrink_rings
from fastintrinsic.ops.arrays import aligned_empty, kernel_input
from fastintrinsic.runtime.reuse import BoundedCache, BufferPool
from fastintrinsic.runtime.threads import parallel_map, spread, thread_count
from fastintrinsic.sphere.harmonic_plans import lane_count, plan_harmonics, plan_shrinking

_MIB = 2**20
_BAND_SAMPLES = 2**20  # Pixels in another form are converted this many at a time.
_GRAIN_SAMPLES = 2**17  # About the least work that pays for waking a thread.
_SHRINKING_LMAX = 32  # Beyond this degree, FFTs of every ring are cheaper than shrinking the map first.

Shape = tuple[int, ...]
Run = Callable[..., bool]


def _aligned_bytes(size: int) -> np.ndarray:
    return aligned_empty((size,), np.uint8)


_spectra_pool, _scratch_pool = (
    BufferPool(_aligned_bytes, 2, 64 * _MIB),
    BufferPool(_aligned_bytes, 16, 4 * _MIB),
)


def _size_in_bytes(tables: Any) -> int:
    return sum(map(_size_in_bytes, tables)) if isinstance(tables, tuple) else getattr(tables, "nbytes", 0)


def _rows(pixels: np.ndarray, keep: np.ndarray | None, start: int, stop: int, dtype: np.dtype) -> np.ndarray:
    """Some rows as a flat kernel input, with 0 in the pixels that are not to be kept."""
    rows = pixels[start:stop]
    if keep is not None:
        rows = np.array(rows, dtype, order="C")
        rows[~keep[start:stop]] = 0
    return kernel_input(rows, dtype).ravel()


class Transform:
    """Analysis and synthesis of maps of one shape ``(H, W[, C])``, by one plan."""

    def __init__(self, shape: Shape, plan: HarmonicPlan) -> None:
        self.shape, self.plan, self.nbytes = shape, plan, _size_in_bytes(plan)
        self.dtype, self.complex_dtype = plan.weights.dtype, plan.longitude.phases.dtype
        rings, lmax, lanes = plan.longitude, plan.legendre.lmax, lane_count(self.dtype)
        self.table_shape = lmax + 1, lmax + 1, *shape[2:]
        self.row = rings.samples.shape[1]
        self.padding = self.row - math.prod(shape[1:])  # A row shorter than a register is padded.
        self.group, self.blocks = 2 * lanes, len(rings.phases) // lanes
        self.spectra_bytes = 2 * rings.channels * len(rings.phases) * len(rings.rows) * self.dtype.itemsize
        ring_scratch = rings.channels * rings.fft.size + 4 * lanes**2
        self.scratch_bytes = max(ring_scratch, 4 * plan.buffer_size) * self.dtype.itemsize
        self.ring_grain = self.group * max(1, _GRAIN_SAMPLES // (self.group * self.row))
        block_samples = 4 * self.group * (shape[0] + lmax) * rings.channels
        self.block_grain = max(1, _GRAIN_SAMPLES // block_samples)
        self.is_small = shape[0] < 2 * self.ring_grain and self.blocks < 2 * self.block_grain

    def _compiled(self, kernel: Any, source: np.dtype, target: np.dtype) -> Run:
        """The kernel's machine code: Numba's dispatch on a plan takes longer than a small transform."""
        buffer = np.empty(1, self.dtype)
        example = self.plan, kernel_input(buffer, source), np.empty(1, target), buffer, buffer, (0, 0, 0, 0)
        return kernel.compile(tuple(map(numba.typeof, example)))

    @functools.cached_property
    def _analyze(self) -> Run:
        return self._compiled(analyze, self.dtype, self.complex_dtype)

    @functools.cached_property
    def _synthesize(self) -> Run:
        return self._compiled(synthesize, self.complex_dtype, self.dtype)

    def _run(
        self, run: Run, source: np.ndarray, target: np.ndarray, spectra: np.ndarray, *ranges: int
    ) -> bool:
        scratch = _scratch_pool.take(self.scratch_bytes)
        finite = run(
            self.plan, source, target.ravel(), spectra.view(self.dtype), scratch.view(self.dtype), ranges
        )
        _scratch_pool.give_back(scratch)
        return finite

    def analyze(self, pixels: np.ndarray, keep: np.ndarray | None, threads: int | None) -> np.ndarray | None:
        """The coefficients of the pixels where ``keep`` is True."""
        run, height, dtype = self._analyze, len(pixels), self.dtype
        if self.padding:
            rows = _rows(pixels, keep, 0, height, dtype).reshape(height, -1)
            pixels, keep = np.pad(rows, [(0, 0), (0, self.padding)]), None
        table, spectra = (
            np.zeros(self.table_shape, self.complex_dtype),
            _spectra_pool.take(self.spectra_bytes),
        )
        if self.is_small:
            finite = self._run(
                run, _rows(pixels, keep, 0, height, dtype), table, spectra, 0, height, 0, self.blocks
            )
        else:
            band = self.ring_grain * (_BAND_SAMPLES // _GRAIN_SAMPLES)

            def transform_rings(first: int, last: int) -> None:
                for start in range(first, last, band):
                    stop = min(start + band, last)
                    self._run(run, _rows(pixels, keep, start, stop, dtype), table, spectra, start, stop, 0, 0)

            spread(transform_rings, height, threads, grain=self.ring_grain)
            transform_blocks = functools.partial(
                self._run, run, _rows(pixels, None, 0, 0, dtype), table, spectra, 0, 0
            )
            finite = all(spread(transform_blocks, self.blocks, threads, grain=self.block_grain))
        _spectra_pool.give_back(spectra)
        return table if finite else None

    def synthesize(self, table: np.ndarray, threads: int | None) -> np.ndarray | None:
        """The pixels of coefficients."""
        run, height, source = self._synthesize, self.shape[0], kernel_input(table, self.complex_dtype).ravel()
        pixels = np.empty((height, self.row) if self.padding else self.shape, self.dtype)
        spectra = _spectra_pool.take(self.spectra_bytes)
        if self.is_small:
            finite = self._run(run, source, pixels, spectra, 0, height, 0, self.blocks)
        else:
            transform = functools.partial(self._run, run, source, pixels, spectra)
            finite = all(
                spread(functools.partial(transform, 0, 0), self.blocks, threads, grain=self.block_grain)
            )
            spread(lambda start, stop: transform(start, stop, 0, 0), height, threads, grain=self.ring_grain)
        _spectra_pool.give_back(spectra)
        if self.padding:
            pixels = pixels[:, : -self.padding].copy().reshape(self.shape)
        return pixels if finite else None


class ShrinkingAnalysis:
    """Low-degree analysis of a tall map of even width: one pass shrinks it to a few rings first."""

    def __init__(self, shape: Shape, weights: np.ndarray, plan: HarmonicPlan) -> None:
        self.weights, self.small = weights, Transform((plan.pixels.fft.length, *shape[1:]), plan)
        self.nbytes = weights.nbytes + self.small.nbytes

    def analyze(self, pixels: np.ndarray, keep: np.ndarray | None, threads: int | None) -> np.ndarray | None:
        """The coefficients of the pixels where ``keep`` is True."""
        dtype, rings, row, height = self.small.dtype, self.small.shape[0], self.small.row, len(pixels)
        in_place = (
            keep is None and pixels.dtype == dtype and pixels.flags.c_contiguous and pixels.flags.aligned
        )
        # Tiles start where a register is aligned, so the first and the last overlap their neighbours.
        lanes = lane_count(dtype)
        overhang = pixels.ctypes.data // dtype.itemsize % lanes if in_place else 0
        columns = np.arange(-overhang, row // 2, lanes).clip(0, row // 2 - lanes)
        small, sums = np.empty((rings, row), dtype), aligned_empty((len(columns), 2 * rings * lanes), dtype)
        sums.fill(0)
        # Each thread takes one range of columns, because long runs of a row stream fastest.
        workers = min(thread_count(threads), len(columns), max(1, pixels.size // _BAND_SAMPLES))
        shares = [
            slice(len(columns) * n // workers, len(columns) * (n + 1) // workers) for n in range(workers)
        ]

        def add_band(first: int, last: int) -> None:
            start, stop = first * RINGS_AT_ONCE, min(last * RINGS_AT_ONCE, (height + 1) // 2)
            north = _rows(pixels, keep, start, stop, dtype).reshape(-1, row)
            south = _rows(pixels, keep, height - stop, height - start, dtype).reshape(-1, row)
            shrink = functools.partial(shrink_rings, north, south, self.weights[first:last])
            parallel_map(lambda share: shrink(columns[share], sums[share], small), shares, workers)

        groups = len(self.weights) if in_place else max(16, _BAND_SAMPLES // (RINGS_AT_ONCE * row))
        for first in range(0, len(self.weights), groups):
            add_band(first, first + groups)
        return self.small.analyze(small, None, threads)


def _make_transform(shape: Shape, lmax: int, dtype: np.dtype, shrinking: bool) -> Any:
    with_channels = shape[0], shape[1], math.prod(shape[2:])
    if shrinking:
        return ShrinkingAnalysis(shape, *plan_shrinking(with_channels, lmax, dtype))
    return Transform(shape, plan_harmonics(with_channels, lmax, dtype))


_transforms = BoundedCache(_make_transform, 256 * _MIB)


def analysis_for(shape: Shape, lmax: int, dtype: np.dtype) -> Transform | ShrinkingAnalysis:
    """The transform that analyses a map of this shape fastest."""
    height, width = shape[:2]
    shrinking = (
        height >= 256 and lmax <= min(_SHRINKING_LMAX, height // 16) and width >= 256 and width % 2 == 0
    )
    return _transforms.get(shape, lmax, dtype, shrinking)


def synthesis_for(shape: Shape, lmax: int, dtype: np.dtype) -> Transform:
    """The transform that synthesises a map of this shape."""
    return _transforms.get(shape, lmax, dtype, False)
