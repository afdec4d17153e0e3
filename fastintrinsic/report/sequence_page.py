"""The report page of a decomposition."""

import collections
from typing import Any

import numpy as np

from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.report.brightness import brightness_columns
from fastintrinsic.report.pages import MOST_ROWS, picture_uri, render
from fastintrinsic.sequence.record import thinned
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.tone import Tone, light_tone, scene_tone

_LARGE_SIDE = 720
_DOUBT_COLOURS = np.array([(0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164)])


def _slides(result: Decomposition, scene: Tone) -> list[dict[str, Any]]:
    """The input and the illumination of each preview."""
    report, tone, slides = result.report, light_tone(result), []
    reflectance = np.atleast_3d(thinned(result.reflectance))
    inside = True if result.settings.mask is None else thinned(result.settings.mask)[..., None]
    for position, small in sorted(report.previews.items()):
        linear = to_linear(small, result.transfer)
        if result.settings.model == "additive":
            light = (linear - reflectance) * inside
        else:
            light = np.divide(linear, reflectance, out=np.zeros_like(reflectance), where=reflectance > 0)
        slides.append(
            {
                "caption": f"frame {report.indices[position]}: {report.names[position]}",
                "reason": report.reasons[position],
                "place": (position + 0.5) / len(report.names),
                "input": picture_uri(scene.codes(linear)),
                "illumination": picture_uri(tone.codes(light)),
            }
        )
    return slides


def _doubt(confidence: np.ndarray) -> np.ndarray:
    stops = np.linspace(0, 1, len(_DOUBT_COLOURS))
    table = np.stack([np.interp(np.linspace(1, 0, 256), stops, channel) for channel in _DOUBT_COLOURS.T], 1)
    return table.astype(np.uint8)[(confidence * 255).astype(np.uint8)]


def _bars(levels: dict[str, np.ndarray]) -> dict[str, str]:
    """SVG paths of one bar a column, 100 high at the brightest. The root keeps dark frames in sight."""
    heights = {label: np.sqrt(np.abs(level)) for label, level in levels.items()}
    tallest = max(np.nan_to_num(height).max() for height in heights.values()) or 1
    return {
        label: "".join(
            f"M{column} 100v-{1 + 99 * height[column] / tallest:.0f}h1V100z"
            for column in np.flatnonzero(np.isfinite(height))
        )
        for label, height in heights.items()
    }


def sequence_page(result: Decomposition) -> str:
    """The HTML, made of the previews that the report kept, so its size and cost do not grow with the frames."""
    report, scene = result.report, scene_tone(result)
    firsts, levels = brightness_columns(report)
    slides, skipped = _slides(result, scene), report.skipped
    usable = [number for number, slide in enumerate(slides) if not slide["reason"]] or [0]
    return render(
        "sequence.html",
        result=result,
        report=report,
        slides=slides,
        first_slide=usable[len(usable) // 2],
        reflectance=picture_uri(scene.codes(thinned(result.reflectance, _LARGE_SIDE))),
        doubt=picture_uri(_doubt(thinned(result.confidence, _LARGE_SIDE))),
        doubt_colours=", ".join(f"rgb({red} {green} {blue})" for red, green, blue in _DOUBT_COLOURS),
        columns=len(firsts),
        bars=_bars(levels),
        skipped=skipped,
        reasons=collections.Counter(reason for _, reason in skipped).most_common(MOST_ROWS // 20),
    )
