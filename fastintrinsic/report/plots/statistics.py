"""The counterparts of Figures 3 to 11 of Dror et al. (2001), and of Figure 3 of Weiss (2001)."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from fastintrinsic.report.plots import histograms
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sphere.distributions import ELEVATIONS, LMAX, SLOPE_DEGREES
from fastintrinsic.sphere.pooled import MOST_THUMBNAILS, IlluminationStatistics

Choice = TypeVar("Choice")

_INTENSITY = "ln luminance, less its mean"
_STEP = "difference of ln luminance"


def chosen(choices: Mapping[str, Choice], option: str, value: str) -> Choice:
    """The choice that an option names."""
    if value not in choices:
        raise InputError(f"{option}={value!r}: give one of {', '.join(choices)}")
    return choices[value]


def intensity(stats: Any, ax: Any) -> None:
    """Figure 3: the distribution of log luminance."""
    histograms.distributions({f"σ {stats.intensity.std:.2f}": stats.intensity}, ax, _INTENSITY)


def elevation(stats: IlluminationStatistics, ax: Any) -> None:
    """Figure 4, a and b: mean log luminance by elevation."""
    ax.plot(ELEVATIONS, stats.mean_by_elevation.values)
    ax.set(xlabel="elevation in degrees", ylabel=f"mean {_INTENSITY}", xticks=range(-90, 91, 45))


def elevation_bands(
    stats: IlluminationStatistics, ax: Any, bands: tuple[str, ...] = ("60..90", "0..30", "-60..-30")
) -> None:
    """Figure 4, c and d: the distribution of log luminance in bands of elevation."""
    labelled = {
        f"{band.replace('..', '° to ')}°": chosen(stats.intensity_by_elevation, "bands", band)
        for band in bands
    }
    histograms.distributions(labelled, ax, _INTENSITY)


def derivatives(stats: IlluminationStatistics, ax: Any) -> None:
    """Figure 5: the distributions of derivatives on the sphere, with their fits."""
    histograms.distributions(
        {"horizontal": stats.derivative, "vertical": stats.vertical_derivative}, ax, _STEP
    )


def planar_derivatives(stats: Any, ax: Any) -> None:
    """Weiss's Figure 3: the distributions of an image's derivatives, with their fits."""
    histograms.distributions({"along x": stats.derivative_x, "along y": stats.derivative_y}, ax, _STEP)


def adjacent(stats: IlluminationStatistics, ax: Any) -> None:
    """Figure 6: the joint distribution of log luminance in two adjacent directions."""
    histograms.contours(stats.adjacent, ax, "p₁", "p₂")


def sum_and_difference(stats: IlluminationStatistics, ax: Any) -> None:
    """The joint distribution of the sum and the difference of two adjacent directions."""
    histograms.contours(stats.sum_and_difference, ax, "sum", "difference")


def spectra(stats: IlluminationStatistics, ax: Any, of: tuple[str, ...] = ("log",)) -> None:
    """Figures 7 and 8: power by degree, beside a slope of −2. A lone spectrum has its first maps behind it."""
    degrees = np.log10(np.arange(1, LMAX + 1))
    pooled = {name: chosen(stats.spectra, "of", name) for name in of}
    for one in stats.maps[:MOST_THUMBNAILS] if len(of) == 1 else ():
        power = np.array(one.summary()["spectra"][of[0]]["power"][1:], float)
        ax.plot(degrees, np.log10(power), color="0.82", linewidth=0.5)
    for name, spectrum in pooled.items():
        ax.plot(
            degrees, np.log10(spectrum.power[1:]), label=f"{name}: slope {spectrum.slope:.2f}", linewidth=1.2
        )
    fitted = slice(SLOPE_DEGREES[0] - 1, SLOPE_DEGREES[1])
    anchors = (np.log10(pooled[of[-1]].power[1:]) + 2 * degrees)[fitted]
    if np.isfinite(anchors).any():
        ax.plot(degrees, np.nanmean(anchors) - 2 * degrees, "k:", label="slope −2", linewidth=1)
    marks = [1, 4, 16, 64, 256]
    ax.set_xticks(np.log10(marks), marks)
    ax.set(xlabel="degree", ylabel="log₁₀ mean power")
    histograms.legend(ax)


def wavelet_marginals(stats: Any, ax: Any, wavelet: str = "haar", band: str = "along_x") -> None:
    """Figure 9: one orientation's coefficients at each scale, with their fits."""
    levels = chosen(stats.wavelets, "wavelet", wavelet).marginals
    labelled = {f"level {depth}": chosen(level, "band", band) for depth, level in enumerate(levels)}
    histograms.distributions(labelled, ax, f"{wavelet} coefficient, {band}")


def wavelet_joint(stats: Any, ax: Any, wavelet: str = "haar", pair: str = "along_x/along_y") -> None:
    """Figures 10 and 11: the joint distribution of a pair of coefficients."""
    joint = chosen(chosen(stats.wavelets, "wavelet", wavelet).joints, "pair", pair)
    histograms.contours(joint, ax, *pair.split("/"))


def wavelet_sections(stats: Any, ax: Any, wavelet: str = "haar", pair: str = "along_x/along_y") -> None:
    """The cross-sections of `wavelet_joint` through the origin, with their fits."""
    joint = chosen(chosen(stats.wavelets, "wavelet", wavelet).joints, "pair", pair)
    histograms.sections(joint, ax, *pair.split("/"))
