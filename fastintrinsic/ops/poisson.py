"""Least-squares integration of a gradient field: a Poisson problem with Neumann boundaries."""

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import real_array, working_dtype
from fastintrinsic.runtime.errors import InputError

Weights = ArrayLike | tuple[ArrayLike, ArrayLike] | None


def scratch_bytes(height: int, width: int, dtype: np.dtype, *, irregular: bool) -> int:
    """The peak memory beside the input and output. ``irregular``: with a mask, weights or NaN."""
    return height * width * (72 if irregular else 2 * dtype.itemsize)


def _edge_weights(dx: np.ndarray, dy: np.ndarray, mask: ArrayLike | None, weights: Weights) -> tuple:
    across, down = np.isfinite(dx) * 1.0, np.isfinite(dy) * 1.0
    if isinstance(weights, tuple):
        across, down, weights = across * weights[0], down * weights[1], None
    for pixels in (mask, weights):
        if pixels is not None:
            pixels = np.asarray(pixels)
            across *= np.minimum(pixels[:, 1:], pixels[:, :-1])
            down *= np.minimum(pixels[1:], pixels[:-1])
    return across, down


def part_labels(
    dx: np.ndarray, dy: np.ndarray, mask: ArrayLike | None = None, weights: Weights = None
) -> tuple[np.ndarray, int]:
    """Number the parts of one channel that each have a free constant from 1, with 0 outside the mask."""
    from scipy import ndimage

    across, down = _edge_weights(dx, dy, mask, weights)
    grid = np.zeros((2 * len(dx) - 1, 2 * dy.shape[1] - 1), bool)
    grid[::2, ::2], grid[::2, 1::2], grid[1::2, ::2] = True if mask is None else mask, across > 0, down > 0
    labels, count = ndimage.label(grid)
    return labels[::2, ::2].copy(), count


def _channel(dx: np.ndarray, dy: np.ndarray, mask: ArrayLike | None, weights: Weights) -> np.ndarray:
    from scipy import fft, sparse
    from scipy.sparse.linalg import spsolve

    across, down = _edge_weights(dx, dy, mask, weights)
    height, width = len(dx), dy.shape[1]
    load = -np.diff(np.where(across > 0, dx, 0) * across, axis=1, prepend=0, append=0)
    load -= np.diff(np.where(down > 0, dy, 0) * down, axis=0, prepend=0, append=0)
    if mask is None and (across == 1).all() and (down == 1).all():
        rows, columns = (4 * np.sin(np.pi / 2 * np.arange(n) / n) ** 2 for n in (height, width))
        eigenvalues = rows[:, None] + columns
        eigenvalues[0, 0] = np.inf
        return fft.idctn(fft.dctn(load) / eigenvalues)
    index = np.arange(height * width).reshape(height, width)
    ends = np.r_[index[:, 1:].ravel(), index[1:].ravel()], np.r_[index[:, :-1].ravel(), index[:-1].ravel()]
    links = sparse.csr_array((np.r_[across.ravel(), down.ravel()], ends), (index.size,) * 2)
    links = links + links.T
    labels = part_labels(dx, dy, mask, weights)[0].ravel()
    anchors = labels == 0
    anchors[np.unique(labels, return_index=True)[1]] = True
    image = spsolve((sparse.diags_array(links.sum(1) + anchors) - links).tocsc(), load.ravel())
    return (image - (np.bincount(labels, image) / np.maximum(np.bincount(labels), 1))[labels]).reshape(
        height, width
    )


def integrate_gradients(
    dx: ArrayLike,
    dy: ArrayLike,
    mask: ArrayLike | None = None,
    weights: Weights = None,
    threads: int | None = None,
) -> np.ndarray:
    """The image whose forward differences are closest to ``dx`` and ``dy``, with mean 0 in each part."""
    dx, dy = real_array(dx, "dx"), real_array(dy, "dy")
    if dx.ndim not in (2, 3) or dy.shape != (len(dx) - 1, dx.shape[1] + 1, *dx.shape[2:]):
        raise InputError(f"dx has shape {dx.shape} and dy {dy.shape}: give (H, W-1[, C]) and (H-1, W[, C])")
    dtype = working_dtype(np.result_type(dx, dy))
    if dx.ndim == 2:
        return _channel(dx, dy, mask, weights).astype(dtype)
    planes = [_channel(dx[..., c], dy[..., c], mask, weights) for c in range(dx.shape[2])]
    return np.stack(planes, -1).astype(dtype)
