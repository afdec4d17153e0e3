"""Running the harmonic kernels: cached plans, scratch memory, bands of rows and threads."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from fastintrinsic.kernels.harmonics import analyze, synthesize
from fastintrinsic.kernels.shrink_rings import RINGS_AT_ONCE, shrink_rings
from fastintrinsic.ops.arrays import aligned_empty, kernel_input
from fastintrinsic.runtime.threads import parallel_map, spread, thread_count
from fastintrinsic.sphere.harmonic_plans import lane_count, plan_harmonics, plan_shrinking

CACHE_BYTES = 256 * 2**20
"""The most that cached plans hold together. A larger plan is made again for each call."""

_BAND_SAMPLES = 2**20  # Pixels in another form are converted this many at a time.
_GRAIN_SAMPLES = 2**17  # About the least work that pays for waking a thread.
_SHRINKING_LMAX = 32  # Beyond this degree, FFTs of every ring are cheaper than shrinking the map first.

Shape = tuple[int, ...]


def _size_in_bytes(tables: Any) -> int:
    return sum(map(_size_in_bytes, tables)) if isinstance(tables, tuple) else getattr(tables, "nbytes", 0)


def _rows(pixels: np.ndarray, keep: np.ndarray | None, start: int, stop: int, dtype: np.dtype) -> np.ndarray:
    """Some rows as a kernel takes them, with 0 in the pixels that are not to be kept."""
    rows = pixels[start:stop]
    if keep is not None:
        rows = np.array(rows, dtype, order="C")
        rows[~keep[start:stop]] = 0
    return kernel_input(rows, dtype).reshape(stop - start, pixels.size // len(pixels))


class Transform:
    """Analysis and synthesis for one shape ``(H, W[, C])``, degree and dtype. Calls share no scratch."""

    def __init__(self, shape: Shape, lmax: int, dtype: np.dtype, shrinking: bool) -> None:
        self.shape, self.dtype, self.lanes = shape, dtype, lane_count(dtype)
        self.complex_dtype = np.result_type(dtype, np.complex64)
        self.table_shape = lmax + 1, lmax + 1, *shape[2:]
        self.samples = math.prod(shape[1:])
        full = shape[0], shape[1], math.prod(shape[2:])
        self.shrinking_weights, self.plan = (
            plan_shrinking(full, lmax, dtype) if shrinking else (None, plan_harmonics(full, lmax, dtype))
        )
        self.nbytes = _size_in_bytes((self.shrinking_weights, self.plan))
        rings, channels = self.plan.longitude, full[2]
        self.rings, self.row = self.plan.pixels.fft.length, rings.samples.shape[1]
        self.blocks = len(rings.phases) // self.lanes
        # Each has a register to spare, for the kernel to align it.
        self.spectra_size = 2 * channels * len(rings.phases) * len(rings.rows) + self.lanes
        ring_scratch = channels * rings.fft.size + 4 * self.lanes**2
        self.scratch_size = max(ring_scratch, 4 * self.plan.buffer_size) + self.lanes
        self.is_small = (self.rings + lmax) * self.row < 2 * _GRAIN_SAMPLES

    def _compiled(self, kernel: Any, source: np.dtype, target: np.dtype) -> Callable[..., bool]:
        """The kernel's machine code. Numba's dispatch on a plan's type takes longer than a small transform."""
        buffer = np.empty(1, self.dtype)
        example = self.plan, kernel_input(buffer, source), np.empty(1, target), buffer, buffer, (0, 0, 0, 0)
        return kernel.compile(tuple(map(numba.typeof, example)))

    @functools.cached_property
    def _analyze(self) -> Callable[..., bool]:
        return self._compiled(analyze, self.dtype, self.complex_dtype)

    @functools.cached_property
    def _synthesize(self) -> Callable[..., bool]:
        return self._compiled(synthesize, self.complex_dtype, self.dtype)

    def _spread_rings(self, work: Callable[[int, int], Any], threads: int | None) -> None:
        groups = max(1, _GRAIN_SAMPLES // (2 * self.lanes * self.row))
        spread(work, self.rings, threads, grain=2 * self.lanes * groups)

    def _spread_blocks(self, work: Callable[[int, int], bool], threads: int | None) -> bool:
        grain = max(1, _GRAIN_SAMPLES // (8 * self.lanes * self.rings * self.plan.longitude.channels))
        return all(spread(work, self.blocks, threads, grain=grain))

    def _shrink(self, pixels: np.ndarray, keep: np.ndarray | None, threads: int | None) -> np.ndarray:
        """The map on the compact rings, with the quadrature's weights applied."""
        height, weights = len(pixels), self.shrinking_weights
        small, tiles = np.empty((self.rings, self.row), self.dtype), -(-self.row // (2 * self.lanes))
        sums = aligned_empty((tiles, 2 * self.rings * self.lanes), self.dtype)
        sums.fill(0)
        # Each thread takes one range of columns, because long runs of a row stream fastest.
        workers = min(thread_count(threads), tiles, max(1, pixels.size // (8 * _GRAIN_SAMPLES)))
        edges = [tiles * worker // workers for worker in range(workers + 1)]
        in_place = (
            keep is None and pixels.dtype == self.dtype and pixels.flags.c_contiguous and pixels.flags.aligned
        )
        groups = len(weights) if in_place else max(16, _BAND_SAMPLES // (RINGS_AT_ONCE * self.row))
        for group in range(0, len(weights), groups):
            start, stop = group * RINGS_AT_ONCE, min((group + groups) * RINGS_AT_ONCE, (height + 1) // 2)
            north = _rows(pixels, keep, start, stop, self.dtype)
            south = _rows(pixels, keep, height - stop, height - start, self.dtype)
            band = functools.partial(shrink_rings, north, south, weights[group : group + groups])
            parallel_map(
                lambda w, band=band: band(sums[edges[w] : edges[w + 1]], edges[w], small),
                range(workers),
                workers,
            )
        return small.reshape(self.rings, *self.shape[1:])

    def analyze(self, pixels: np.ndarray, keep: np.ndarray | None, threads: int | None) -> np.ndarray | None:
        """The coefficients ``[l, m(, channel)]`` of ``(H, W[, C])`` pixels, or None when they are not finite."""
        if self.shrinking_weights is not None:
            pixels, keep = self._shrink(pixels, keep, threads), None
        elif self.row > self.samples:
            rows, keep = _rows(pixels, keep, 0, self.rings, self.dtype), None
            pixels = np.pad(rows, [(0, 0), (0, self.row - rows.shape[1])])
        run, plan, dtype = self._analyze, self.plan, self.dtype
        table, spectra = np.zeros(self.table_shape, self.complex_dtype), np.empty(self.spectra_size, dtype)

        def transform(start: int, stop: int, first_block: int = 0, last_block: int = 0) -> bool:
            rows = _rows(pixels, keep, start, stop, dtype).ravel()
            scratch = np.empty(self.scratch_size, dtype)
            return run(plan, rows, table.ravel(), spectra, scratch, (start, stop, first_block, last_block))

        if self.is_small:
            return table if transform(0, self.rings, 0, self.blocks) else None
        band = 2 * self.lanes * max(1, _BAND_SAMPLES // (2 * self.lanes * self.row))
        self._spread_rings(
            lambda a, b: [transform(ring, min(ring + band, b)) for ring in range(a, b, band)], threads
        )
        return table if self._spread_blocks(functools.partial(transform, 0, 0), threads) else None

    def synthesize(self, table: np.ndarray, threads: int | None) -> np.ndarray | None:
        """The ``(H, W[, C])`` pixels of coefficients, or None when they are not finite."""
        run, plan, dtype = self._synthesize, self.plan, self.dtype
        source, pixels = (
            kernel_input(table, self.complex_dtype).ravel(),
            np.empty((self.rings, self.row), dtype),
        )
        spectra = np.empty(self.spectra_size, dtype)

        def transform(*ranges: int) -> bool:
            return run(plan, source, pixels.ravel(), spectra, np.empty(self.scratch_size, dtype), ranges)

        if self.is_small:
            if not transform(0, self.rings, 0, self.blocks):
                return None
        elif self._spread_blocks(functools.partial(transform, 0, 0), threads):
            self._spread_rings(lambda start, stop: transform(start, stop, 0, 0), threads)
        else:
            return None
        return (pixels if self.row == self.samples else pixels[:, : self.samples].copy()).reshape(self.shape)


class _TransformCache:
    """The transforms made last, up to `CACHE_BYTES`. Finding one takes no lock."""

    def __init__(self) -> None:
        self.transforms: dict[tuple, Transform] = {}

    def get(self, *key: Any) -> Transform:
        transform = self.transforms.get(key)
        if transform is None:
            transform = Transform(*key)
            kept, room = {}, CACHE_BYTES
            for name, entry in {key: transform, **self.transforms}.items():
                if entry.nbytes <= room:
                    kept[name], room = entry, room - entry.nbytes
            self.transforms = kept  # A race between two new plans only forgets one of them.
        return transform


_cache = _TransformCache()


def analysis_for(shape: Shape, lmax: int, dtype: np.dtype) -> Transform:
    """The transform that analyses a map of this shape fastest."""
    height, width = shape[:2]
    shrinking = lmax <= _SHRINKING_LMAX and height > max(64, 8 * lmax) and width % 2 == 0 and width >= 64
    return _cache.get(shape, lmax, dtype, shrinking)


def synthesis_for(shape: Shape, lmax: int, dtype: np.dtype) -> Transform:
    """The transform that synthesises a map of this shape."""
    return _cache.get(shape, lmax, dtype, False)
