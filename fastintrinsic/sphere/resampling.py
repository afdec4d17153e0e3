"""Sampling a map along directions, and drawing it in another projection."""

import math
from collections.abc import Callable

import numpy as np

from fastintrinsic.kernels import reprojection
from fastintrinsic.kernels.reprojection import BAND, RUN, SLOTS, Scratch, Source, Target
from fastintrinsic.ops.arrays import aligned_empty, kernel_input
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import spread
from fastintrinsic.sphere import cylinders
from fastintrinsic.sphere.projections import Geometry
from fastintrinsic.sphere.raster import Raster

_NO_MASK = kernel_input(np.zeros(0), bool)
_SAMPLES_PER_PIECE = 2**15
_VALUES_PER_SCAN = 2**18
_SURVEY = (
    np.arange(4096) * (math.sqrt(5) - 1) / 2 % 1
)  # Golden steps fall evenly on rows, columns and channels.
_HIGHLIGHT_SHARE = 0.0005  # Highlights cost about 100 times as much as other pixels.
_FEW_HIGHLIGHTS = 64  # Pixels: so many are always affordable.
_HIGHLIGHT_CONTRAST = 8  # Times the median: a map of less contrast has no highlights.


def _source(raster: Raster, ceiling: float = math.inf) -> Source:
    values = kernel_input(raster.data.reshape(-1), raster.data.dtype)
    mask = _NO_MASK if raster.mask is None else kernel_input(raster.mask.reshape(-1), bool)
    return Source(raster.geometry.grid, values, raster.channels, mask, raster.geometry.borders, ceiling)


def _scratch(dtype: np.dtype) -> Scratch:
    size = SLOTS * (RUN + 1)
    points, pixels = aligned_empty((5, RUN), np.float32), np.zeros((2, RUN + 16), np.int32)
    points.fill(0)
    return Scratch(points, pixels, np.zeros(size, dtype), np.zeros(size), np.zeros((2, 2 * RUN), dtype), np.zeros(RUN // 8, np.uint64))


def _leaving_out_flaws(fill: Callable[[Raster], bool], raster: Raster) -> None:
    """Run ``fill``, and again with NaN and infinity masked if it met any: clean maps pay for no check."""
    if not fill(raster):
        fill(raster._replace(mask=raster.finite_mask()))


def sample(raster: Raster, directions: np.ndarray, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Bilinear values along (N, 3) directions, and whether each found data. Those that did not are 0."""
    count, directions = len(directions), kernel_input(directions.reshape(-1), np.float32)
    values, found = np.empty((count, *raster.data.shape[2:]), raster.data.dtype), np.empty(count, bool)
    target = Target(raster.geometry.grid, values.reshape(-1), found.view(np.uint8))

    def fill(raster: Raster) -> bool:
        source = _source(raster)

        def piece(start: int, stop: int) -> bool:
            return reprojection.sample(source, directions, target, start, stop, _scratch(values.dtype))

        return all(spread(piece, count, threads, grain=_SAMPLES_PER_PIECE))

    _leaving_out_flaws(fill, raster)
    return values, found


def _highlight_ceiling(raster: Raster) -> float:
    """A level that only a map's small, bright lights exceed, judged from a lattice of its values."""
    values = raster.data.reshape(-1)
    picks = (_SURVEY[: len(values) // 8 + 1] * len(values)).astype(np.intp)
    levels = np.abs(values[picks])
    if raster.mask is not None:
        levels = levels[raster.mask.reshape(-1)[picks // raster.channels]]
    levels = np.sort(levels[(levels > 0) & (levels < np.inf)])
    share = min(max(_HIGHLIGHT_SHARE, _FEW_HIGHLIGHTS / raster.geometry.pixel_count), 0.25)
    rank = math.ceil(share * len(picks)) + 1
    if len(levels) < rank:
        return 0.0
    return max(float(levels[-rank]), _HIGHLIGHT_CONTRAST * float(levels[len(levels) // 2]))


def _highlights(source: Source, threads: int | None) -> np.ndarray:
    """The numbers of the unmasked pixels that exceed the ceiling."""

    def scan(start: int, stop: int) -> np.ndarray:
        found = [
            first
            + np.flatnonzero(source.values[first : min(first + _VALUES_PER_SCAN, stop)] > source.ceiling)
            for first in range(start, stop, _VALUES_PER_SCAN)
        ]
        return np.concatenate(found) // source.channels

    pixels = np.concatenate(spread(scan, len(source.values), threads, grain=_VALUES_PER_SCAN))
    pixels = pixels[np.diff(pixels, prepend=-1) > 0] if len(pixels) else pixels
    return pixels[source.mask[pixels]] if len(source.mask) else pixels


def _draw(raster: Raster, geometry: Geometry, target: Target, method: str, threads: int | None) -> bool:
    shrink = raster.geometry.detail / geometry.detail
    rate = max(math.ceil(shrink - 0.25), 1) if method == "area" else 1
    source = _source(raster, _highlight_ceiling(raster) if method == "area" else math.inf)
    grid, dtype = target.grid, raster.data.dtype

    def piece(start: int, stop: int) -> bool:
        return reprojection.draw(source, target, rate, start, stop, _scratch(dtype))

    bands = len(grid.frames) * math.ceil(grid.rows / BAND)
    grain = _SAMPLES_PER_PIECE // (min(BAND, grid.rows) * grid.columns * rate**2) + 1
    finite = all(spread(piece, bands, threads, grain=grain))
    if method == "area" and len(pixels := _highlights(source, threads)):
        finite &= bool(np.isfinite(source.values.reshape(-1, source.channels)[pixels]).all())
        places = raster.geometry.places(raster.geometry.keep_inside(pixels))
        softness, gain = max(1 - shrink, 0.0), raster.geometry.pixel_area / geometry.pixel_area
        reprojection.splat_highlights(source, places, target, softness, gain, _scratch(dtype))
    return finite


def reproject(
    raster: Raster, geometry: Geometry, rotation: np.ndarray | None, method: str, threads: int | None
) -> Raster:
    """Draw a map, turned by ``rotation``, on another geometry. Pixels that find no data are masked and 0."""
    if method not in ("area", "bilinear"):
        raise InputError(f'method={method!r}: give "area", which keeps the energy, or "bilinear"')
    if geometry == raster.geometry and rotation is None:
        return raster.cleaned()
    about_z = rotation is None or (rotation[2, 2] > 0 and np.abs(rotation[2, :2]).max() < 1e-12)
    if raster.geometry.is_cylinder and geometry.is_cylinder and about_z and raster.mask is None:
        turn = 0.0 if rotation is None else math.atan2(rotation[1, 0], rotation[0, 0]) / (2 * math.pi)
        data = cylinders.resample(raster.data, raster.geometry, geometry, turn, method, threads)
        if data is not None:
            return Raster(data, geometry, None)
    shape = geometry.height, geometry.width
    data, covered = np.zeros(shape + raster.data.shape[2:], raster.data.dtype), np.zeros(shape, bool)
    grid = (
        geometry.grid if rotation is None else geometry.grid._replace(frames=(geometry.grid.frames @ rotation).astype(np.float32))
    )
    target = Target(grid, data.reshape(-1), covered.reshape(-1).view(np.uint8))
    _leaving_out_flaws(lambda raster: _draw(raster, geometry, target, method, threads), raster)
    return Raster.of(data, geometry, covered)
