"""The statistics of a log image's derivatives and wavelet coefficients (Dror et al. 2001, sections 5 and 8).

Everything is a histogram with fixed bins, so the statistics of any images merge, and fits are made on demand.
A coefficient that touches a NaN pixel is NaN, and is counted as missing.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.boundaries import Boundary, boundary_pair
from fastintrinsic.ops.histogram_stream import StreamHistogram, StreamHistogram2D
from fastintrinsic.ops.laplacian import GeneralizedLaplacian, fit_generalized_laplacian
from fastintrinsic.ops.wavelets import Level, wavelet_pyramid
from fastintrinsic.runtime.errors import InputError

_MARGINAL_BINS, _MARGINAL_WIDTH = 8193, 1 / 1024
_JOINT_BINS, _JOINT_WIDTH = 65, 1 / 16
_NEIGHBOURS = {"upper": (1, 0), "left": (0, 1), "upper_left": (1, 1)}


def _centred(bins: int, width: float) -> tuple[float, float]:
    return -bins * width / 2, bins * width / 2


def _fit_or_none(histogram: Any) -> GeneralizedLaplacian | None:
    try:
        return fit_generalized_laplacian(histogram, separate_zeros=False)  # The paper's two parameters.
    except InputError:  # No samples, or only zeros.
        return None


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

    @property
    def fit(self) -> GeneralizedLaplacian | None:
        """The generalized Laplacian, or None for a flat image."""
        return _fit_or_none(self)

    def share_within(self, epsilon: float) -> float:
        """The share of samples within ``epsilon`` of zero: the sparseness that `median_confidence` takes."""
        low, high = np.interp([-epsilon, epsilon], self.edges, np.append(0, np.cumsum(self.counts)))
        return float(high - low) / (self.count or np.nan)

    def summary(self) -> dict[str, Any]:
        """The statistics and the fit's fields, ready for JSON."""
        return super().summary() | _fit_summary(self.fit)


class Joint(StreamHistogram2D):
    """A `StreamHistogram2D` for two coefficients: bins of 1/16 out to ±2, doubled in y for a coarser ``y_level``."""

    def __init__(self, y_level: int = 0) -> None:
        super().__init__(
            _JOINT_BINS, [_centred(_JOINT_BINS, _JOINT_WIDTH * 2**level) for level in (0, y_level)]
        )

    @property
    def sections(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The cross-sections through the origin as ``(counts, edges)``: of "x" where y is near 0, and of "y"."""
        centre = _JOINT_BINS // 2
        return {"x": (self.counts[:, centre], self.x_edges), "y": (self.counts[centre], self.y_edges)}

    @property
    def section_fits(self) -> dict[str, GeneralizedLaplacian | None]:
        """The generalized Laplacian of each of `sections`, or None for a flat image."""
        return {name: _fit_or_none(section) for name, section in self.sections.items()}

    def summary(self) -> dict[str, Any]:
        """The statistics and the sections' fits, ready for JSON."""
        return super().summary() | {
            "sections": {name: _fit_summary(fit) for name, fit in self.section_fits.items()}
        }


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
        return self._described(lambda histogram: histogram.summary())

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
    if levels < 2:
        raise InputError(f"levels={levels}: give at least 2, so that coefficients have parents")
    pyramid = wavelet_pyramid(plane, wavelet, levels, boundary=boundary, threads=threads)
    marginals = [
        {name: Marginal(depth).add(band, threads=threads) for name, band in level._asdict().items()}
        for depth, level in enumerate(pyramid.levels)
    ]
    joints = {
        name: Joint(y_level=int(name.endswith("parent"))).add(x, y, threads=threads)
        for name, x, y in _pairs(pyramid.levels[0], pyramid.levels[1], boundary)
    }
    return WaveletStatistics(wavelet, marginals, joints)
