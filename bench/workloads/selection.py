"""The gradient median and the medians of arrays."""

import numpy as np

import fastintrinsic as fi
from bench.table import Peer, Race, workload
from fastintrinsic.ops.transfer import to_linear

FLOOR = 1e-3
_TILE_SAMPLES = 2**18


def noise(shape, dtype):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape, np.float32).astype(dtype)
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def _logarithm(dtype):
    """NumPy's quickest way from stored pixels to logs: a table for integers, with 8 bits as sRGB."""
    if np.dtype(dtype).kind == "f":
        working = np.promote_types(dtype, np.float32)
        return lambda pixels: np.log(np.maximum(pixels, FLOOR, dtype=working))
    codes = np.arange(np.iinfo(dtype).max + 1, dtype=dtype)
    return np.log(np.maximum(to_linear(codes, "srgb" if dtype == np.uint8 else "linear"), FLOOR)).take


def plain_numpy(frames, logarithm):
    logs = logarithm(frames)
    return [np.median(np.diff(logs, axis=axis), axis=0) for axis in (2, 1)]


def tuned_numpy(frames, logarithm):
    """Tiles that stay in cache, with time last, sorted in place by NumPy's vectorised sort."""
    count, height, width = frames.shape[:3]
    side = max(8, int((_TILE_SAMPLES * height * width / frames.size) ** 0.5))
    dtype = logarithm(frames[:1, :1]).dtype
    dx, dy = np.empty_like(frames[0, :, 1:], dtype), np.empty_like(frames[0, 1:], dtype)
    for top in range(0, height, side):
        for left in range(0, width, side):
            tile = frames[:, top : top + side + 1, left : left + side + 1]
            logs = logarithm(np.ascontiguousarray(np.moveaxis(tile, 0, -1)))
            for out, differences in (dx, np.diff(logs[:side], axis=1)), (dy, np.diff(logs[:, :side], axis=0)):
                differences.sort()
                middles = differences[..., (count - 1) // 2] + differences[..., count // 2]
                out[top : top + side, left : left + side] = middles / 2
    return dx, dy


def same_gradients(ours, theirs):
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, other, rtol=0, atol=5e-6)


def cases(dtype, *shapes):
    return [{"shape": shape, "dtype": dtype} for shape in shapes]


_VGA, _LONG = (480, 640), (10_000, 32, 64)


@workload(
    tiny=cases(np.uint8, (11, 32, 32)) + cases(np.float32, (11, 32, 32)),
    usual=cases(
        np.uint8, (11, *_VGA), (35, *_VGA), (100, 211, 317, 3), (255, 240, 320), (1000, 96, 128), _LONG
    )
    + cases(np.uint16, (11, *_VGA), (255, 240, 320))
    + cases(np.float16, (35, 240, 320))
    + cases(np.float32, (11, *_VGA), (100, 120, 160, 3), (1000, 96, 128))
    + cases(np.float64, (35, 240, 320)),
    large=cases(np.uint8, (24, 1080, 1920, 3)) + cases(np.float32, (500, 360, 640)),
)
def gradient_median(shape, dtype):
    frames, logarithm = noise(shape, dtype), _logarithm(dtype)
    plain, tuned = ((20, 40), (3, 6)) if dtype == np.uint8 else ((10, 20), (2, 4))
    if frames.size < 2**16:
        plain = tuned = (1, None)
    peers = [
        Peer("plain NumPy", lambda: plain_numpy(frames, logarithm), *plain),
        Peer("tuned NumPy", lambda: tuned_numpy(frames, logarithm), *tuned),
    ]
    return Race(lambda: fi.gradient_median(frames, floor=FLOOR, threads=1), peers, same_gradients)


@workload(usual=cases(np.uint8, (100, 540, 960, 3)), large=cases(np.uint8, (200, 1080, 1920, 3)))
def gradient_median_threads(shape, dtype):
    frames = noise(shape, dtype)
    one = Peer("one thread", lambda: fi.gradient_median(frames, threads=1), 1.7, 1.9)
    return Race(lambda: fi.gradient_median(frames, threads=2), [one], same_gradients)


def _axes(dtype, *cases):
    return [{"shape": shape, "dtype": dtype, "axis": axis} for shape, axis in cases]


def _median_race(name, array, axis, targets):
    import bottleneck

    peers = [
        Peer("NumPy", lambda: getattr(np, name)(array, axis), *targets),
        Peer("bottleneck", lambda: getattr(bottleneck, name)(array, axis), *targets),
    ]
    return Race(lambda: getattr(fi, name)(array, axis, threads=1), peers)


@workload(
    tiny=_axes(np.uint8, ((11, 32, 32), 0))
    + _axes(np.float32, ((11, 32, 32), 0), ((32, 32), 0), ((32, 32), None)),
    usual=_axes(
        np.uint8,
        ((11, *_VGA), 0),
        ((100, 211, 317, 3), 0),
        (_LONG, 0),
        ((*_VGA, 35), -1),
        ((1080, 1920, 3), None),
    )
    + _axes(np.uint16, ((35, *_VGA), 0))
    + _axes(
        np.float32, ((11, *_VGA), 0), ((255, 240, 320), 0), (_LONG, 0), ((*_VGA, 35), -1), ((1000, 5000), -1)
    )
    + _axes(np.float32, ((1080, 1920, 3), None), ((1080, 1920, 3), (0, 1)))
    + _axes(np.float64, ((100, 240, 320), 0), ((720, 1280), None)),
    large=_axes(np.uint8, ((100, 1080, 1920), 0))
    + _axes(np.float32, ((100, 1080, 1920), 0), ((10**8,), None)),
)
def median(shape, dtype, axis):
    array = noise(shape, dtype)
    along_time = axis == 0 and array.size > 2**16
    targets = {np.uint8: (40, 100), np.float32: (10, 20)}.get(dtype, (2,)) if along_time else (1,)
    if isinstance(axis, tuple):  # bottleneck takes one axis.
        return Race(
            lambda: fi.median(array, axis, threads=1), [Peer("NumPy", lambda: np.median(array, axis))]
        )
    return _median_race("median", array, axis, targets)


@workload(
    tiny=_axes(np.float32, ((11, 32, 32), 0)),
    usual=_axes(np.float32, ((35, 240, 320), 0), ((1000, 48, 64), 0), ((1080, 1920), None)),
)
def nanmedian(shape, dtype, axis):
    array = noise(shape, dtype)
    array[array < 0.05] = np.nan
    return _median_race("nanmedian", array, axis, (10, 20) if axis == 0 and array.size > 2**16 else (1,))


@workload(usual=_axes(np.float32, ((100, 540, 960), 0)))
def median_threads(shape, dtype, axis):
    array = noise(shape, dtype)
    one = Peer("one thread", lambda: fi.median(array, axis, threads=1), 1.7, 1.9)
    return Race(lambda: fi.median(array, axis, threads=2), [one])
