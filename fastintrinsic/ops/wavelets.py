"""Separable wavelet pyramids."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.wavelets import analyse, analyse_squares, synthesise
from fastintrinsic.ops.arrays import aligned_empty, kernel_input, real_array, whole_number, working_dtype
from fastintrinsic.ops.boundaries import (
    TINY_IMAGE,
    Boundary,
    boundary_pair,
    checked_image,
    lines_shape,
    strips,
)
from fastintrinsic.ops.wavelet_banks import Bank, Layout, analysis_layout, resolve_bank, synthesis_layout
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import spread
from fastintrinsic.runtime.viewable import Viewable

MAX_LEVELS = 32
_GRAIN = 1 << 20  # Samples. With fewer, moving them between the cores' caches costs what a thread gains.


class Level(NamedTuple):
    """The details at one scale, each ``(h, w[, C])``. ``along_x`` responds to change along x: vertical edges."""

    along_x: np.ndarray
    along_y: np.ndarray
    diagonal: np.ndarray


@functools.lru_cache(maxsize=32)
def _kernel_taps(bank: Bank, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    by_parity = np.reshape(bank.synthesis, (2, -1, 2))[:, ::-1].transpose(0, 2, 1)
    return kernel_input(np.array(bank.analysis), dtype), kernel_input(by_parity, dtype)


def _buffer(shape: tuple[int, ...], dtype: np.dtype, samples: int) -> np.ndarray:
    """An empty array, which starts on a cache line if a job of that many ``samples`` repays the trouble."""
    return aligned_empty(shape, dtype) if samples > TINY_IMAGE else np.empty(shape, dtype)


def _planes(image: np.ndarray) -> np.ndarray:
    return image[None] if image.ndim == 2 else image.transpose(2, 0, 1)


def _analyse(
    planes: np.ndarray, taps: np.ndarray, down: Layout, across: Layout, threads: int | None
) -> np.ndarray:
    """``(C, H, W)`` to ``(C, 4, h, w)``. Channels that lie side by side in memory are read together."""
    bands = _buffer((len(planes), 4, down.count, across.count), taps.dtype, planes.size)
    length, together = taps.shape[1], 1 if planes[0].flags.c_contiguous else len(planes)
    in_squares = length == 2 and down.sources[-1] >= 0 and across.sources[-1] >= 0

    def fill(start: int, stop: int) -> None:
        lines = (
            None
            if in_squares
            else _buffer(lines_shape(len(across.sources) * together), taps.dtype, planes.size)
        )
        for channel in range(0, len(planes), together):
            image, out = planes[channel : channel + together].transpose(1, 2, 0), bands[channel:]
            for source, rows, first, _ in strips(
                image, taps.dtype, down.sources, length, 2, range(start, stop)
            ):
                if in_squares:
                    analyse_squares(source, rows, across.sources, taps, out, first)
                else:
                    analyse(source, rows, across.sources, across.lead, taps, lines, out, first)

    spread(fill, down.count, threads, grain=_GRAIN * down.count // planes.size + 1)
    return bands


@dataclasses.dataclass(frozen=True)
class WaveletPyramid(Viewable):
    """An image's wavelet coefficients, which may be edited in place before `reconstruct`.

    Attributes:
        approximation: What is left after the coarsest level.
        levels: The details; level 0 is the finest.
        shape: The image's shape.
    """

    approximation: np.ndarray
    levels: tuple[Level, ...]
    shape: tuple[int, ...]
    bank: Bank = dataclasses.field(repr=False)
    boundary: tuple[str, str]

    def reconstruct(self, *, threads: int | None = None) -> np.ndarray:
        """The image, in its own shape. It is exact to rounding, except that the QMFs only come close."""
        if "valid" in self.boundary:
            raise InputError(
                'a pyramid with a "valid" boundary has lost its edges: use "reflect" to reconstruct'
            )
        sizes = [self.shape[:2]]
        for _ in self.levels:
            sizes.append(tuple(layout.count for layout in self._layouts(analysis_layout, sizes[-1])))
        image = self.approximation
        for depth in reversed(range(len(self.levels))):
            bands = [real_array(band, "a band") for band in (image, *self.levels[depth])]
            expected = sizes[depth + 1] + self.shape[2:]
            if any(band.shape != expected for band in bands):
                raise InputError(
                    f"level {depth} has bands of shapes {[b.shape for b in bands]}: each must be {expected}"
                )
            image = self._synthesise(bands, sizes[depth], threads)
        return image if self.levels else image.copy()

    def _layouts(self, layout: Any, size: tuple[int, ...]) -> list[Any]:
        length, symmetry = len(self.bank.analysis[0]), self.bank.symmetry
        return [layout(size[axis], length, self.boundary[axis], symmetry) for axis in (0, 1)]

    def _synthesise(self, bands: list[np.ndarray], size: tuple[int, ...], threads: int | None) -> np.ndarray:
        dtype, (down, across) = working_dtype(bands[0].dtype), self._layouts(synthesis_layout, size)
        taps, pixels = _kernel_taps(self.bank, dtype)[1], 4 * bands[0].size
        sources = [
            tuple(kernel_input(band, dtype) for band in four)
            for four in zip(*map(_planes, bands), strict=True)
        ]
        planes = _buffer((len(sources), *size), dtype, pixels)

        def fill(start: int, stop: int) -> None:
            lines = _buffer(lines_shape(across[1].shape[1]), dtype, pixels)
            for four, plane in zip(sources, planes, strict=True):
                synthesise(four, down, across, taps, lines, plane[start:stop], start)

        spread(fill, size[0], threads, grain=_GRAIN * size[0] // pixels + 1)
        return planes[0] if len(self.shape) == 2 else planes.transpose(1, 2, 0)


def wavelet_pyramid(
    image: ArrayLike,
    wavelet: Any = "haar",
    levels: int | None = None,
    *,
    boundary: Boundary = "reflect",
    threads: int | None = None,
) -> WaveletPyramid:
    """Split an image into details at successive scales, with the scaling and the signs of PyWavelets.

    Args:
        image: ``(H, W)`` or ``(H, W, C)``, of any size.
        wavelet: "haar", "qmf8" (Johnston's), "qmf9", the taps of an orthogonal low-pass, a `pywt.Wavelet`, or
            its ``filter_bank``.
        levels: By default, as many as the filter's length allows.
        boundary: As in `separable_filter`; a panorama takes ``("reflect", "wrap")``. The named wavelets halve
            each axis, rounding up, and so does "wrap". Otherwise the bands are as large as PyWavelets'.

    >>> pyramid = wavelet_pyramid(np.ones((5, 7)), "haar", levels=2)
    >>> pyramid.levels[0].along_x.shape, pyramid.approximation.shape, pyramid.reconstruct().shape
    ((3, 4), (2, 2), (5, 7))
    """
    array, bank, boundary = checked_image(image), resolve_bank(wavelet), boundary_pair(boundary)
    taps = _kernel_taps(bank, working_dtype(array.dtype))[0]
    length = taps.shape[1]
    if levels is None:
        levels = max((min(array.shape[:2]) // (length - 1)).bit_length() - 1, 1)
    levels = whole_number(levels, "levels", 0, MAX_LEVELS)
    planes, details = _planes(array if levels else array.astype(taps.dtype)), []
    for _ in range(levels):
        down = analysis_layout(planes.shape[1], length, boundary[0], bank.symmetry)
        across = analysis_layout(planes.shape[2], length, boundary[1], bank.symmetry)
        bands = _analyse(planes, taps, down, across, threads)
        planes, bands = bands[:, 0], bands[0] if array.ndim == 2 else bands.transpose(1, 2, 3, 0)
        details.append(Level(bands[1], bands[2], bands[3]))
    approximation = planes[0] if array.ndim == 2 else planes.transpose(1, 2, 0)
    return WaveletPyramid(approximation, tuple(details), array.shape, bank, boundary)
