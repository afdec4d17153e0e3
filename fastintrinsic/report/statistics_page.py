"""The report page of illumination statistics."""

import functools
from collections.abc import Callable
from typing import Any

from fastintrinsic.report.figures import figure_uri
from fastintrinsic.report.pages import MOST_ROWS, render
from fastintrinsic.report.plots import statistics as plots
from fastintrinsic.sphere.pooled import IlluminationStatistics

# Each statistic, its place in a summary, and what Dror et al. give for Debevec's 9 maps and Teller's 95.
_PAPER = [
    ("σ of ln luminance", "intensity.std", 1.32, 1.04),
    ("skewness", "intensity.skewness", 0.36, -0.02),
    ("kurtosis", "intensity.kurtosis", 12.49, 4.04),
    ("entropy in bits", "intensity.entropy_bits", 2.21, 2.06),
    ("σ of horizontal derivatives", "derivative.std", 0.26, 0.45),
    ("their kurtosis", "derivative.kurtosis", 341.86, 15.9),
    ("their α", "derivative.alpha", 0.56, 0.53),
    ("their scale s", "derivative.scale", 0.034, 0.055),
    ("mutual information of neighbours, in bits", "adjacent.mutual_information_bits", None, 2.41),
    ("that of their sum and difference", "sum_and_difference.mutual_information_bits", None, 0.103),
    ("slope of the log-luminance spectrum", "spectra.log.slope", -2, -2),
]
_PAIRS = "along_x/along_y", "along_x/diagonal", "along_x/upper", "along_x/left", "along_x/upper_left"


def _figures(stats: IlluminationStatistics) -> dict[str, list[tuple[str, str]]]:
    """Under each heading, captions and pictures."""

    def drawn(caption: str, plot: Callable[..., None], **options: Any) -> tuple[str, str]:
        return caption, figure_uri(functools.partial(plot, stats, **options))

    return {
        "Intensity": [
            drawn("Figure 3: all directions, by solid angle", plots.intensity),
            drawn("Figure 4: the mean by elevation", plots.elevation),
            drawn("Figure 4: bands of elevation", plots.elevation_bands),
        ],
        "Derivatives and adjacent directions": [
            drawn("Figure 5: derivatives, with dashed fits", plots.derivatives),
            drawn("Figure 6: two adjacent directions", plots.adjacent),
            drawn("Their sum and difference", plots.sum_and_difference),
        ],
        "Harmonic power spectra": [
            drawn("Figure 7: log luminance, with single maps in grey", plots.spectra),
            drawn(
                "Figure 8: linear luminance, and with the sun clipped",
                plots.spectra,
                of=("linear", "clipped"),
            ),
        ],
        "Wavelet coefficients": [
            drawn("Figure 9: Haar, along x", plots.wavelet_marginals),
            drawn("Figure 9: Haar, along y", plots.wavelet_marginals, band="along_y"),
            drawn("The 8-tap QMF, along x", plots.wavelet_marginals, wavelet="qmf8"),
        ],
        "Pairs of wavelet coefficients": [
            *(
                drawn("Figure 10: Haar", plots.wavelet_joint, pair=pair)
                for pair in (*_PAIRS, "along_x/parent")
            ),
            *(
                drawn("Figure 11: QMF", plots.wavelet_joint, wavelet="qmf8", pair=pair)
                for pair in _PAIRS[2:4]
            ),
            drawn("Haar cross-sections through the origin", plots.wavelet_sections),
        ],
    }


def statistics_page(stats: IlluminationStatistics) -> str:
    """The HTML."""
    summary = stats.summary()
    return render(
        "statistics.html",
        stats=stats,
        comparison=[
            (label, functools.reduce(dict.__getitem__, path.split("."), summary), *published)
            for label, path, *published in _PAPER
        ],
        figures=_figures(stats),
        maps=[(one.name, one.summary()) for one in stats.maps[:MOST_ROWS]],
    )
