"""What screening and alignment cost on a folder of JPEGs, and what they gain on rendered scenes."""

import tempfile
from pathlib import Path

import numpy as np
import simplejpeg

import fastintrinsic as fi
from bench.table import Figure, Peer, Race, workload
from fastintrinsic.sequence.alignment import shift_frame
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.sequence.scores import log_error


def _jpeg_folder(shape, frames):
    """Enlarged renderings with fine grain, each moved a little. The folder goes when its handle does."""
    folder, rng = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    zoom = max(1, shape[0] // 240)
    grain = rng.integers(0, 12, (*shape, 1), np.uint8)
    views = [
        np.minimum(view, 240).repeat(zoom, 0).repeat(zoom, 1) + grain
        for view in Scene((shape[0] // zoom, shape[1] // zoom), 12)
    ]
    for index in range(frames):
        frame = shift_frame(views[index % len(views)], tuple(rng.uniform(-1, 1, 2)))
        Path(folder.name, f"{index}.jpg").write_bytes(
            simplejpeg.encode_jpeg(frame, 88, colorsubsampling="420")
        )
    return folder


_FOLDERS = {
    "usual": [{"shape": (480, 640), "frames": 100}, {"shape": (1080, 1920), "frames": 40}],
    "large": [{"shape": (1080, 1920), "frames": 200, "threads": 2}],
}


@workload(**_FOLDERS)
def screening_cost(shape, frames, threads=1):
    """With the search for camera moves. Summaries are made either way, since the gauge needs them too."""
    folder = _jpeg_folder(shape, frames)
    plain = Peer(
        "screen=False", lambda: fi.decompose(folder.name, screen=False, threads=threads).reflectance, 1 / 1.1
    )
    return Race(lambda: fi.decompose(folder.name, threads=threads).reflectance, [plain])


@workload(**_FOLDERS)
def alignment_cost(shape, frames, threads=1):
    folder = _jpeg_folder(shape, frames)
    plain = Peer("align=False", lambda: fi.decompose(folder.name, threads=threads), 1 / 2, compare=False)
    return Race(lambda: fi.decompose(folder.name, align=True, threads=threads), [plain])


@workload(usual=[{"seed": 11}, {"seed": 12}])
def night_error(seed):
    scene = Scene((120, 160), 100, seed=seed, night=0.6)
    frames = np.stack(list(scene))
    day = fi.decompose(frames[[not scene.is_night(index) for index in range(100)]], screen=False).reflectance
    return [
        Figure(
            "60% night, screened",
            log_error(fi.decompose(frames).reflectance, day, scene.mask),
            "RMS",
            at_most=0.03,
        ),
        Figure(
            "60% night, unscreened",
            log_error(fi.decompose(frames, screen=False).reflectance, day, scene.mask),
            "RMS",
        ),
    ]


@workload(usual=[{"seed": 11, "shake": 1.5}, {"seed": 12, "shake": 5}])
def shake_error(seed, shake):
    still, scene = Scene((240, 320), 31, seed=seed), Scene((240, 320), 31, seed=seed, shake=shake)
    frames, shifts = np.stack([still[0], *list(scene)[1:]]), np.r_[[(0, 0)], scene.shifts[1:]]
    target, aligned = fi.decompose(np.stack(list(still))).reflectance, fi.decompose(frames, align=True)
    errors = [log_error(each.reflectance, target, still.mask) for each in (aligned, fi.decompose(frames))]
    return [
        Figure("largest shift", np.abs(shifts).max(), "px"),
        Figure("largest error of a shift", np.abs(aligned.report.shifts - shifts).max(), "px", at_most=0.2),
        Figure("share of shake's error left", errors[0] / errors[1], at_most=0.5),
    ]
