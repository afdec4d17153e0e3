"""The temporal median of log-derivatives: the first step of Weiss's estimator."""

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.domain import Domain, frame_scales, resolve_domain
from fastintrinsic.ops.median import nanmedian
from fastintrinsic.ops.transfer import Transfer, resolve_transfer


def scratch_bytes(count: int) -> int:
    """The memory that each thread of `tile_gradient_median` takes for ``count`` frames."""
    return 2**20 + 1536 * count


def tile_gradient_median(
    tile: np.ndarray,
    domain: Domain,
    *,
    used: np.ndarray | None = None,
    out: tuple[np.ndarray, np.ndarray] | None = None,
    threads: int | None = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """The median forward differences of a ``(T, rows, columns, C)`` tile, over the frames ``used``."""
    levels = domain.levels(tile if used is None else tile[used])
    dx, dy = (nanmedian(np.diff(levels, axis=axis), axis=0) for axis in (2, 1))
    if out is None:
        return dx, dy
    for target, full in zip(out, (dx, dy), strict=True):
        target[...] = full[: target.shape[0], : target.shape[1]]
    return out


def gradient_median(
    frames: ArrayLike,
    *,
    model: str = "multiplicative",
    transfer: Transfer = "auto",
    floor: float | None = None,
    threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The median over time of the differences between neighbouring pixels' log intensities."""
    frames = real_array(frames, "frames")
    transfer = resolve_transfer(transfer, frames.dtype)
    domain = resolve_domain(model, transfer, floor, frames.dtype, lambda: frame_scales(frames, transfer))
    dx, dy = tile_gradient_median(frames if frames.ndim == 4 else frames[..., None], domain, threads=threads)
    return (dx, dy) if frames.ndim == 4 else (dx[..., 0], dy[..., 0])
