"""Resampling from one cylindrical map to another, turned about Z at most: exact in energy, and fast."""

import functools

import numpy as np

from fastintrinsic.kernels.cylinders import SLOTS, Taps, resample_cylinder
from fastintrinsic.ops.arrays import kernel_input, working_dtype
from fastintrinsic.runtime.threads import spread
from fastintrinsic.sphere.projections import Geometry

_VALUES_PER_PIECE = 2**18
_PIECES_PER_BAND = 4


def _overlaps(source: np.ndarray, target: np.ndarray) -> Taps:
    """The mean over each target cell, given the rising edges of both sets of cells.

    A step between two source cells becomes a ramp where the target is finer, up to plain linear
    interpolation. A ramp takes from one side what it gives to the other, so every cell keeps its energy.
    """
    sizes, target_sizes = np.diff(source), np.diff(target)
    finer = np.interp(source[1:-1], (target[1:] + target[:-1]) / 2, target_sizes)
    ramps = np.pad(np.maximum(np.minimum(sizes[1:], sizes[:-1]) - finer, 0), 1) + 1e-300
    firsts = np.searchsorted(source + ramps / 2, target[:-1], side="right").clip(1, len(sizes)) - 1
    counts = np.searchsorted(source - ramps / 2, target[1:]).clip(firsts + 1, len(sizes)) - firsts
    starts = np.concatenate([[0], np.cumsum(counts)])
    cells = np.repeat(np.arange(len(counts)), counts)
    indices = np.arange(starts[-1]) + (firsts - starts[:-1])[cells]

    def passed(edge: np.ndarray, point: np.ndarray) -> np.ndarray:
        """The integral, up to a point, of the ramp from 0 to 1 at an edge."""
        into = point - source[edge] + ramps[edge] / 2
        within = into.clip(0, ramps[edge])
        return within * (within / ramps[edge]) / 2 + np.maximum(into - ramps[edge], 0)

    low, high = target[cells], target[cells + 1]
    areas = (
        passed(indices, high) - passed(indices, low) - passed(indices + 1, high) + passed(indices + 1, low)
    )
    weights = areas / target_sizes[cells]
    return Taps(starts, indices, np.where(weights > 1e-10, weights, 0))


def _interpolations(positions: np.ndarray) -> Taps:
    before = np.floor(positions)
    indices = (before[:, None] + (0, 1)).astype(np.int64)
    weights = np.stack([1 - (positions - before), positions - before], axis=-1)
    return Taps(2 * np.arange(len(positions) + 1), indices.ravel(), weights.ravel())


@functools.lru_cache(maxsize=16)
def _taps(source: Geometry, target: Geometry, turn: float, method: str, dtype: np.dtype) -> tuple[Taps, Taps]:
    # Columns are counted on the source, three times around so that none meets the seam.
    edges = (np.linspace(0, 1, target.width + 1) + 1 + (turn + 0.5) % 1 - 0.5) * source.width
    if method == "area":
        rows = _overlaps(source.row_edges(), target.row_edges())
        columns = _overlaps(np.arange(3.0 * source.width + 1), edges)
    else:
        meridian = target.directions_of(np.arange(target.height) * target.width)
        rows = _interpolations(source.positions(meridian)[:, 0])
        columns = _interpolations((edges[1:] + edges[:-1] - 1) / 2)
    if source.width == target.width and turn == 0:
        columns = Taps(*(array[:0] for array in columns))
    return (
        Taps(rows.starts, rows.indices.clip(0, source.height - 1), rows.weights.astype(dtype)),
        Taps(columns.starts, columns.indices % source.width, columns.weights.astype(dtype)),
    )


def _apply(
    data: np.ndarray, rows: Taps, columns: Taps, width: int, threads: int | None
) -> tuple[np.ndarray, bool]:
    """Mix the rows and columns of an image in any memory layout, and say whether the result is finite."""
    height, dtype = len(rows.starts) - 1, rows.weights.dtype
    out = np.empty((height, width, *data.shape[2:]), dtype)
    grain = _VALUES_PER_PIECE * height // max(data.size, out.size) + 1

    def fill_band(start: int, stop: int) -> bool:
        top, bottom = rows.indices[rows.starts[start]], rows.indices[rows.starts[stop] - 1] + 1
        before, after = (
            kernel_input(data[top:bottom], dtype).reshape(bottom - top, -1),
            out.reshape(height, -1),
        )
        lines = np.zeros((2, max(before.shape[1], after.shape[1]) + SLOTS), dtype)
        taps = rows._replace(indices=rows.indices - top) if top else rows
        return resample_cylinder(before, taps, columns, after, start, stop, lines)

    def fill(start: int, stop: int) -> int:
        tops = range(start, stop, _PIECES_PER_BAND * grain)
        return sum(not fill_band(top, min(top + tops.step, stop)) for top in tops)

    return out, not any(spread(fill, height, threads, grain=grain))


def resample(
    data: np.ndarray, source: Geometry, target: Geometry, turn: float, method: str, threads: int | None
) -> tuple[np.ndarray, bool]:
    """``data`` on the target, after ``turn`` whole turns about Z, and whether it is all finite."""
    return _apply(
        data, *_taps(source, target, turn, method, working_dtype(data.dtype)), target.width, threads
    )


def centre_pixels(image: np.ndarray) -> np.ndarray:
    """Redraw an image whose outermost pixels lie on its edges, as in OpenEXR's maps, with pixels as equal cells."""

    def taps(count: int) -> Taps:
        edges = ((np.arange(count + 1) - 0.5) / (count - 1)).clip(0, 1) if count > 1 else np.arange(2.0)
        overlaps = _overlaps(edges, np.linspace(0, 1, count + 1))
        return overlaps._replace(weights=overlaps.weights.astype(working_dtype(image.dtype)))

    return _apply(image, taps(image.shape[0]), taps(image.shape[1]), image.shape[1], 1)[0]
