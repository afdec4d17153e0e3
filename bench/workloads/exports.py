"""Sequences out, beside a NumPy script with OpenCV's encoders."""

import tempfile
from pathlib import Path

import numpy as np

import fastintrinsic as fi
from bench.table import Peer, Race, workload
from fastintrinsic.ops.transfer import from_linear, to_linear
from fastintrinsic.sequence.scene import Scene


@workload(
    tiny=[{"tiles": 0}],
    usual=[
        {"tiles": 8},
        {"tiles": 8, "threads": 2},
        {"tiles": 8, "format": "jpg"},
        {"tiles": 8, "format": "jpg", "layer": "composite"},
        {"tiles": 8, "format": "jpg", "layer": "deflickered"},
    ],
    large=[{"tiles": 24, "threads": threads} for threads in (1, 2)],
)
def export_frames(tiles, layer="illumination", format="png", threads=1):
    import cv2

    frames = np.stack(list(Scene((90, 160), 8)))
    frames = np.tile(frames, (1, tiles, tiles, 1)) if tiles else frames[:, :32, :32]
    result, folder = fi.decompose(frames, screen=False), tempfile.TemporaryDirectory()
    ours = fi.composite(result, np.ones((9, 9))) if layer == "composite" else layer
    gains = fi.flicker_gains(result)
    factor = {"illumination": 0.5 / result.reflectance, "composite": ours, "deflickered": None}[layer]
    factor = factor / result.reflectance if layer == "composite" else factor
    to_light = to_linear(np.arange(256, dtype=np.uint8), "srgb")
    to_codes = from_linear(np.linspace(0, 1, 65536), "srgb", np.uint8)
    options = {"format": format, "white": 2 if layer == "illumination" else 1, "threads": threads}

    def by_script():
        cv2.setNumThreads(threads)
        for index, frame in enumerate(frames):
            linear = cv2.LUT(frame, to_light) * (np.float32(gains[index]) if factor is None else factor)
            picture = to_codes.take((np.clip(linear, 0, 1) * 65535 + 0.5).astype(np.uint16))
            cv2.imwrite(f"{folder.name}/{index:06d}.{format}", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        return Path(folder.name)

    def agree(export, theirs):
        pictures = [fi.read_image(place / f"000003.{format}").astype(int) for place in (export.path, theirs)]
        assert np.abs(pictures[0] - pictures[1]).mean() < (0.1 if format == "png" else 4)

    return Race(
        lambda: fi.export_frames(result, Path(folder.name, "ours"), ours, **options),
        [Peer("NumPy and OpenCV", by_script)],
        agree,
    )
