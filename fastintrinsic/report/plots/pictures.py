"""Plots of results that are pictures."""

from typing import Any

import numpy as np

from fastintrinsic.ops.wavelets import WaveletPyramid
from fastintrinsic.report.brightness import brightness_columns
from fastintrinsic.report.plots.statistics import chosen
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.tone import light_tone, scene_tone
from fastintrinsic.sphere.environment import EnvironmentMap
from fastintrinsic.sphere.measurement import tone_mapped


def _show(ax: Any, codes: np.ndarray) -> None:
    ax.imshow(codes, cmap="gray", vmin=0, vmax=255)
    ax.set_axis_off()


def reflectance(result: Decomposition, ax: Any) -> None:
    """The reflectance, encoded like the input."""
    _show(ax, scene_tone(result).codes(result.reflectance))


def illumination(result: Decomposition, ax: Any, frame: Any) -> None:
    """The illumination of a frame, on the tone scale of the whole sequence."""
    _show(ax, light_tone(result).codes(result.illumination(frame)))


def confidence(result: Decomposition, ax: Any) -> None:
    """How far to trust each pixel."""
    ax.figure.colorbar(ax.imshow(result.confidence, vmin=0, vmax=1), ax=ax, label="confidence", shrink=0.7)
    ax.set_axis_off()


def brightness(result: Decomposition, ax: Any) -> None:
    """The brightness of the used and of the skipped frames over time."""
    firsts, levels = brightness_columns(result.report)
    for label, colour in {"used": "C0", "skipped": "C1"}.items():
        ax.plot(result.report.indices[firsts], levels[label], ".", color=colour, label=label)
    ax.set(xlabel="frame", ylabel="linear brightness")
    ax.legend()


def environment(env: EnvironmentMap, ax: Any) -> None:
    """The map in its own projection, with its lights compressed."""
    grey = env.luminance()
    logs = np.log(grey[env.valid() & (grey > 0) & (grey < np.inf)])
    _show(ax, tone_mapped(env.data, logs.mean() if logs.size else 0))


def band(pyramid: WaveletPyramid, ax: Any, level: int = 0, band: str = "along_x") -> None:
    """One band of details, as the mean of its channels, with zero at middle grey."""
    levels = {str(depth): one for depth, one in enumerate(pyramid.levels)}
    plane = np.atleast_3d(chosen(chosen(levels, "level", str(level))._asdict(), "band", band)).mean(axis=2)
    reach = np.nanquantile(np.abs(plane), 0.99) or 1
    ax.imshow(plane, cmap="gray", vmin=-reach, vmax=reach)
    ax.set_axis_off()
