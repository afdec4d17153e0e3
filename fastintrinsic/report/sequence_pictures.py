"""What pages and plots show of a decomposition."""

import numpy as np

from fastintrinsic.ops.display import display_codes
from fastintrinsic.sequence.light_levels import picture_tone
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.result import Decomposition

_MOST_COLUMNS = 600


def _visible(image: np.ndarray) -> np.ndarray:
    """The RGB channels, or the one grey plane."""
    pixels = np.atleast_3d(image)
    return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]


def scene_codes(result: Decomposition, linear: np.ndarray) -> np.ndarray:
    """An 8-bit picture of a linear frame or reflectance."""
    white, transfer = picture_tone(result)
    return display_codes(_visible(linear), transfer, white)


def light_codes(result: Decomposition, light: np.ndarray, white: float) -> np.ndarray:
    """An 8-bit picture of an illumination. An additive layer has zero at half of white."""
    shown = (light + white) / 2 if result.settings.model == "additive" else light
    return display_codes(_visible(shown), picture_tone(result)[1], white)


def brightness_columns(report: Report) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The first position of each of a bounded number of runs of frames, and the runs' brightness.

    That is the level of the brightest "used" and the brightest "skipped" frame in each, or NaN without one.
    """
    count, used = len(report.names), report.used
    columns = min(count, _MOST_COLUMNS)
    firsts = np.arange(columns) * count // columns
    return firsts, {
        label: np.fmax.reduceat(np.where(among, report.brightness, np.nan), firsts)
        for label, among in {"used": used, "skipped": ~used}.items()
    }
