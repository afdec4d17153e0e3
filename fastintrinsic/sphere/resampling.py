"""Sampling a map along directions, and drawing it in another projection."""

import functools
import math
import operator
import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from fastintrinsic.kernels import sampling
from fastintrinsic.kernels.highlights import find_highlights, splat_highlights
from fastintrinsic.kernels.reprojection import BAND, draw
from fastintrinsic.kernels.sampling import FLAWS, GAPS, PAIR, RUN, WIDE, Scratch, Source, Target
from fastintrinsic.ops.arrays import aligned_empty, kernel_input
from fastintrinsic.runtime.threads import spread, thread_count
from fastintrinsic.sphere import cylinders
from fastintrinsic.sphere.projections import Geometry, check_choice, geometry_for
from fastintrinsic.sphere.raster import Raster

_NO_MASK = kernel_input(np.zeros(0), np.uint8)
_SAMPLES_PER_PIECE = 2**15
_PIXELS_PER_SCAN = 2**18
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2  # Its multiples fall evenly on rows, columns and channels.
_MOST_SURVEYED = 4096
_HIGHLIGHT_SHARE = 0.0003  # Highlights cost about 200 times as much as other pixels.
_FEW_HIGHLIGHTS = 64  # Pixels: so many are always affordable.
_HEADROOM = 3  # Keeps the ordinary tail of a texture, and wide bright areas, below the ceiling.
_HIGHLIGHT_CONTRAST = 8  # Times the median: a map of less contrast has no highlights.
_SMALLEST_STOPOVER = 64

_per_thread = threading.local()


def _aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    buffer = aligned_empty(shape, dtype)
    buffer.fill(0)
    return buffer


def _scratch(dtype: np.dtype) -> Scratch:
    """The calling thread's buffers, which are kept because a tiny map takes less time than making them."""
    kept = vars(_per_thread)
    if dtype.char not in kept:
        kept[dtype.char] = Scratch(
            points=_aligned_zeros((8, RUN), np.float32),
            pixels=_aligned_zeros((2, RUN), np.int32),
            samples=_aligned_zeros((3, 4 * RUN), dtype),
            sums=_aligned_zeros((4 * RUN,), np.float64),
            doubts=np.zeros(RUN // WIDE, np.uint64),
        )
    return kept[dtype.char]


def _source(raster: Raster, ceiling: float = math.inf) -> Source:
    values = kernel_input(raster.data.reshape(-1), raster.data.dtype)
    mask = _NO_MASK if raster.mask is None else kernel_input(raster.mask.reshape(-1).view(np.uint8), np.uint8)
    geometry, channels = raster.geometry, raster.channels
    last_safe = (len(values) - PAIR) // channels - geometry.width
    return Source(geometry.grid, values, channels, mask, geometry.borders, last_safe, ceiling)


def _leaving_out_flaws(fill: Callable[[Raster], list[int]], raster: Raster) -> bool:
    """Run ``fill``, and again with NaN and infinity masked if it met any. Returns whether it left gaps."""
    outcome = functools.reduce(operator.or_, fill(raster))
    if outcome & FLAWS:
        outcome = functools.reduce(operator.or_, fill(raster._replace(mask=raster.finite_mask())))
    return bool(outcome & GAPS)


def sample(raster: Raster, directions: np.ndarray, threads: int | None) -> np.ndarray:
    """Bilinear values of a packed raster along (N, 3) directions, and NaN where there is no data."""
    count, directions = len(directions), kernel_input(directions.reshape(-1), np.float32)
    values, gaps = np.empty((count, *raster.data.shape[2:]), raster.data.dtype), np.zeros(count, bool)
    target = Target(raster.geometry.grid, values.reshape(-1), gaps)

    def fill(raster: Raster) -> list[int]:
        source = _source(raster)

        def piece(start: int, stop: int) -> int:
            return sampling.sample(source, directions, target, start, stop, _scratch(values.dtype))

        return spread(piece, count, threads, grain=_SAMPLES_PER_PIECE)

    if _leaving_out_flaws(fill, raster):
        values[gaps] = np.nan
    return values


@functools.lru_cache(maxsize=16)
def _survey(size: int) -> np.ndarray:
    return (np.arange(min(size // 8 + 16, _MOST_SURVEYED)) * _GOLDEN_STEP % 1 * size).astype(np.intp)


def _highlight_ceiling(raster: Raster) -> float:
    """A level that only a map's small, bright lights exceed, judged from a lattice of its values."""
    picks = _survey(raster.data.size)
    levels = np.abs(raster.data.take(picks))
    if raster.mask is not None:
        levels[~raster.mask.take(picks // raster.channels)] = np.nan
    levels.sort()
    lit, finite = levels.searchsorted(np.array([np.finfo(levels.dtype).tiny, np.inf], levels.dtype)).tolist()
    share = min(max(_HIGHLIGHT_SHARE, _FEW_HIGHLIGHTS / raster.geometry.pixel_count), 0.25)
    rank = max(finite - math.ceil(share * finite) - 1, 0)
    if not lit <= rank < finite:
        return 0.0
    return max(_HEADROOM * levels.item(rank), _HIGHLIGHT_CONTRAST * levels.item((lit + finite) // 2))


def _highlights(source: Source, geometry: Geometry, threads: int | None) -> np.ndarray:
    """The numbers of the pixels that count, and that exceed the ceiling."""

    def scan(start: int, stop: int) -> np.ndarray:
        found = np.empty((stop - start) // 64, np.int64)
        count = find_highlights(source, start, stop, found)
        if count > len(found):
            find_highlights(source, start, stop, found := np.empty(count, np.int64))
        return geometry.keep_inside(found[:count])

    return np.concatenate(spread(scan, geometry.height * geometry.width, threads, grain=_PIXELS_PER_SCAN))


def _draw(raster: Raster, geometry: Geometry, target: Target, method: str, threads: int | None) -> list[int]:
    shrink, grid, dtype = raster.geometry.detail / geometry.detail, target.grid, raster.data.dtype
    rate = max(math.ceil(shrink - 0.4), 1) if method == "area" else 1
    source = _source(raster, _highlight_ceiling(raster) if method == "area" else math.inf)
    pixels = _highlights(source, raster.geometry, threads) if method == "area" else np.zeros(0, np.int64)
    if len(pixels) and not np.isfinite(source.values.reshape(-1, source.channels)[pixels]).all():
        return [FLAWS]
    bands = len(grid.frames) * math.ceil(grid.rows / BAND)
    grain = _SAMPLES_PER_PIECE // (min(BAND, grid.rows) * grid.columns * rate**2) + 1
    outcomes = spread(
        lambda start, stop: draw(source, target, rate, start, stop, _scratch(dtype)),
        bands,
        threads,
        grain=grain,
    )
    if len(pixels):
        softness, gain = max(1 - shrink, 0.0), raster.geometry.pixel_area / geometry.pixel_area
        splat_highlights(source, raster.geometry.places(pixels), target, softness, gain, _scratch(dtype))
    return outcomes


def _resample(
    raster: Raster, geometry: Geometry, rotation: np.ndarray | None, method: str, threads: int | None
) -> Raster:
    about_z = rotation is None or (rotation[2, 2] > 0 and np.abs(rotation[2, :2]).max() < 1e-12)
    if geometry.is_cylinder and raster.geometry.is_cylinder and about_z and raster.mask is None:
        turn = 0.0 if rotation is None else math.atan2(rotation[1, 0], rotation[0, 0]) / (2 * math.pi)
        data, is_finite = cylinders.resample(raster.data, raster.geometry, geometry, turn, method, threads)
        if is_finite:
            return Raster(data, geometry, None)
    raster, shape, grid = raster.packed(), (geometry.height, geometry.width), geometry.grid
    has_empty_cells = geometry.layout and geometry.pixel_count < math.prod(shape)
    allocate = np.zeros if has_empty_cells else np.empty
    data, gaps = allocate(shape + raster.data.shape[2:], raster.data.dtype), np.zeros(shape, bool)
    if rotation is not None:
        grid = grid._replace(frames=(grid.frames @ rotation).astype(np.float32))
    target = Target(grid, data.reshape(-1), gaps.reshape(-1))
    has_gaps = _leaving_out_flaws(lambda raster: _draw(raster, geometry, target, method, threads), raster)
    return Raster(data, geometry, geometry.inside() & ~gaps if has_gaps else None)


def reproject(
    raster: Raster, geometry: Geometry, rotation: np.ndarray | None, method: str, threads: int | None
) -> Raster:
    """Draw a map, turned by ``rotation``, on another geometry. Pixels that find no data are masked and 0."""
    check_choice("method", method, ("area", "bilinear"))
    thread_count(threads)
    if rotation is None and geometry == raster.geometry:
        return raster.cleaned()
    # A great reduction is quicker by way of a lat-long map: cylinders have a fast path, and a tiny target
    # leaves most vector lanes idle.
    stopover = max(math.ceil(3 * geometry.detail), _SMALLEST_STOPOVER)
    is_direct = geometry.is_cylinder and raster.geometry.is_cylinder and rotation is None
    if method == "area" and raster.geometry.detail > 2 * stopover and not is_direct:
        raster = _resample(raster, geometry_for("latlong", stopover, None, None), None, method, threads)
    return _resample(raster, geometry, rotation, method, threads)
