"""The CUDA path against NumPy and the CPU path. On a GPU: ``pytest tests/cuda/checks.py``."""

import warnings

import numpy as np
import pytest
from numba import config

import fastintrinsic as fi
from fastintrinsic.ops.devices import load_cuda
from tests.ops.test_gradient_median import random_frames
from tests.ops.test_median import random_array
from tests.reference import gradient_median as reference

SIMULATED = config.ENABLE_CUDASIM
on_hardware = pytest.mark.skipif(SIMULATED, reason="too slow to simulate")
SIZE = (2, 3) if SIMULATED else (37, 53)


class SimulatedGpuArray(np.ndarray):
    def __dlpack_device__(self):
        return 2, 0


@pytest.fixture(params=["simulator"] if SIMULATED else ["cupy", "torch"])
def send(request):
    """Puts an array on the GPU, as each library's kind."""
    if SIMULATED:
        return lambda array: array.view(SimulatedGpuArray)
    library = pytest.importorskip(request.param)
    return library.asarray if request.param == "cupy" else lambda array: library.tensor(array).cuda()


def fetch(result, model):
    if SIMULATED:
        return np.asarray(result)
    assert type(result) is type(model)
    return result.get() if hasattr(result, "get") else result.cpu().numpy()


@pytest.mark.parametrize(
    ("count", "dtype", "transfer", "floor"),
    [
        (1, "u1", "srgb", 1e-3),
        (12, "u1", "linear", None),
        (11, "u2", 2.2, 1e-3),
        (6, "f2", "linear", 1e-3),
        (8, "f4", "linear", 1e-3),
        (7, "f4", "srgb", None),
        (5, "f8", "linear", 0.1),
        (4, "i4", "linear", 1e-3),
        (40, "f4", "linear", 1e-3),
        *(pytest.param(count, "u1", "srgb", 1e-3, marks=on_hardware) for count in (255, 1000, 5001)),
        pytest.param(300, "f8", "linear", 1e-3, marks=on_hardware),
    ],
)
def test_gradient_median(rng, send, count, dtype, transfer, floor):
    frames = random_frames(rng, (count, *SIZE, 2 if count < 10 else 1), dtype, 20, missing=0.3)
    options = {"transfer": transfer} | ({"model": "additive"} if floor is None else {"floor": floor})
    there = send(frames)
    found = fi.gradient_median(there, **options)
    for ours, expected in zip(found, reference.gradient_median(frames, transfer, floor), strict=True):
        assert fetch(ours, there).dtype == (np.float64 if dtype == "f8" else np.float32)
        np.testing.assert_allclose(fetch(ours, there), expected, atol=1e-13 if dtype == "f8" else 4e-6)


@on_hardware
@pytest.mark.parametrize("count", [65_536, 70_001])
def test_no_counter_wraps(rng, send, count):
    frames = random_frames(rng, (count, 2, 5), "u1")
    there = send(frames)
    for ours, expected in zip(fi.gradient_median(there), fi.gradient_median(frames), strict=True):
        np.testing.assert_allclose(fetch(ours, there), expected, atol=4e-6)


def test_strided_frames_and_the_default_floor(rng, send):
    frames = random_frames(rng, (4, SIZE[0], 5, 2), "f4", 4)
    there = send(frames.swapaxes(0, 3).copy()).swapaxes(0, 3)[..., 1]
    for ours, expected in zip(fi.gradient_median(there), fi.gradient_median(frames[..., 1]), strict=True):
        np.testing.assert_allclose(fetch(ours, there), expected, atol=4e-6)


def test_host_frames_go_through_in_blocks(rng, monkeypatch):
    monkeypatch.setattr("fastintrinsic.ops.gradient_median._UPLOAD_BYTES", 1)
    frames = random_frames(rng, (3, 10, 2) if SIMULATED else (30, 50, 70, 3), "u2").astype(">u2")
    found = fi.gradient_median(frames, device="cuda", threads=1 if SIMULATED else 4)
    for ours, expected in zip(found, fi.gradient_median(frames), strict=True):
        np.testing.assert_allclose(ours, expected, atol=4e-6, strict=True)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((6, *SIZE), 0, "u1"),
        ((*SIZE, 7), -1, "f4"),
        ((4, 3, 2), (0, 2), "f8"),
        ((4, 2), 0, "i8"),
        ((5, 2), 0, "f2"),
        ((4, 2), 0, "?"),
        ((35, 2), None, "f4"),
        ((600, 600), None, "f4"),
        pytest.param((1000, 100), 0, "i2", marks=on_hardware),
    ],
)
@pytest.mark.parametrize("name", ["median", "nanmedian"])
def test_median(rng, send, name, shape, axis, dtype):
    array = random_array(rng, shape, dtype, 30, missing=0.1)
    there = send(array)
    with warnings.catch_warnings(action="ignore"):
        ours = getattr(fi, name)(there, axis, keepdims=axis == -1)
        expected = getattr(np, name)(array, axis, keepdims=axis == -1)
    np.testing.assert_array_equal(fetch(ours, there), expected, strict=True)


@pytest.mark.parametrize("shape", [(9, 14), (1, 6), (12, 7, 3)])
def test_integrate_gradients(rng, send, shape):
    dx, dy = (np.diff(rng.random(shape, np.float32), axis=axis) for axis in (1, 0))
    ours = fi.integrate_gradients(send(dx), send(dy))
    np.testing.assert_allclose(fetch(ours, send(dx)), fi.integrate_gradients(dx, dy), atol=1e-5, strict=True)


@pytest.mark.parametrize("resident", [False, True])
def test_decompose(rng, send, resident):
    frames = rng.integers(100, 256, (7, 3, 6) if SIMULATED else (30, 200, 300, 3), np.uint8)
    frames[3] = frames[2]
    options = {"selection": fi.Selection(frames=slice(1, None)), "threads": 1 if SIMULATED else 4}
    expected = fi.decompose(frames, **options)
    ours = fi.decompose(send(frames) if resident else frames, device="cuda", **options)
    assert ours.report.skipped == expected.report.skipped != []
    np.testing.assert_allclose(ours.reflectance, expected.reflectance, rtol=1e-3)
    np.testing.assert_allclose(next(ours.illuminations())[2], next(expected.illuminations())[2], rtol=1e-3)


@on_hardware
def test_frames_are_not_copied(rng, send):
    there = send(rng.integers(0, 256, (500, 300, 400), np.uint8))
    pool = pytest.importorskip("cupy").get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    fi.gradient_median(there), fi.median(there, 0), fi.decompose(there)
    assert pool.total_bytes() - before < there.nbytes / 2


def test_what_the_gpu_lacks_is_named(send):
    frames, dx, dy = send(np.ones((3, 8, 8))), send(np.ones((8, 7))), send(np.ones((7, 8)))
    too_long = send(np.ones((load_cuda().MAX_COUNT + 1, 1, 2), np.uint8))
    for message, call in {
        'device="cpu", but': lambda: fi.gradient_median(frames, device="cpu"),
        "262,144 at most": lambda: fi.gradient_median(too_long),
        "no mask": lambda: fi.integrate_gradients(dx, dy, mask=np.eye(8, dtype=bool)),
        "missing values": lambda: fi.integrate_gradients(dx * np.nan, dy),
        "align=True": lambda: fi.decompose(frames, align=True),
        "filters": lambda: fi.decompose(frames, filters=["forward", "sobel"]),
    }.items():
        with pytest.raises(fi.InputError, match=message):
            call()
