"""The gradient median, the median and Poisson integration on a CUDA GPU.

Import it through `fastintrinsic.ops.devices.load_cuda`. Options are validated before they come here.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastintrinsic.kernels import cuda_median
from fastintrinsic.kernels.cuda_median import BLOCK_THREADS, SHARED_LANES
from fastintrinsic.ops.arrays import working_dtype
from fastintrinsic.ops.cuda_arrays import adopt, download, gpu_of, hand_back, launch, scipy_fft, upload, xp
from fastintrinsic.ops.devices import on_gpu
from fastintrinsic.ops.domain import Domain
from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.runtime.errors import InputError

__all__ = ["adopt", "download", "gpu_of", "hand_back"]

MAX_COUNT = 2**18
"""The most samples that one block of threads holds."""
_SMALL_BLOCK = 128
_KEYS_PER_THREAD = 8, 12, 16, 24, 32, 64, 128, MAX_COUNT // BLOCK_THREADS
_USUAL_KEYS = 32


def _launch_shape(count: int, outputs: int) -> tuple[int, int, int]:
    """Keys per thread, threads per median and medians per block. Wide blocks read memory fastest."""
    wanted = count / math.ceil(count / _USUAL_KEYS)
    wanted = max(wanted, count / BLOCK_THREADS, min(count * 8 / BLOCK_THREADS, 64))
    per_thread = next(keys for keys in _KEYS_PER_THREAD if keys >= wanted)
    parts = math.ceil(count / per_thread)
    lanes = _SMALL_BLOCK if parts == 1 else min(SHARED_LANES, BLOCK_THREADS // parts)
    return per_thread, parts, min(1 << lanes.bit_length() - 1, outputs)


def _medians(sample: Callable[..., Any], before: Any, after: Any, table: Any, least: int) -> Any:
    """The medians of ``sample`` along the first of four axes, in the dtype of ``table``."""
    out = xp.empty(after.shape[1:], table.dtype)
    if out.size:
        per_thread, parts, lanes = _launch_shape(len(after), out.size)
        kernel = cuda_median.median_kernel(sample, table.dtype, per_thread)
        launch(
            kernel, math.ceil(out.size / lanes), (lanes, parts), before, after, table, least, out.reshape(-1)
        )
    return out


def gradient_median(frames: Any, domain: Domain) -> tuple[Any, Any]:
    """The median forward differences of ``(T, rows, columns, C)`` frames that are on the GPU."""
    if len(frames) > MAX_COUNT:
        raise InputError(f'{len(frames):,} frames: the GPU takes {MAX_COUNT:,} at most; use device="cpu"')
    if frames.itemsize <= 2:
        sample, table = cuda_median.tabulated_difference, domain.table(frames.dtype)
        frames = frames.view(f"u{frames.itemsize}")
    else:
        if frames.dtype.kind != "f" or domain.transfer != "linear":
            frames = to_linear(frames, domain.transfer)
        sample = cuda_median.linear_difference if domain.floor is None else cuda_median.log_difference
        table = np.array([domain.floor_as(frames.dtype)])
    table = xp.asarray(table)
    return (
        _medians(sample, frames[:, :, :-1], frames[:, :, 1:], table, 1),
        _medians(sample, frames[:, :-1], frames[:, 1:], table, 1),
    )


def reduce_block(block: np.ndarray, frames: np.ndarray, domain: Domain, out: list[np.ndarray]) -> None:
    """Send a block of host frames to the GPU and fetch its medians, beside other threads doing the same."""
    everything = len(frames) == len(block) and (np.diff(frames) == 1).all()
    with gpu_of(block, own_stream=True):
        medians = gradient_median(upload(block if everything else block[frames]), domain)
        for plane, median in zip(out, medians, strict=True):
            plane[...] = download(median)[: plane.shape[0], : plane.shape[1]]


def reduce_median(array: Any, axes: tuple[int, ...], *, skip_nan: bool) -> Any:
    """The median over non-negative ``axes`` of an array on the GPU, with NumPy's dtype."""
    if array.size == 0:
        raise InputError(f"a has shape {array.shape}: on the GPU, give an array that is not empty")
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    shape = [array.shape[axis] for axis in kept]
    samples = array.transpose(*axes, *kept).reshape(-1, math.prod(shape))
    is_float = array.dtype.kind == "f"
    # Keys are floats. These hold every integer as NumPy's mean sees it.
    dtype = working_dtype(array.dtype) if is_float or array.itemsize <= 2 else np.dtype(np.float64)
    least = 1 if skip_nan else len(samples)
    if len(samples) > MAX_COUNT:
        medians = xp.stack([_sorted_median(line.astype(dtype), least) for line in samples.T])
    else:
        samples = samples.astype(dtype) if array.dtype.char in "?e" else samples
        samples = samples[:, None, None]
        medians = _medians(cuda_median.itself, samples, samples, xp.empty(1, dtype), least)
    return medians.reshape(shape).astype(array.dtype if is_float else np.float64, copy=False)


def _sorted_median(line: Any, least: int) -> Any:
    line = line[line == line]
    if len(line) < least:
        return xp.full((), np.nan, line.dtype)
    line.sort()
    return line[(len(line) - 1) // 2 : len(line) // 2 + 1].mean()


def integrate_gradients(dx: Any, dy: Any, shape: tuple[int, ...], *, plain: bool) -> Any:
    """`fastintrinsic.integrate_gradients` for GPU arrays. ``plain``: there is no mask and no weights."""
    if not plain:
        raise InputError("the GPU's solver takes no mask or weights: copy dx and dy to the host for those")
    model = dx if on_gpu(dx) else dy
    with gpu_of(model):
        dx, dy = adopt(dx, "dx"), adopt(dy, "dy")
        return hand_back(_solve_rectangle(dx, dy, shape), model)


def _solve_rectangle(dx: Any, dy: Any, shape: tuple[int, ...]) -> Any:
    """The least-squares integral, with mean 0, on a rectangle: cosines diagonalise its Laplacian."""
    height, width = shape[:2]
    load = xp.zeros(shape)  # float64, since low frequencies magnify rounding.
    load[:, 1:] += dx
    load[:, :-1] -= dx
    load[1:] += dy
    load[:-1] -= dy
    if not xp.isfinite(load).all():
        raise InputError("dx or dy has missing values, which the GPU's solver lacks: copy them to the host")
    down, across = (4 * xp.sin(np.pi / 2 / size * xp.arange(size)) ** 2 for size in (height, width))
    eigenvalues = (down[:, None] + across).reshape(height, width, *[1] * (dx.ndim - 2))
    eigenvalues[0, 0] = np.inf
    fft = scipy_fft()
    image = fft.idctn(fft.dctn(load, axes=(0, 1)) / eigenvalues, axes=(0, 1))
    return image.astype(max(working_dtype(dx.dtype), working_dtype(dy.dtype)))
