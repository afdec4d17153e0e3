"""The accumulator: its rate, its memory, and its error with the memory of 200 frames."""

import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

import fastintrinsic as fi
from bench.measure import in_new_process
from bench.table import Figure, workload
from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.sequence.scene import Scene

_SET_UP = """
import numpy as np, fastintrinsic as fi
from bench.workloads.streams import camera
frames = camera({size}, {count})
warm = fi.Accumulator(20 * next(frames).nbytes)
for _ in range(30): warm.add(next(frames))
del warm
"""


def camera(size, count):
    """Distinct frames at next to no cost: one rendered day, enlarged, with a row that changes."""
    rng, small = np.random.default_rng(0), Scene((size[0] // 12, size[1] // 12), 24)
    day = [frame.repeat(12, axis=0).repeat(12, axis=1) for frame in small]
    for index in range(count + 31):
        frame = day[index % len(day)]
        frame[:: size[0] // 8] ^= rng.integers(0, 4, frame[0].shape, np.uint8)
        yield frame


@workload(
    tiny=[dict(size=(36, 48), room=200, count=5000)],
    usual=[dict(size=(1080, 1920), room=50, count=300)],
    large=[dict(size=(1080, 1920), room=200, count=3000)],
)
def accumulator_rate(size, room, count):
    memory = room * size[0] * size[1] * 3
    job = f"accumulator = fi.Accumulator({memory})\nfor frame in frames: accumulator.add(frame)"
    seconds, peak = in_new_process(_SET_UP.format(size=size, count=count), job)
    figures = [Figure("rate", count / seconds, "frames/s", at_least=30)]
    # A tiny state is lost among the pages that the allocator happens to touch.
    return figures + [Figure("peak resident memory / memory", peak / memory, at_most=1.05)] * (memory > 2**26)


@functools.lru_cache(maxsize=1)
def _rendered(count):
    """With a margin to drift into, so that one rendering serves every order."""
    return np.fromiter(Scene((33, 43), count, seed=2001, night=0.25), (np.uint8, (33, 43, 3)), count)


@functools.lru_cache(maxsize=1)
def _stream(count, drift):
    centres = np.linspace((19.5, 14.5), (19.5 + 0.8 * drift, 14.5 + 0.6 * drift), count)
    views = (
        cv2.getRectSubPix(frame, (40, 30), centre)
        for frame, centre in zip(_rendered(count), centres, strict=True)
    )
    frames = np.fromiter(views, (np.uint8, (30, 40, 3)), count)
    return frames, fi.decompose(frames)


def _rank_errors(frames, used, sample):
    """How far from one half the rank of the sample's median is among all frames, for a lattice of gradients."""
    for row in range(1, frames.shape[1], 4):
        levels = np.log(np.maximum(to_linear(frames[:, row], "srgb"), 1e-4))
        gradients = levels[:, 1::2] - levels[:, ::2]
        median, everything = np.median(gradients[sample], axis=0), gradients[used]
        yield np.maximum(np.maximum((everything < median).mean(0), (everything > median).mean(0)) - 0.5, 0)


_ORDERS = ("by day", "shuffled", "drifting")


@workload(
    usual=[dict(order=order, count=5000) for order in _ORDERS],
    large=[dict(order=order, count=100_000) for order in _ORDERS],
)
def accumulator_error(order, count):
    frames, exact = _stream(count, 3 if order == "drifting" else 0)
    indices = np.random.default_rng(0).permutation(count) if order == "shuffled" else np.arange(count)
    accumulator = fi.Accumulator(200 * frames[0].nbytes)
    for index in indices:
        accumulator.add(frames[index])
    result = accumulator.result()
    sample = indices[result.report.indices[result.report.used]]
    error = np.sqrt(np.mean(np.log(result.reflectance / exact.reflectance) ** 2))
    ranks = np.array(list(_rank_errors(frames, exact.report.used, sample)))
    return [
        Figure("log reflectance, RMS", float(error), at_most=0.1),
        Figure("rank error, 99th percentile", 100 * float(np.percentile(ranks, 99)), "%"),
    ]


@workload(usual=[dict(size=(1080, 1920), count=100)], large=[dict(size=(1080, 1920), count=600)])
def watch_command(size, count):
    """From a folder of JPEGs to the outputs and a checkpoint, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        for index, frame in zip(range(count), camera(size, count), strict=False):
            Path(folder, f"{index}.jpg").write_bytes(simplejpeg.encode_jpeg(frame))
        command = [sys.executable, "-m", "fastintrinsic", "watch", folder, "-o", f"{folder}/out", "--once"]
        started = time.perf_counter()
        subprocess.run([*command, f"--memory={count // 4 * frame.nbytes}"], check=True, capture_output=True)
        return [Figure("rate", count / (time.perf_counter() - started), "frames/s", at_least=30)]
