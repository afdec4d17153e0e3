"""How near each method comes to the true reflectance, and what the refined one costs."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import fastintrinsic as fi
from bench.table import Figure, Peer, Race, workload
from bench.workloads.decompose import FULL_HD, jpeg_files
from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.sequence.scores import grey, local_error, log_error

SIZE, FRAMES, NIGHT = (192, 256), 64, 0.25
SEEDS = range(100, 116)  # No constant was chosen on these.
METHODS = {"Weiss": "median", "Weiss + Retinex": "retinex", "refined": "refined"}
BASELINES = {"temporal mean": np.mean, "temporal median": np.median, "temporal max": np.max}
REAL = [
    "webcams/square",
    "webcams/construction",
    "webcams/city_timelapse.mp4",
    "faces/yaleB01",
    "faces/yaleB11",
]


@dataclass(frozen=True, eq=False)
class Example:
    """Frames, their true reflectance, where it is scored, and for an MIT object its diffuse image and shading."""

    frames: np.ndarray
    truth: np.ndarray
    scored: np.ndarray
    options: dict
    diffuse: np.ndarray | None = None
    shading: np.ndarray | None = None

    def errors(self, estimate):
        local = local_error(estimate, self.truth, self.scored)
        if self.diffuse is not None:
            shading = grey(self.diffuse) / np.where(self.scored, grey(estimate), 1)
            local = (local + local_error(shading, self.shading, self.scored)) / 2
        return local, log_error(estimate, self.truth, self.scored)


def data_folder():
    return Path(os.environ["FASTINTRINSIC_DATA"]) if os.environ.get("FASTINTRINSIC_DATA") else None


def mit_object(folder, colour):
    """In grey, with the floor that the data set's own baseline uses; or in colour, as the files are."""
    names = ["reflectance", "mask", "diffuse", "shading", *(f"light{number:02d}" for number in range(1, 11))]
    truth, mask, diffuse, shading, *frames = (fi.read_image(folder / f"{name}.png") for name in names)
    frames, options = np.stack(frames), {"mask": mask > 0}
    if not colour:
        frames, options = frames.mean(3) / 255, options | {"floor": 3}
    return Example(frames, truth, mask > 0, options, diffuse, shading)


@functools.cache
def examples():
    from bench.terrain import render_terrain

    sets = {}
    if data_folder():
        for name, colour in (("MIT, grey", False), ("MIT, colour", True)):
            sets[name] = [mit_object(folder, colour) for folder in sorted((data_folder() / "mit").iterdir())]
    sets["terrain"] = [
        Example(*render_terrain(SIZE, FRAMES, seed, NIGHT), np.ones(SIZE, bool), {}) for seed in SEEDS
    ]
    scenes = (Scene(SIZE, FRAMES, seed=seed, night=NIGHT) for seed in SEEDS)
    sets["town"] = [Example(np.stack(list(scene)), scene.reflectance, scene.mask, {}) for scene in scenes]
    return sets


@functools.cache
def decomposed(example, method):
    return fi.decompose(example.frames, method=method, progress=False, **example.options)


def estimate(example, name):
    """The baselines get the frames that screening keeps, as the methods do."""
    result = decomposed(example, METHODS.get(name, "median"))
    if name in METHODS:
        return result.reflectance
    linear = to_linear(example.frames[result.report.used], result.transfer)
    return BASELINES[name](np.maximum(linear, result.floor), axis=0)


@workload(usual=[{}])
def quality():
    sets = examples()
    errors = {
        name: {title: np.mean([e.errors(estimate(e, name)) for e in each], 0) for title, each in sets.items()}
        for name in (*BASELINES, *METHODS)
    }
    print(f"  | {'local (whole-image) error':25} |", *(f"{title:14} |" for title in sets))
    print(f"  |{'-' * 27}|" + f"{'-' * 16}|" * len(sets))
    for name, row in errors.items():
        print(f"  | {name:25} |", *(f"{local:.4f} ({whole:.3f}) |" for local, whole in row.values()))
    figures = []
    for title in sets:
        local, whole = errors["Weiss"][title] / errors["refined"][title]
        bar = 2.5 if title.startswith("MIT") else 5
        figures += [
            Figure(f"{title}: Weiss's local error over refined's", local, "×", at_least=bar),
            Figure(f"{title}: the same for whole-image error", whole, "×", at_least=1),
        ]
    return figures


def rank_correlation(example, method):
    """Spearman's, of distrust with each pixel's log error less the mean error of its 21×21 window."""
    from scipy import ndimage, stats

    result, scored = decomposed(example, method), example.scored & (grey(example.truth) > 0)
    error = np.log(
        np.divide(grey(result.reflectance), grey(example.truth), np.ones(scored.shape), where=scored)
    )
    around = ndimage.uniform_filter(error, 21)[scored] / ndimage.uniform_filter(scored * 1.0, 21)[scored]
    return stats.spearmanr(-result.confidence[scored], np.abs(error[scored] - around)).statistic


@workload(usual=[{}])
def quality_confidence():
    return [
        Figure(
            f"{title}, {method}: rank correlation of distrust with local error",
            np.mean([rank_correlation(example, method) for example in each]),
            at_least=0.15,
        )
        for title, each in examples().items()
        for method in ("median", "refined")
    ]


@workload(usual=[{"source": source} for source in REAL if data_folder()])
def quality_real(source):
    """There is no truth here, so the refined result is held to the median's colour and faint texture."""
    from scipy import ndimage

    median, refined = (
        np.log(np.atleast_3d(fi.decompose(data_folder() / source, method=method, progress=False).reflectance))
        for method in ("median", "refined")
    )
    cast = ndimage.gaussian_filter(refined - median, median.shape[1] / 100, axes=(0, 1))
    cast -= cast.mean((0, 1))
    cast -= cast.mean(2, keepdims=True)
    before, after = (grey(each) - ndimage.gaussian_filter(grey(each), 1.5) for each in (median, refined))
    faint = ndimage.maximum_filter(np.abs(before), 5) < 0.08
    return [
        Figure("colour cast against the median, RMS", np.sqrt(np.mean(cast**2)), at_most=0.05),
        Figure(
            "share of faint texture kept",
            (before * after)[faint].sum() / (before**2)[faint].sum(),
            at_least=0.7,
        ),
    ]


@workload(
    tiny=[{"count": 48, "size": (32, 32), "threads": 1}],
    usual=[
        {"count": count, "size": (719, 1277), "threads": threads} for count in (12, 48) for threads in (1, 2)
    ],
    large=[{"count": count, "size": FULL_HD, "threads": 1} for count in (48, 480)],
)
def quality_cost(count, size, threads):
    """The refined method on a folder of JPEGs may take three times as long as the median."""
    run = functools.partial(
        fi.decompose, jpeg_files(count, size), screen=False, threads=threads, progress=False
    )
    return Race(
        functools.partial(run, method="refined"), [Peer("the median", run, must=1 / 3, compare=False)]
    )
