"""Whole decompositions: from JPEG folders and arrays, out of core, in windows and on a Dask cluster."""

import atexit
import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fastintrinsic as fi
from bench.measure import in_new_process
from bench.table import Figure, Peer, Race, workload
from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.runtime.memory import MIB, parse_size
from fastintrinsic.sequence.scene import Scene

FULL_HD = (1080, 1920)
FLOOR = 1e-3
_DISTINCT = 48
_LOGS = np.log(np.maximum(to_linear(np.arange(256, dtype=np.uint8), "srgb"), FLOOR))


def temporary_folder():
    folder = Path(tempfile.mkdtemp(prefix="fastintrinsic-bench-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def webcam_frames(count, size):
    """A rendered scene, enlarged, with a fixed fine texture and each frame's own noise."""
    import cv2

    rng = np.random.default_rng(0)
    grain = rng.integers(0, 14, (*size, 1), np.uint8).repeat(3, 2)
    noise = rng.integers(0, 4, (size[0] + count, size[1], 3), np.uint8)
    for index, small in enumerate(Scene((min(size[0], 135), min(size[1], 240)), count)):
        frame = cv2.resize(small, size[::-1], interpolation=cv2.INTER_CUBIC)
        yield cv2.add(cv2.add(frame, grain), noise[index : index + size[0]])


@functools.cache
def jpeg_files(count, size):
    """Past the first few dozen, the files are links to earlier ones: they cost as much to decode."""
    import simplejpeg

    folder = temporary_folder()
    files = [folder / f"{index:05d}.jpg" for index in range(count)]
    for file, frame in zip(files, webcam_frames(min(count, _DISTINCT), size), strict=False):
        file.write_bytes(simplejpeg.encode_jpeg(frame, quality=85, colorsubsampling="420"))
    for index in range(_DISTINCT, count):
        files[index].hardlink_to(files[index % _DISTINCT])
    return files


def integrate_with_scipy(dx, dy):
    from scipy import fft

    zero = dx.dtype.type(0)
    load = np.diff(dx, axis=1, prepend=zero, append=zero) + np.diff(dy, axis=0, prepend=zero, append=zero)
    rows, columns = (-4 * np.sin(np.pi / 2 * np.arange(size) / size) ** 2 for size in load.shape[:2])
    eigenvalues = (
        (rows[:, None] + columns).astype(load.dtype).reshape(*load.shape[:2], *[1] * (load.ndim - 2))
    )
    eigenvalues[0, 0] = np.inf
    return np.exp(fft.idctn(fft.dctn(load, axes=(0, 1)) / eigenvalues, axes=(0, 1)))


def numpy_script(frames):
    logs = (
        _LOGS[frames] if frames.dtype == np.uint8 else np.log(np.maximum(to_linear(frames, "linear"), FLOOR))
    )
    return integrate_with_scipy(
        *(np.median(np.diff(logs, axis=axis), axis=0, overwrite_input=True) for axis in (2, 1))
    )


def same_reflectance(ours, theirs):
    """Up to the free constant of each channel."""
    ratio = np.log(getattr(ours, "reflectance", ours) / getattr(theirs, "reflectance", theirs))
    assert ratio.std(axis=(0, 1), dtype=np.float64).max() < 2e-3


def decode_only(files):
    import simplejpeg

    for file in files:
        simplejpeg.decode_jpeg(file.read_bytes())


def _decompose(source, **options):
    return lambda: fi.decompose(source, **{"floor": FLOOR, "screen": False, "threads": 1} | options)


@workload(usual=[{"count": 100, "memory": "256MiB"}], large=[{"count": 500, "memory": "1GiB"}])
def jpeg_folder(count, memory):
    """Out of core, against the floor."""
    files = jpeg_files(count, FULL_HD)
    floor = Peer("decoding alone", lambda: decode_only(files), 1 / 3, 1 / 2, compare=False)
    return Race(_decompose(files[0].parent, memory=memory), [floor])


@workload(usual=[{"count": 48, "size": (540, 960)}], large=[{"count": 48, "size": FULL_HD}])
def jpeg_folder_script(count, size):
    import imageio.v3 as iio

    files = jpeg_files(count, size)

    def script():
        return numpy_script(np.stack([iio.imread(file, plugin="pillow") for file in files]))

    return Race(_decompose(files[0].parent), [Peer("imageio + NumPy", script, 10, 20)], same_reflectance)


@workload(
    usual=[{"count": 100, "memory": memory} for memory in ("512MiB", "2GiB")],
    large=[{"count": 500, "memory": "512MiB"}],
)
def jpeg_folder_threads(count, memory):
    """Out of core, where the disk has a say, and in memory."""
    folder = jpeg_files(count, FULL_HD)[0].parent
    one = Peer("one thread", _decompose(folder, memory=memory), 1.7, 1.9)
    return Race(_decompose(folder, memory=memory, threads=2), [one], same_reflectance)


@workload(usual=[{"count": 48}])
def decompose_command(count):
    files = jpeg_files(count, FULL_HD)
    command = [sys.executable, "-m", "fastintrinsic", "decompose", files[0].parent, "-o", temporary_folder()]
    floor = Peer("decoding alone", lambda: decode_only(files), None, compare=False)
    return Race(lambda: subprocess.run(command, check=True, capture_output=True), [floor])


def _array(shape, dtype):
    frames = np.random.default_rng(0).integers(1, 256, shape, np.uint8)
    return frames if dtype == np.uint8 else frames.astype(dtype)


def _arrays(*cases):
    return [{"shape": shape, "dtype": dtype} for shape, dtype in cases]


@workload(
    tiny=_arrays(((11, 32, 32), np.uint8), ((50, 32, 32, 3), np.uint8)),
    usual=_arrays(
        ((11, 480, 640, 3), np.uint8),
        ((35, 211, 317), np.uint16),
        ((35, 240, 320, 3), np.float32),
        ((5000, 48, 64), np.uint8),
    ),
    large=_arrays(((100, 720, 1280), np.uint8)),
)
def decompose_array(shape, dtype):
    frames = _array(shape, dtype)
    script = Peer("NumPy + SciPy", lambda: numpy_script(frames), 1 if shape[1] <= 32 else 2)
    return Race(_decompose(frames), [script], same_reflectance)


@workload(usual=[{"count": 48, "size": (540, 960)}])
def decompose_windows(count, size):
    files = jpeg_files(count, size)

    def windows():
        return list(fi.decompose_windows(files, size=24, step=8, floor=FLOOR, screen=False, threads=1))

    def separately():
        return [_decompose(files[start : start + 24])() for start in range(0, count - 23, 8)]

    def agree(ours, theirs):
        np.testing.assert_array_equal(*([each.reflectance for each in side] for side in (ours, theirs)))

    return Race(windows, [Peer("decompose on each window", separately)], agree)


@workload(
    tiny=_arrays(((32, 32), np.uint8)),
    usual=_arrays(((*FULL_HD, 3), np.uint8), ((211, 317), np.uint16), ((720, 1280, 3), np.float32)),
)
def illumination(shape, dtype):
    frames = _array((3, *shape), dtype)
    result = _decompose(frames)()
    peer = Peer("NumPy", lambda: to_linear(frames[0], result.transfer) / result.reflectance)
    return Race(lambda: result.illumination(frames[0], threads=1), [peer])


@workload(usual=[{"statistic": name} for name in ("min", "max", "mean", "median")])
def temporal_baseline(statistic):
    import imageio.v3 as iio

    files, ours = jpeg_files(48, (540, 960)), getattr(fi, f"temporal_{statistic}")

    def script():
        return getattr(np, statistic)([iio.imread(file, plugin="pillow") for file in files], axis=0)

    agree = functools.partial(np.testing.assert_allclose, rtol=1e-6)
    return Race(lambda: ours(files, threads=1), [Peer("imageio + NumPy", script)], agree)


def _measured(count, memory):
    """Seconds for each frame, and peak bytes, in a process of its own."""
    small, folder = (str(jpeg_files(*case)[0].parent) for case in ((48, (540, 960)), (count, FULL_HD)))
    warm_up = (
        f"import fastintrinsic as fi; [fi.decompose({small!r} + '/0000*', screen=s) for s in (True, False)]"
    )
    seconds, peak = in_new_process(warm_up, f"fi.decompose({folder!r}, screen=False, memory={memory!r})")
    return seconds / count, peak


@workload(usual=[{"count": 100, "memory": "192MiB"}])
def peak_memory(count, memory):
    return [Figure("peak", _measured(count, memory)[1] / MIB, "MiB", at_most=parse_size(memory) / MIB)]


@workload(large=[{"count": 5000, "memory": "1GiB"}])
def archive(count, memory):
    """It takes minutes, and 31 GB of scratch space."""
    (short, _), (long, peak) = _measured(count // 10, memory), _measured(count, memory)
    return [
        Figure("time for each frame", long * 1e3, "ms"),
        Figure(f"that over the time with {count // 10} frames", long / short, "×", at_most=1.5),
        Figure("peak", peak / MIB, "MiB", at_most=parse_size(memory) / MIB),
    ]


@functools.cache
def _cluster():
    from distributed import Client

    client = Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, set_as_default=False
    )
    atexit.register(client.close)
    return client


@workload(
    usual=[{"shape": (200, 768, 1024), "chunks": (10, -1, -1)}],
    large=[{"shape": (600, 768, 1024), "chunks": chunks} for chunks in ((20, -1, -1), (-1, 128, 256))],
)
def dask_cluster(shape, chunks):
    """Two worker processes, which hold the frames."""
    import dask.array as da

    client = _cluster()
    frames = client.persist(da.random.default_rng(0).integers(1, 256, shape, np.uint8, chunks=chunks))

    def ours():
        with client.as_current():
            return fi.decompose(frames, floor=FLOOR, screen=False)

    def with_dask_median():
        logs = frames.rechunk((-1, 48, -1), method="tasks").map_blocks(_LOGS.take, dtype=np.float32)
        medians = [da.median(da.diff(logs, axis=axis), axis=0) for axis in (2, 1)]
        return integrate_with_scipy(*client.compute(medians, sync=True))

    return Race(ours, [Peer("dask.array.median", with_dask_median, 10)], same_reflectance)
