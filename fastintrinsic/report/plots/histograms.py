"""Log histograms and their contours, as the figures of Dror's paper draw them."""

from typing import Any

import numpy as np

from fastintrinsic.ops.histogram_stream import StreamHistogram, StreamHistogram2D
from fastintrinsic.ops.laplacian import GeneralizedLaplacian
from fastintrinsic.ops.planar_statistics import Joint

_POINTS = 120  # Finer bins than this only show noise in the tails.
_TAIL = 1e-5  # The share of samples at either end that a curve leaves out.
_DECADES = 5


def _central(counts: np.ndarray, tail: float) -> slice:
    """The bins that hold all but a share ``tail`` at either end."""
    cumulative = np.cumsum(counts)
    first, last = np.searchsorted(cumulative, np.multiply([tail, 1 - tail], cumulative[-1]))
    return slice(max(first - 1, 0), min(last + 2, len(counts)))


def _log10(values: np.ndarray) -> np.ndarray:
    return np.log10(np.where(values > 0, values, np.nan))


def curve(
    ax: Any, counts: np.ndarray, edges: np.ndarray, fit: GeneralizedLaplacian | None, label: str
) -> None:
    """A histogram's log density, and the dashed curve of its fit."""
    bins = _central(counts, _TAIL)
    cuts = np.unique(np.linspace(bins.start, bins.stop, _POINTS + 1).round().astype(int))
    shares = np.diff(np.append(0, np.cumsum(counts))[cuts]) / (counts.sum() or np.nan)
    centres, heights = (edges[cuts][1:] + edges[cuts][:-1]) / 2, _log10(shares / np.diff(edges[cuts]))
    if fit:
        label = f"{label}: α {fit.alpha:.2f}, s {fit.scale:.2g}".removeprefix(": ")
    (line,) = ax.plot(centres, heights, label=label, linewidth=1.2)
    if fit:
        fitted = _log10(fit.density(centres))
        shown = np.where(fitted >= np.nanmin(heights), fitted, np.nan)
        ax.plot(centres, shown, "--", color=line.get_color(), linewidth=0.8)
    ax.set_ylabel("log₁₀ density")


def legend(ax: Any) -> None:
    """A legend above the curves. A fixed place spares matplotlib its slow search for one."""
    low, high = ax.get_ylim()
    entries = len(ax.get_legend_handles_labels()[1])
    ax.set_ylim(low, high + (high - low) * 0.09 * entries)
    if entries:
        ax.legend(loc="upper right", fontsize="small", frameon=False, labelspacing=0.2)


def distributions(histograms: dict[str, StreamHistogram], ax: Any, quantity: str) -> None:
    """Several labelled histograms, with their fits where they have them."""
    for label, histogram in histograms.items():
        curve(ax, histogram.counts, histogram.edges, getattr(histogram, "fit", None), label)
    ax.set_xlabel(quantity)
    legend(ax)


def distribution(histogram: StreamHistogram, ax: Any) -> None:
    """One histogram's log density."""
    distributions({"": histogram}, ax, "value")


def contours(histogram: StreamHistogram2D, ax: Any, x: str = "x", y: str = "y") -> None:
    """A joint histogram's log density, with a shade for each half decade below the peak."""
    density = histogram.density
    ax.set(xlabel=x, ylabel=y)
    if not np.any(density > 0) or min(density.shape) < 2:
        return
    across, down = _central(density.sum(axis=1), 10 * _TAIL), _central(density.sum(axis=0), 10 * _TAIL)
    relative = np.log10(np.maximum(density[across, down] / density.max(), 0.1 ** (_DECADES + 1)))
    xs, ys = ((edges[1:] + edges[:-1]) / 2 for edges in (histogram.x_edges, histogram.y_edges))
    ax.contourf(xs[across], ys[down], relative.T, np.linspace(-_DECADES, 0, 2 * _DECADES + 1), cmap="YlGnBu")
    ax.set_title(f"mutual information {histogram.mutual_information_bits:.3f} bits", fontsize="medium")


def sections(joint: Joint, ax: Any, x: str, y: str) -> None:
    """The two cross-sections of a joint histogram through the origin, with their fits."""
    for label, section, fit in zip((x, y), joint.sections.values(), joint.section_fits.values(), strict=True):
        curve(ax, *section, fit, label)
    ax.set_xlabel("coefficient, where the other is near 0")
    legend(ax)
