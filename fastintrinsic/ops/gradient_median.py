"""The temporal median of log-derivatives: the first step of Weiss's estimator."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.gradient_median import median_gradients
from fastintrinsic.kernels.selection_vectors import GROUP_BYTES
from fastintrinsic.kernels.vectors import VECTOR_BYTES
from fastintrinsic.ops.arrays import aligned_empty, check_sequence, real_array, working_dtype
from fastintrinsic.ops.devices import load_cuda, on_gpu, resolve_device
from fastintrinsic.ops.domain import Curve, Domain, frame_scales, resolve_domain
from fastintrinsic.ops.selection import selection_buffers, selection_bytes
from fastintrinsic.ops.transfer import Transfer, resolve_transfer, to_linear
from fastintrinsic.runtime.threads import parallel_map, thread_count

_NATIVE = tuple(map(np.dtype, (np.uint8, np.uint16, np.float16, np.float32, np.float64)))
_BAND_ROWS = 32  # Each block takes the logarithm of one more row than it has.
_BLOCK_SAMPLES = 2**22  # Milliseconds of work, so that threads seldom meet in Python.
_THREAD_SAMPLES = 2**17  # Less work than this does not pay for waking a thread.
_COPY_SAMPLES = 2**16
_UPLOAD_BYTES = 2**25  # Enough to hide the cost of a launch.


def scratch_bytes(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """The most memory that each thread of `tile_gradient_median` takes for a tile of this shape and dtype."""
    count, _, columns, channels = shape
    itemsize = working_dtype(dtype).itemsize
    strip = _strip_items(count, columns * channels, itemsize) * itemsize
    levels = count * (strip + channels * itemsize + 2 * VECTOR_BYTES)
    # A block in another layout is copied, and wide pixels may be made linear, which takes temporaries.
    block = min(math.prod(shape), 2 * _COPY_SAMPLES + count * (64 + 6 * channels))
    copies = block * (2 * dtype.itemsize if dtype.itemsize <= 2 else 7 * itemsize)
    return selection_bytes(count, 2 * strip) + levels + copies


def _strip_items(count: int, length: int, itemsize: int) -> int:
    """How wide a strip is. Long runs read fastest, while the levels of all frames fit in the cache."""
    unit = GROUP_BYTES // 2  # The keys along x and along y fill whole groups.
    size = min(max(2**19 // count, 256), 2048, length * itemsize)
    return -(-size // unit) * unit // itemsize


def _has_packed_rows(array: np.ndarray) -> bool:
    return array.size == 0 or (array.flags.aligned and array[(0,) * (array.ndim - 2)].flags.c_contiguous)


def _is_native(tile: np.ndarray, domain: Domain) -> bool:
    """Whether the kernel reads the tile where it lies."""
    return _has_packed_rows(tile) and _mapping(domain, tile.dtype) is not None


@functools.lru_cache(maxsize=16)
def _mapping(domain: Domain, dtype: np.dtype) -> tuple[np.ndarray | None, tuple] | None:
    """The table or curve by which the kernel finds levels, or ``None`` if it needs linear floats."""
    if dtype not in _NATIVE:
        return None
    curve = domain.curve(dtype)
    # Kernels cannot read float16, and for bytes a table beats logarithms in narrow registers.
    prefers_table = dtype == np.float16 or (dtype == np.uint8 and VECTOR_BYTES < 64)
    if curve is not None and not prefers_table:
        return None, tuple(curve)
    return (domain.table(dtype), tuple(Curve(1.0))) if dtype.itemsize <= 2 else None


def _reduce_block(block: np.ndarray, frames: np.ndarray, domain: Domain, out: list[np.ndarray]) -> None:
    if not _is_native(block, domain):
        block, frames = np.ascontiguousarray(block[frames]), np.arange(len(frames))
        block = block.astype(block.dtype.newbyteorder("="), copy=False)
        if not _is_native(block, domain):
            block, domain = to_linear(block, domain.transfer), domain._replace(transfer="linear")
    table, curve = _mapping(domain, block.dtype) or (None, ())
    if table is not None:
        block = block.view(f"u{block.itemsize}")
    (_, rows, columns, channels), dtype = block.shape, out[0].dtype
    strip = _strip_items(len(frames), columns * channels, dtype.itemsize)
    step = VECTOR_BYTES // dtype.itemsize
    levels = aligned_empty((len(frames), strip + -(-channels // step) * step), dtype)
    levels.fill(0)
    buffers = *selection_buffers(len(frames), 2 * strip, dtype.itemsize), levels
    tile = block.reshape(len(block), rows, columns * channels)
    dx, dy = (plane.reshape(len(plane), plane.shape[1] * channels) for plane in out)
    kernel = median_gradients(tile.dtype, dtype, table is not None)
    kernel(tile, frames, channels, table, curve, dx, dy, buffers)


def _block_shape(tile: np.ndarray, count: int, domain: Domain, threads: int | None) -> tuple[int, int]:
    """The rows and columns of the blocks that threads take, and that are copied if they must be."""
    _, rows, columns, channels = tile.shape
    if not _is_native(tile, domain):
        pixels = max(_COPY_SAMPLES // count, 32) // channels
        height = min(rows, max(pixels // 64, 2), _BAND_ROWS)
        return height, max(pixels // height, 1)
    workers = thread_count(threads)
    share = count * rows * columns * channels // (4 * workers if workers > 1 else 1)
    pixels = min(max(share, _THREAD_SAMPLES), _BLOCK_SAMPLES) // (count * channels)
    width = min(columns, max(pixels // min(rows, _BAND_ROWS) // 256, 1) * 256)
    return max(pixels // width, min(_BAND_ROWS, max(rows // (2 * workers), 4))), width


def _upload_shape(tile: np.ndarray, count: int) -> tuple[int, int]:
    """The rows and columns of the blocks that are sent to a GPU."""
    _, rows, columns, channels = tile.shape
    pixels = max(_UPLOAD_BYTES // (count * channels * tile.itemsize), 64)
    height = min(max(pixels // columns, 8), rows)
    return height, pixels // height


def tile_gradient_median(
    tile: np.ndarray,
    domain: Domain,
    *,
    used: np.ndarray | None = None,
    out: tuple[np.ndarray, np.ndarray] | None = None,
    threads: int | None = 1,
    device: str = "cpu",
) -> tuple[np.ndarray, np.ndarray]:
    """The median forward differences of a ``(T, rows, columns, C)`` tile, over the frames ``used``.

    They have the shapes ``(rows, columns - 1, C)`` and ``(rows - 1, columns, C)``. The arrays in ``out`` may
    be smaller, to leave out a halo, and may be views of larger ones whose rows are contiguous.
    """
    count, rows, columns, channels = tile.shape
    frames = np.arange(count) if used is None else np.arange(count)[used]
    if out is None:
        dtype = working_dtype(tile.dtype)
        out = np.empty((rows, columns - 1, channels), dtype), np.empty((rows - 1, columns, channels), dtype)
    elif not all(_has_packed_rows(plane) and plane.dtype == working_dtype(tile.dtype) for plane in out):
        raise ValueError("out must have the working dtype and contiguous rows")
    if device == "cuda":
        reduce_block, (height, width) = load_cuda().reduce_block, _upload_shape(tile, len(frames))
    else:
        reduce_block, (height, width) = _reduce_block, _block_shape(tile, len(frames), domain, threads)

    def reduce(corner: tuple[int, int]) -> None:
        top, left = corner
        block = tile[:, top : top + height + 1, left : left + width + 1]
        reduce_block(block, frames, domain, [plane[top : top + height, left : left + width] for plane in out])

    tops = range(0, max(plane.shape[0] for plane in out), height)
    lefts = range(0, max(plane.shape[1] for plane in out), width)
    parallel_map(reduce, itertools.product(tops, lefts), threads)
    return out


def _prepare(
    frames: np.ndarray, model: str, transfer: Transfer, floor: float | None, fetch: Callable
) -> tuple[np.ndarray, Domain]:
    check_sequence(frames.shape, "frames")
    transfer = resolve_transfer(transfer, frames.dtype)
    domain = resolve_domain(
        model, transfer, floor, frames.dtype, lambda: frame_scales(frames, transfer, fetch)
    )
    return frames if frames.ndim == 4 else frames[..., None], domain


def gradient_median(
    frames: ArrayLike,
    *,
    model: str = "multiplicative",
    transfer: Transfer = "auto",
    floor: float | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> tuple[Any, Any]:
    """The median over time of the differences between neighbouring pixels' log intensities.

    This is Weiss's maximum-likelihood estimate of the log reflectance's gradient (his Claim 1). The median
    is exact, and the mean of the middle two for an even count. A pixel that is NaN or infinite is missing
    from its frame, and a difference that is missing from every frame is NaN.

    Args:
        frames: ``(T, H, W)`` or ``(T, H, W, C)``, of any real dtype. Integers are scaled to 0..1.
        model: ``"additive"`` takes no logarithm, for transparent layers.
        transfer: ``"srgb"``, ``"linear"`` or a gamma. ``"auto"`` is sRGB for uint8, and otherwise linear.
        floor: The least intensity, in linear units. By default it is the first step above black of
            integers, and 1e-5 of the typical intensity of floats.
        threads: By default, all CPUs.
        device: ``"cuda"`` sends host frames through the GPU. CuPy and PyTorch frames that are there already
            stay there, and give results of their own kind.

    Returns:
        ``dx``, ``(H, W - 1[, C])``, and ``dy``, ``(H - 1, W[, C])``: right minus left, and lower minus upper.
        They are float64 for float64 frames, and otherwise float32.

    >>> frames = np.array([[[1.0, 2.0]], [[3.0, 6.0]], [[1.0, 0.1]]])  # The last is partly in shadow.
    >>> dx, dy = gradient_median(frames)
    >>> np.exp(dx)
    array([[2.]])
    """
    device = resolve_device(device, frames)
    if not on_gpu(frames):
        array = real_array(frames, "frames")
        tile, domain = _prepare(array, model, transfer, floor, np.asarray)
        dx, dy = tile_gradient_median(tile, domain, threads=threads, device=device)
        return (dx, dy) if array.ndim == 4 else (dx[..., 0], dy[..., 0])
    cuda = load_cuda()
    with cuda.gpu_of(frames):
        array = cuda.adopt(frames, "frames")
        medians = cuda.gradient_median(*_prepare(array, model, transfer, floor, cuda.download))
        dx, dy = (cuda.hand_back(each if array.ndim == 4 else each[..., 0], frames) for each in medians)
        return dx, dy
