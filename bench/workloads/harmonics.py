"""Spherical harmonics beside ducc0, which gets planar channels, its own longitudes and ready weights."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ducc0 import sht
from scipy.spatial.transform import Rotation

import fastintrinsic as fi
from bench.measure import in_new_process
from bench.table import Figure, Peer, Race, within, workload

F32, F64 = np.float32, np.float64
TOLERANCE = {F32: 1e-5, F64: 1e-11}
TARGETS = {F32: (3, 5), F64: (2, 3)}


def _cases(*grids, dtypes=(F32, F64), **options):
    return [
        {"shape": shape, "lmax": lmax, "dtype": dtype, **options} for shape, lmax in grids for dtype in dtypes
    ]


_TINY = _cases(((32, 32), 15), ((16, 32), 7))
_USUAL = [
    *_cases(((512, 1024), 255), ((750, 1500), 374), ((1000, 2000), 499), ((1009, 2018), 504)),
    *_cases(((2048, 4096), 1023)),
    *_cases(((1024, 2048, 3), 511), dtypes=[F32], threads=2),
]
_LARGE = _cases(((4096, 8192), 2047))


def _random_coefficients(lmax, channels, dtype):
    count = (lmax + 1) ** 2
    return fi.sh_from_real(np.random.default_rng(0).standard_normal((count, *channels), dtype))


def _ducc_options(shape, lmax, threads):
    return {"spin": 0, "lmax": lmax, "geometry": "F1", "phi0": np.pi / shape[1] - np.pi, "nthreads": threads}


def _ducc_planes(pixels):
    """(C, 1, H, W), mirrored because ducc0 counts longitude the other way along a row."""
    return np.atleast_3d(pixels).transpose(2, 0, 1)[:, None, :, ::-1].copy()


def _ducc_alm(table):
    return fi.sh_to_healpy(np.atleast_3d(table))[:, None]


def _each_channel(run, planes):
    return (
        (lambda plane=planes[0]: run(plane)) if len(planes) == 1 else lambda: [run(plane) for plane in planes]
    )


def _agree(convert, dtype):
    return lambda ours, theirs: within(TOLERANCE[dtype])(convert(ours).ravel(), np.ravel(theirs))


def _targets(shape, lmax, dtype):
    if shape[0] <= 32 or shape[0] == 1009:
        return 1, None
    return (5, 12) if lmax <= 16 else TARGETS[dtype]


@workload(
    tiny=_TINY,
    usual=[
        *_USUAL,
        *_cases(((2048, 4096), 2), ((2048, 4096), 16)),
        *_cases(((2048, 4096, 3), 2), dtypes=[F32]),
    ],
    large=[*_LARGE, *_cases(((4096, 8192, 3), 16), dtypes=[F32])],
)
def sh_analyze(shape, lmax, dtype, threads=1):
    pixels, options = (
        np.random.default_rng(0).standard_normal(shape, dtype),
        _ducc_options(shape, lmax, threads),
    )
    weights = sht.get_gridweights("F1", shape[0]) / shape[1]
    ducc = _each_channel(
        lambda plane: sht.adjoint_synthesis_2d(map=plane, ringfactor=weights, **options), _ducc_planes(pixels)
    )
    peers = [Peer("ducc0", ducc, *_targets(shape, lmax, dtype))]
    if lmax <= 16 and shape[0] > 32:
        peers.append(Peer("floor: one read", pixels.max, must=None, compare=False))
    return Race(lambda: fi.sh_analyze(pixels, lmax, threads=threads), peers, _agree(_ducc_alm, dtype))


@workload(
    usual=_cases(((512, 1024), 256), ((512, 1024), 511)), large=_cases(((2048, 4096), 2047), dtypes=[F32])
)
def sh_analyze_upsampled(shape, lmax, dtype):
    """Degrees past the reach of Fejér's rule, where ducc0 too upsamples the rings to stay exact."""
    pixels = fi.sh_synthesize(_random_coefficients(lmax, (), dtype), *shape)
    options = _ducc_options(shape, lmax, 1)
    ducc = _each_channel(lambda plane: sht.analysis_2d(map=plane, **options), _ducc_planes(pixels))
    peers = [Peer("ducc0 analysis_2d", ducc, *TARGETS[dtype])]
    return Race(lambda: fi.sh_analyze(pixels, lmax, threads=1), peers, _agree(_ducc_alm, dtype))


@workload(
    tiny=_TINY,
    usual=[*_USUAL, *_cases(((512, 1024), 511), ((1024, 2048), 1023), ((2048, 4096), 16))],
    large=_LARGE,
)
def sh_synthesize(shape, lmax, dtype, threads=1):
    table = _random_coefficients(lmax, shape[2:], dtype)
    options = _ducc_options(shape, lmax, threads) | {"ntheta": shape[0], "nphi": shape[1]}
    ducc = _each_channel(lambda alm: sht.synthesis_2d(alm=alm, **options), _ducc_alm(table))
    peers = [Peer("ducc0", ducc, *_targets(shape, max(lmax, 17), dtype))]
    return Race(
        lambda: fi.sh_synthesize(table, *shape[:2], threads=threads), peers, _agree(_ducc_planes, dtype)
    )


@workload(usual=_cases(((2048, 4096), 1023)))
def sh_threads(shape, lmax, dtype):
    pixels = np.random.default_rng(0).standard_normal(shape, dtype)
    peers = [Peer("one thread", lambda: fi.sh_analyze(pixels, lmax, threads=1), 1.7, 1.9)]
    return Race(lambda: fi.sh_analyze(pixels, lmax, threads=2), peers)


@workload(usual=_cases(((600, 1200), 299), ((2050, 4100), 1024), dtypes=[F32]))
def sh_new_shape(shape, lmax, dtype):
    """The first call for a shape, with its plan, once the kernels are loaded."""
    warm_up = (
        f"import numpy as np, fastintrinsic as fi; pixels = np.ones({shape}, '{dtype.__name__}');"
        "fi.sh_analyze(pixels[:8, :16], 3)"
    )
    seconds, _ = in_new_process(warm_up, f"fi.sh_analyze(pixels, {lmax}, threads=1)")
    return [Figure("first call", seconds * 1e3, "ms")]


@workload(large=[{"lmax": 4095}])
def sh_memory(lmax):
    """A 16384×8192 colour map."""
    warm_up = "import numpy as np, fastintrinsic as fi; fi.sh_analyze(np.ones((256, 512), 'f'), 8)"
    seconds, peak = in_new_process(warm_up, f"fi.sh_analyze(np.ones((8192, 16384, 3), 'f'), {lmax})")
    return [
        Figure("peak over the map's size", peak / (8192 * 16384 * 12), "×", at_most=3),
        Figure("time", seconds, "s"),
    ]


@workload(tiny=[{"lmax": 8}], usual=[{"lmax": 255}, {"lmax": 511, "threads": 2}], large=[{"lmax": 1023}])
def sh_rotate(lmax, threads=1):
    table, angles = _random_coefficients(lmax, (), F64), (0.3, 1.1, -2.0)
    alm, matrix = fi.sh_to_healpy(table), Rotation.from_euler("zyz", angles).as_matrix()
    peers = [Peer("ducc0", lambda: sht.rotate_alm(alm, lmax, *angles, nthreads=threads))]
    return Race(lambda: fi.sh_rotate(table, matrix, threads=threads), peers, _agree(_ducc_alm, F64))


@workload(tiny=[{"lmax": 15}], usual=[{"lmax": 256}], large=[{"lmax": 1023}])
def sh_power(lmax):
    table = _random_coefficients(lmax, (), F32)

    def numpy_power():
        squares = np.einsum("lm,lm->l", table.view(F32), table.view(F32), dtype=F64)
        return (2 * squares - table[:, 0].real ** 2) / (2 * np.arange(lmax + 1) + 1)

    return Race(lambda: fi.sh_power(table), [Peer("NumPy", numpy_power)], within(1e-6))


@workload(tiny=[{"height": 32}], usual=[{"height": 512}], large=[{"height": 2048}])
def sh_partial_spectrum(height):
    """The window, the spectrum and its slope for a sphere without its lower cap."""
    pixels, mask = (
        np.random.default_rng(0).random((height, 2 * height), F32),
        np.ones((height, 2 * height), bool),
    )
    mask[-height // 4 :] = False
    partial, lmax = fi.EnvironmentMap(pixels, "latlong", mask), height // 2 - 1
    peers = [
        Peer("floor: a whole sphere", lambda: fi.sh_analyze(pixels, lmax, threads=1), None, compare=False)
    ]
    return Race(lambda: fi.sh_slope(fi.sh_spectrum(partial, lmax, threads=1)), peers)


@workload(usual=[{"name": name, "lmax": 255} for name in ("real", "healpy", "pyshtools")])
def sh_layout_round_trip(name, lmax):
    table = _random_coefficients(lmax, (3,), F32)
    there, back = getattr(fi, f"sh_to_{name}"), getattr(fi, f"sh_from_{name}")
    return Race(lambda: back(there(table)), [Peer("floor: a copy", table.copy, None)], within(1e-6))


@workload(usual=[{"lmax": 256}])
def harmonics_command(lmax):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "map.exr")
        fi.write_image(source, np.random.default_rng(0).random((512, 1024, 3), F32))
        command = [sys.executable, "-m", "fastintrinsic", "harmonics", source, f"--lmax={lmax}"]
        for _ in range(2):
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
        return [Figure("warm", time.perf_counter() - started, "s", at_most=2)]
