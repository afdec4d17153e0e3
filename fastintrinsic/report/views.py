"""Which plots each kind of result has, and how it shows itself in a notebook."""

import html
from collections.abc import Callable
from typing import Any

from fastintrinsic.ops.histogram_stream import StreamHistogram, StreamHistogram2D
from fastintrinsic.ops.wavelets import WaveletPyramid
from fastintrinsic.report.figures import figure_uri
from fastintrinsic.report.plots import histograms, pictures, statistics
from fastintrinsic.report.sequence_page import sequence_page
from fastintrinsic.report.statistics_page import statistics_page
from fastintrinsic.sequence.image_statistics import ImageStatistics
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sphere.environment import EnvironmentMap
from fastintrinsic.sphere.pooled import IlluminationStatistics

_WAVELETS = [statistics.wavelet_marginals, statistics.wavelet_joint, statistics.wavelet_sections]
PLOTS: dict[type, list[Callable[..., None]]] = {
    Decomposition: [pictures.reflectance, pictures.illumination, pictures.confidence, pictures.brightness],
    IlluminationStatistics: [
        statistics.intensity,
        statistics.elevation,
        statistics.elevation_bands,
        statistics.derivatives,
        statistics.adjacent,
        statistics.sum_and_difference,
        statistics.spectra,
        *_WAVELETS,
    ],
    ImageStatistics: [statistics.planar_derivatives, statistics.intensity, *_WAVELETS],
    EnvironmentMap: [pictures.environment],
    WaveletPyramid: [pictures.band],
    StreamHistogram: [histograms.distribution],
    StreamHistogram2D: [histograms.contours],
}
_PAGES: dict[type, Callable[[Any], str]] = {
    Decomposition: sequence_page,
    IlluminationStatistics: statistics_page,
}


def plot(result: Any, kind: str | None, ax: Any, options: dict[str, Any]) -> Any:
    """See `fastintrinsic.runtime.viewable.Viewable.plot`."""
    kinds = {draw.__name__: draw for base in type(result).__mro__ for draw in PLOTS.get(base, ())}
    draw = statistics.chosen(kinds, "kind", kind or next(iter(kinds)))
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots()[1]
    draw(result, ax, **options)
    return ax


def notebook_html(result: Any) -> str:
    """The result's report page, in a frame that keeps its style and script apart, or else its first plot."""
    if page := _PAGES.get(type(result)):
        style = "width: 100%; height: 720px; border: 0"
        return (
            f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page(result))}"></iframe>'
        )
    picture = figure_uri(lambda ax: plot(result, None, ax, {}))
    return f'<img src="{picture}" alt=""><br><code>{html.escape(repr(result))}</code>'
