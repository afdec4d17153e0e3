"""Reprojection, sampling and lighting of environment maps."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import fastintrinsic as fi
from bench.measure import in_new_process
from bench.table import Figure, Peer, Race, within, workload
from fastintrinsic.sphere.files import write_environment
from fastintrinsic.sphere.projections import geometry_for

TILT = Rotation.from_euler("xyz", [20, 35, 50], degrees=True).as_matrix()


def synthetic_sky(height, channels=3, dtype=np.float32, seed=0, sun=5e4):
    """A lat-long map with texture at every scale, a brighter top and a small sun."""
    rng = np.random.default_rng(seed)
    log = np.linspace(1, -1, height, dtype=np.float32)[:, None] + np.zeros(2 * height, np.float32)
    for rows in (height // 4**octave for octave in range(5) if height // 4**octave > 1):
        noise = rng.laplace(0, 0.5 / rows**0.4, (rows, 2 * rows)).astype(np.float32)
        log += cv2.resize(noise, (2 * height, height))
    sky = np.exp(log)[..., None] * np.float32([1, 0.9, 0.7])
    if sun:
        sky[height // 4, height // 3] = sun
    return np.ascontiguousarray(sky if channels == 3 else sky[..., 1], dtype)


def _centres(count):
    return (2 * np.arange(count, dtype=np.float32) + 1) / count - 1


def numpy_directions(projection, height):
    """x, y and z in float32, left to broadcast wherever the projection separates."""
    v = _centres(height)[:, None]
    if projection in ("latlong", "equal_area"):
        z = -np.sin(np.pi / 2 * v) if projection == "latlong" else -v
        ring, azimuth = np.sqrt(1 - z * z), -np.pi * _centres(2 * height)
        return ring * np.cos(azimuth), ring * np.sin(azimuth), z
    u = v.T
    if projection == "cube":
        one = np.ones((height, height), np.float32)
        u, v = u * one, v * one
        faces = [(-u, -one, -v), (u, one, -v), (v, -u, one), (-v, -u, -one), (one, -u, -v), (-one, u, -v)]
        return [np.vstack(component) for component in zip(*faces, strict=True)]
    radius = np.sqrt(u * u + v * v) + 1e-12
    stretch = np.sin(np.pi * radius) / -radius
    return np.cos(np.pi * radius), u * stretch, v * stretch


def opencv_remap(image, projection, x, y, z):
    height, width = image.shape[:2]
    if projection == "latlong":
        columns = np.arctan2(y, x) * (-width / (2 * np.pi)) + (width - 1) / 2
        rows = np.arctan2(np.sqrt(x * x + y * y), z) * (height / np.pi) - 0.5
    else:
        sine = np.sqrt(y * y + z * z) + 1e-12
        stretch = np.arctan2(sine, x) / sine * (-height / (2 * np.pi))
        columns, rows = y * stretch + (width - 1) / 2, z * stretch + (height - 1) / 2
    return cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _case(source, target, height, **options):
    return {"source": source, "target": target, "height": height} | options


_CONVERSIONS = [
    ("latlong", "cube"),
    ("latlong", "angular"),
    ("angular", "latlong"),
    ("latlong", "equal_area"),
    ("latlong", "turned"),
]


@workload(
    tiny=[_case("latlong", "angular", 21, method=method) for method in ("bilinear", "area")],
    usual=[
        *(_case(*pair, 1024, method=method) for method in ("bilinear", "area") for pair in _CONVERSIONS),
        _case("angular", "equal_area", 751, channels=1),
        _case("latlong", "cube", 1024, dtype=np.float64),
        _case("latlong", "cube", 1024, threads=2),
    ],
    large=[_case("latlong", "cube", 3238, threads=threads) for threads in (1, 2)],
)
def reproject(source, target, height, method="bilinear", channels=3, dtype=np.float32, threads=1):
    """``"area"`` filters where OpenCV only samples, so the two are compared as logarithms, and loosely."""
    cv2.setNumThreads(threads)
    env = fi.EnvironmentMap(synthetic_sky(height, channels, dtype, sun=5e4 * (height > 100)), "latlong").to(
        source
    )
    rotation, target = (TILT, "latlong") if target == "turned" else (None, target)
    size, layout = env.height_as(target), "vertical_strip" if target == "cube" else None
    inside = geometry_for(target, size, None, layout).inside()

    def ours():
        return env.to(target, size, layout=layout, rotation=rotation, method=method, threads=threads).data

    def theirs():
        x, y, z = numpy_directions(target, size)
        if rotation is not None:
            x, y, z = (a * x + b * y + c * z for a, b, c in rotation.T.tolist())
        return opencv_remap(env.data, source, x, y, z)

    def agree(ours, theirs):
        differences = np.abs(np.log((ours[inside] + 1e-3) / (theirs[inside] + 1e-3)))
        assert np.quantile(differences, 0.9) < (0.005 if method == "bilinear" else 0.1)

    peers = [Peer("OpenCV remap, NumPy maps", theirs, *((3, 10) if height > 100 else (1, None)))]
    if threads > 1:
        peers.append(
            Peer(
                "one thread",
                lambda: env.to(target, size, layout=layout, method=method, threads=1).data,
                1.7,
                1.9,
            )
        )
    return Race(ours, peers, agree)


@workload(usual=[{"height": 2048, "to": 256}, {"height": 1500, "to": 411}])
def reduce_map(height, to):
    cv2.setNumThreads(1)
    env = fi.EnvironmentMap(synthetic_sky(height), "equal_area")
    peer = Peer("OpenCV INTER_AREA", lambda: cv2.resize(env.data, (2 * to, to), interpolation=cv2.INTER_AREA))
    return Race(lambda: env.to("equal_area", to, threads=1).data, [peer], within(1e-4))


@workload(tiny=[{"side": 32}], usual=[{"side": 700}], large=[{"side": 2200}])
def sample_map(side):
    cv2.setNumThreads(1)
    env = fi.EnvironmentMap(synthetic_sky(512, sun=0), "latlong")
    directions = np.random.default_rng(0).standard_normal((side, side, 3), np.float32)
    peer = Peer(
        "OpenCV remap, NumPy maps", lambda: opencv_remap(env.data, "latlong", *np.moveaxis(directions, -1, 0))
    )
    return Race(lambda: env.sample(directions, threads=1), [peer], within(1e-2))


@workload(usual=[{"height": 512}], large=[{"height": 2048}])
def irradiance(height):
    env = fi.EnvironmentMap(synthetic_sky(height), "latlong")
    lights, normals = (geometry_for("latlong", rows, None, None) for rows in (256, 32))

    def by_matrix():
        radiance = cv2.resize(env.data, (512, 256), interpolation=cv2.INTER_AREA)
        energy = (radiance * lights.solid_angles()[..., None]).reshape(-1, 3).astype(np.float32)
        toward = lights.directions().reshape(-1, 3).T.astype(np.float32)
        return np.array(
            [np.maximum(ring @ toward, 0) @ energy for ring in normals.directions().astype(np.float32)]
        )

    return Race(lambda: env.irradiance(threads=1).data, [Peer("NumPy sum", by_matrix)], within(1e-2))


@workload(usual=[{"height": 1024}])
def sun(height):
    env = fi.EnvironmentMap(synthetic_sky(height), "latlong")
    return Race(env.sun, [Peer("a copy of the map", env.data.copy, must=None, compare=False)])


@workload(usual=[{"height": 512}])
def convert_command(height):
    folder = tempfile.TemporaryDirectory()

    def run(*arguments):
        subprocess.run([sys.executable, *arguments], cwd=folder.name, check=True, capture_output=True)

    write_environment(Path(folder.name, "sky.hdr"), fi.EnvironmentMap(synthetic_sky(height), "latlong"))
    ours = functools.partial(run, "-m", "fastintrinsic", "convert", "sky.hdr", "cube.exr", "--to", "cube")
    floor = Peer("importing Numba", functools.partial(run, "-c", "import numba"), must=None, compare=False)
    return Race(ours, [floor])


@workload(
    usual=[{"height": 2048, "target": "cube"}],
    large=[{"height": 8192, "target": name} for name in ("cube", "equal_area")],
)
def convert_memory(height, target):
    job = """
data = np.ones(({0}, 2 * {0}, 3), np.float32)
data[3, 5] = 1e6
fi.EnvironmentMap(data, "latlong").to({1!r})
"""
    warm_up = "import numpy as np, fastintrinsic as fi" + job.format(32, target)
    peak = in_new_process(warm_up, job.format(height, target))[1]
    return [Figure("peak memory, the map included", peak / (24 * height**2), "× the map", at_most=3)]
