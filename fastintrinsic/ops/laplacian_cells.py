"""Samples and histograms as a few hundred cells: the intervals whose likelihood the fit maximises.

Cells are an eighth of an octave wide at the least, which loses under a thousandth of the information. On
quantised data their edges lie midway between the levels, since each level stands for an interval.
"""

import bisect
import functools
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.kernels.histogram import MAGNITUDE_SHIFT, RING, count_magnitudes
from fastintrinsic.ops.binning import exact_dtype, extremes, map_pieces, sum_arrays
from fastintrinsic.ops.histogram_stream import StreamHistogram
from fastintrinsic.runtime.errors import InputError

_CODES = 1 << (31 - MAGNITUDE_SHIFT)
_MAGNITUDES = (np.arange(_CODES - 8, dtype=np.uint32) << MAGNITUDE_SHIFT).view(np.float32).astype(np.float64)
_STEPS = 8  # An octave.
_NOISE_STEPS = 13 * _STEPS  # This far below the 90th percentile, a value may be a zero with rounding error.
_CHECKED_LEVELS = 32
_MOST_CELLS = 256
_WELL_FILLED = 10


class Cells(NamedTuple):
    """Rising edges, which may be infinite at the ends, and the count between each two."""

    edges: np.ndarray
    counts: np.ndarray
    continuous: bool = False

    @property
    def centre(self) -> int:
        """The cell of zero: -1 or one past the last where zero is out of range."""
        return bisect.bisect_right(self.edges, 0) - 1


def _count_magnitudes(samples: np.ndarray, unit: float, whole: bool, threads: int | None) -> np.ndarray:
    """The counts of positive and of negative samples from each of ``_MAGNITUDES`` units on."""

    def work(tiles: Any) -> np.ndarray:
        slots, found = np.empty(RING, np.int32), np.zeros((2, 2 * _CODES), np.int64)
        for (tile,) in tiles:
            count_magnitudes(tile, unit, whole, slots, found)
        return found[0] + found[1]

    return sum_arrays(map_pieces(work, [samples], [exact_dtype(samples.dtype)], threads)).reshape(2, _CODES)


def _levels(samples: np.ndarray, least: float) -> tuple[float, int] | None:
    """If the small samples are multiples of one value: that value, and 2 if the multiples are all odd or else 1."""
    found: list[np.ndarray] = []
    flags: Any = ["external_loop", "buffered"]
    for tile in np.nditer(samples, flags, op_dtypes=[np.float64], casting="unsafe", buffersize=1 << 14):
        sizes = np.abs(tile)
        found.append(sizes[(sizes >= least) & (sizes < _CHECKED_LEVELS * least)])
        if sum(map(len, found)) > 4096 and min(part.min(initial=np.inf) for part in found) < 1.2 * least:
            break
    small = np.concatenate(found)
    multiples = small / small.min()
    whole = np.rint(multiples)
    if np.abs(multiples - whole).max() > 0.02:
        return None
    return small.sum() / whole.sum(), 2 if (whole % 2).all() else 1


def sample_cells(samples: np.ndarray, threads: int | None) -> Cells:
    """The cells of samples of any shape."""
    if not samples.size:
        raise InputError("there are no samples to fit: give at least a few")
    low, high = extremes(samples, threads)
    unit = max(-float(low), float(high))
    if not np.isfinite(low) or not np.isfinite(high):
        raise InputError("the samples hold NaN or infinity: fit samples[np.isfinite(samples)]")
    if low == high:
        raise InputError(f"every sample is {low or 'zero'}: a fit needs some that differ")
    counts = _count_magnitudes(samples, unit, False, threads)
    either = counts[0] + counts[1]
    passed = np.cumsum(either[1:])
    noise = max(1, np.searchsorted(passed, 0.9 * passed[-1]) - _NOISE_STEPS)
    first = noise + np.argmax(either[noise:] > 0)
    # Quantised data repeat their least level, and have nothing just above it.
    repeats = either[first : first + 2].sum() > 1 and not either[first + 2 : first + _STEPS - 1].any()
    levels = _levels(samples, _MAGNITUDES[first] * unit * (1 - 1e-6)) if repeats else None
    magnitudes = _MAGNITUDES
    if levels:
        unit, stride = levels[0], 1 if either[:first].any() else levels[1]
        counts, first = _count_magnitudes(samples, unit, True, threads), np.searchsorted(_MAGNITUDES, 1)
        magnitudes = np.ceil((_MAGNITUDES - 1) / stride) * stride + 1 - stride / 2
    elif either[:first].any() and either[first + 1 :].any():
        first += 1  # If small values were set to zero, the threshold lies somewhere inside this bin.
    stop = np.flatnonzero(counts[0] + counts[1])[-1] + 1
    outward = np.append(magnitudes[first : stop + 1] * unit, np.inf)
    edges = np.concatenate([-outward[::-1], outward])
    sides = counts[:, first : stop + 1]
    counts = np.concatenate([sides[1, ::-1], [counts[:, :first].sum()], sides[0]])
    wide = edges[1:] > edges[:-1]
    return Cells(np.append(edges[:-1][wide], np.inf), counts[wide], continuous=not levels)


def _uncombed(cells: Cells) -> Cells:
    """Bins finer than the data's levels look like a comb. Widen each tooth to midway to the next."""
    edges, counts, centre = cells.edges, cells.counts, cells.centre
    if counts[max(centre - 1, 0) : centre + 2].all():
        return cells
    teeth = counts.nonzero()[0]
    nearest = np.sort(teeth[np.argsort(np.abs(teeth - centre))[:3]])
    if len(teeth) < 3 or counts[nearest].min() < _WELL_FILLED or np.diff(nearest).min() < 2:
        return cells
    midway = (edges[teeth[:-1] + 1] + edges[teeth[1:]]) / 2
    return Cells(np.concatenate([edges[:1], midway, edges[-1:]]), counts[teeth])


def _kept_edges(edges: np.ndarray) -> np.ndarray:
    """The indices of the edges that remain when bins are merged into cells."""
    reach = max(-edges[1], edges[-2])
    rungs = reach * _MAGNITUDES[107 * _STEPS : 127 * _STEPS + 1] * (1 - 1e-9)  # From 2**-20 to 1.
    kept = np.zeros(len(edges), bool)
    kept[np.minimum(edges.searchsorted(rungs), len(edges) - 1)] = True
    kept[np.maximum(edges.searchsorted(-rungs, "right") - 1, 0)] = True
    kept[0] = kept[-1] = True
    return kept.nonzero()[0]


def histogram_cells(edges: np.ndarray, counts: np.ndarray, kept: np.ndarray | None = None) -> Cells:
    """The cells of a valid histogram. ``kept`` saves working out `_kept_edges` of these edges again."""
    cells = _uncombed(Cells(edges, counts))
    if len(cells.edges) <= _MOST_CELLS:
        return cells
    if kept is None or cells.edges is not edges:
        kept = _kept_edges(cells.edges)
    return Cells(cells.edges[kept], np.add.reduceat(cells.counts, kept[:-1]))


@functools.lru_cache(maxsize=16)
def _open_ended(edges: bytes) -> tuple[np.ndarray, np.ndarray]:
    whole = np.concatenate([[-np.inf], np.frombuffer(edges), [np.inf]])
    return whole, _kept_edges(whole)


def stream_cells(stream: StreamHistogram) -> Cells:
    """The cells of a stream's bins, and of its outliers on either side."""
    edges, kept = _open_ended(stream._edges[0])
    return histogram_cells(edges, stream._slots[:-1], kept)
