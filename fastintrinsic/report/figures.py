"""Matplotlib plots as pictures for pages."""

import io
from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from fastintrinsic.report.pages import data_uri

# Text left as text and fixed margins make a plot several times quicker to save.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,
}


def figure_uri(draw: Callable[[Any], object]) -> str:
    """The SVG of what ``draw(ax)`` plots."""
    with rc_context(_STYLE):
        figure, svg = Figure((4, 3)), io.BytesIO()
        ax = figure.add_axes((0.15, 0.15, 0.82, 0.76))
        ax.locator_params(nbins=4)
        ax.xaxis.set_label_coords(0.5, -0.12)
        ax.yaxis.set_label_coords(-0.13, 0.5)
        draw(ax)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return data_uri("image/svg+xml", svg.getvalue())
