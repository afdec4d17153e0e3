"""Weiss's decomposition of a sequence into one reflectance and an illumination for each frame."""

import os
from typing import Any

from fastintrinsic.io.selection import Selection
from fastintrinsic.ops.derivatives import Filters
from fastintrinsic.ops.devices import on_gpu, resolve_device
from fastintrinsic.ops.transfer import Transfer
from fastintrinsic.sequence.ingest import ingest, open_frames
from fastintrinsic.sequence.reconstruction import choose_estimator, reconstruct
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.settings import Resources, Settings


def decompose(
    source: Any,
    *,
    method: str = "median",
    model: str = "multiplicative",
    transfer: Transfer = "auto",
    floor: float | None = None,
    mask: Any = None,
    filters: Filters | None = None,
    selection: Selection | None = None,
    screen: bool = True,
    align: bool = False,
    strict: bool = False,
    memory: float | str | None = None,
    scratch: str | os.PathLike | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    device: str | None = None,
) -> Decomposition:
    """Split a fixed camera's frames into one reflectance image and the illumination of each frame.

    It takes the median over time of the derivatives of the log frames, and integrates it (Weiss 2001, section 2).
    The result does not depend on ``memory``, ``threads`` or the kind of source.

    Args:
        source: A ``(T, H, W[, C])`` array (NumPy, memory-mapped, Dask, Zarr or xarray), a folder, a glob, a video,
            a multi-page or ``.npy`` file, a list of paths, or any iterable of frames.
        method: ``"median"`` is the paper's estimator; ``"refined"`` leaves less shading; ``"retinex"`` is a baseline.
        model: ``"additive"`` takes no logarithm, for transparent layers.
        transfer: ``"srgb"``, ``"linear"`` or a gamma. ``"auto"`` follows the files' tags; without one, 8-bit data
            and video are sRGB and the rest is linear.
        floor: The least intensity before the logarithm, in linear units, with integers scaled to 0..1.
        mask: An ``(H, W)`` array or an image file, True or white where pixels count.
        filters: A bank of derivative filters in place of forward differences, such as ``["forward", "sobel"]``.
        selection: The frames and the rectangle to use.
        screen: Leave out night, blank and repeated frames, and report them.
        align: Remove camera shake. The result is in the coordinates of the first frame that is used.
        strict: Raise on an unreadable or odd-sized frame instead of skipping and reporting it.
        memory: The most memory to take, in bytes or as ``"512MiB"``. By default, half of what is available.
        scratch: The folder for frames that do not fit in memory. By default, a temporary folder on disk.
        threads: By default, every CPU that this process may use.
        progress: Whether to show progress bars. By default, on a terminal once the work has proved long.
        device: ``"cuda"`` takes the median on a GPU. CuPy and PyTorch frames that are on one stay there.

    >>> import numpy as np, fastintrinsic as fi
    >>> scene = np.random.default_rng(0).uniform(0.2, 1, (24, 32))
    >>> frames = np.stack([scene * np.where(np.arange(32) < edge, 0.5, 1) for edge in (4, 12, 20)])
    >>> ratio = fi.decompose(frames).reflectance / scene
    >>> bool(ratio.std() < 1e-9)
    True
    """
    settings = Settings(method, model, transfer, floor, mask, filters, selection, screen, align, strict)
    resources = Resources.from_options(memory, threads, scratch=scratch, progress=progress, device=device)
    return decompose_with(source, settings, resources, mask)


def decompose_with(source: Any, settings: Settings, resources: Resources, mask: Any = None) -> Decomposition:
    """`decompose`, with its options validated. ``mask`` is the option as given, for `open_frames`."""
    estimator = choose_estimator(settings, resolve_device(resources.device, source))
    if on_gpu(source):
        from fastintrinsic.sequence.gpu import ingest_on_gpu

        return reconstruct(ingest_on_gpu(source, settings, resources))
    with ingest(open_frames(source, settings, resources, mask), settings, resources, estimator) as sequence:
        return reconstruct(sequence)
