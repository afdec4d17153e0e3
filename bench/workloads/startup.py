"""What a new process pays before and around its first result."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fastintrinsic as fi
from bench.table import Figure, workload

JOBS = {
    "demo": "demo -o out",
    "decompose": "decompose frames -o out",
    "decompose_masked_aligned": "decompose frames -o out --mask mask.png --align --illumination",
    "decompose_refined": "decompose frames -o out --method refined",
    "convert": "convert sky.exr cube.exr --to cube",
    "harmonics": "harmonics sky.exr --lmax 32",
    "stats": "stats sky.exr -o out",
}


def seconds(*arguments, **options):
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, **options)
    return time.perf_counter() - started


def write_inputs(folder):
    from fastintrinsic.sequence.scene import Scene

    for index, frame in enumerate(Scene((120, 160), 20)):
        fi.write_image(folder / "frames" / f"{index}.jpg", frame)
    fi.write_image(folder / "mask.png", np.tri(120, 160, 40, np.uint8) * 255)
    sky = np.random.default_rng(0).lognormal(size=(128, 256, 3)).astype(np.float32)
    fi.write_image(folder / "sky.exr", sky)


@workload(usual=[{}])
def import_time():
    ours, numpy = (
        min(seconds("-c", f"import {names}") for _ in range(5)) for names in ("numpy, fastintrinsic", "numpy")
    )
    return [Figure("beyond NumPy", ours - numpy, "s", at_most=0.15)]


@workload(
    usual=[{"job": job, "cache": "warm"} for job in JOBS],
    large=[{"job": job, "cache": "cold"} for job in JOBS],
)
def small_command(job, cache):
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        environment = os.environ | ({"FASTINTRINSIC_CACHE": f"{folder}/cache"} if cache == "cold" else {})
        # Each run gets an output folder of its own, so that none finds its work already done.
        first, *later = (
            seconds(
                "-m",
                "fastintrinsic",
                *JOBS[job].replace("out", f"out{run}").split(),
                cwd=folder,
                env=environment,
            )
            for run in range(3)
        )
    if cache == "cold":
        return [Figure("compiling", first - min(later), "s", at_most=15)]
    return [Figure("whole run", min(later), "s", at_most=2)]
