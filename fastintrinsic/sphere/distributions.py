"""The distributions and spectra of Dror et al. (2001), for one map or pooled over any number."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastintrinsic.ops.histogram_stream import StreamHistogram, StreamHistogram2D, json_number
from fastintrinsic.ops.planar_statistics import Marginal, WaveletStatistics
from fastintrinsic.sphere.spectra import SLOPE_DEGREES, sh_slope

ELEVATION_BANDS = ((60, 90), (30, 60), (0, 30), (-30, 0), (-60, -30), (-90, -60))
ELEVATIONS = np.arange(87.5, -90, -5)
"""The centres, in degrees, of the bands of `Distributions.mean_by_elevation`."""
LMAX = 256
SPECTRA = ("log", "linear", "clipped")


def json_numbers(values: np.ndarray) -> list[float | None]:
    """Four digits of each value, and None where it is not finite."""
    return [json_number(float(f"{value:.4g}")) for value in values.tolist()]


@dataclass(frozen=True)
class Means:
    """The mergeable means of a row of quantities."""

    sums: np.ndarray
    counts: np.ndarray

    @property
    def values(self) -> np.ndarray:
        """The means, and NaN where there were no samples."""
        return self.sums / np.where(self.counts > 0, self.counts, np.nan)

    def merge(self, other: Self) -> Self:
        """Add the samples of ``other`` to these, and return these."""
        self.sums[:] += other.sums
        self.counts[:] += other.counts
        return self

    def summary(self) -> list[float | None]:
        """The means, ready for JSON."""
        return json_numbers(self.values)

    def to_dict(self) -> dict[str, Any]:
        """The whole state, ready for JSON and for `from_dict`."""
        return {"mean": self.summary(), "sums": self.sums.tolist(), "counts": self.counts.tolist()}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The means that `to_dict` described."""
        return cls(np.array(state["sums"], np.float64), np.array(state["counts"], np.int64))


class Spectrum(Means):
    """The mean power per harmonic at degrees 0 to `LMAX`. Maps pool by their geometric mean, so no sun dominates."""

    @classmethod
    def of(cls, power: np.ndarray) -> Self:
        """The spectrum of one map, which may stop short of `LMAX`."""
        power = np.pad(power.astype(np.float64), (0, LMAX + 1 - len(power)))
        known = (power > 0) & (power < np.inf)
        return cls(np.log(power, out=np.zeros(LMAX + 1), where=known), known.astype(np.int64))

    @property
    def power(self) -> np.ndarray:
        """By degree, and NaN where no map had any."""
        return np.exp(self.values)

    @property
    def slope(self) -> float:
        """Of log power against log degree, over `SLOPE_DEGREES` or as far as the maps reach."""
        low, high = SLOPE_DEGREES
        known = int(np.cumprod(self.counts[low : high + 1] > 0).sum())
        return float(sh_slope(np.nan_to_num(self.power), (low, low + known - 1))) if known > 1 else np.nan

    def summary(self) -> Any:
        """The slope and the power, ready for JSON."""
        return {"slope": json_number(self.slope), "power": json_numbers(self.power)}

    def to_dict(self) -> dict[str, Any]:
        """The summary and the whole state, ready for JSON and for `from_dict`."""
        return self.summary() | {"sums": self.sums.tolist(), "counts": self.counts.tolist()}


@dataclass(frozen=True)
class Distributions:
    """Histograms and spectra of ``ln(luminance)`` less each map's mean, weighted by solid angle.

    Attributes:
        intensity: its distribution (the paper's section 4 and Figure 3).
        mean_by_elevation: its ``.values`` at `ELEVATIONS` (Figure 4).
        intensity_by_elevation: its distribution in each of `ELEVATION_BANDS`, keyed like ``"30..60"``.
        derivative: its step to a point 1/512 of the equator to the right, along a line of latitude (Figure 5).
        vertical_derivative: its step to a point as far down.
        adjacent: the joint distribution of two such horizontal neighbours (Figure 6).
        sum_and_difference: the joint distribution of their sum and their difference.
        spectra: ``"log"``, and of luminance over its geometric mean, ``"linear"`` and with the sun
            ``"clipped"`` (Figures 7 and 8).
        wavelets: ``"haar"`` and ``"qmf8"``, on the equal-area map (Figures 9 to 11).
    """

    intensity: StreamHistogram
    mean_by_elevation: Means
    intensity_by_elevation: dict[str, StreamHistogram]
    derivative: Marginal
    vertical_derivative: Marginal
    adjacent: StreamHistogram2D
    sum_and_difference: StreamHistogram2D
    spectra: dict[str, Spectrum]
    wavelets: dict[str, WaveletStatistics]

    def _parts(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Distributions)}

    def _described(self, method: str) -> dict[str, Any]:
        return {
            name: {key: getattr(one, method)() for key, one in part.items()}
            if isinstance(part, dict)
            else getattr(part, method)()
            for name, part in self._parts().items()
        }

    def summary(self) -> dict[str, Any]:
        """The moments, fits, slopes and spectra, ready for JSON."""
        return self._described("summary")

    def merge(self, other: "Distributions") -> Self:
        """Add the maps of ``other`` to these, and return these."""
        for ours, theirs in zip(self._parts().values(), other._parts().values(), strict=True):
            if isinstance(ours, dict):
                for key, one in ours.items():
                    one.merge(theirs[key])
            else:
                ours.merge(theirs)
        return self

    @staticmethod
    def _parts_from(state: dict[str, Any]) -> dict[str, Any]:
        parts = {}
        for field in dataclasses.fields(Distributions):
            kind: Any = field.type
            if hasattr(kind, "from_dict"):
                parts[field.name] = kind.from_dict(state[field.name])
            else:
                parts[field.name] = {
                    key: kind.__args__[1].from_dict(one) for key, one in state[field.name].items()
                }
        return parts
