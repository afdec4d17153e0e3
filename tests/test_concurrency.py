"""The public functions from several threads at once, and across a fork."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastintrinsic as fi

JOBS = {
    "decompose": lambda image: fi.decompose(image.reshape(8, 128, -1), threads=2).reflectance,
    "median": lambda image: fi.median(image, axis=0, threads=2),
    "histogram": lambda image: fi.histogram(image, 50, threads=2)[0],
    "filter": lambda image: fi.separable_filter(image, [1, 2, 1], [1, 0, -1], threads=2),
    "pyramid": lambda image: fi.wavelet_pyramid(image, "qmf9", levels=2, threads=2).approximation,
    "harmonics": lambda image: fi.sh_analyze(image, 100, threads=2),
    "reprojection": lambda image: fi.EnvironmentMap(image, "latlong").to("cube", 128, threads=2).data,
}


def run(name, seed):
    return JOBS[name](np.random.default_rng(seed).random((768, 1536), np.float32) + 0.1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", JOBS)
def test_threads_and_forked_children_get_the_same_results(name):
    alone = [run(name, seed) for seed in range(4)]
    assert not np.array_equal(alone[0], alone[1])
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(run, [name] * 4, range(4))), alone)
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as children:
            np.testing.assert_array_equal(children.apply_async(run, (name, 0)).get(120), alone[0])


def test_importing_loads_nothing_heavy():
    script = "import sys, fastintrinsic, fastintrinsic.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "numba", "scipy", "matplotlib", "av", "dask"} & set(loaded.split())
