"""The demonstration: a rendered scene, decomposed, scored and drawn."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastintrinsic.io.images import write_image
from fastintrinsic.ops.transfer import from_linear, to_linear
from fastintrinsic.runtime.threads import parallel_map
from fastintrinsic.sequence.decompose import decompose
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.sequence.scores import local_error, log_error

_SIZE, _FRAMES, _SEED = (240, 320), 40, 1
_SHOWN, _FEATURED = (2, 6, 12, 16, 19), 1
_GAP, _CAPTION = 12, 30
_PAPER, _INK = (250, 249, 246), (40, 42, 48)

Row = list[tuple[str, np.ndarray]]


def _picture(linear: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Exposed for the surfaces: reflectance and illumination are each known only up to a scale."""
    return from_linear(linear * (0.7 / np.quantile(linear[mask][::7], 0.98)), "srgb", np.uint8)


def _overview(rows: list[Row]) -> np.ndarray:
    """Rows of captioned pictures, each row scaled to the width of three at full size."""
    width = 3 * _SIZE[1] + 4 * _GAP
    steps = [(width - _GAP) / len(row) for row in rows]
    heights = [round((step - _GAP) * _SIZE[0] / _SIZE[1]) for step in steps]
    page = Image.new("RGB", (width, sum(heights) + len(rows) * (_CAPTION + _GAP)), _PAPER)
    pen, font, top = ImageDraw.Draw(page), ImageFont.load_default(17), _CAPTION
    for row, step, height in zip(rows, steps, heights, strict=True):
        for place, (caption, picture) in enumerate(row):
            left = _GAP + round(place * step)
            page.paste(Image.fromarray(picture).resize((round(step) - _GAP, height)), (left, top))
            pen.text((left, top - 23), caption, _INK, font)
        top += height + _CAPTION + _GAP
    return np.asarray(page)


def run_demo(folder: Path, threads: int | None) -> str:
    """Write the pictures into ``folder``, and return the table of errors."""
    scene = Scene(_SIZE, _FRAMES, seed=_SEED)
    frames = np.stack(parallel_map(scene.__getitem__, range(len(scene)), threads))
    median, refined = (decompose(frames, method=method, threads=threads) for method in ("median", "refined"))
    truth, mask, frame = scene.reflectance, scene.mask, frames[_FEATURED]
    estimates = {
        "one frame": to_linear(frame, "srgb"),
        "median": median.reflectance,
        "refined": refined.reflectance,
    }
    pictures = {
        "frame": frame,
        "reflectance": _picture(median.reflectance, mask),
        "reflectance_refined": _picture(refined.reflectance, mask),
        "reflectance_true": np.where(mask[..., None], _picture(truth, mask), np.uint8(225)),
        "illumination": _picture(refined.illumination(frame), mask),
    }
    strip = [
        ("" if index != _SHOWN[0] else f"{_FRAMES} frames from a fixed camera", frames[index])
        for index in _SHOWN
    ]
    split = [
        ("Each frame is", frame),
        ("one reflectance", pictures["reflectance_refined"]),
        ("times its own illumination", pictures["illumination"]),
    ]
    pictures["overview"] = _overview([strip, split])
    parallel_map(lambda name: write_image(folder / f"{name}.png", pictures[name]), pictures, threads)
    lines = [
        f"{name:10}{local_error(estimate, truth, mask):14.4f}{log_error(estimate, truth, mask):20.3f}"
        for name, estimate in estimates.items()
    ]
    heading = f"{_FRAMES} rendered frames of {_SIZE[1]}x{_SIZE[0]}, against the true reflectance:"
    return "\n".join([heading, f"{'':10}{'local error':>14}{'whole-image error':>20}", *lines])
