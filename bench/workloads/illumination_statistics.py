"""All of Dror's statistics, beside a script on NumPy, SciPy, PyWavelets and ducc0."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fastintrinsic as fi
from bench.measure import in_new_process
from bench.table import Figure, Peer, Race, workload
from bench.workloads.environment_maps import synthetic_sky
from tests.reference import illumination

_COMPARED = "intensity", "derivative", "vertical_derivative", "adjacent", "sum_and_difference"


def _agree(ours, theirs):
    summary = ours.maps[0].summary()
    illumination.assert_agrees(summary, {name: theirs[name] for name in _COMPARED}, 0.02)
    illumination.assert_agrees(
        summary["wavelets"]["haar"]["marginals"], theirs["wavelets"]["haar"]["marginals"], 0.1
    )
    for name in ("log", "linear"):
        np.testing.assert_allclose(
            summary["spectra"][name]["slope"], theirs["spectra"][name]["slope"], atol=0.01
        )


@workload(tiny=[{"height": 128}], usual=[{"height": 512}, {"height": 1024}], large=[{"height": 2048}])
def illumination_statistics(height):
    sky = synthetic_sky(height)
    peer = Peer("NumPy, SciPy, PyWavelets, ducc0", lambda: illumination.statistics(sky), 10, 25)
    return Race(lambda: fi.illumination_statistics(sky, threads=1), [peer], _agree)


@workload(usual=[{"maps": 16}])
def illumination_statistics_threads(maps):
    skies = [synthetic_sky(512, seed=seed) for seed in range(maps)]

    def on(threads):
        return lambda: fi.illumination_statistics(skies, threads=threads).derivative.counts

    return Race(on(2), [Peer("one thread", on(1), 1.7, 1.9)])


def _write_maps(folder, count):
    fi.write_environment(Path(folder, "0.hdr"), fi.EnvironmentMap(synthetic_sky(512)))
    for index in range(1, count):
        Path(folder, f"{index}.hdr").hardlink_to(Path(folder, "0.hdr"))


@workload(usual=[{"maps": 100}], large=[{"maps": 1000}])
def illumination_statistics_memory(maps):
    """The whole process's peak, from importing to writing ``stats.json``."""
    with tempfile.TemporaryDirectory() as folder:
        _write_maps(folder, maps)
        job = """
import fastintrinsic as fi
fi.illumination_statistics([f"{0}/{{k}}.hdr" for k in range({1})]).save("{0}/stats.json")
"""
        in_new_process("", job.format(folder, 1))
        (_, few), (seconds, many) = (in_new_process("", job.format(folder, count)) for count in (10, maps))
    return [
        Figure("peak memory", many / few, "× that of 10 maps", at_most=1.15),
        Figure("rate", maps / seconds, "maps/s"),
    ]


@workload(usual=[{"maps": 1}])
def stats_command(maps):
    with tempfile.TemporaryDirectory() as folder:
        _write_maps(folder, maps)
        for output in ("warm-up", "timed"):
            started = time.perf_counter()
            command = [sys.executable, "-m", "fastintrinsic", "stats", folder, "-o", Path(folder, output)]
            subprocess.run(command, check=True, capture_output=True)
        return [Figure("with its report", time.perf_counter() - started, "s", at_most=2)]
