"""The statistics of a log image's derivatives and wavelet coefficients (Dror et al. 2001, sections 5 and 8).

Everything is a histogram with fixed bins, so the statistics of any images merge, and fits are made on demand.
A coefficient that touches a NaN pixel is NaN, and is counted as missing.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.histogram import merge_cells
from fastintrinsic.ops.arrays import whole_number
from fastintrinsic.ops.binning import EXTRA_SLOTS, Axis, make_axis
from fastintrinsic.ops.boundaries import Boundary, boundary_pair
from fastintrinsic.ops.code_counts import byte_slots, tally_slot_pairs
from fastintrinsic.ops.histogram_stream import StreamHistogram, StreamHistogram2D
from fastintrinsic.ops.laplacian import GeneralizedLaplacian, fit_each
from fastintrinsic.ops.laplacian_cells import Cells, histogram_cells, stream_cells
from fastintrinsic.ops.wavelets import MAX_LEVELS, Level, wavelet_pyramid
from fastintrinsic.runtime.errors import InputError

_Fits = Iterator[GeneralizedLaplacian | None]

_MARGINAL_BINS, _MARGINAL_WIDTH = 8193, 1 / 1024
_JOINT_BINS, _JOINT_WIDTH = 65, 1 / 16
_SPLIT = 15  # Nine in ten coefficients of a sky lie in the central bin, so sections split it into this many.
_CENTRE = slice(_JOINT_BINS // 2 + 1, _JOINT_BINS // 2 + 1 + _SPLIT)  # The slots of those parts.
_UNSPLIT = np.insert(np.arange(_JOINT_BINS + EXTRA_SLOTS), _CENTRE.start, [_CENTRE.start] * (_SPLIT - 1))
_NEIGHBOURS = {"upper": (1, 0), "left": (0, 1), "upper_left": (1, 1)}


def _centred(bins: int, width: float) -> tuple[float, float]:
    return -bins * width / 2, bins * width / 2


@functools.cache
def _section_axis(level: int, dtype: np.dtype) -> Axis:
    whole, parts = (np.arange(bins + 1) - bins / 2 for bins in (_JOINT_BINS, _SPLIT))
    edges = np.union1d(whole, parts / _SPLIT) * (_JOINT_WIDTH * 2**level)
    edges.setflags(write=False)
    return make_axis(edges, dtype)


def _fits(*histograms: "Marginal | Joint") -> _Fits:
    """The paper's two-parameter fits of all these histograms, made at once, for each to take its own in turn."""
    return iter(fit_each([cells for histogram in histograms for cells in histogram._cells()]))


def _fit_summary(fit: GeneralizedLaplacian | None) -> dict[str, Any]:
    return (
        fit.summary()
        if fit
        else dict.fromkeys(field.name for field in dataclasses.fields(GeneralizedLaplacian))
    )


class Marginal(StreamHistogram):
    """A `StreamHistogram` for differences of logarithms: bins of 1/1024 out to ±4, doubled at each ``level``."""

    def __init__(self, level: int = 0) -> None:
        super().__init__(_MARGINAL_BINS, _centred(_MARGINAL_BINS, _MARGINAL_WIDTH * 2**level))

    def _cells(self) -> list[Cells]:
        return [stream_cells(self)]

    @property
    def fit(self) -> GeneralizedLaplacian | None:
        """The generalized Laplacian, or None for a flat image."""
        return next(_fits(self))

    def share_within(self, epsilon: float) -> float:
        """The share of samples within ``epsilon`` of zero: the sparseness that `median_confidence` takes."""
        low, high = np.interp([-epsilon, epsilon], self.edges, np.append(0, np.cumsum(self.counts)))
        return float(high - low) / (self.count or np.nan)

    def _summary(self, fits: _Fits) -> dict[str, Any]:
        return super().summary() | _fit_summary(next(fits))

    def summary(self) -> dict[str, Any]:
        """The statistics and the fit's fields, ready for JSON."""
        return self._summary(_fits(self))


class Joint(StreamHistogram2D):
    """The joint histogram of two coefficients, from their slots on the sections' axes.

    Its bins are 1/16 wide out to ±2, and doubled in y for a coarser ``y_level``.
    """

    def __init__(self, x_slots: np.ndarray, y_slots: np.ndarray, y_level: int, threads: int | None) -> None:
        super().__init__(
            _JOINT_BINS, [_centred(_JOINT_BINS, _JOINT_WIDTH * 2**level) for level in (0, y_level)]
        )
        split = tally_slot_pairs(x_slots, y_slots, len(_UNSPLIT), threads)
        merge_cells(split, _UNSPLIT, _UNSPLIT, self._slots)
        self._sections = np.array([split[1:-2, _CENTRE].sum(axis=1), split[_CENTRE, 1:-2].sum(axis=0)])

    def add(self, *_: Any, **__: Any) -> Self:
        """Refused, because the sections would miss the points."""
        raise InputError(
            "this histogram takes no single points: merge the statistics of other images instead"
        )

    def merge(self, other: Self) -> Self:
        """Add the counts of other images to these, and return these."""
        super().merge(other)
        self._sections += other._sections
        return self

    @property
    def sections(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The cross-sections through the origin as ``(counts, edges)``: of "x" where y is near 0, and of "y"."""
        edges = _section_axis(0, np.dtype(np.float32)).edges
        stretch = self.y_edges[-1] / self.x_edges[-1]
        return {"x": (self._sections[0], edges), "y": (self._sections[1], edges * stretch)}

    def _cells(self) -> list[Cells]:
        return [histogram_cells(edges, counts) for counts, edges in self.sections.values()]

    @property
    def section_fits(self) -> dict[str, GeneralizedLaplacian | None]:
        """The generalized Laplacian of each of `sections`, or None for a flat image."""
        return dict(zip("xy", _fits(self), strict=True))

    def _summary(self, fits: _Fits) -> dict[str, Any]:
        return super().summary() | {"sections": {name: _fit_summary(next(fits)) for name in "xy"}}

    def summary(self) -> dict[str, Any]:
        """The statistics and the sections' fits, ready for JSON."""
        return self._summary(_fits(self))

    def to_dict(self) -> dict[str, Any]:
        """The summary and the whole state, ready for JSON and for `from_dict`."""
        return super().to_dict() | {"section_counts": self._sections.tolist()}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The histogram that `to_dict` described."""
        joint = super().from_dict(state)
        joint._sections = np.array(state["section_counts"])
        return joint


@dataclasses.dataclass(frozen=True)
class WaveletStatistics:
    """The histograms of one wavelet's coefficients.

    Attributes:
        marginals: ``marginals[level][band]``, with level 0 the finest and bands named as in a pyramid.
        joints: At the finest level, ``joints["x/y"]``, where x is a band and y is another band, or x's own
            "upper", "left" or "upper_left" neighbour, or its "parent".
    """

    wavelet: str
    marginals: list[dict[str, Marginal]]
    joints: dict[str, Joint]

    def _histograms(self) -> list[Any]:
        return [marginal for level in self.marginals for marginal in level.values()] + list(
            self.joints.values()
        )

    def merge(self, other: Self) -> Self:
        """Add the counts of other images to these, and return these."""
        if (self.wavelet, len(self.marginals)) != (other.wavelet, len(other.marginals)):
            raise InputError(
                "these statistics differ in wavelet or levels: measure both with the same options"
            )
        for ours, theirs in zip(self._histograms(), other._histograms(), strict=True):
            ours.merge(theirs)
        return self

    def _described(self, describe: Any) -> dict[str, Any]:
        return {
            "wavelet": self.wavelet,
            "marginals": [{band: describe(one) for band, one in level.items()} for level in self.marginals],
            "joints": {name: describe(joint) for name, joint in self.joints.items()},
        }

    def summary(self) -> dict[str, Any]:
        """The moments, fits and mutual information, ready for JSON."""
        fits = _fits(*self._histograms())
        return self._described(lambda histogram: histogram._summary(fits))

    def to_dict(self) -> dict[str, Any]:
        """The summary with the histograms' counts, ready for JSON and for `from_dict`."""
        return self._described(lambda histogram: histogram.to_dict())

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The statistics that `to_dict` described."""
        marginals = [
            {band: Marginal.from_dict(one) for band, one in level.items()} for level in state["marginals"]
        ]
        return cls(
            state["wavelet"], marginals, {name: Joint.from_dict(one) for name, one in state["joints"].items()}
        )


def neighbours(
    plane: np.ndarray, offset: tuple[int, int], boundary: Boundary
) -> tuple[np.ndarray, np.ndarray]:
    """Each value that has a neighbour ``offset`` pixels up and to the left, and that neighbour."""
    other = plane
    for axis, (step, rule) in enumerate(zip(offset, boundary_pair(boundary), strict=True)):
        if step and rule == "wrap":
            other = np.roll(other, step, axis)
        elif step:
            before = (slice(None),) * axis
            plane, other = plane[*before, step:], other[*before, :-step]
    return plane, other


def _pairs(finest: Level, parents: Level, boundary: Boundary) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    bands = finest._asdict()
    for first, second in itertools.combinations(bands, 2):
        yield f"{first}/{second}", bands[first], bands[second]
    for (name, band), parent in zip(bands.items(), parents, strict=True):
        for relation, offset in _NEIGHBOURS.items():
            yield f"{name}/{relation}", *neighbours(band, offset, boundary)
        yield f"{name}/parent", band, parent.repeat(2, axis=1).repeat(2, axis=0)[: len(band), : band.shape[1]]


def wavelet_statistics(
    plane: ArrayLike,
    wavelet: str,
    *,
    boundary: Boundary = "reflect",
    levels: int = 3,
    threads: int | None = None,
) -> WaveletStatistics:
    """The histograms of a ``(H, W)`` log image's coefficients under "haar", "qmf8" or "qmf9".

    The boundary of each axis is "reflect" or "wrap".
    """
    if not {"reflect", "wrap"}.issuperset(boundary_pair(boundary)):
        raise InputError(f'boundary={boundary!r}: statistics take "reflect", "wrap" or a pair (y, x) of them')
    levels = whole_number(levels, "levels", 2, MAX_LEVELS)  # The finest coefficients need parents.
    pyramid = wavelet_pyramid(plane, wavelet, levels, boundary=boundary, threads=threads)
    marginals = [
        {name: Marginal(depth).add(band, threads=threads) for name, band in level._asdict().items()}
        for depth, level in enumerate(pyramid.levels)
    ]
    finest, parents = (
        Level(*(byte_slots(band, _section_axis(depth, band.dtype)) for band in pyramid.levels[depth]))
        for depth in (0, 1)
    )
    joints = {
        name: Joint(x, y, int(name.endswith("parent")), threads)
        for name, x, y in _pairs(finest, parents, boundary)
    }
    return WaveletStatistics(wavelet, marginals, joints)
